"""Estimates the deviation of a recording's tuning from A = 440 Hz."""

import numpy as np

from mirkdd.engine.dsp.spectrum import BIN_HZ, Spectrum
from mirkdd.pitch import hz_to_midi

_BLOCK_FRAMES = 10  # about one cycle of a vibrato
_MIN_BIN, _MAX_BIN = 20, 260
_CENTROID_RADIUS_BINS = 18
_CENTROID_ITERATIONS = 3


def sum_tuning_phasors(spectrum: Spectrum) -> complex:
    """Return the sum of one phasor per strong peak of `spectrum`, weighted by its level.

    The angle of the sum is the circular mean of the peaks' detuning, where 2π is a semitone. A vibrato spends most time
    at its extremes, so the frequency of a peak is the centroid of the power around it.
    """
    level_db = spectrum.level_db[:, : _MAX_BIN + _CENTROID_RADIUS_BINS] - spectrum.reference_db[:, None]
    power = np.add.reduceat(10 ** (level_db / 10), np.arange(0, spectrum.frame_count, _BLOCK_FRAMES)) / _BLOCK_FRAMES
    lower, center, upper = (power[:, _MIN_BIN + shift : _MAX_BIN + shift] for shift in (-1, 0, 1))
    block, peak = np.nonzero((center > lower) & (center >= upper) & (center > 1e-3))
    centroid = peak[:, None] + float(_MIN_BIN)
    neighbor_bins = peak[:, None] + _MIN_BIN + np.arange(-_CENTROID_RADIUS_BINS, _CENTROID_RADIUS_BINS + 1)
    for _ in range(_CENTROID_ITERATIONS):
        window_radius = np.maximum(2.5, 0.048 * centroid)
        window = np.clip(window_radius - np.abs(neighbor_bins - centroid) + 0.5, 0, 1)
        weights = power[block[:, None], neighbor_bins] * window
        centroid = np.average(neighbor_bins, axis=1, weights=weights, keepdims=True)
    peak_weights = 10 * np.log10(center[block, peak]) + 30
    phasors = np.exp(2j * np.pi * hz_to_midi(centroid[:, 0] * BIN_HZ))
    return complex(peak_weights @ phasors)
