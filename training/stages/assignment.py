"""Trains the networks that estimate the line-up and assign each note to a player.

They train on the notes of the timbre stage's scenes. The timbre networks overfit the players of those scenes, so each
player gets another's feature offset and a random logit bias, which simulates an unfamiliar player.
"""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import torch
from scipy.special import logsumexp
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from mirkdd import instruments
from mirkdd.engine.assignment import lineup as lineups
from mirkdd.engine.assignment import streaming as streams
from mirkdd.engine.assignment.observations import Observations
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.engine.settings import DEFAULT_SETTINGS
from mirkdd.engine.timbre import vector
from mirkdd.engine.timbre.measurements import MEASUREMENT_COUNT
from mirkdd.nn import SparseConvNet, load_network, softmax
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.store.knowledge import load_knowledge
from training.optimization import fitting, initialization
from training.optimization.dataset import Dataset
from training.simulation.scenes import KIND_WEIGHTS
from training.stages.context import add_player_offsets, compute_player_offsets, compute_scene_logits
from training.stages.timbre import CLASSES, compute_note_logits
from training.workspace import Workspace

_SCENES_PER_STEP = 4
_MAX_SHARDS = 110  # the timbre stage writes more than these networks need
_INSTRUMENTS = [instruments.get_instrument(name) for name in CLASSES]
_PLAYS_CHORDS = np.array([row.plays_chords for row in _INSTRUMENTS])
_ITERATION_WEIGHTS = torch.tensor([0.15, 0.25, 0.6])  # of every second iteration's beliefs, in the loss
_KINDS_WITHOUT_LINES = ("recording", "chords", "notes")  # these scenes label no line for each player
_get_starter = cache(load_knowledge)


@dataclass(frozen=True)
class Example:
    """The detected notes of a scene, and their true players."""

    observations: Observations
    class_indices: np.ndarray
    """Each player's index in `CLASSES`. Of two players of one instrument, the higher comes first."""
    overlap: np.ndarray
    """The fraction of each note that each player plays, shape (notes, players)."""
    has_onset: np.ndarray
    """Whether a played note begins at each note's onset."""
    kind: str

    @property
    def players(self) -> list[instruments.Instrument]:
        return [_INSTRUMENTS[column] for column in self.class_indices]


def _compute_probabilities(timbre: np.ndarray) -> np.ndarray:
    """Return the starter's probabilities for `timbre` vectors, with a column for each of `CLASSES`."""
    starter = _get_starter()
    columns = np.append(starter.classifier.classes_, CLASSES[-1])[:, None] == np.array(CLASSES)
    return (
        vector.append_unknown_probability(starter, timbre, vector.predict_probabilities(starter, timbre)) @ columns
    ).astype(np.float32)


def _make_example(notes: Dataset, presence: np.ndarray, logits: np.ndarray, rng: np.random.Generator | None) -> Example:
    """Return the example of one scene. With `rng`, perturb its `logits` to simulate unfamiliar players."""
    midi, length, columns = notes["midi"].astype(int), notes["length"].astype(int), notes["lineup"][0]
    overlap = notes["share"][:, columns >= 0].astype(np.float32)
    order = np.argsort(-(midi * length) @ overlap / (length @ overlap + 1))
    if rng:
        # Confusions stay mostly within a kind: a melodic instrument is seldom mistaken for a piano.
        bias = rng.normal(0, rng.uniform(0, 1.0), (overlap.shape[1], logits.shape[1]))
        drift = np.outer((midi - midi.mean()) / 12, rng.normal(0, rng.uniform(0, 0.5), logits.shape[1]))
        perturbed = logits + overlap @ bias + drift + rng.normal(0, rng.uniform(0, 0.5), logits.shape)
        for kind in (_PLAYS_CHORDS, ~_PLAYS_CHORDS):
            before, after = (logsumexp(values[:, kind], axis=1, keepdims=True) for values in (logits, perturbed))
            perturbed[:, kind] += 0.7 * (before - after)
        logits = perturbed * rng.uniform(0.7, 1.2)
    activation, attack = (notes[name].astype(np.float32).repeat(length) for name in ("activation", "onset"))
    tracks = Tracks(midi, notes["start"].astype(int), length, activation, activation, attack)
    timbre = vector.build_timbre_vectors(notes.features.values[:, :MEASUREMENT_COUNT], logits).astype(np.float32)
    level_db, probabilities = notes["level_db"].astype(np.float32), _compute_probabilities(timbre)
    observations = Observations(tracks, presence, level_db, timbre, np.zeros(len(midi)), probabilities)
    return Example(
        observations,
        columns[columns >= 0][order].astype(int),
        overlap[:, order],
        notes["starts"],
        list(KIND_WEIGHTS)[notes["kind"][0]],
    )


