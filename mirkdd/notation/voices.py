"""Voice separation: assign each quantised note to a hand and a voice, and choose its written length."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, repeat

import numpy as np

from mirkdd.notation.grid import Grid, is_dotted
from mirkdd.notation.quantization import QuantizedNote
from mirkdd.rhythm import decode_viterbi

_SPLIT_POINTS = np.arange(43, 80)
"""The candidates for the lowest MIDI number of the right hand."""
_HAND_SPAN_SEMITONES = 12
_CONTEXT_RADIUS_S = 0.35
_MIN_LEGATO_FRACTION = 0.6
"""A note that sounds for this fraction of the time until the next one is written without a rest."""


@dataclass(frozen=True)
class Chord:
    """One or more notes on a stem from tick `start` to `end`, before they are split at bar lines and beats."""

    start: int
    end: int
    notes: Sequence[QuantizedNote]


def split_hands(notes: Sequence[QuantizedNote]) -> tuple[list[QuantizedNote], list[QuantizedNote]]:
    """Return the right hand's and the left hand's notes, of one or more `notes` sorted by start.

    The split point prefers gaps between the pitches, and changes slowly.
    """
    groups = _group_by_start(notes)
    times_s = np.array([group[0].onset_s for group in groups])
    windows = np.searchsorted(times_s, times_s[:, None] + [-_CONTEXT_RADIUS_S, _CONTEXT_RADIUS_S])
    register_costs = 0.004 * (_SPLIT_POINTS - 60) ** 2
    costs = []
    sounding: list[QuantizedNote] = []
    for group, (start, stop) in zip(groups, windows, strict=True):
        sounding = [note for note in sounding if note.offset_s > group[0].onset_s + 0.1][-6:] + group
        context = [note for neighbor in groups[start:stop] for note in neighbor] + sounding
        chord_costs = _compute_split_costs(sounding) + _compute_polyphony_costs(sounding)
        costs.append(chord_costs + 0.3 * _compute_split_costs(context) + register_costs)
    splits = _SPLIT_POINTS[decode_viterbi(costs, repeat(0.25 * np.abs(_SPLIT_POINTS[:, None] - _SPLIT_POINTS)))]
    sides = [(note, note.midi >= split) for group, split in zip(groups, splits, strict=True) for note in group]
    return [note for note, is_right in sides if is_right], [note for note, is_right in sides if not is_right]


def _compute_split_costs(notes: Sequence[QuantizedNote]) -> np.ndarray:
    """Return a cost per split point, for the span of each hand and for a note close to the split point."""
    midi = np.array([note.midi for note in notes])
    is_right = midi >= _SPLIT_POINTS[:, None]
    spans = [
        np.where(in_hand, midi, 0).max(axis=1) - np.where(in_hand, midi, 127).min(axis=1)
        for in_hand in (is_right, ~is_right)
    ]
    span_costs = sum(0.5 * np.maximum(span - _HAND_SPAN_SEMITONES, 0) + 0.1 * np.maximum(span, 0) for span in spans)
    margins = np.abs(midi + 0.5 - _SPLIT_POINTS[:, None]).min(axis=1)
    return span_costs + np.exp(-margins / 2)


def _compute_polyphony_costs(notes: Sequence[QuantizedNote]) -> np.ndarray:
    """Return a cost per split point, for each simultaneous note beyond two on a staff."""
    right_counts = (np.array([note.midi for note in notes]) >= _SPLIT_POINTS[:, None]).sum(axis=1)
    return 0.6 * (np.maximum(right_counts - 2, 0) + np.maximum(len(notes) - right_counts - 2, 0))


def build_one_voice(notes: Sequence[QuantizedNote], grid: Grid) -> list[list[Chord]]:
    """Return the single voice of a melody instrument, from `notes` sorted by start.

    Of consecutive notes that were quantised to the same tick, only the longest is retained.
    """
    groups = []
    for group in _group_by_start(notes):
        longest = max(group, key=lambda note: note.offset_s - note.onset_s)
        groups.append([note for note in group if note is longest or _is_mostly_overlapped(note, longest)])
    return [_assign_lengths(groups, grid, np.array([group[0].start for group in groups]))]


def _is_mostly_overlapped(note: QuantizedNote, other: QuantizedNote) -> bool:
    overlap_s = min(note.offset_s, other.offset_s) - max(note.onset_s, other.onset_s)
    return overlap_s > 0.6 * (note.offset_s - note.onset_s)


def build_two_voices(notes: Sequence[QuantizedNote], grid: Grid) -> list[list[Chord]]:
    """Return the upper and the lower voice of one staff, from `notes` sorted by start.

    A second voice is needed where a note is sustained while others move.
    """
    groups = _group_by_start(notes)
    voices: tuple[list[list[QuantizedNote]], list[list[QuantizedNote]]] = [], []
    for index, group in enumerate(groups):
        next_groups = groups[index + 1 : index + 3]
        sustained_midi = [
            _average_midi(voice[-1])
            for voice in voices
            if voice and _is_sustained(voice[-1], groups[index : index + 2], grid)
        ]
        is_sustained = [_is_sustained([note], next_groups, grid) for note in group]
        if sustained_midi:
            lower_count = len(group) * (_average_midi(group) < sum(sustained_midi) / len(sustained_midi))
        elif is_sustained[0] != is_sustained[-1]:
            lower_count = is_sustained.index(is_sustained[-1])
        else:
            lower_count = len(group) * (all(is_sustained) and _average_midi(group) < _average_midi(next_groups[0]))
        for voice, voice_notes in zip(voices, (group[lower_count:], group[:lower_count]), strict=True):
            if voice_notes:
                voice.append(voice_notes)
    staff_onsets = np.array([group[0].start for group in groups])
    return [_assign_lengths(voice, grid, staff_onsets) for voice in voices]


def _is_sustained(group: Sequence[QuantizedNote], next_groups: Sequence[Sequence[QuantizedNote]], grid: Grid) -> bool:
    """Return whether `group` sounds through most of the next chord, and is long enough for a separate voice.

    An off-beat note that overlaps the next is more often pedalled or legato than syncopated, so it must last longer.
    """
    if not next_groups or {note.midi for note in group} <= {note.midi for note in next_groups[0]}:
        return False
    release, next_start = max(note.release for note in group), next_groups[0][0].start
    beat_start, beat_ticks = grid.find_beat(group[0].start)
    offset_in_beat = group[0].start - beat_start
    min_beats = 0.8 if not offset_in_beat else 1.3 if 2 * offset_in_beat == beat_ticks else 2.0
    next_length = min(next_groups[1][0].start - next_start, beat_ticks) if len(next_groups) > 1 else beat_ticks
    return release > next_start + 0.8 * next_length and release - group[0].start > min_beats * beat_ticks


def _average_midi(group: Sequence[QuantizedNote]) -> float:
    return sum(note.midi for note in group) / len(group)


def _group_by_start(notes: Sequence[QuantizedNote]) -> list[list[QuantizedNote]]:
    """Group notes by start tick, in ascending pitch. Of duplicate pitches, the last to be released is retained."""
    groups = [sorted(group, key=lambda note: note.release) for _, group in groupby(notes, lambda note: note.start)]
    return [sorted({note.midi: note for note in group}.values(), key=lambda note: note.midi) for group in groups]


def _assign_lengths(groups: list[list[QuantizedNote]], grid: Grid, staff_onsets: np.ndarray) -> list[Chord]:
    """Extend each group to the next, unless it is released much earlier. `staff_onsets` are ticks of all voices."""
    chords = []
    starts = [*(group[0].start for group in groups), int(grid.bar_lines[-1])]
    for group, start, end in zip(groups, starts, starts[1:], strict=False):
        release, beat_ticks = max(note.release for note in group), grid.find_beat(start)[1]
        inner_onsets = staff_onsets[slice(*staff_onsets.searchsorted([start + 1, end]))]
        if len(inner_onsets) and end - release > max(0.5 * (end - inner_onsets[-1]), 0.2 * (end - start)):
            end = int(inner_onsets[np.abs(inner_onsets - release).argmin()])  # it ends at an onset of the other voice
        min_rest_ticks = min((1 - _MIN_LEGATO_FRACTION) * (end - start), 0.7 * beat_ticks)
        if end - start > 0.75 * beat_ticks and end - release >= min_rest_ticks:
            end = min(_quantize_release(start, release, grid, staff_onsets), end)
        chords.append(Chord(start, end, group))
    return chords


def _quantize_release(start: int, release: float, grid: Grid, staff_onsets: np.ndarray) -> int:
    """Return a tick near `release` for a rest to begin: preferably a beat, else an onset, else a subdivision."""
    beat_start, beat_ticks = grid.find_beat(max(release, start))
    beat_end = beat_start + beat_ticks
    inner_onsets = staff_onsets[slice(*np.searchsorted(staff_onsets, [beat_start + 1, beat_end]))].tolist()
    subdivisions = range(beat_start, beat_end, beat_ticks // (3 if is_dotted(beat_ticks) else 2))
    costs = dict.fromkeys(inner_onsets or subdivisions, 0.3) | {beat_start: 0.0, beat_end: 0.0}
    return min((end for end in costs if end > start), key=lambda end: abs(end - release) / beat_ticks + costs[end])
