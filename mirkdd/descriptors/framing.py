"""The front end of all descriptors: a common sample rate, a common frame grid, and float32 spectra."""

import numpy as np

from mirkdd import audio
from mirkdd.audio import MIN_DURATION_S

RATE = 44_100
HOP_SAMPLES = 441
HOPS_PER_FRAME = 3
"""Flatness and the limit of harmonicity are measured with this stride, so on frames that do not overlap."""
FRAME_SAMPLES = HOPS_PER_FRAME * HOP_SAMPLES
_FFT_BATCH_SAMPLES = 2**16


def prepare_signal(samples: np.ndarray, rate: int) -> np.ndarray:
    """Validate `samples`, shape (frames,) or (frames, channels) at `rate` Hz, and convert them for analysis.

    Returns
    -------
    (samples,)
        A mono float32 signal at `RATE` without DC offset, zero-padded to at least `FRAME_SAMPLES`.

    Raises
    ------
    AudioError
        If `audio.load` rejects the array.
    """
    samples = np.asarray(samples)
    if samples.ndim == 1 and samples.size and rate:
        samples = pad_to_length(samples, int(MIN_DURATION_S * rate) + 1)
    return prepare_mono_signal(audio.load(samples, rate).read_mono(), rate)


def prepare_mono_signal(mono: np.ndarray, rate: int) -> np.ndarray:
    """Convert samples from `Recording.read_mono` as `prepare_signal` does, without validating them again."""
    return pad_to_length(audio.resample(mono - mono.mean(), rate, RATE), FRAME_SAMPLES)


def pad_to_length(signal: np.ndarray, length: int) -> np.ndarray:
    """Return the one-dimensional `signal`, zero-padded at its end if it has fewer than `length` samples."""
    return signal if len(signal) >= length else np.pad(signal, (0, length - len(signal)))


def view_frames(signal: np.ndarray, length: int, hop: int) -> np.ndarray:
    """Return a view, shape (frames, length), of the complete frames of a contiguous signal, `hop` samples apart."""
    frame_count = max((len(signal) - length) // hop + 1, 0)
    return np.ndarray((frame_count, length), signal.dtype, signal, strides=(hop * signal.itemsize, signal.itemsize))


def compute_fft(padded: np.ndarray) -> np.ndarray:
    """Return the real FFT of each row of `padded`, shape (..., size), divided by size; shape (..., size // 2 + 1)."""
    # With the default norm, or if it has to pad, NumPy leaves its vectorised float32 path and takes 4 times as long.
    return np.fft.rfft(padded, norm="forward")


def compute_magnitudes(frames: np.ndarray, window: np.ndarray, fft_size: int) -> np.ndarray:
    """Return the float32 magnitude spectra, shape (frames, fft_size // 2 + 1), scaled as by `compute_fft`.

    Each frame is multiplied by `window` and zero-padded to `fft_size`, in batches that fit the CPU cache.
    """
    magnitudes = np.empty((len(frames), fft_size // 2 + 1), np.float32)
    batch_size = max(_FFT_BATCH_SAMPLES // fft_size // 8, 1) * 8
    padded = np.zeros((batch_size, fft_size), np.float32)
    for start in range(0, len(frames), batch_size):
        batch = frames[start : start + batch_size]
        np.multiply(batch, window, out=padded[: len(batch), : len(window)])
        np.abs(compute_fft(padded[: len(batch)]), out=magnitudes[start : start + len(batch)])
    return magnitudes


def repeat_strided_values(values: np.ndarray, frame_count: int) -> np.ndarray:
    """Expand `values` that were measured on every third frame to `frame_count` frames, by repeating each."""
    return np.repeat(values, HOPS_PER_FRAME, axis=0)[:frame_count]
