"""Estimate the onset and offset of each note individually, since players are never exactly synchronous."""

import numpy as np

from mirkdd.engine import concatenate_ranges
from mirkdd.score.chord_timing import ChordTiming
from mirkdd.score.evidence import Evidence, midi_to_row

_SEARCH_RADIUS_FRAMES = 12  # the maximum distance of a note from its chord
_SCALE_FRAMES, _GRACE_SCALE_FRAMES = 3.5, 8.0  # of the prior on that distance
_PEAK_RADIUS_FRAMES = 4
_ATTACK_FLOOR = 0.05
_ATTACK_EXPONENT = 1.6
_MIN_DURATION_FRAMES = 2.0
_RELEASE_FRACTION = 0.35  # of a note's peak activation
_MAX_OVERRUN_FRACTION = 0.3  # of its duration, by which a note may outlast its written end
_MAX_OVERRUN_FRAMES = 500


def estimate_onset_frames(notes: np.ndarray, timing: ChordTiming, evidence: Evidence) -> np.ndarray:
    """Return the fractional frame of each note's most likely attack near its chord, shape (notes,).

    An onset does not pass the midpoint to the previous or the next chord of its part.
    """
    centers = timing.frames[timing.chord_index]
    previous_centers, next_centers = _get_neighbor_values(notes["part"], centers, centers)
    min_frames, max_frames = (previous_centers + centers) / 2 - 0.6, (next_centers + centers) / 2 + 0.6
    frames = np.rint(centers).astype(int)[:, None] + np.arange(-_SEARCH_RADIUS_FRAMES, _SEARCH_RADIUS_FRAMES + 1)
    attack = evidence.attack[midi_to_row(notes["midi"])[:, None], frames.clip(0, evidence.attack.shape[1] - 1)]
    weights = (attack + _ATTACK_FLOOR) ** _ATTACK_EXPONENT
    weights *= (frames > min_frames[:, None]) & (frames < max_frames[:, None])
    scales = np.where(notes["grace"], _GRACE_SCALE_FRAMES, _SCALE_FRAMES)[:, None]
    weights /= (1 + ((frames - centers[:, None]) / scales) ** 2) ** 2  # Student's t, which tolerates outliers
    peak_frames = frames[np.arange(len(notes)), weights.argmax(axis=1), None]
    weights *= np.abs(frames - peak_frames) <= _PEAK_RADIUS_FRAMES
    return (weights * frames).sum(axis=1) / weights.sum(axis=1)


def estimate_offset_frames(
    notes: np.ndarray, onsets: np.ndarray, timing: ChordTiming, evidence: Evidence
) -> np.ndarray:
    """Return the frame at which each note's activation decays, shape (notes,). `onsets` are in frames.

    A note ends at the latest where the next note of its part starts, or where its part repeats its pitch.
    """
    frame_count = evidence.activation.shape[1]
    ends = notes["start"] + notes["length"]
    written_offsets = np.interp(ends, timing.positions, timing.frames)
    limits = written_offsets + np.maximum(_MAX_OVERRUN_FRACTION * (written_offsets - onsets), _SEARCH_RADIUS_FRAMES)
    limits[ends > timing.positions[-1] - 1e-6] = frame_count  # the last chord may be held freely
    for part in np.unique(notes["part"]):
        (indices,) = np.nonzero(notes["part"] == part)
        successors = notes["start"][indices].searchsorted(ends[indices] - 0.1 * np.minimum(notes["length"][indices], 1))
        limits[indices] = np.minimum(limits[indices], np.append(onsets[indices], np.inf)[successors])
    _, repeat_onsets = _get_neighbor_values(notes["part"] * 1000 + notes["midi"], notes["start"], onsets)
    limits = np.minimum(limits, repeat_onsets)
    limits = np.minimum(limits, np.minimum(written_offsets + _MAX_OVERRUN_FRAMES, frame_count))
    limits = np.maximum(limits, onsets + _MIN_DURATION_FRAMES)

    # The offset maximises the cumulative sum of the activation minus a fraction of the note's peak.
    first_frames = np.rint(onsets).astype(int)
    lengths = np.maximum(np.rint(limits).astype(int) - first_frames, 1)
    frames, first_cells = concatenate_ranges(first_frames, lengths), lengths.cumsum() - lengths
    activation = evidence.activation[midi_to_row(notes["midi"]).repeat(lengths), frames.clip(0, frame_count - 1)]
    peaks = np.maximum.reduceat(activation, first_cells)
    # The weaker a note's activation, the more its written duration counts.
    prior = np.where(frames < written_offsets.repeat(lengths), 0.5 * (1 - peaks).repeat(lengths), -0.02)
    sums = (activation + prior - _RELEASE_FRACTION * peaks.repeat(lengths)).cumsum(dtype=float)
    is_maximum = sums == np.maximum.reduceat(sums, first_cells).repeat(lengths)
    offsets = np.maximum.reduceat(frames * is_maximum, first_cells) + 1
    return np.clip(np.where(offsets >= limits - 1, limits, offsets), onsets + _MIN_DURATION_FRAMES, limits)


def _get_neighbor_values(
    groups: np.ndarray, sort_keys: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of each item's predecessor and successor by `sort_keys` within its group, or -inf and inf."""
    records = np.rec.fromarrays([groups, sort_keys])
    unique, first_indices, inverse = np.unique(records, return_index=True, return_inverse=True)
    is_same_group = np.diff(unique["f0"]) == 0
    previous_values = np.append(-np.inf, np.where(is_same_group, values[first_indices[:-1]], -np.inf))
    next_values = np.append(np.where(is_same_group, values[first_indices[1:]], np.inf), np.inf)
    return previous_values[inverse], next_values[inverse]
