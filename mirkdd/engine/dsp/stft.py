"""The synthesis STFT and its inverse: complex spectra of all channels of a recording, at its native sample rate.

Its frames are about 40 ms apart, and are called *columns* to distinguish them from those of the analysis STFT.
Column c is centred on sample ``c * hop``.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mirkdd.audio import Recording
from mirkdd.engine.dsp.spectrum import FRAME_RATE, MAX_PARTIAL_HZ, get_hann_window

OVERLAP = 4
"""The window length in hops."""
COARSE_BAND_BINS = 8
"""The number of bins in a coarse band."""
TILE_COLUMNS = 16
"""The number of columns per FFT call, few enough to stay in the CPU cache."""

_TARGET_HOP_S = 0.04
_MAX_CACHED_VALUES = 2**23  # complex values in the high bins; enough for 17 s of stereo at 96 kHz


def choose_hop(rate: int) -> int:
    """Return the hop in samples for the sample rate `rate`. It has no prime factor over 5, so that the FFT is fast."""
    candidates = (odd_factor << exponent for odd_factor in (1, 3, 5, 9, 15, 27) for exponent in range(20))
    return min(candidates, key=lambda hop: abs(hop - _TARGET_HOP_S * rate))


def columns_to_samples(columns: range, hop: int) -> tuple[int, int]:
    """Return the start and the exclusive stop of the samples that the windows of `columns` cover."""
    return (columns.start - OVERLAP // 2) * hop, (columns.stop - 1 + OVERLAP // 2) * hop


def split_into_tiles(columns: slice) -> Iterator[slice]:
    """Split `columns` into consecutive slices of at most `TILE_COLUMNS`."""
    return (
        slice(start, min(start + TILE_COLUMNS, columns.stop))
        for start in range(columns.start, columns.stop, TILE_COLUMNS)
    )


class SampleSource(Protocol):
    """Audio of shape (samples, channels) that can be sliced in time, such as an array."""

    def __getitem__(self, span: slice, /) -> np.ndarray: ...


class Stft:
    """The synthesis STFT of a range of columns of a recording.

    Parameters
    ----------
    samples
        The audio to transform: exactly the samples that `columns` cover, as returned by `columns_to_samples`.
    recording
        Supplies the sample rate, the channel count and the downmix weights.

    Attributes
    ----------
    values
        Shape (channels, columns, low_bin_count): the low bins, scaled so that a sine peaks at its amplitude.
    low_bin_count
        The number of bins below `MAX_PARTIAL_HZ`, rounded down to a multiple of `COARSE_BAND_BINS`.
    analysis_frames
        Shape (columns,): the analysis frame that is nearest to each column.
    hop, hop_s, bin_hz
        The column spacing in samples and in seconds, and the bin spacing.
    """

    def __init__(self, samples: SampleSource, recording: Recording, columns: range) -> None:
        rate, self.downmix, self._samples = recording.rate, recording.downmix, samples
        self.hop = hop = choose_hop(rate)
        fft_size = hop * OVERLAP
        self.hop_s, self.bin_hz = hop / rate, rate / fft_size
        self.analysis_frames = np.rint(np.array(columns) * (self.hop_s * FRAME_RATE)).astype(int)
        self.low_bin_count = split_bin = (
            min(int(MAX_PARTIAL_HZ / self.bin_hz), fft_size // 2) // COARSE_BAND_BINS * COARSE_BAND_BINS
        )
        self._analysis_window = 4 * get_hann_window(fft_size)
        self._synthesis_window = get_hann_window(fft_size) * np.float32(hop / 1.5)
        self.values = np.empty((recording.channels, len(columns), split_bin), np.complex64)
        high_shape = recording.channels, len(columns), fft_size // 2 + 1 - split_bin
        self._high_values = np.empty(high_shape, np.complex64) if np.prod(high_shape) <= _MAX_CACHED_VALUES else None
        for tile in split_into_tiles(slice(0, len(columns))):
            spectra = self._transform_tile(tile)
            self.values[:, tile] = spectra[..., :split_bin]
            if self._high_values is not None:
                self._high_values[:, tile] = spectra[..., split_bin:]

    def _transform_tile(self, tile: slice) -> np.ndarray:
        """Return all bins of the columns `tile`, shape (channels, columns, bins)."""
        samples = np.ascontiguousarray(self._samples[tile.start * self.hop : (tile.stop + OVERLAP - 1) * self.hop].T)
        segments = sliding_window_view(samples, OVERLAP * self.hop, axis=1)[:, :: self.hop]
        return np.fft.rfft(segments * self._analysis_window, norm="forward")

    def gather_values(self, index: np.ndarray) -> np.ndarray:
        """Return `values` at the flat indices ``column * low_bin_count + bin``, shape (channels, *index.shape)."""
        return self.values.reshape(len(self.values), -1).take(index, axis=1)

    def get_high_bins(self, tile: slice) -> np.ndarray:
        """Return the bins above `values` in the columns `tile`, shape (channels, columns, high bins).

        With many channels or a high sample rate they are too large to cache, and are recomputed.
        """
        if self._high_values is None:
            return self._transform_tile(tile)[..., self.low_bin_count :]
        return self._high_values[:, tile]

    def overlap_add(self, values: np.ndarray, output: np.ndarray) -> None:
        """Invert `values`, shape (channels, columns, all bins), and add them to `output`, shape (samples, channels).

        Row 0 of `output` is the first sample that the first column covers.
        """
        segments = np.fft.irfft(values)
        segments *= self._synthesis_window
        hops = np.zeros((len(values), values.shape[1] + OVERLAP - 1, self.hop), np.float32)
        for i in range(OVERLAP):
            hops[:, i : i + values.shape[1]] += segments[..., i * self.hop : (i + 1) * self.hop]
        for channel, samples in enumerate(hops):
            output[: samples.size, channel] += samples.ravel()
