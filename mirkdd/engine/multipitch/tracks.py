"""Note tracking: the representation of notes as runs of cells, and the linking of cells into notes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd.engine.dsp.spectrum import compute_running_max
from mirkdd.engine.multipitch.salience import Cells, compute_cell_keys

_ACTIVE_THRESHOLD = 0.45
_WEAK_THRESHOLD = 0.1
_CONFIDENT_THRESHOLD = 0.9
_ONSET_THRESHOLD = 0.4
_MIN_NOTE_FRAMES = 3
_MAX_GAP_FRAMES = 10  # between two fragments of one note


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate ``arange(start, start + length)`` for each of `starts` and `lengths`; shape (lengths.sum(),)."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@dataclass(frozen=True)
class Tracks:
    """Notes that have a pitch and a span of frames, but no instrument yet.

    `midi`, `start` and `length` (in frames) have shape (notes,). The other fields have shape (cells,): the cells of
    all notes, concatenated in note order.
    """

    midi: np.ndarray
    start: np.ndarray
    length: np.ndarray
    f0_hz: np.ndarray
    """The fundamental frequency in each cell."""
    activation: np.ndarray
    """The probability that the note sounds in each cell."""
    onset_activation: np.ndarray
    """The probability of an onset in each cell."""

    def __len__(self) -> int:
        return len(self.midi)

    @cached_property
    def stop(self) -> np.ndarray:
        """The frame after the last of each note, shape (notes,)."""
        return self.start + self.length

    @cached_property
    def first_cell(self) -> np.ndarray:
        """The index of the first cell of each note, shape (notes,)."""
        return np.cumsum(self.length) - self.length

    @cached_property
    def note(self) -> np.ndarray:
        """The note index of each cell, shape (cells,)."""
        return np.repeat(np.arange(len(self)), self.length)

    @cached_property
    def frame(self) -> np.ndarray:
        """The frame of each cell, shape (cells,)."""
        return concatenate_ranges(self.start, self.length)

    @cached_property
    def position(self) -> np.ndarray:
        """The position of each cell in a sparse convolution: consecutive within a note, with a gap between notes."""
        return np.arange(len(self.note)) + 1000 * self.note

    @cached_property
    def onset_strength(self) -> np.ndarray:
        """The maximum onset activation in the first three frames of each note, shape (notes,)."""
        onset_cells = self.first_cell + np.minimum(np.arange(3)[:, None], self.length - 1)
        return self.onset_activation[onset_cells].max(axis=0)

    def compute_keys(self, interval: int = 0) -> np.ndarray:
        """Return the key of each cell, as in `Cells.keys`, after transposing by `interval` semitones."""
        return compute_cell_keys(self.midi[self.note] + interval, self.frame)

    def get_cell_indices(self, notes: np.ndarray) -> np.ndarray:
        """Return the concatenated indices of the cells of the notes with the indices `notes`."""
        return concatenate_ranges(self.first_cell[notes], self.length[notes])

    def sum_by_note(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, shape (cells, ...), over each note; shape (notes, ...)."""
        return np.add.reduceat(values, self.first_cell)

    def average_by_note(self, values: np.ndarray) -> np.ndarray:
        """Average `values`, shape (cells,), over each note; shape (notes,)."""
        return self.sum_by_note(values) / self.length

    def mark_dominant_notes(self, strength: np.ndarray) -> np.ndarray:
        """Return a mask of the notes that have the highest `strength`, shape (notes,), in over 30% of their frames."""
        max_strength = np.zeros(self.stop.max(initial=0), strength.dtype)
        np.maximum.at(max_strength, self.frame, strength[self.note])
        is_strongest = max_strength[self.frame] == strength[self.note]
        return self.average_by_note(1.0 * is_strongest) > 0.3

    def take(self, notes: np.ndarray) -> Tracks:
        """Return the notes with the indices `notes`, in that order."""
        return Tracks.from_cells(self, self.midi[notes], self.start[notes], self.length[notes], self.first_cell[notes])

    def crop_to_frames(self, start: int, stop: int) -> tuple[np.ndarray, Tracks]:
        """Return the indices of the notes that overlap the frames `start` to `stop`, and their cropped tracks."""
        (notes,) = np.nonzero((self.start < stop) & (self.stop > start))
        cropped_start = np.maximum(self.start[notes], start)
        length = np.minimum(self.stop[notes], stop) - cropped_start
        first_cell = self.first_cell[notes] + cropped_start - self.start[notes]
        return notes, Tracks.from_cells(self, self.midi[notes], cropped_start, length, first_cell)

    def resize_spans(self, start: np.ndarray, stop: np.ndarray) -> Tracks:
        """Return the same notes over the frames `start` to `stop`, each of shape (notes,).

        Outside its original span, a note holds the f0 from near that end, and its activations are 0.
        """
        length = stop - start
        note = np.repeat(np.arange(len(self)), length)
        cell_offset = concatenate_ranges(start - self.start, length)
        is_inside = (cell_offset >= 0) & (cell_offset < self.length[note])
        margin = np.minimum(2, (self.length - 1) // 2)[note]  # the f0 of the outermost cells is less accurate
        clamped_offset = np.clip(cell_offset, margin, self.length[note] - 1 - margin)
        cells = self.first_cell[note] + np.where(is_inside, cell_offset, clamped_offset)
        return Tracks(
            self.midi,
            start,
            length,
            self.f0_hz[cells],
            self.activation[cells] * is_inside,
            self.onset_activation[cells] * is_inside,
        )

    def sample_frames(self, frames: np.ndarray) -> tuple[np.ndarray, Tracks]:
        """Return the indices of the notes that sound in any of the ascending `frames`, and their tracks at those.

        The frame numbers of the returned tracks are indices into `frames`.
        """
        start, stop = frames.searchsorted(self.start), frames.searchsorted(self.stop)
        (notes,) = np.nonzero(start < stop)
        start, length = start[notes], (stop - start)[notes]
        cells = frames[concatenate_ranges(start, length)] + np.repeat((self.first_cell - self.start)[notes], length)
        return notes, Tracks(
            self.midi[notes], start, length, self.f0_hz[cells], self.activation[cells], self.onset_activation[cells]
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Tracks]) -> Tracks:
        """Concatenate the notes of `parts`, without sorting them or shifting their frames."""
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__))

    @classmethod
    def create_empty(cls) -> Tracks:
        """Return tracks with no notes."""
        return cls(*[np.empty(0, int)] * 3, *[np.empty(0, np.float32)] * 3)

    @classmethod
    def from_cells(
        cls, source: Tracks | Cells, midi: np.ndarray, start: np.ndarray, length: np.ndarray, first_cell: np.ndarray
    ) -> Tracks:
        """Build notes that each take `length` consecutive cells of `source`, from the index `first_cell`."""
        cells = concatenate_ranges(first_cell, length)
        return cls(midi, start, length, source.f0_hz[cells], source.activation[cells], source.onset_activation[cells])


