"""The lead line: how likely each pitch is to be the main melody, such as a singer's part or a pianist's top voice.

The multi-pitch network is weak on short, sliding notes over an accompaniment, and it does not say which notes stand
out. A second network therefore rescores its cells, at half the frame rate, with the pitches of a frame in competition.
"""

from functools import lru_cache

import numpy as np

from mirkdd.engine import (
    BIN_HZ,
    FRAME_RATE,
    MAX_PARTIAL_HZ,
    RATE,
    SHORT_WINDOW,
    Cells,
    Passage,
    Passages,
    Spectrum,
    compute_running_max,
)
from mirkdd.nn import Features, SparseConvNet, sigmoid
from mirkdd.pitch import hz_to_midi, midi_to_hz
from mirkdd.retrieval.events import EVENT, NO_PLAYER, sort_events

STRIDE = 2
"""The network reads every `STRIDE`-th analysis frame."""
FRAME_STEP = 128
"""The difference between the network's positions of one pitch in consecutive frames."""

_MIN_ACTIVATION = 0.02
_RANGE_DB = 70
_STEPS_PER_SEMITONE = 3
_GRID_MIDI = np.arange(168 * _STEPS_PER_SEMITONE) / _STEPS_PER_SEMITONE
_BAND_STEPS = slice(48 * _STEPS_PER_SEMITONE, 116 * _STEPS_PER_SEMITONE)
_RATIOS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 1 / 2, 3 / 2, 5 / 2, 2 / 3])
_RATIO_STEPS = np.rint(12 * _STEPS_PER_SEMITONE * np.log2(_RATIOS)).astype(int)
_INTERVALS = np.array([0, -1, 1, -2, 2, -7, 7, -12, 12, -19, 19, -24, 24])
_PITCH_PADDING = 24
_MIN_PROBABILITY = 0.015
_MIN_ATTACK = 0.05
_MIN_PROBABILITY_SUM = 0.1


def estimate_lead_cells(passages: Passages, cells: Cells, network: SparseConvNet) -> Cells:
    """Rescore the multi-pitch `cells` of a recording with the lead `network`.

    Returns
    -------
    The likelier cells of every `STRIDE`-th frame. Their activation is the probability of being the lead, which sums to
    less than 1 in a frame, and their onset activation is the probability that a note of the lead starts.
    """

    def rescore_passage(passage: Passage) -> Cells:
        selected, features = compute_features(passage.spectrum, cells, passages.tuning)
        row = (selected.frame - passage.spectrum.start) // STRIDE
        logits = network.compute_logits(features, row * FRAME_STEP + selected.midi)
        odds = np.exp(logits[:, 0].clip(max=30))
        activation = odds / (1 + np.bincount(row, odds)[row])
        rescored = Cells(selected.midi, selected.frame, selected.f0_hz, activation, sigmoid(logits[:, 1]))
        return rescored.take((selected.frame >= passage.start) & (selected.frame < passage.stop))

    return Cells.concatenate(list(passages.map(rescore_passage)))


def detect_lead_events(cells: Cells, tuning: float, start_s: float = 0.0) -> np.ndarray:
    """Segment the result of `estimate_lead_cells` into candidate notes, of which the unlikely ones are kept too.

    `start_s` is where the recording begins in its file. Returns an array of `EVENT` without players, sorted by onset.
    """
    if not len(cells.midi):
        return np.zeros(0, EVENT)
    attack, is_active = np.pad(cells.onset_activation, 2), cells.activation > _MIN_PROBABILITY
    before, after = np.maximum(attack[:-4], attack[1:-3]), np.maximum(attack[3:-1], attack[4:])
    is_attack = (cells.onset_activation > np.maximum(before, _MIN_ATTACK)) & (cells.onset_activation >= after)
    continues = np.r_[False, (np.diff(cells.keys) == STRIDE) & (is_active | is_attack)[:-1]] & is_active & ~is_attack
    (first,) = np.nonzero(~continues)
    length, probability_sum = np.diff(first, append=len(continues)), np.add.reduceat(cells.activation, first)
    cents = 100 * (hz_to_midi(cells.f0_hz.clip(1)) - tuning - cells.midi)
    events = np.zeros(len(first), EVENT)
    events["onset_s"], events["duration_s"] = start_s + cells.frame[first] / FRAME_RATE, length * STRIDE / FRAME_RATE
    events["midi"], events["player"], events["is_lead"] = cells.midi[first], NO_PLAYER, True
    events["activation"] = np.rint(100 * probability_sum / length)
    events["attack"] = np.rint(100 * np.maximum(attack[first + 2], attack[first + 3]))
    events["cents"] = (np.add.reduceat(cells.activation * cents, first) / probability_sum.clip(1e-6)).clip(-99, 99)
    return sort_events(events[(probability_sum > _MIN_PROBABILITY_SUM) & ((length > 1) | is_attack[first])])


