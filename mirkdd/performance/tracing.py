"""Trace the pitch and power of each note in each frame, more precisely than the engine does.

The engine estimates f0 from spectral peaks, within a quarter tone of the note. A peak underestimates a narrow vibrato,
and is biased towards the turning points of a wide one. The centroid of a partial's power has neither fault: it is the
mean of the partial's frequency under the squared window. That smoothing is independent of the depth, so it can be
inverted.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from mirkdd.engine import (
    BIN_COUNT,
    BIN_HZ,
    FRAME_RATE,
    HARMONIC_NUMBERS,
    MAX_PARTIAL_HZ,
    RATE,
    WINDOW,
    Passage,
    Spectrum,
    Tracks,
    Transcription,
    concatenate_ranges,
    db_to_power,
    get_hann_window,
)

_MEASURED_HARMONICS = HARMONIC_NUMBERS[:5, None]
_INTERFERING_HARMONICS = HARMONIC_NUMBERS[:16]
"""The partials of a note that may overlap the measured partials of another."""
_MAIN_LOBE_BINS = 2
_WIDE_DEVIATION = 0.01
"""A partial's band is its main lobe, widened by the relative standard deviation of the note's tracked f0. The engine
underestimates a deviation above this value, which is 17 cents, so such a deviation is scaled up."""
_MAX_ITERATIONS, _CONVERGENCE_TOLERANCE = 3, 0.012
"""A cell whose f0 changed by more than this fraction, which is 20 cents, is measured again with re-centred bands."""
_TYPICAL_VIBRATO_HZ = 6


class ContourTracer:
    """Traces the notes of a transcription through the recording, one passage at a time."""

    def __init__(self, transcription: Transcription) -> None:
        self.transcription = transcription
        tracks = transcription.sources.tracks
        self._f0_hz, self._power = tracks.f0_hz.astype(np.float32), np.empty(len(tracks.f0_hz), np.float32)
        self._steps = _trace_passages(transcription, self._f0_hz, self._power) if len(tracks) else iter(())

    def interleave[Block](self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield the `blocks` of rendered stems, tracing one passage per block, so that both use the same spectra."""
        for block in blocks:
            next(self._steps, None)
            yield block

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """Trace the remaining passages.

        Returns
        -------
        f0_hz, power : np.ndarray
            For each cell of the transcription's tracks, its f0 and the power of its first five partials.
        """
        list(self._steps)
        return _invert_smoothing(self._f0_hz.astype(float), self.transcription.sources.tracks), self._power


def _trace_passages(transcription: Transcription, f0_hz: np.ndarray, power: np.ndarray) -> Iterator[None]:
    """Return an iterator whose steps each refine `f0_hz` and fill `power`, in place, for the cells of one passage."""
    tracks = transcription.sources.tracks
    deviation = np.sqrt(tracks.average_by_note(np.square(f0_hz / tracks.average_by_note(f0_hz)[tracks.note] - 1)))
    relative_radius = (deviation * np.maximum(deviation / _WIDE_DEVIATION, 1)).astype(np.float32)[tracks.note]
    expected_power = db_to_power(np.array([note.level_db for note in transcription.notes], np.float32))[tracks.note]
    frame_order = tracks.frame.argsort(kind="stable")
    sorted_frames = tracks.frame[frame_order]

    def trace_passage(passage: Passage) -> None:
        cells = frame_order[slice(*sorted_frames.searchsorted([passage.start, passage.stop]))]
        spectrum = passage.spectrum
        model_power = _build_model_spectrum(spectrum, tracks.frame[cells], f0_hz[cells], expected_power[cells])
        for _ in range(_MAX_ITERATIONS):
            if len(cells):
                previous_hz, frames = f0_hz[cells], tracks.frame[cells]
                f0_hz[cells], power[cells] = _measure_partials(
                    spectrum, model_power, frames, previous_hz, relative_radius[cells], expected_power[cells]
                )
                cells = cells[np.abs(f0_hz[cells] / previous_hz - 1) > _CONVERGENCE_TOLERANCE]

    return transcription.sources.passages.map(trace_passage)


def _build_model_spectrum(
    spectrum: Spectrum, frames: np.ndarray, f0_hz: np.ndarray, expected_power: np.ndarray
) -> np.ndarray:
    """Return the flattened power spectrum of all cells, with amplitudes of 1 / h and each partial in two bins."""
    bins = np.clip(f0_hz[:, None] * (_INTERFERING_HARMONICS / np.float32(BIN_HZ)) + 0.5, 1, BIN_COUNT - 2).astype(int)
    flat_indices = ((frames - spectrum.start) * BIN_COUNT)[:, None] + bins
    half_powers = expected_power[:, None] / (2 * _INTERFERING_HARMONICS**2)
    model_power = np.zeros(spectrum.level_db.size, np.float32)
    for side in (-1, 1):
        np.add.at(model_power, flat_indices.ravel() + side, half_powers.ravel())
    return model_power


def _measure_partials(
    spectrum: Spectrum,
    model_power: np.ndarray,
    frames: np.ndarray,
    f0_hz: np.ndarray,
    relative_radius: np.ndarray,
    expected_power: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the refined f0 and the power of each cell. A partial has less weight if other notes overlap its band."""
    harmonics = _MEASURED_HARMONICS
    centers = harmonics * f0_hz / np.float32(BIN_HZ)  # in bins, shape (harmonics, cells)
    radii = np.minimum(_MAIN_LOBE_BINS + relative_radius * centers, centers[0] / 2)
    low, high = (np.clip(np.rint(edge), 1, BIN_COUNT - 2).astype(int) for edge in (centers - radii, centers + radii))
    widths = (high - low + 1).ravel()
    bins, band_starts = concatenate_ranges(low.ravel(), widths), widths.cumsum() - widths
    flat_indices = bins + np.tile((frames - spectrum.start) * BIN_COUNT, len(centers)).repeat(widths)

    def sum_by_band(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, band_starts).reshape(centers.shape)

    bin_power = db_to_power(spectrum.level_db.take(flat_indices))
    power = sum_by_band(bin_power)
    centroid_hz = sum_by_band(bin_power * bins.astype(np.float32)) / power * np.float32(BIN_HZ)

    target_power = expected_power / harmonics**2
    target_fraction = target_power / np.maximum(sum_by_band(model_power.take(flat_indices)), target_power)
    relative_power, is_in_range = np.minimum(power / target_power, 1), centers < MAX_PARTIAL_HZ / BIN_HZ
    weights = np.square(np.square(target_fraction)) * relative_power * harmonics * is_in_range
    weights[0] += np.float32(1e-12)
    return (weights * centroid_hz / harmonics).sum(axis=0) / weights.sum(axis=0), (target_fraction * power).sum(axis=0)


def _invert_smoothing(f0_hz: np.ndarray, tracks: Tracks) -> np.ndarray:
    """Invert the window's smoothing with a three-tap filter: exactly at 6 Hz, and within 2 % at rates up to 8 Hz."""
    angular_rate = 2 * np.pi * _TYPICAL_VIBRATO_HZ
    window_gain = np.average(
        np.cos(angular_rate * (np.arange(WINDOW) - WINDOW / 2) / RATE), weights=get_hann_window(WINDOW) ** 2
    )
    coefficient = (1 / window_gain - 1) / (2 - 2 * np.cos(angular_rate / FRAME_RATE))
    curvature = np.zeros_like(f0_hz)
    curvature[1:-1] = np.diff(np.log(f0_hz), 2) * (tracks.note[:-2] == tracks.note[2:])
    return f0_hz * np.exp(-coefficient * curvature)
