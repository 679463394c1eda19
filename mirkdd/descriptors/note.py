"""The row of descriptors for one note."""

import math
from typing import Any

import numpy as np

from mirkdd.descriptors.basis import normalize_envelope, power_to_db
from mirkdd.descriptors.clip import measure_clip
from mirkdd.descriptors.columns import COLUMNS, ENVELOPE_BAND_COUNT, FRAME_COLUMNS, INTERVAL_COUNT, STATES
from mirkdd.descriptors.framing import FRAME_SAMPLES, HOP_SAMPLES, RATE, pad_to_length, prepare_signal, view_frames
from mirkdd.descriptors.harmonics import measure_harmonics, summarize_harmonics
from mirkdd.descriptors.periodicity import MIN_PERIODIC_RATIO
from mirkdd.descriptors.series import FrameSeries, measure_frames
from mirkdd.descriptors.temporal import Envelope, measure_envelope
from mirkdd.errors import InputError

type DescriptorValue = float | list[float | None] | None

_MIN_F0_HZ, _MAX_F0_HZ = 8, 20_000
_FALLBACK_PITCH_CRITERION = (0.5, 25)
"""A lower harmonic ratio that suffices in this many frames: the lowest piano strings are never closely periodic."""
_STABLE_FRAME_COUNT = 5
_STABLE_TOLERANCE_CENTS = 50
_FIRST_HOP_COLUMN_COUNT = 3
"""The leading `FRAME_COLUMNS`, waveform and power, describe a frame's first hop. The others centre on its second."""


def describe(
    samples: np.ndarray, rate: int, *, f0_hz: float | None = None, pitched: bool = True
) -> dict[str, DescriptorValue]:
    """Compute all of `COLUMNS` for one note.

    Parameters
    ----------
    samples : (frames,) or (frames, channels)
        The note. Leading and trailing silence is trimmed.
    rate
        Sample rate in Hz.
    f0_hz
        The fundamental at whose multiples the harmonics are measured. By default it is estimated from `samples`.
    pitched
        If false, the fundamental and the harmonics are not measured.

    Returns
    -------
    dict
        A float or a list of floats for each column name. An undefined value is None; for silence, all are.

    Raises
    ------
    InputError
        If `f0_hz` is outside 8 to 20,000 Hz.
    AudioError
        If `audio.load` rejects `samples` or `rate`.
    """
    if f0_hz is not None and not _MIN_F0_HZ <= f0_hz <= _MAX_F0_HZ:
        raise InputError(f"f0_hz must be between {_MIN_F0_HZ} and {_MAX_F0_HZ}, or None to estimate it, got {f0_hz}")
    row = measure_note(prepare_signal(samples, rate), f0_hz=f0_hz, pitched=pitched)
    return {name: _convert_to_builtin(value) for name, value in row.items()}


def measure_note(signal: np.ndarray, *, f0_hz: float | None = None, pitched: bool = True) -> dict[str, Any]:
    """Compute the row of `describe` for a signal from `prepare_signal`.

    Vector columns are float32 arrays with NaN for undefined items, because lists take eight times the memory.
    """
    row: dict = {}
    if envelope := measure_envelope(signal):
        signal = _trim_silence(signal, envelope)
        series = measure_frames(signal)
        estimated_f0_hz = _estimate_f0(series) if pitched else None
        f0_hz = (f0_hz or estimated_f0_hz) if pitched else None
        state_edges_s = _find_state_edges(envelope, series, f0_hz)
        row = _summarize_envelope(envelope, state_edges_s) | _summarize_frames(series, state_edges_s, pitched=pitched)
        row |= {"fundamental_hz": estimated_f0_hz, "clip_vector": measure_clip(signal)}
        if f0_hz:
            row |= summarize_harmonics(*measure_harmonics(signal, f0_hz, series))
    return {column.name: _convert_to_stored(row.get(column.name)) for column in COLUMNS}


