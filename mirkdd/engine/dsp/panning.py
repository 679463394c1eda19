"""Estimates the stereo position of harmonic sounds from the inter-channel amplitude differences of their partials."""

import numpy as np

from mirkdd.audio import Recording
from mirkdd.engine.dsp.spectrum import FRAME_RATE, get_hann_window
from mirkdd.parallel import map_in_threads

_TILE_FRAMES = 32  # frames per FFT call
_PARTIAL_COUNT = 10
_EPSILON = np.float32(1e-20)


def estimate_panning(recording: Recording, frame: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
    """Estimate the panning of notes as the weighted median over their first ten partials.

    Parameters
    ----------
    frame, f0_hz
        Shape (notes,): one analysis frame in which each note sounds, and its fundamental frequency there.

    Returns
    -------
    np.ndarray
        Shape (notes,), from -1 (left) to 1 (right). All 0 unless `recording` has exactly two channels.
    """
    if recording.channels != 2:
        return np.zeros(len(frame), np.float32)
    fft_size = 1 << (recording.rate // 12).bit_length()
    window = get_hann_window(fft_size)
    partial_hz = f0_hz[:, None] * np.arange(1, _PARTIAL_COUNT + 1)
    bins = np.rint(partial_hz * fft_size / recording.rate).astype(int).clip(0, fft_size // 2)
    starts, note_segment = np.unique(frame * recording.rate // FRAME_RATE - fft_size // 2, return_inverse=True)
    amplitudes = np.empty((len(frame), _PARTIAL_COUNT, 2), np.float32)

    def measure_tile(first_segment: int) -> None:
        tile_starts = starts[first_segment : first_segment + _TILE_FRAMES]
        segments = np.array([recording.read(start, start + fft_size).T for start in tile_starts])
        segments *= window
        spectra = np.fft.rfft(segments, norm="forward")
        (notes,) = np.nonzero(note_segment // _TILE_FRAMES == first_segment // _TILE_FRAMES)
        amplitudes[notes] = np.abs(spectra[note_segment[notes, None] - first_segment, :, bins[notes]])

    list(map_in_threads(measure_tile, range(0, len(starts), _TILE_FRAMES)))
    left, right = amplitudes.transpose(2, 0, 1) + _EPSILON
    partial_panning = (right - left) / (right + left)
    order = partial_panning.argsort(axis=1)
    cumulative_weight = np.take_along_axis(np.sqrt(left + right), order, axis=1).cumsum(axis=1)
    median_index = (cumulative_weight < cumulative_weight[:, -1:] / 2).sum(axis=1)
    return np.take_along_axis(partial_panning, order, axis=1)[np.arange(len(frame)), median_index]
