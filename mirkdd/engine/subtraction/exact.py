"""Exact subtraction, as in Lewis, Zhang and Raś, for a recording that contains stored sounds sample for sample.

The stored sound is aligned by cross-correlation, and its complex spectrum is subtracted at a fitted gain. That is
equivalent to subtracting its waveform, which is how it is implemented.
"""

from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np

from mirkdd.audio import Recording, resample
from mirkdd.engine.datatypes import ExactMatch, Matches
from mirkdd.engine.subtraction.loop import Extraction
from mirkdd.engine.timbre.partials import HARMONIC_COUNT, db_to_power

_SEARCH_RADIUS_S = 0.25  # around the onset of a note
_PREFIX_S = 2.5  # of a stored sound, which is aligned first
_MAX_SOUND_S = 20
_COHERENCE_THRESHOLD = 0.8
_MAX_SLOPE_ERROR_DB = 9
_GAIN_FIT_ITERATIONS = 3
_MAX_CANDIDATES = 16  # stored notes per note; more than `_MAX_ATTEMPTS`, since some audio files may be missing
_MAX_ATTEMPTS = 2  # candidates per note that are decoded and aligned
# The search stops after this many failed alignments, plus as many again per exact match. The remaining notes are
# then assumed to be performed, not sampled.
_MAX_FAILED_ALIGNMENTS = 8


def _align_sound(recording: Recording, sound: np.ndarray, onset_s: float) -> tuple[int, float]:
    """Return the best start sample of `sound` near `onset_s`, and the mean cosine of the phase difference there."""
    radius = int(_SEARCH_RADIUS_S * recording.rate)
    sound_onset = int((np.abs(sound) > 0.1 * np.abs(sound).max()).argmax())
    min_start = int(onset_s * recording.rate) - sound_onset - radius
    fft_size = 1 << (len(sound) + 2 * radius).bit_length()
    sound_spectrum = np.fft.rfft(sound, fft_size)
    # Only the partials of `sound` have weight, and all equally. Other notes then have little effect, and one strong
    # partial cannot make two different recordings coherent.
    power = np.abs(sound_spectrum) ** 2
    weight = np.square(power / (power + 0.002 * power.max()))

    def compute_cross_phase(start: int, length: int) -> np.ndarray:
        cross_spectrum = np.fft.rfft(recording.read_mono(start, start + length), fft_size) * sound_spectrum.conj()
        return cross_spectrum * (weight / (np.abs(cross_spectrum) + 1e-30))

    correlation = np.fft.irfft(compute_cross_phase(min_start, len(sound) + 2 * radius))
    start = min_start + int(np.abs(correlation[: 2 * radius]).argmax())
    return start, abs(float(compute_cross_phase(start, len(sound)).real.sum() / weight.sum()))


def _compute_fitted_level_db(recording: Recording, sound: np.ndarray, start: int, duration_s: float) -> float:
    """Return the RMS level over `duration_s` of `sound`, at its least-squares gain from the sample `start`."""
    energy = float(recording.read_mono(start, start + len(sound)) @ sound) ** 2 / float(sound @ sound)
    return 10 * np.log10(energy / max(duration_s * recording.rate, 1) + 1e-30)


def render_exact_match(match: ExactMatch, start: int, stop: int) -> np.ndarray:
    """Return the contribution of `match` to the samples `start` to `stop` of a recording, shape (samples, channels)."""
    block = np.zeros((stop - start, len(match.gains)), np.float32)
    overlap_start, overlap_stop = max(start, match.start), min(stop, match.start + len(match.samples))
    if overlap_start < overlap_stop:
        samples = match.samples[overlap_start - match.start : overlap_stop - match.start]
        block[overlap_start - start : overlap_stop - start] = samples[:, None] * match.gains
    return block


def _fit_gains(recording: Recording, exact_matches: list[ExactMatch]) -> list[ExactMatch]:
    """Fit the gains by coordinate descent: each by least squares, to the recording minus the other matches."""
    spans = [(match.start, match.start + len(match.samples)) for match in exact_matches]
    starts, stops = np.array(spans).reshape(-1, 2).T
    for i in [*range(len(exact_matches))] * _GAIN_FIT_ITERATIONS:
        match = exact_matches[i]
        start, stop = max(match.start, 0), min(match.start + len(match.samples), recording.frames)
        overlapping = (exact_matches[j] for j in np.flatnonzero((starts < stop) & (stops > start)) if j != i)
        residual = recording.read(start, stop) - sum(render_exact_match(other, start, stop) for other in overlapping)
        samples = match.samples[start - match.start : stop - match.start]
        exact_matches[i] = replace(match, gains=samples @ residual / (samples @ samples))
    return exact_matches


