"""Trains the retracking network, on the engine's first-pass results for scenes with a provided line-up."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from mirkdd import instruments
from mirkdd.audio import Recording
from mirkdd.engine import Knowledge
from mirkdd.engine.dsp.passages import Passages
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.engine.multipitch.salience import LOWEST_MIDI, PITCH_COUNT
from mirkdd.engine.pipeline import Analysis
from mirkdd.engine.retracking.first_pass import is_line_instrument
from mirkdd.engine.retracking.lines import FRAME_STRIDE, LineCandidates
from mirkdd.nn import SparseConvNet
from mirkdd.store.knowledge import load_knowledge
from training.optimization import fitting, initialization
from training.optimization.dataset import Dataset
from training.simulation.scenes import KNOWN_INSTRUMENTS, SceneGenerator
from training.simulation.spectrum import compute_spectrum
from training.stages.multipitch import compute_activation_loss, compute_cell_targets
from training.workspace import Workspace

_KIND_WEIGHTS = {"score": 0.55, "improvised": 0.33, "real": 0.12}
_TIME_TAPS = [(0, -frames * FRAME_STRIDE, frames * FRAME_STRIDE) for frames in (1, 2, 4, 8, 16)]
_PITCH_TAPS = [sign * step for step in (1, 2, 3, 4, 5, 7, 9, 12) for sign in (1, -1)]
_TAPS = [*_TIME_TAPS[:2], _PITCH_TAPS, *_TIME_TAPS[2:], _PITCH_TAPS, _TIME_TAPS[0]]


def _make_rows(knowledge: Knowledge, generator: SceneGenerator, seed: int) -> dict[str, Dataset]:
    """Return the cells of each line of a scene in frame order, with its player's activation and onset targets."""
    scene, _ = generator.generate_scene(seed, kind_weights=_KIND_WEIGHTS)
    names = [name if name in KNOWN_INSTRUMENTS else instruments.UNKNOWN for name in scene.players]
    if len(names) < 2 or not any(is_line_instrument(instruments.get_instrument(name)) for name in names):
        return {}
    recording, spectrum = Recording.from_array(scene.mixture, RATE), compute_spectrum(scene.mixture)
    first_pass = Analysis(recording, Passages(recording), knowledge).run_first_pass(names)
    if not first_pass or not first_pass.lines:
        return {}
    retracking, player_indices = LineCandidates(first_pass, spectrum), range(len(names))
    truth = np.stack(
        [compute_cell_targets([n for n in scene.notes if n.player == i], spectrum) for i in player_indices]
    )
    # Match players of the same instrument to the true players with whom they share the most frames.
    tracks = first_pass.proposals
    activation = truth[:, tracks.frame, np.clip(tracks.midi[tracks.note] - LOWEST_MIDI, 0, PITCH_COUNT - 1), 0]
    overlap = (first_pass.player[tracks.note] == np.arange(len(names))[:, None]) @ activation.T
    true_player = linear_sum_assignment(overlap + 1e6 * (np.array(names)[:, None] == names), maximize=True)[1]
    player, cells = retracking.rows
    targets = truth[true_player[player], cells.frame, cells.midi - LOWEST_MIDI]
    rows = Dataset.from_features(retracking.compute_features(), position=retracking.position, truth=targets)
    return {"lines": rows.select_rows(rows["position"].argsort())}


def write_lines_data(workspace: Workspace) -> None:
    """Write the dataset of ``lines.npz``, which depends on the current networks and starter."""
    workspace.write_splits("lines", partial(_make_rows, load_knowledge()), training_count=5000, validation_count=150)


def _format_metrics(rows: Dataset, networks: Sequence[SparseConvNet]) -> str:
    """Return the F-measure of the players' cells, before and after retracking."""
    names = [name for name, width in rows.layout for _ in range(width)]
    reference, logits = rows["truth"][:, 0] > 0.5, networks[0].compute_logits(rows.features, rows.position)
    before, after = (
        2 * (estimated & reference).sum() / (estimated.sum() + reference.sum() + 1)
        for estimated in (rows["features"][:, names.index("own")] > 0, logits[:, 0] > -0.2)
    )
    return f"validation F {after:.3f}, against {before:.3f} before retracking"


def train_lines(workspace: Workspace) -> None:
    """Train ``lines.npz``."""
    shards = workspace.read_dataset("lines", "training", "lines")
    validation = Dataset.concatenate(workspace.read_dataset("lines", "validation", "lines"))
    rng, classes = np.random.default_rng(workspace.seed), ("activation", "onset")
    network = initialization.initialize_conv_net(rng, validation.layout, [64, 32], classes, _TAPS, bottleneck_width=6)
    network, shards = (
        workspace.apply_warm_start("lines", network),
        workspace.apply_distillation("lines", network, shards),
    )
    schedule = fitting.Schedule(workspace.scale_count(4000), learning_rate=0.008, weight_decay=0.15)
    workspace.train_networks(
        ["lines"],
        [network],
        partial(compute_activation_loss, shards, 12, 600),
        schedule,
        partial(_format_metrics, validation),
    )
