"""Measures the decay of a room from its impulse response."""

import numpy as np

from mirkdd.synthesis.rooms import RESPONSE_LENGTH, SEGMENT_EDGES, get_band_noise, split_octave_bands


def measure_decay(response: np.ndarray) -> np.ndarray:
    """Return the reverberation's level in dB relative to white noise, shape (octave bands, time segments).

    `response` is a mono impulse response at the engine's rate. The result's maximum is 0 dB.
    """
    direct_index = np.argmax(np.abs(response) > 0.2 * np.abs(response).max())
    response = response[direct_index:][:RESPONSE_LENGTH]
    bands = split_octave_bands(np.pad(response, (0, 2 * RESPONSE_LENGTH - len(response))))[:, :RESPONSE_LENGTH]
    mean_power = np.add.reduceat(bands**2, SEGMENT_EDGES[:-1], axis=1) / np.diff(SEGMENT_EDGES)
    power = mean_power / get_band_noise().var(axis=1)[:, None]
    return 10 * np.log10(power / power.max() + 1e-10)