def _mark_consecutive_cells(cells: Cells) -> np.ndarray:
    """Return a mask, shape (cells + 1,), of the cells that are one frame after the previous cell, at the same pitch."""
    is_consecutive = np.zeros(len(cells.frame) + 1, bool)
    is_consecutive[1:-1] = (np.diff(cells.frame) == 1) & (np.diff(cells.midi) == 0)
    return is_consecutive


def _mark_onset_peaks(cells: Cells, threshold: float) -> np.ndarray:
    """Return a mask of the cells where the onset activation has a local maximum above `threshold`."""
    padded = np.pad(cells.onset_activation, 1)
    return (padded[1:-1] > threshold) & (padded[1:-1] >= padded[2:]) & (padded[1:-1] > padded[:-2])


def _close_gaps(mask: np.ndarray) -> np.ndarray:
    """Fill the gaps of up to four cells in `mask`, by morphological closing."""
    return ~compute_running_max(~compute_running_max(mask, 2), 2)


def _build_sorted_tracks(cells: Cells, first_cell: np.ndarray, length: np.ndarray) -> Tracks:
    """Return the runs of `length` cells from each `first_cell` as notes, sorted by onset."""
    order = np.argsort(cells.frame[first_cell], kind="stable")
    first_cell, length = first_cell[order], length[order]
    return Tracks.from_cells(cells, cells.midi[first_cell], cells.frame[first_cell], length, first_cell)


def link_cells(cells: Cells) -> Tracks:
    """Link `cells` into proposed notes, sorted by onset. A note ends with its activation, or at the next onset peak.

    Runs of weak activation are proposed as separate notes, since they may be masked by louder ones.
    """
    is_consecutive, is_onset = _mark_consecutive_cells(cells), _mark_onset_peaks(cells, _ONSET_THRESHOLD)
    is_active = cells.activation > _ACTIVE_THRESHOLD
    is_bridged = _close_gaps(is_active) & ~compute_running_max(is_onset, 2)
    # The state of a cell is 0 if silent, 1 if weak and 2 if active.
    state = np.pad((cells.activation > _WEAK_THRESHOLD) * (1 + (is_active | is_bridged)), 1)
    is_continuation = is_consecutive & (state[:-1] == state[1:]) & ~np.append(is_onset, False)
    (first_cell,) = np.nonzero((state[1:-1] > 0) & ~is_continuation[:-1])
    (last_cell,) = np.nonzero((state[1:-1] > 0) & ~is_continuation[1:])
    length = last_cell - first_cell + 1
    is_note = length >= np.where(state[first_cell + 1] == 2, _MIN_NOTE_FRAMES, 2 * _MIN_NOTE_FRAMES)
    return _build_sorted_tracks(cells, first_cell[is_note], length[is_note])