def generate_examples(
    workspace: Workspace, split: str, augmentation_count: int = 0, crop_probability: float = 0
) -> Iterator[Example]:
    """Yield an example for each scene of `split`, or `augmentation_count` perturbed versions of each.

    Each is cropped to a random time span with `crop_probability`.
    """
    rng = np.random.default_rng(workspace.seed)
    shards = [workspace.read_dataset("timbre", split, name, max_shards=_MAX_SHARDS) for name in ("timbre", "summary")]
    offsets = compute_player_offsets(Dataset.concatenate(shards[1]))
    for cells, notes in zip(*shards, strict=True):
        presence, timbre_logits = compute_note_logits(load_network("timbre"), cells, notes)
        for scene in np.repeat(np.unique(notes["scene"]), augmentation_count or 1):
            (rows,) = np.nonzero((notes["scene"] == scene) & (presence > DEFAULT_SETTINGS.min_presence))
            if len(rows) and rng.random() < crop_probability:
                rows = rows[np.abs(notes["start"][rows] - rng.choice(notes["start"][rows])) < 5 * 40 ** rng.random()]
            if (presence[rows] > 0.5).any() and notes["lineup"][rows[0], 0] >= 0 and notes["lineup"][rows[0], -1] < 0:
                detected = notes.select_rows(rows)
                features = add_player_offsets(detected, offsets, rng) if augmentation_count else detected.features
                logits = vector.blend_logits(timbre_logits[rows], compute_scene_logits(detected, features))
                yield _make_example(
                    detected, presence[rows].astype(np.float32), logits, rng if augmentation_count else None
                )


def _compute_beliefs(networks: Sequence[SparseConvNet], example: Example) -> tuple[list, torch.Tensor]:
    return streams.StreamingModel(*networks).infer_beliefs(example.observations, example.players, example.class_indices)


def _compute_streaming_loss(
    scenes: Sequence[Example], networks: Sequence[SparseConvNet], rng: np.random.Generator
) -> torch.Tensor:
    """Return the loss of a batch. A unison may go to either player, and the instrument outweighs the player."""
    total, total_weight = torch.zeros(()), 0.0
    for example in (scenes[i] for i in rng.integers(len(scenes), size=_SCENES_PER_STEP)):
        is_true_player = example.overlap > 0.6 * example.overlap.max(axis=1, keepdims=True)
        is_true_instrument = is_true_player @ (example.class_indices[:, None] == example.class_indices)
        presence = np.clip(2 * example.overlap.sum(axis=1) - 0.4, 0, 1)
        weight = np.sqrt(example.observations.tracks.length + 3, dtype=np.float32)
        beliefs, onset_logits = _compute_beliefs(networks, example)
        belief, starts = torch.stack(beliefs[1::2]) + 1e-4, torch.from_numpy(example.has_onset).float()
        total = total + 2 * binary_cross_entropy_with_logits(onset_logits, starts, reduction="sum")
        for truth, term_weight in ((is_true_player, 0.4), (is_true_instrument, 0.6)):
            probability = (belief[..., :-1] * torch.from_numpy(truth)).sum(-1) + 1e-4
            total = total - term_weight * probability.log() @ torch.from_numpy(weight * presence) @ _ITERATION_WEIGHTS
        total = total - belief[..., -1].log() @ torch.from_numpy(weight * (1 - presence)) @ _ITERATION_WEIGHTS
        total_weight += weight.sum()
    return total / (0.5 * total_weight + 200 * _SCENES_PER_STEP)


def _format_streaming_metrics(scenes: Sequence[Example], networks: Sequence[SparseConvNet]) -> str:
    correct = correct_by_timbre = total = 0.0
    for example in scenes:
        frame_count = example.observations.tracks.length * (example.overlap.max(axis=1) > 0.5)
        is_true_instrument = (example.overlap > 0.5) @ (example.class_indices[:, None] == example.class_indices)
        rows, probabilities = np.arange(len(frame_count)), example.observations.probabilities[:, example.class_indices]
        final_belief = _compute_beliefs(networks, example)[0][-1]
        correct += frame_count @ is_true_instrument[rows, final_belief[:, :-1].argmax(axis=1)]
        correct_by_timbre += frame_count @ is_true_instrument[rows, probabilities.argmax(axis=1)]
        total += frame_count.sum()
    return f"validation: frame accuracy {correct / total:.3f}, against {correct_by_timbre / total:.3f} by timbre alone"


