"""Short synthetic performances whose notes and stems are known."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean

import numpy as np

from mirkdd import instruments
from mirkdd.engine import RATE
from mirkdd.pitch import midi_to_hz
from mirkdd.synthesis import rooms
from mirkdd.synthesis.composition import Piece, ScoreNote
from mirkdd.synthesis.performer import Performer, PlayedNote
from mirkdd.synthesis.samples import Sample

SCENE_LENGTH = 2**17
"""Samples in a scene: 8.2 s."""
_USUAL_REGISTER_PROBABILITY = 0.75  # that a part lies in its instrument's usual register
_CLOSE_PROBABILITY = 0.27  # that the microphone is close to the players
_CLOSE_WET_DB, _DISTANT_WET_DB = (-28, -6), (-5, 13)  # ranges of `Room.wet_db`
_ONE_FAMILY_PROBABILITY = 0.5  # that the players are mostly of one family
_CHORD_ROOM_PROBABILITY = 0.3  # that a scene of chords gets equalisers and a room


@dataclass(frozen=True)
class Scene:
    """Mono audio at the engine's rate, with its notes. The mixture is the sum of the stems plus noise."""

    mixture: np.ndarray
    stems: np.ndarray
    """Shape (players, samples)."""
    notes: tuple[PlayedNote, ...]
    players: tuple[str, ...]
    """The instrument of each stem."""


@dataclass(frozen=True)
class Take:
    """One player's dry mono audio and its notes."""

    instrument: str
    samples: np.ndarray
    notes: Sequence[PlayedNote]


@lru_cache(maxsize=4)
def _group_samples(samples: tuple[Sample, ...]) -> list[list[list[Sample]]]:
    """Group `samples` by instrument, then by library."""
    grouped: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        grouped[sample.instrument][sample.library].append(sample)
    return [list(libraries.values()) for libraries in grouped.values()]


def _draw_sample_set(rng: np.random.Generator, samples: Sequence[Sample], family: str = "") -> list[Sample]:
    """Draw the samples of one instrument from one library, favouring `family` and, slightly, larger sets."""

    def draw_index(sizes: list[int], bias: np.ndarray | int = 1) -> int:
        weights = np.minimum(sizes, 200) ** 0.35 * bias
        return int(rng.choice(len(sizes), p=weights / weights.sum()))

    by_instrument = _group_samples(tuple(samples))
    is_in_family = np.array(
        [instruments.get_instrument(libraries[0][0].instrument).family == family for libraries in by_instrument]
    )
    sample_counts = [sum(map(len, libraries)) for libraries in by_instrument]
    libraries = by_instrument[draw_index(sample_counts, 1 + 20 * is_in_family)]
    return libraries[draw_index([len(library) for library in libraries])]


def _choose_sample_pools(
    rng: np.random.Generator, samples: Sequence[Sample], featured: Sequence[Sample], count: int
) -> list[Sequence[Sample]]:
    """Return the pool of samples for each of `count` players. The first gets `featured`, unless it is empty."""
    return [featured if featured and (i == 0 or rng.random() < 0.4) else samples or featured for i in range(count)]


def _draw_voice_count(rng: np.random.Generator, instrument: instruments.Instrument, player_count: int) -> int:
    """Draw one player's number of lines: several on a keyboard, and occasionally two on a bowed instrument."""
    if instrument.plays_chords:
        return int(rng.integers(1, 6 if player_count < 4 else 3))
    return 1 + (instrument.max_notes == 2 and rng.random() < 0.06)


def _draw_center_pitch(rng: np.random.Generator, performer: Performer, other_centers: list[float]) -> float:
    """Return the central MIDI pitch of a part: of three random candidates, the farthest from `other_centers`."""
    candidates = performer.lowest_midi + (performer.highest_midi - performer.lowest_midi) * rng.beta(1.5, 1.5, 3)
    if performer.instrument.usual_midi and rng.random() < _USUAL_REGISTER_PROBABILITY:
        candidates = rng.normal(performer.instrument.usual_midi, 4.5, 3)
    return max(candidates, key=lambda candidate: min([5, *(abs(candidate - other) for other in other_centers)]))


