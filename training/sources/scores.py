"""Excerpts of real chamber music, from MusicNet's performed scores, and their arrangement for other instruments."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from mirkdd import instruments
from mirkdd.synthesis.composition import ScoreNote

_INSTRUMENT_BY_PROGRAM = {
    row.program: row.name for row in reversed(instruments.load_table().values()) if row.usual_midi
}
_INSTRUMENT_BY_PROGRAM[instruments.get_instrument("harpsichord").program] = "harpsichord"


@dataclass(frozen=True)
class Part:
    """One player's notes in order of onset: onset in s, offset in s and MIDI pitch, shape (notes, 3)."""

    instrument: str
    notes: np.ndarray

    def split_lines(self) -> list[list[ScoreNote]]:
        """Split the notes into monophonic lines, closing small gaps and overlaps."""
        lines: list[list[ScoreNote]] = []
        for onset_s, offset_s, midi in self.notes.tolist():
            available = [line for line in lines if max(line[-1].offset_s - 0.04, line[-1].onset_s + 0.03) < onset_s]
            line = min(available, key=lambda line: abs(line[-1].midi - midi) + onset_s - line[-1].offset_s, default=[])
            if not line:
                lines.append(line)
            elif onset_s - line[-1].offset_s < min(0.3 * (onset_s - line[-1].onset_s), 0.12):
                line[-1] = replace(line[-1], offset_s=onset_s)
            line.append(ScoreNote(onset_s, offset_s, round(midi)))
        return lines