def train_streaming(workspace: Workspace) -> None:
    """Train ``links.npz`` and ``streaming.npz`` jointly."""
    scenes = [
        example
        for example in generate_examples(workspace, "training", augmentation_count=2, crop_probability=0.08)
        if example.kind not in _KINDS_WITHOUT_LINES
    ]
    validation = [
        example
        for example in generate_examples(workspace, "validation")
        if example.kind in ("score", "improvised") and len(example.class_indices) > 1
    ]
    rng, first_scene = np.random.default_rng(workspace.seed), scenes[0]
    pair_features = streams.compute_pair_features(
        first_scene.observations, first_scene.players, first_scene.class_indices
    )
    link_features = first_scene.observations.compute_link_features(slice(1))
    channels = [f"channel_{i}" for i in range(streams.MESSAGE_CHANNELS)]
    links = initialization.initialize_conv_net(rng, link_features.layout, [48, 32], channels)
    pair_layout = pair_features.layout + streams.BELIEF_INPUTS
    streaming = initialization.initialize_conv_net(rng, pair_layout, [64, 48], streams.OUTPUTS)
    networks = [workspace.apply_warm_start("links", links), workspace.apply_warm_start("streaming", streaming)]
    schedule = fitting.Schedule(workspace.scale_count(3500), learning_rate=0.015, weight_decay=0.02)
    workspace.train_networks(
        ["links", "streaming"],
        networks,
        partial(_compute_streaming_loss, scenes),
        schedule,
        partial(_format_streaming_metrics, validation[:120]),
    )


type Choice = tuple[Dataset, list[instruments.Instrument], int]
"""The features of a scene's line-ups, its shortlist of instruments, and the index of its true line-up."""


def _make_choice(example: Example) -> Choice | None:
    """Return a scene's candidate line-ups, or None if none is true. Only players with detected notes count."""
    length = example.observations.tracks.length * example.observations.presence
    detected = example.class_indices[length @ example.overlap > min(0.025 * length.sum(), 30)]
    columns = np.array(
        list(dict.fromkeys([*detected, *lineups.select_shortlist(example.observations)]))[: lineups.SHORTLIST_SIZE]
    )
    true_counts = (detected[:, None] == columns).sum(axis=0)
    (true_index,) = np.nonzero((lineups.enumerate_lineups(len(columns)) == true_counts).all(axis=1))
    if not len(true_index):
        return None
    shortlist = [_INSTRUMENTS[column] for column in columns]
    rows = Dataset.from_features(lineups.compute_lineup_features(example.observations, shortlist, columns))
    return rows, shortlist, int(true_index[0])


def _make_choices(examples: Iterable[Example]) -> list[Choice]:
    usable = (example for example in examples if example.kind not in _KINDS_WITHOUT_LINES or len(example.players) == 1)
    return [choice for example in usable if (choice := _make_choice(example))]


def _compute_lineup_loss(
    choices: Sequence[Choice], networks: Sequence[SparseConvNet], rng: np.random.Generator
) -> torch.Tensor:
    chosen = [choices[i] for i in rng.integers(len(choices), size=4 * _SCENES_PER_STEP)]
    logits = torch.stack(
        [lineups.score_lineups(networks[0], rows.features, shortlist) for rows, shortlist, _ in chosen]
    )
    return cross_entropy(logits, torch.tensor([true_index for *_, true_index in chosen]))


def _format_lineup_metrics(choices: Sequence[Choice], networks: Sequence[SparseConvNet]) -> str:
    results = []
    for rows, shortlist, true_index in choices:
        probabilities = softmax(lineups.score_lineups(networks[0], rows.features, shortlist))
        results.append((probabilities.argmax() == true_index, -np.log(probabilities[true_index] + 1e-9)))
    exact, loss = np.mean(results, axis=0)
    return f"validation: {exact:.3f} of the line-ups are exact; loss {loss:.3f}"


def train_lineup(workspace: Workspace) -> None:
    """Train ``lineup.npz``."""
    choices = _make_choices(generate_examples(workspace, "training", augmentation_count=2, crop_probability=0.2))
    validation = _make_choices(generate_examples(workspace, "validation"))
    network = initialization.initialize_conv_net(
        np.random.default_rng(workspace.seed), choices[0][0].layout, [64, 48], lineups.OUTPUTS
    )
    schedule = fitting.Schedule(workspace.scale_count(3500), weight_decay=0.1)
    replace(workspace, warm=False).train_networks(
        ["lineup"],
        [network],
        partial(_compute_lineup_loss, choices),
        schedule,
        partial(_format_lineup_metrics, validation),
    )


def write_lineup_prior(workspace: Workspace) -> None:
    """Write ``lineups.csv``, the count of each line-up in the scores and among the manifest's ensembles."""
    counts = Counter(" ".join(sorted(part.instrument for part in score)) for score in workspace.scores)
    ensembles = {
        (" ".join(sorted(row["players"].split())), row["performer"]) for row in workspace.read_manifest("performances")
    }
    counts.update(players for players, _ in sorted(ensembles))
    with (DATA_DIRECTORY / "lineups.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(players, count) for players, count in counts.most_common() if " " in players]
        csv.writer(file, lineterminator="\n").writerows([("players", "pieces"), *rows])