def render_take(performer: Performer, lines: Sequence[Sequence[ScoreNote]], length: int) -> Take:
    """Return a take of `length` samples in which `performer` plays all `lines` simultaneously."""
    samples = np.zeros(length, np.float32)
    return Take(
        performer.instrument.name, samples, [note for line in lines for note in performer.play_line(line, samples)]
    )


def render_random_piece(rng: np.random.Generator, performers: Sequence[Performer], length: int) -> list[Take]:
    """Compose a random piece of `length` samples, and return each performer's take of it."""
    piece, takes = Piece(rng, length / RATE), []
    centers: list[float] = []
    for performer in performers:
        voice_count = _draw_voice_count(rng, performer.instrument, len(performers))
        centers.append(_draw_center_pitch(rng, performer, centers))
        voice_centers = np.clip(
            centers[-1] + (np.arange(voice_count) - (voice_count - 1) / 2) * 7,
            performer.lowest_midi,
            performer.highest_midi,
        )
        lines = [piece.compose_line(center, performer.lowest_midi, performer.highest_midi) for center in voice_centers]
        takes.append(render_take(performer, lines, length))
    return takes


def _draw_dynamics(rng: np.random.Generator, length: int) -> np.ndarray:
    """Return a gain for each sample, common to all players: slow swells, and occasionally a step of 15 to 40 dB."""
    level_db = np.interp(np.arange(0, length, 256), np.linspace(0, length, 8), rng.normal(0, 3, 8))
    if rng.random() < 0.06:
        level_db[rng.integers(len(level_db)) :] += rng.choice([-1, 1]) * rng.uniform(15, 40)
    return (10 ** (level_db / 20)).astype(np.float32).repeat(256)[:length]


def draw_room(rng: np.random.Generator, decays: np.ndarray | None = None) -> rooms.Room:
    """Draw a room from `decays` (default: the built-in rooms), with a close or, more often, a distant microphone."""
    wet_range_db = _CLOSE_WET_DB if rng.random() < _CLOSE_PROBABILITY else _DISTANT_WET_DB
    return rooms.Room.from_random_decay(rng, rng.uniform(*wet_range_db), decays)


def mix_takes(
    rng: np.random.Generator,
    takes: Sequence[Take],
    length: int,
    room: rooms.Room,
    disturbances: Sequence[np.ndarray] = (),
) -> Scene:
    """Mix `takes` into a scene, each with its own level, equaliser and impulse response, and add noise.

    Parameters
    ----------
    takes
        Each has `length` samples. Silent takes get no stem.
    disturbances
        Unpitched sounds at the engine's rate. They are added to 15% of the scenes, and to every scene without stems.
    """
    takes = [take for take in takes if take.notes and take.samples.any()]
    stems, dynamics = np.zeros((len(takes), length), np.float32), _draw_dynamics(rng, length)
    for take, stem in zip(takes, stems, strict=True):
        played_s = sum(note.offset_s - note.onset_s for note in take.notes)
        sounding_s = min(played_s, length / RATE)
        stem[:] = rooms.apply_room(rng, take.samples * dynamics, midi_to_hz(fmean(n.midi for n in take.notes)), room)
        loudness = stem.std() * (length / RATE / sounding_s) ** 0.5 * (sounding_s / played_s) ** 0.25
        stem *= 0.03 * 10 ** (rng.normal(0, 3) / 20) / loudness

    mixture = stems.sum(axis=0)
    level = max(mixture.std(), 0.01)
    mixture += rooms.generate_background(rng, length) * level * dynamics.min() / dynamics.mean()
    if disturbances and (not takes or rng.random() < 0.15):
        for _ in range(rng.integers(2, 16)):
            sound = disturbances[int(rng.integers(len(disturbances)))]
            target = mixture[rng.integers(length) :][: len(sound)]
            target += sound[: len(target)] * (level * rng.uniform(0.5, 6) / np.abs(sound).max())
    if rng.random() < 0.05:
        mixture = rooms.apply_lossy_codec(rng, mixture)
    notes = (replace(note, player=player) for player, take in enumerate(takes) for note in take.notes)
    players = tuple(take.instrument for take in takes)
    return Scene(mixture, stems, tuple(sorted(notes, key=lambda note: note.onset_s)), players)