def segment_notes(cells: Cells, onset_threshold: float, *, is_struck: bool) -> Tracks:
    """Segment `cells` into final notes, sorted by onset. A note ends with its activation, or at the next onset peak.

    Unlike `link_cells`, this trusts the activations and discards weak runs. An active run with no onset is a note too.

    Parameters
    ----------
    onset_threshold
        The onset activation that a peak must exceed.
    is_struck
        Whether every note has a percussive attack. A run with no onset must then have a high mean activation, or begin
        at the start of the recording: otherwise it is sympathetic resonance or reverberation.
    """
    is_consecutive, is_onset = _mark_consecutive_cells(cells), _mark_onset_peaks(cells, onset_threshold)
    is_active = cells.activation > _ACTIVE_THRESHOLD
    is_sounding = is_active | _close_gaps(is_active)
    for delay in range(_MIN_NOTE_FRAMES):  # an onset may peak before the activation crosses its threshold
        is_sounding[delay:] |= is_onset[: max(len(is_onset) - delay, 0)]
    is_sounding = np.pad(is_sounding, 1)
    is_continuation = is_consecutive & is_sounding[:-1] & is_sounding[1:] & ~np.append(is_onset, False)
    (first_cell,) = np.nonzero(is_sounding[1:-1] & ~is_continuation[:-1])
    (last_cell,) = np.nonzero(is_sounding[1:-1] & ~is_continuation[1:])
    length = last_cell - first_cell + 1
    cumulative_activation = np.append(0, cells.activation.cumsum(dtype=float))
    total_activation = cumulative_activation[last_cell + 1] - cumulative_activation[first_cell]
    is_confident = total_activation > _CONFIDENT_THRESHOLD * length
    may_lack_onset = (length >= 2 * _MIN_NOTE_FRAMES) & (
        is_confident | (cells.frame[first_cell] <= 1) | (not is_struck)
    )
    is_note = np.where(is_onset[first_cell], length >= _MIN_NOTE_FRAMES, may_lack_onset)
    return _build_sorted_tracks(cells, first_cell[is_note], length[is_note])


def merge_fragments(
    tracks: Tracks, player: np.ndarray, has_onset: np.ndarray | None = None
) -> tuple[Tracks, np.ndarray]:
    """Merge successive notes of one player and pitch that are separated by neither an onset nor a long gap.

    Parameters
    ----------
    tracks
        The fragments; at least one.
    player
        Shape (fragments,): the player index of each.
    has_onset
        Shape (fragments,): whether each starts a new note. By default, `Tracks.onset_strength` is thresholded.

    Returns
    -------
    merged
        The merged notes, sorted by onset and then by pitch.
    longest_fragment
        Shape (notes,): the index in `tracks` of the longest fragment of each merged note.
    """
    if has_onset is None:
        has_onset = tracks.onset_strength >= _ONSET_THRESHOLD
    order = np.lexsort((tracks.start, tracks.midi, player))
    fragments = tracks.take(order)
    gap = fragments.start[1:] - fragments.stop[:-1]
    has_same_player_and_pitch = (np.diff(player[order]) == 0) & (np.diff(fragments.midi) == 0)
    is_continuation = has_same_player_and_pitch & (gap <= _MAX_GAP_FRAMES) & ~has_onset[order[1:]]
    fragments = fragments.resize_spans(fragments.start, fragments.stop + np.append(gap * is_continuation, 0))
    (first_fragment,) = np.nonzero(np.append(True, ~is_continuation))
    merged_index = np.cumsum(np.append(0, ~is_continuation))
    longest_fragment = order[np.lexsort((-fragments.length, merged_index))[first_fragment]]
    onset_order = np.lexsort((fragments.midi[first_fragment], fragments.start[first_fragment]))
    length = np.add.reduceat(fragments.length, first_fragment)[onset_order]
    first_fragment = first_fragment[onset_order]
    midi, start = fragments.midi[first_fragment], fragments.start[first_fragment]
    merged = Tracks.from_cells(fragments, midi, start, length, fragments.first_cell[first_fragment])
    return merged, longest_fragment[onset_order]
