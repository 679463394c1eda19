"""Verify aligned notes against the evidence: which are detected, and where the players depart from the score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd.engine import concatenate_ranges
from mirkdd.score.evidence import MARGIN_FRAMES, Evidence, SpanAverager, midi_to_row

_HEAD_FRAMES = 25  # only the start of a note is evaluated, since a piano note decays
_REVERB_FRAMES = 15  # for which a room may prolong a note
_DETECTED_ACTIVATION, _CONFIDENT_ACTIVATION, _WEAK_ACTIVATION, _ABSENT_ACTIVATION = 0.4, 0.6, 0.15, 0.03  # head means
_ATTACK_THRESHOLD = 0.3
_WRONG_NOTE_INTERVALS = np.array([-1, 1, -2, 2, -3, 3, -4, 4, -5, 5])
_MASKED_INTERVALS = np.array([12, 19, 24, 28, -12])  # semitones above a note at which its partials can mask another
_MIN_MISSING_FRAMES = 8  # a shorter note is reported as missing only in silence
_MIN_PART_DETECTED_FRACTION = 0.75  # of a part's notes, before any of them is reported as missing
_MIN_EXPLAINED_FRACTION = 0.85  # of the detected onsets, for a score that has all parts
_ONSET_LAG_FRAMES = 3  # by which a detected onset may precede the aligned one
_TRANSPOSITIONS = np.array([-12, 12, -2, -3, -7, -9, -14, -5, 3, -21, 24, -24, 2, 5, 7])
_MAX_ORNAMENT_SEMITONES, _MAX_ORNAMENT_LEAD_FRAMES = 2, 8


@dataclass(frozen=True, eq=False)
class NoteVerifier:
    """Aligned notes and the evidence for them. Arrays have shape (notes,) unless stated otherwise."""

    notes: np.ndarray
    """Of `NOTE_DTYPE`, in order of their starts."""
    onsets: np.ndarray
    offsets: np.ndarray
    """Both are fractional frames, including the margin."""
    evidence: Evidence

    @cached_property
    def activation(self) -> np.ndarray:
        """The mean activation in the head of each note, which is its first 0.5 s."""
        return SpanAverager(self.evidence.activation).compute_means(self.notes["midi"], self.onsets, self._head_stops)

    @property
    def is_detected(self) -> np.ndarray:
        """Whether the note's pitch is active at its aligned time."""
        return self.activation > _DETECTED_ACTIVATION

    @cached_property
    def has_strong_evidence(self) -> np.ndarray:
        """Whether the note has both a high activation and an attack at its aligned time."""
        return (self.activation > _CONFIDENT_ACTIVATION) & self.has_attack

    @cached_property
    def has_attack(self) -> np.ndarray:
        """Whether an onset of the note's pitch is detected within 2 frames of its aligned onset."""
        return self.evidence.find_max_attack(self.notes["midi"], self.onsets, 2) > _ATTACK_THRESHOLD

    def measure_overlap(self, selected: np.ndarray) -> np.ndarray:
        """Return the fraction of each note's head in which a `selected` note of its pitch sounds or reverberates."""
        return SpanAverager(self._build_roll(selected)).compute_means(self.notes["midi"], self.onsets, self._head_stops)

    @cached_property
    def explained_fraction(self) -> np.ndarray:
        """The fraction of the detected onsets within 0.5 s of each note that belong to a note of the score.

        Onsets are counted, not activation, because reverberation and the sustain pedal add none.
        """
        detected = self.evidence.detected_notes
        has_onset = detected.onset_strength > _ATTACK_THRESHOLD
        frames, rows = detected.start[has_onset] + MARGIN_FRAMES, midi_to_row(detected.midi[has_onset])
        is_explained = self._explained_roll[rows, frames + _ONSET_LAG_FRAMES]
        prefix_sums = np.cumulative_sum(is_explained, include_initial=True)
        start, stop = frames.searchsorted([self.onsets - _HEAD_FRAMES, self.onsets + _HEAD_FRAMES])
        return np.where(stop > start, (prefix_sums[stop] - prefix_sums[start]) / np.maximum(stop - start, 1), 1.0)

    @cached_property
    def is_partial_score(self) -> bool:
        """Whether the recording has players whose parts the score lacks."""
        is_detected = self.is_detected
        return bool(is_detected.any() and self.explained_fraction[is_detected].mean() < _MIN_EXPLAINED_FRACTION)

    def detect_reused_attacks(self) -> np.ndarray:
        """Return whether each note is aligned to the same attack as an earlier note of the score with its pitch."""
        order = np.lexsort((self.notes["start"], self.notes["midi"]))
        midi, starts, onsets = self.notes["midi"][order], self.notes["start"][order], self.onsets[order]
        is_reused = (np.diff(midi) == 0) & (np.diff(starts) > 0) & (np.diff(onsets) < 4)
        return np.append(False, is_reused)[order.argsort()]

    def detect_pitch_errors(self) -> np.ndarray:
        """Return the semitones from each written note to the wrong note that is played instead, or 0."""
        midi, onsets = self.notes["midi"][:, None] + _WRONG_NOTE_INTERVALS, self.onsets[:, None]
        alternatives = self._unexplained_averager.compute_means(midi, onsets, self._head_stops[:, None])
        alternatives *= self.evidence.find_max_attack(midi, onsets, 5) > _ATTACK_THRESHOLD
        is_wrong = (self.activation < _WEAK_ACTIVATION) & (alternatives.max(axis=1) > _CONFIDENT_ACTIVATION)
        is_wrong &= ~self.notes["ornament"] & ~self.notes["optional"]
        if self.is_partial_score:  # the written note may be masked, while the other pitch belongs to an absent part
            is_wrong &= ~self._is_masked
        return _WRONG_NOTE_INTERVALS[alternatives.argmax(axis=1)] * is_wrong

    def detect_missing_notes(self) -> np.ndarray:
        """Return whether each note is omitted: it has almost no activation, though it is neither short nor masked."""
        part = self.notes["part"]
        detected_counts, note_counts = np.bincount(part, self.is_detected)[part], np.bincount(part)[part]
        is_reliable_part = detected_counts >= _MIN_PART_DETECTED_FRACTION * note_counts
        is_long = self.offsets - self.onsets >= _MIN_MISSING_FRAMES
        is_silent = self.evidence.max_activation[self._head_centers] < _WEAK_ACTIVATION
        return (self.activation < _ABSENT_ACTIVATION) & is_reliable_part & (is_long | is_silent) & ~self._is_masked

    def estimate_transposition(self, part: int) -> int:
        """Return the semitones by which a whole part sounds above the file's pitches, as when those are as written."""
        in_part = self.notes["part"] == part
        if in_part.sum() < 8 or (detected_fraction := self.is_detected[in_part].mean()) > 0.5:
            return 0
        midi = self.notes["midi"][in_part, None] + _TRANSPOSITIONS
        onsets, head_stops = self.onsets[in_part, None], self._head_stops[in_part, None]
        activation = self._unexplained_averager.compute_means(midi, onsets, head_stops)
        fractions = (activation > _DETECTED_ACTIVATION).mean(axis=0)
        return int(_TRANSPOSITIONS[fractions.argmax()]) if fractions.max() > max(0.4, detected_fraction + 0.1) else 0

    def detect_ornament_notes(self, index: int) -> list[tuple[float, float, int]]:
        """Return (onset frame, offset frame, pitch) of the notes played for note `index`, or [] if it is only held."""
        detected, midi = self.evidence.detected_notes, self.notes["midi"][index]
        starts, stops = detected.start + MARGIN_FRAMES, detected.stop + MARGIN_FRAMES
        is_concurrent = (starts >= self.onsets[index] - _MAX_ORNAMENT_LEAD_FRAMES) & (starts < self.offsets[index] - 2)
        is_tremolo = self.notes["tremolo"][index]  # each pitch of a two-note tremolo is a note of the score
        max_interval = 0 if is_tremolo else _MAX_ORNAMENT_SEMITONES
        (candidates,) = np.nonzero(is_concurrent & (np.abs(detected.midi - midi) <= max_interval))
        matches_other_note = self.notes["midi"] == detected.midi[candidates, None]
        matches_other_note &= np.abs(self.onsets - starts[candidates, None]) < 4
        matches_other_note[:, index] = False
        candidates = candidates[~matches_other_note.any(axis=1)]
        candidates = candidates[np.unique(starts[candidates], return_index=True)[1]]  # one per onset frame
        starts, stops, pitches = starts[candidates], stops[candidates], detected.midi[candidates]
        if len(candidates) < 2 or midi not in pitches:
            return []
        ends = np.append(starts[1:], min(max(stops[-1], starts[-1] + 2), self.offsets[index]))
        if is_tremolo:
            ends = np.minimum(ends, stops)
        return list(zip(starts.tolist(), ends.tolist(), pitches.tolist(), strict=True))

    @cached_property
    def _is_masked(self) -> np.ndarray:
        """Whether a note shares its partials with a concurrent one, which a partial score need not contain."""
        masker_roll = self._explained_roll
        if self.is_partial_score:
            masker_roll = masker_roll | (self.evidence.activation > _DETECTED_ACTIVATION)
        masker_midi = self.notes["midi"][:, None] - _MASKED_INTERVALS
        overlaps = SpanAverager(masker_roll).compute_means(masker_midi, self.onsets[:, None], self._head_stops[:, None])
        return overlaps.max(axis=1) > 0.75

    @cached_property
    def _head_stops(self) -> np.ndarray:
        return np.minimum(self.offsets, self.onsets + _HEAD_FRAMES)

    @property
    def _head_centers(self) -> np.ndarray:
        return np.rint((self.onsets + self._head_stops) / 2).astype(int).clip(0, len(self.evidence.max_activation) - 1)

    @cached_property
    def _explained_roll(self) -> np.ndarray:
        """A boolean piano roll of the detected notes and their reverberation."""
        return self._build_roll(self.is_detected)

    def _build_roll(self, selected: np.ndarray) -> np.ndarray:
        """Return a boolean piano roll of the `selected` notes and their reverberation."""
        roll = np.zeros(self.evidence.activation.shape, bool)
        starts = np.rint(self.onsets[selected]).astype(int)
        lengths = np.rint(self.offsets[selected]).astype(int) + _REVERB_FRAMES - starts
        frames = concatenate_ranges(starts, lengths).clip(0, roll.shape[1] - 1)
        roll[midi_to_row(self.notes["midi"][selected]).repeat(lengths), frames] = True
        return roll

    @cached_property
    def _unexplained_averager(self) -> SpanAverager:
        """Averages the activation that no detected note of the score explains."""
        return SpanAverager(self.evidence.activation * ~self._explained_roll)