def _compute_template_distances(template: np.ndarray, stored_templates: np.ndarray) -> np.ndarray:
    """Return the distance of `template` from each of `stored_templates`, by the slopes between strong partials.

    Other notes corrupt some partials, so the loss is concave and clipped.
    """
    measured_db = template.reshape(-1, HARMONIC_COUNT)
    stored_db = stored_templates.reshape(len(stored_templates), -1, HARMONIC_COUNT)
    weight = db_to_power(np.minimum(stored_db[..., 1:], stored_db[..., :-1]) / 4)
    slope_error_db = np.abs(np.diff(stored_db - measured_db))
    loss = np.sqrt(np.minimum(slope_error_db, _MAX_SLOPE_ERROR_DB))
    return ((weight * loss).sum(axis=2) / weight.sum(axis=2)).mean(axis=1)


def _rank_candidates(midi: np.ndarray, templates: np.ndarray, matches: Matches) -> list[tuple[int, list[int]]]:
    """Pair each note with the rows of the user's stored notes at its pitch. Notes and rows are sorted nearest first."""
    candidates = []
    for pitch in set(midi.tolist()) & set(matches.midi[matches.is_user_note].tolist()):
        (rows,) = np.nonzero(matches.is_user_note & (matches.midi == pitch))
        for note in np.flatnonzero(midi == pitch).tolist():
            distances = _compute_template_distances(templates[note], matches.shape[rows])
            nearest_rows = rows[distances.argsort(kind="stable")[:_MAX_CANDIDATES]]
            candidates.append((distances.min(), note, nearest_rows.tolist()))
    return [(note, rows) for _, note, rows in sorted(candidates)]


def find_exact_matches(
    recording: Recording, spans: np.ndarray, midi: np.ndarray, extraction: Extraction, matches: Matches
) -> tuple[tuple[ExactMatch, ...], np.ndarray]:
    """Find the notes that are one of the user's stored sounds in `matches`, sample for sample.

    An exact match nearly always has the nearest template of all. For a recording that contains none, only a few stored
    sounds are therefore decoded, regardless of its duration and of the size of the store.

    Parameters
    ----------
    spans
        Shape (notes, 2): the onset and offset of each note in seconds.
    midi
        Shape (notes,): the sounding pitches.
    extraction
        The output of the subtraction loop for the same notes.

    Returns
    -------
    exact_matches
        The aligned sounds, with fitted gains.
    rows
        Shape (notes,): the row in `matches` of each note's exact match, or -1.
    """

    @cache
    def load_sound(row: int, max_duration_s: float) -> np.ndarray | None:
        """Return the samples of `row` at the recording's sample rate, or None if they are unavailable or silent."""
        if (audio := matches.audio(row, max_duration_s)) is None:
            return None
        samples, rate = audio
        return resample(samples, rate, recording.rate) if samples.any() else None

    def align_candidate(note: int, row: int) -> tuple[int, np.ndarray] | None:
        """Return the start sample and the samples of `row`, or None if it is not an exact match of `note`."""
        onset_s, offset_s = spans[note]
        for max_duration_s in (_PREFIX_S, _MAX_SOUND_S):  # the prefix rejects most candidates cheaply
            if (sound := load_sound(row, max_duration_s)) is None:
                break
            start, coherence = _align_sound(recording, sound, onset_s)
            if coherence <= _COHERENCE_THRESHOLD:
                break
            if len(sound) < 0.999 * max_duration_s * recording.rate:  # `sound` is not truncated
                # A nearly pure tone is coherent with the fundamental of any steady note, but lacks most of its power.
                level_db = _compute_fitted_level_db(recording, sound, start, offset_s - onset_s)
                return (start, sound) if level_db > extraction.level_db[note] - 3 else None
        return None

    exact_matches: dict[tuple[int, int], ExactMatch] = {}  # keyed by row and start, since two notes may be one sound
    matched_rows, failure_count = np.full(len(spans), -1), 0
    for note, rows in _rank_candidates(midi, extraction.template, matches):
        if failure_count >= _MAX_FAILED_ALIGNMENTS * (1 + len(exact_matches)):
            break
        for row in islice((row for row in rows if load_sound(row, _PREFIX_S) is not None), _MAX_ATTEMPTS):
            if alignment := align_candidate(note, row):
                start, sound = alignment
                if (row, start) not in exact_matches:
                    exact_matches[row, start] = ExactMatch(note, start, sound, np.zeros(recording.channels, np.float32))
                    matched_rows[note] = row
                break
            failure_count += 1
    return tuple(_fit_gains(recording, list(exact_matches.values()))), matched_rows