def make_scene(
    samples: Sequence[Sample],
    seed: int,
    *,
    featured: Sequence[Sample] = (),
    length: int = SCENE_LENGTH,
    solo: bool = False,
) -> Scene:
    """Compose, render and mix a piece for one to five players, in one of the built-in rooms.

    Parameters
    ----------
    samples
        The samples from which the players are drawn.
    seed
        With the other arguments, determines the scene.
    featured
        Samples that at least one player uses.
    length
        The duration in samples.
    solo
        Whether there is exactly one player.
    """
    rng = np.random.default_rng(seed)
    player_count = 1 if solo else rng.choice([1, 2, 3, 4, 5], p=(0.12, 0.18, 0.22, 0.36, 0.12))
    tuning, is_one_family = rng.normal(0, 0.06), rng.random() < _ONE_FAMILY_PROBABILITY
    performers: list[Performer] = []
    for pool in _choose_sample_pools(rng, samples, featured, player_count):
        family = performers[0].instrument.family if is_one_family and performers else ""
        performers.append(Performer(rng, _draw_sample_set(rng, pool, family), tuning))
    return mix_takes(rng, render_random_piece(rng, performers, length), length, draw_room(rng))


def make_chords(samples: Sequence[Sample], seed: int, *, featured: Sequence[Sample] = ()) -> Scene:
    """Mix chords of one to four unmodified samples, mostly without a room. Each note has its own stem.

    Pieces teach a classifier what is invariant between players, and chords teach it the sound of these exact samples.
    The parameters are those of `make_scene`.
    """
    rng = np.random.default_rng(seed)
    stems: list[np.ndarray] = []
    notes: list[PlayedNote] = []
    start = RATE // 10
    while start + (held_length := int(rng.uniform(0.35, 1.6) * RATE)) < SCENE_LENGTH:
        pools = _choose_sample_pools(rng, samples, featured, rng.choice([1, 2, 3, 4], p=(0.35, 0.3, 0.2, 0.15)))
        chosen = [
            sample_set[rng.integers(len(sample_set))] for sample_set in (_draw_sample_set(rng, pool) for pool in pools)
        ]
        for sample in {round(sample.midi): sample for sample in chosen}.values():
            fade_out = np.minimum(np.arange(held_length, 0, -1) / (0.03 * RATE), 1)
            sound = sample.samples[:held_length] * fade_out[: len(sample.samples)]
            stems.append(np.zeros(SCENE_LENGTH, np.float32))
            stems[-1][start : start + len(sound)] = sound * 0.03 * 10 ** (rng.normal(0, 2.5) / 20)
            span = start / RATE, (start + len(sound)) / RATE
            notes.append(PlayedNote(*span, round(sample.midi), sample.instrument, len(notes), sample.id))
        start += held_length + RATE // 8
    if has_room := rng.random() < _CHORD_ROOM_PROBABILITY:
        center_hz = midi_to_hz(sum(note.midi for note in notes) / len(notes))
        room = rooms.Room.from_random_decay(rng, rng.uniform(*_CLOSE_WET_DB))
        stems = [rooms.apply_room(rng, stem, center_hz, room) for stem in stems]
    mixture = np.sum(stems, axis=0)
    if has_room:
        mixture += rooms.generate_background(rng, SCENE_LENGTH) * mixture.std()
    return Scene(mixture, np.array(stems), tuple(notes), tuple(note.instrument for note in notes))