def compute_features(spectrum: Spectrum, cells: Cells, tuning: float) -> tuple[Cells, Features]:
    """Return the `cells` within `spectrum` that the lead network reads, and a row of features for each.

    `tuning` is in semitones above A = 440 Hz.
    """
    cells = cells.take(np.flatnonzero((cells.frame >= spectrum.start) & (cells.frame < spectrum.stop)))
    activation, onset = np.zeros((2, len(spectrum.level_db), FRAME_STEP + 2 * _PITCH_PADDING), np.float32)
    index = cells.frame - spectrum.start, cells.midi + _PITCH_PADDING
    activation[index], onset[index] = cells.activation, cells.onset_activation
    cells = cells.take((compute_running_max(activation, 2)[index] > _MIN_ACTIVATION) & (cells.frame % STRIDE == 0))
    rows = slice(-spectrum.start % STRIDE, None, STRIDE)
    row = (cells.frame - spectrum.start) // STRIDE
    blocks = _compute_spectral_features(spectrum, rows, row, cells, round(tuning, 1))
    blocks |= _compute_context_features(activation[rows], compute_running_max(onset, 1)[rows], row, cells.midi)
    blocks["pitch"] = (cells.midi - 64.0) / 16
    blocks["detuning"] = (hz_to_midi(cells.f0_hz.clip(1)) - tuning - cells.midi) * 4
    return cells, Features.from_blocks(blocks, limit=5)


@lru_cache(4)
def _get_filter_bank(bin_hz: float, bin_count: int, tuning: float) -> np.ndarray:
    """Return triangular filters on the pitch grid, shape (bins, grid), of sum 1 up to `MAX_PARTIAL_HZ` and then 0."""
    center_hz = midi_to_hz(_GRID_MIDI + tuning)
    width_hz = np.maximum(center_hz * (2 ** (1 / 12 / _STEPS_PER_SEMITONE) - 1), bin_hz)
    weights = (1 - np.abs(np.arange(bin_count)[:, None] * bin_hz - center_hz) / width_hz).clip(0) * (
        center_hz < MAX_PARTIAL_HZ
    )
    return (weights / weights.sum(axis=0).clip(1e-6)).astype(np.float32)


def _shift_rows(values: np.ndarray, lag: int) -> np.ndarray:
    return values.take(np.arange(len(values)) + lag, axis=0, mode="clip")


def _compute_spectral_features(
    spectrum: Spectrum, rows: slice, row: np.ndarray, cells: Cells, tuning: float
) -> dict[str, np.ndarray]:
    """Read the partials of `cells` from log-frequency spectra. `row` indexes the frames that `rows` selects."""
    floor_db = spectrum.reference_db[:, None] - _RANGE_DB
    long_bank = _get_filter_bank(BIN_HZ, spectrum.level_db.shape[1], tuning)
    short_bank = _get_filter_bank(RATE / SHORT_WINDOW, spectrum.short_db.shape[1], tuning)
    level = (spectrum.level_db[rows] - floor_db[rows]).clip(0) @ long_bank
    prominence = spectrum.prominence_db[rows] @ long_bank
    short_level = (spectrum.short_db - floor_db).clip(0) @ short_bank
    # A piano's partials survive a minimum over time, whereas those of a voice with vibrato do not.
    steady_level = np.minimum.reduce([_shift_rows(level, lag) for lag in (-3, -1, 0, 1, 3)])
    steps = (row * len(_GRID_MIDI) + cells.midi.astype(int) * _STEPS_PER_SEMITONE)[:, None] + _RATIO_STEPS

    def read_peaks(values: np.ndarray) -> np.ndarray:
        return np.maximum.reduce([values.take(steps + step) for step in (-1, 0, 1)])

    peak_level = read_peaks(level)
    loudness, max_loudness = np.log((10 ** (peak_level[:, :8] / 20)).sum(axis=1)), np.zeros(len(level))
    np.maximum.at(max_loudness, row, loudness + np.log(cells.activation.clip(1e-3)) / 2)
    band_level = np.stack([band.mean(axis=1) for band in np.split(short_level[rows, _BAND_STEPS], 6, axis=1)], axis=1)
    return {
        "level": peak_level / 15 - 2.5,
        "prominence": np.hstack([prominence.take(steps[:, :14] + step) for step in (-1, 0, 1)]) / 8,
        "unsteadiness": read_peaks(level - steady_level)[:, :14] / 6 - 1,
        "rise": (level - _shift_rows(level, -4)).take(steps[:, :8]) / 10,
        "short_level": short_level[rows].take(steps[:, :12]) / 15 - 2.5,
        "short_rise": (_shift_rows(short_level, 1) - _shift_rows(short_level, -1))[rows].take(steps[:, :8]) / 6,
        "band_level": band_level[row] / 15 - 2,
        "loudness": loudness - max_loudness[row],
    }


def _compute_context_features(
    activation: np.ndarray, onset: np.ndarray, row: np.ndarray, midi: np.ndarray
) -> dict[str, np.ndarray]:
    """Describe the other pitches of each cell's frame, from activations of shape (rows, padded pitches)."""
    column, width = midi.astype(int) + _PITCH_PADDING, activation.shape[1]
    neighbors = (row * width + column)[:, None] + _INTERVALS
    notes_below, onsets_below = activation.cumsum(axis=1), onset.cumsum(axis=1)
    top_column = width - 1 - (compute_running_max(activation, 3)[:, ::-1] > 0.5).argmax(axis=1)
    return {
        "activation": np.sqrt(activation.take(neighbors)) * 3 - 0.5,
        "onset": np.sqrt(onset.take(neighbors[:, :5])) * 3,
        "notes_below": np.log1p(notes_below[row, column - 1]),
        "notes_above": np.log1p(notes_below[row, -1] - notes_below[row, column]) * 2,
        "onsets_above": np.sqrt(onsets_below[row, -1] - onsets_below[row, column]) * 2,
        "distance_to_top": np.tanh((top_column[row] - column) / 8) * 2,
    }