def note_f0(samples: np.ndarray, rate: int) -> float | None:
    """Estimate the fundamental in Hz of a note, shape (frames,) or (frames, channels), at `rate` Hz.

    The result is a weighted median over the periodic frames, or None if the note is silent or has no pitch.
    """
    signal = prepare_signal(samples, rate)
    envelope = measure_envelope(signal)
    return _estimate_f0(measure_frames(_trim_silence(signal, envelope))) if envelope else None


def _trim_silence(signal: np.ndarray, envelope: Envelope) -> np.ndarray:
    return pad_to_length(signal[round(envelope.onset_s * RATE) : round(envelope.offset_s * RATE)], FRAME_SAMPLES)


def _estimate_f0(series: FrameSeries) -> float | None:
    """Return the median pitch, weighted by level and periodicity so that trailing room noise cannot dominate."""
    for min_ratio, min_frames in ((MIN_PERIODIC_RATIO, min(3, len(series.time_s))), _FALLBACK_PITCH_CRITERION):
        frames = np.flatnonzero(series.harmonic_ratio >= min_ratio)
        frames = frames[series.fundamental_hz[frames].argsort()]
        pitch_hz = series.fundamental_hz[frames]
        # Rumble and impacts are briefly periodic. A real pitch recurs in several frames, for at least three periods.
        match_count = pitch_hz.searchsorted(pitch_hz * 1.03) - pitch_hz.searchsorted(pitch_hz / 1.03)
        is_sustained = match_count >= np.maximum(min_frames, 3 * RATE / HOP_SAMPLES / pitch_hz)
        if is_sustained.any():
            weights = np.sqrt(series.power[frames]) * (series.harmonic_ratio[frames] - min_ratio + 0.01) ** 2
            cumulative_weight = weights[is_sustained].cumsum()
            return float(pitch_hz[is_sustained][cumulative_weight.searchsorted(cumulative_weight[-1] / 2)])
    return None


def _find_state_edges(envelope: Envelope, series: FrameSeries, f0_hz: float | None) -> np.ndarray:
    """Return the seconds from the onset to the starts of the transient, steady and decay states, and to the offset."""
    length_s = envelope.offset_s - envelope.onset_s
    transient_s = envelope.peak_s - envelope.onset_s
    if f0_hz:
        is_stable = np.abs(1200 * np.log2(series.pitch_hz / f0_hz)) <= _STABLE_TOLERANCE_CENTS
        run_starts = np.flatnonzero(view_frames(is_stable, _STABLE_FRAME_COUNT, 1).all(axis=1))
        if len(run_starts):
            transient_s = series.time_s[run_starts[0]]
    release_s = max(envelope.release_s - envelope.onset_s, transient_s)
    return np.array([0, transient_s, release_s, length_s])


def _summarize_envelope(envelope: Envelope, state_edges_s: np.ndarray) -> dict:
    """Return the temporal columns."""
    length_s, state_durations_s = state_edges_s[-1], np.diff(state_edges_s)
    return {
        "log_attack_time": envelope.log_attack_time,
        "temporal_centroid_s": envelope.temporal_centroid_s,
        "lead_in_s": envelope.onset_s,
        "length_s": length_s,
        "transient_s": state_edges_s[1],
        **{f"{state}_fraction": span_s / length_s for state, span_s in zip(STATES, state_durations_s, strict=True)},
        "peak_fraction": (envelope.peak_s - envelope.onset_s) / length_s,
        "temporal_centroid_fraction": min(max((envelope.temporal_centroid_s - envelope.onset_s) / length_s, 0), 1),
        "amplitude_by_interval": envelope.by_interval,
        "amplitude_mean": envelope.by_interval.mean(),
    }


