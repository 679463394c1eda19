"""The 48-value clip vector of Liu and Xu: statistics over time of the spectral centroid, bandwidth and band ratios."""

from functools import cache

import numpy as np

from mirkdd.audio import SILENCE_THRESHOLD
from mirkdd.descriptors.framing import RATE, compute_magnitudes, prepare_signal, view_frames

BARK_EDGES_HZ = (
    *(0, 100, 200, 300, 400, 510, 630, 770, 920, 1080, 1270, 1480),
    *(1720, 2000, 2320, 2700, 3150, 3700, 4400, 5300, 6400, 7700, 9500),
)
_CLIP_SAMPLES = 3 * RATE
_FFT_SIZE = 512
_HOP_SAMPLES = 384
_WINDOW = np.hanning(_FFT_SIZE + 1)[:-1].astype(np.float32)
_BIN_FREQUENCIES_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / RATE)


def clip_vector(samples: np.ndarray, rate: int) -> np.ndarray | None:
    """Compute the clip vector of the first 3 s of `samples`, shape (frames,) or (frames, channels), at `rate` Hz.

    Each analysis frame has 24 values: its centroid and bandwidth in Hz, and log10 of the fraction of its power in each
    of 22 Bark bands.

    Returns
    -------
    (48,) or None
        The 24 means over the non-silent frames, followed by the 24 standard deviations. None if all are silent.
    """
    return measure_clip(prepare_signal(samples, rate))


def measure_clip(signal: np.ndarray) -> np.ndarray | None:
    """Compute `clip_vector` for a signal from `prepare_signal`."""
    frames = view_frames(signal[:_CLIP_SAMPLES], _FFT_SIZE, _HOP_SAMPLES)
    power = compute_magnitudes(frames, _WINDOW, _FFT_SIZE) ** 2
    sums = (power @ _build_bin_weights()).T.astype(np.float64)
    sums = sums[:, sums[0] > (SILENCE_THRESHOLD / 8) ** 2]
    if not sums.size:
        return None
    values = sums[2:] / sums[1]  # rows: centroid, second moment, 22 band fractions
    values[1] = np.sqrt(np.maximum(values[1] - values[0] ** 2, 0))  # second moment to bandwidth
    values[2:] = np.log10(np.maximum(values[2:], 1e-10))
    return np.concatenate([values.mean(axis=1), values.std(axis=1)])


@cache
def _build_bin_weights() -> np.ndarray:
    """Return the (bins, 26) matrix that sums the power outside the DC main lobe, moments 0 to 2, and the 22 bands."""
    band_of_bin = np.searchsorted(BARK_EDGES_HZ, _BIN_FREQUENCIES_HZ, side="right") - 1
    band_weights = band_of_bin[:, None] == np.arange(len(BARK_EDGES_HZ) - 1)
    moment_weights = _BIN_FREQUENCIES_HZ[:, None] ** np.arange(3)
    is_above_dc = np.arange(len(band_of_bin)) >= 2
    return np.column_stack([is_above_dc, moment_weights, band_weights]).astype(np.float32)