def _count_simultaneous_notes(notes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how many notes sound above each note, and how many below. In a unison, the first note is above."""
    onset_s, offset_s, midi = notes.T
    neighbors = np.clip(np.arange(len(notes))[:, None] + np.arange(-12, 13), 0, len(notes) - 1)
    overlap_s = np.minimum(offset_s[:, None], offset_s[neighbors]) - np.maximum(onset_s[:, None], onset_s[neighbors])
    is_simultaneous = overlap_s > 0.4 * np.minimum((offset_s - onset_s)[:, None], (offset_s - onset_s)[neighbors])
    height = midi - np.arange(len(notes)) * 1e-6
    return (is_simultaneous & (height[neighbors] > height[:, None])).sum(1), (
        is_simultaneous & (height[neighbors] < height[:, None])
    ).sum(1)


def _split_players(instrument: str, notes: np.ndarray) -> list[Part]:
    """Return one part, or two if the notes mostly come in pairs. The scores do not label an instrument's players."""
    above, below = _count_simultaneous_notes(notes)
    if instruments.get_instrument(instrument).plays_chords or np.mean(above + below > 0) < 0.62:
        return [Part(instrument, notes)]
    is_second, previous_midi = above > below, [notes[:, 2].mean() + 4, notes[:, 2].mean() - 4]
    for i, midi in enumerate(notes[:, 2]):
        if above[i] == below[i]:
            is_second[i] = abs(midi - previous_midi[1]) < abs(midi - previous_midi[0])
        previous_midi[int(is_second[i])] = midi
    return [Part(instrument, notes[~is_second]), Part(instrument, notes[is_second])]


def read_scores(path: Path) -> list[list[Part]]:
    """Return the parts of each performance in the Parquet table of MusicNet's notes at `path`."""
    table = pq.read_table(path).sort_by([("onset_ms", "ascending"), ("midi", "descending")])
    recording, program, onset_ms, duration_ms, midi = (
        table[name].to_numpy() for name in ("recording", "program", "onset_ms", "duration_ms", "midi")
    )
    notes = np.stack([onset_ms / 1000, (onset_ms + np.maximum(duration_ms, 60)) / 1000, midi], axis=1)
    scores = []
    for rows in (np.flatnonzero(recording == number) for number in np.unique(recording)):
        groups = (
            (_INSTRUMENT_BY_PROGRAM[number], notes[rows[program[rows] == number]])
            for number in np.unique(program[rows])
        )
        scores.append([part for name, played in groups if len(played) > 40 for part in _split_players(name, played)])
    return scores


def compute_score_probabilities(scores: Sequence[Sequence[Part]]) -> np.ndarray:
    """Return the probability of drawing each score. A line-up's weight is the square root of its score count."""
    lineups = [tuple(sorted(part.instrument for part in score)) for score in scores]
    counts = Counter(lineups)
    weights = np.array([counts[lineup] ** -0.5 for lineup in lineups])
    return weights / weights.sum()


def draw_excerpt(rng: np.random.Generator, score: Sequence[Part], length_s: float, time_stretch: float) -> list[Part]:
    """Return `length_s` seconds of `score`, `time_stretch` times slower and transposed. A part may be empty."""
    start_s = rng.uniform(-0.3, max(part.notes[-1, 0] for part in score) - length_s / time_stretch)
    transposition, parts = rng.integers(-2, 4), []
    for part in score:
        notes = (part.notes - [start_s, start_s, -transposition]) * [time_stretch, time_stretch, 1]
        notes = notes[(notes[:, 1] > 0.15) & (notes[:, 0] < length_s - 0.3)]
        notes[:, :2] = np.clip(notes[:, :2], 0, length_s - 0.15)
        parts.append(Part(part.instrument, notes))
    return parts


def _apply_pedal(rng: np.random.Generator, notes: np.ndarray) -> np.ndarray:
    """Extend `notes` until the pedal is lifted, which happens at some onsets, or until they are struck again."""
    bar_s = rng.uniform(0.4, 2.2)
    lifts_s = np.append(notes[np.unique(notes[:, 0] // bar_s, return_index=True)[1], 0] + 0.02, notes[:, 1].max())
    bar = np.minimum(np.searchsorted(np.sort(lifts_s), notes[:, 1] - 0.06), len(lifts_s) - 1)
    is_held = (rng.random(len(lifts_s)) < 0.85)[bar]
    offset_s = np.where(is_held, np.maximum(np.sort(lifts_s)[bar], notes[:, 1]), notes[:, 1])
    is_restruck = (notes[:, 2] == notes[:, 2, None]) & (notes[:, 0] > notes[:, 0, None])
    restrike_s = np.where(is_restruck, notes[:, 0], np.inf).min(1)
    return np.stack([notes[:, 0], np.minimum(offset_s, restrike_s), notes[:, 2]], 1)


def arrange_part(
    rng: np.random.Generator, part: Part, name: str, lowest_midi: int, highest_midi: int, transposition: float = 0
) -> Part:
    """Adapt `part` to the instrument `name`: its register, its range and its maximum number of simultaneous notes.

    The part is moved `transposition` semitones up, then folded by octaves into `lowest_midi` to `highest_midi`.
    """
    instrument, notes = instruments.get_instrument(name), part.notes.copy()
    if name != part.instrument:
        center_midi = (instrument.usual_midi or (lowest_midi + highest_midi) / 2) + rng.normal(
            0, 9 if name == "voice" else 4
        )
        shift = center_midi - notes[:, 2].mean()
        notes[:, 2] += 12 * round(shift / 12)
    notes[:, 2] += round(transposition)
    notes[:, 2] += 12 * np.ceil(np.maximum(lowest_midi - notes[:, 2], 0) / 12)
    notes[:, 2] -= 12 * np.ceil(np.maximum(notes[:, 2] - highest_midi, 0) / 12)
    onset_pitch_key = np.rint(notes[:, 0] * 25) * 128 + notes[:, 2]
    notes = notes[np.sort(np.unique(onset_pitch_key, return_index=True)[1])]  # octave shifts create duplicates
    above, below = _count_simultaneous_notes(notes)
    max_notes = 4 if instrument.max_notes == 2 and name == part.instrument else instrument.max_notes
    notes = notes[(below if notes[:, 2].mean() < 52 else above) < max_notes]
    pedal_probability = 0.45 if instrument.family == "plucked" or name == "piano" else 0.1
    if instrument.plays_chords and len(notes) and rng.random() < pedal_probability:
        notes = _apply_pedal(rng, notes)
    return Part(name, notes)