def _summarize_frames(series: FrameSeries, state_edges_s: np.ndarray, *, pitched: bool) -> dict:
    """Return the mean of each frame descriptor over each span, and the columns that derive from the spectrum.

    The 11 spans are the whole note, its 3 states and its 7 intervals, in that order.
    """
    interval_edges_s = np.linspace(0, state_edges_s[-1], INTERVAL_COUNT + 1)
    span_starts_s = np.concatenate([[0], state_edges_s[:-1], interval_edges_s[:-1]])
    span_stops_s = np.concatenate([state_edges_s[-1:], state_edges_s[1:], interval_edges_s[1:]])
    series_by_column = vars(series) | {
        "spectrum_envelope_db": series.spectrum_envelope,
        "fundamental_hz": series.pitch_hz if pitched else np.full(len(series.time_s), np.nan),
    }

    def compute_overlaps(delay_s: float) -> np.ndarray:
        """Return the overlap in seconds, shape (spans, frames), of the spans with hops that start `delay_s` later.

        The first and the last hop extend to the ends of the note, so that every non-empty span overlaps one.
        """
        hop_edges_s = np.concatenate([[0], series.time_s[1:] + delay_s, state_edges_s[-1:]])
        return np.diff(hop_edges_s.clip(span_starts_s[:, None], span_stops_s[:, None]))

    first_hop_weights, second_hop_weights = compute_overlaps(0), compute_overlaps(HOP_SAMPLES / RATE)
    frame_power = series.spectrum_envelope.sum(axis=1, dtype=np.float64)
    mean_power = second_hop_weights[0] @ frame_power / state_edges_s[-1] + 1e-30
    norm, direction = normalize_envelope(series.spectrum_envelope / np.float32(mean_power))
    row = {
        "spectral_centroid_hz": np.nansum(series.spectral_centroid_hz * frame_power) / (frame_power.sum() + 1e-30),
        "spectrum_norm_db": norm.mean(),
        "spectrum_direction": direction.mean(axis=0),
    }
    values = np.column_stack([series_by_column[column.name] for column in FRAME_COLUMNS])
    first_hop_means = _average_ignoring_nan(first_hop_weights, values[:, :_FIRST_HOP_COLUMN_COUNT])
    second_hop_means = _average_ignoring_nan(second_hop_weights, values[:, _FIRST_HOP_COLUMN_COUNT:])
    remaining_means = np.hstack([first_hop_means, second_hop_means])
    for name, _, _, size in FRAME_COLUMNS:
        span_means = remaining_means[:, :size] if size else remaining_means[:, 0]
        remaining_means = remaining_means[:, size or 1 :]
        span_means = power_to_db(span_means / mean_power) if size == ENVELOPE_BAND_COUNT else span_means
        row[name] = span_means[0]
        row |= {f"{state}_{name}": mean for state, mean in zip(STATES, span_means[1:], strict=False)}
        row[f"{name}_by_interval"] = span_means[-INTERVAL_COUNT:].ravel()
    return row | {"level_db": 10 * math.log10(row["power"] + 1e-30)}


def _average_ignoring_nan(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Average `values` (frames, columns) with `weights` (spans, frames). A mean without any valid frame is NaN."""
    is_valid = ~np.isnan(values)
    total_weight = weights @ is_valid
    return (weights @ np.where(is_valid, values, 0)) / np.where(total_weight > 0, total_weight, np.nan)


def _convert_to_stored(value: float | np.ndarray | None) -> float | np.ndarray | None:
    """Return a float or a float32 vector, or None for NaN and for a vector that is all NaN."""
    if not isinstance(value, np.ndarray):
        return None if value is None or math.isnan(value) else float(value)
    return None if math.isnan(value[0]) and np.isnan(value).all() else value.astype(np.float32)


def _convert_to_builtin(value: float | np.ndarray | None) -> DescriptorValue:
    """Convert a vector to a list with None for NaN. Other values are returned unchanged."""
    if not isinstance(value, np.ndarray):
        return value
    items = value.tolist()
    return [None if math.isnan(item) else item for item in items] if math.isnan(sum(items)) else items
