"""Note tracking for one singer, from a continuous pitch contour.

A voice glides and drifts across semitones, and separates its notes by consonants. A network therefore reads the
singer's partials along the contour, and outputs a vowel activation and an onset activation for each frame. The pitches
are quantised last.
"""

from dataclasses import dataclass, replace

import numpy as np

from mirkdd.engine.dsp.passages import Passage, Passages
from mirkdd.engine.dsp.spectrum import MAX_PARTIAL_HZ, RATE, SHORT_WINDOW, Spectrum, compute_running_max
from mirkdd.engine.multipitch.salience import Cells
from mirkdd.engine.multipitch.tracks import Tracks, segment_notes
from mirkdd.nn import Features, load_network, sigmoid
from mirkdd.pitch import hz_to_midi

_CONTOUR_MARGIN_FRAMES = 6  # by which the contour may extend beyond the singer's notes
_MIN_VOICED_WEIGHT = 0.05  # below this, a frame takes the pitch of the nearest voiced frame
_FORMANTS_HZ = np.geomspace(500, 7300, 12, dtype=np.float32) - 250
_SHORT_BAND_EDGES = np.array([2, 10, 16, 24, 34, 48, 66, 90, 120, 160, 200, 243])  # in bins of the short window
_HARMONIC_NUMBERS = np.arange(1, 7, dtype=np.float32)
_LAG_FRAMES = np.array([-6, -3, -2, -1, 1, 2, 3, 6])
_SYLLABLE_RADIUS_FRAMES = 10  # a level is compared with its maximum within this radius
_ONSET_THRESHOLD = 0.4
_ONSET_RADIUS_FRAMES = 5  # of two onsets within this distance, only the stronger counts
_INTONATION_BIAS_SEMITONES = -0.15  # singers are flat more often than sharp
_SINGER_TUNING_WEIGHT = 2  # of the singer's tuning against the prior, if all their notes agree on it


@dataclass(frozen=True)
class SingerContour:
    """A singer's pitch in every frame of a recording, and the output of the multi-pitch network along it."""

    f0_hz: np.ndarray
    """Shape (frames,)."""
    evidence: np.ndarray
    """Shape (frames, 4): the activation, the onset activation, and the note counts of the singer and of the others."""


def trace_contour(cells: Cells, singer_tracks: Tracks, other_tracks: Tracks, frame_count: int) -> SingerContour:
    """Return the contour through the strongest of `cells` in and next to the singer's notes.

    Parameters
    ----------
    singer_tracks, other_tracks
        The notes of the singer and of all other players. If `other_tracks` is empty, any cell may be the singer's.
    frame_count
        The number of frames in the recording.
    """
    extended = singer_tracks.resize_spans(
        singer_tracks.start - _CONTOUR_MARGIN_FRAMES, singer_tracks.stop + _CONTOUR_MARGIN_FRAMES
    )
    is_singer = np.isin(cells.keys, singer_tracks.compute_keys())
    is_adjacent = np.isin(cells.keys, [extended.compute_keys(interval) for interval in (-1, 0, 1)])
    is_other = np.isin(cells.keys, other_tracks.compute_keys())
    weight = cells.activation * np.select([is_singer, is_adjacent & ~is_other], [1, 0.7], 0.2 * (not other_tracks))

    order = np.lexsort((weight, cells.frame))
    strongest_cells = order[np.diff(cells.frame[order], append=frame_count) > 0]
    voiced_cells = strongest_cells[weight[strongest_cells] >= min(_MIN_VOICED_WEIGHT, weight.max())]
    voiced_position = np.interp(np.arange(frame_count), cells.frame[voiced_cells], np.arange(len(voiced_cells)))
    contour_cells = voiced_cells[np.rint(voiced_position).astype(int)]

    (nearby_cells,) = np.nonzero(np.abs(cells.midi - cells.midi[contour_cells][cells.frame]) <= 1)
    evidence = [
        np.bincount(cells.frame[nearby_cells], values[nearby_cells], frame_count)
        for values in (cells.activation, cells.onset_activation)
    ]
    evidence += [np.bincount(tracks.frame, minlength=frame_count) for tracks in (singer_tracks, other_tracks)]
    clipped_evidence = np.minimum(np.stack(evidence, axis=1), [1.2, 1.2, 1, 3]).astype(np.float32)
    return SingerContour(cells.f0_hz[contour_cells], clipped_evidence)


def compute_singing_features(spectrum: Spectrum, contour: SingerContour) -> Features:
    """Return the input of the singing network, with one row per frame of `spectrum`."""
    f0_hz, evidence = (values[spectrum.start : spectrum.stop] for values in (contour.f0_hz, contour.evidence))
    frame, reference_db = np.arange(spectrum.frame_count), spectrum.reference_db[:, None]
    lagged_frame = np.clip(frame[:, None] + _LAG_FRAMES, 0, spectrum.frame_count - 1)
    midi, hz = hz_to_midi(f0_hz), f0_hz[:, None] * _HARMONIC_NUMBERS
    index, harmonic_db, _ = spectrum.find_peaks(frame, hz)

    def read_short_db(harmonics: np.ndarray) -> np.ndarray:
        bins = np.minimum(harmonics * f0_hz[:, None], MAX_PARTIAL_HZ) * (SHORT_WINDOW / RATE) + 0.5
        return np.take_along_axis(spectrum.short_db, bins.astype(int), axis=1)

    formant_harmonics = np.maximum(np.rint(_FORMANTS_HZ / f0_hz[:, None]), 1)
    formant_db = read_short_db(formant_harmonics)
    band_power = np.add.reduceat(10 ** ((spectrum.short_db - reference_db) / 10), _SHORT_BAND_EDGES, axis=1)[:, :-1]
    level_db = np.hstack([harmonic_db - reference_db, formant_db - reference_db, 10 * np.log10(band_power)])
    # Levels far below the voice are room noise, whose changes carry no information.
    clipped_db = np.maximum(level_db, -66) + reference_db
    blocks = {
        "evidence": evidence * 2 - 1,
        "pitch": (midi - 60) / 12,
        "bend": np.arcsinh(3 * (midi[lagged_frame] - midi[:, None])),
        "prominence": spectrum.prominence_db.ravel().take(index) * (hz < MAX_PARTIAL_HZ) / 12 - 1,
        "harmonicity": (formant_db - read_short_db(formant_harmonics + 0.5))[:, :8] / 12,
        "level": level_db[:, -len(_SHORT_BAND_EDGES) + 1 :: 2] / 20 + 1.5,
        "dip": (clipped_db - compute_running_max(clipped_db, _SYLLABLE_RADIUS_FRAMES)) / 10 + 1,
        "rise": np.arcsinh(np.diff(clipped_db, axis=0, prepend=clipped_db[:1]) / 4),
        "dryness": spectrum.dryness_db / 10 - 2,
    }
    return Features.from_blocks(blocks, limit=5)


def quantize_pitches(sung_midi: np.ndarray, weight: np.ndarray, tuning: float) -> np.ndarray:
    """Round fractional MIDI pitches to integers, shape (notes,), in a tuning that adapts to the singer.

    Parameters
    ----------
    sung_midi, weight
        Shape (notes,): the pitch of each note, and its weight in the estimate of the singer's tuning.
    tuning
        The prior, in semitones above A = 440 Hz. The singer's tuning outweighs it if the notes are consistent.
    """
    prior_tuning = tuning + _INTONATION_BIAS_SEMITONES
    mean_phasor = np.average(np.exp(2j * np.pi * (sung_midi - prior_tuning)), weights=weight)
    correction = np.angle(1 + _SINGER_TUNING_WEIGHT * mean_phasor * abs(mean_phasor)) / (2 * np.pi)
    return np.rint(sung_midi - prior_tuning - correction).astype(int)


def track_sung_notes(passages: Passages, contour: SingerContour, tuning: float) -> Tracks:
    """Return the notes along `contour`, sorted by onset.

    `tuning` is the singer's pitch reference, such as the accompaniment's, in semitones above A = 440 Hz.
    """

    def compute_activations(passage: Passage) -> np.ndarray:
        spectrum = passage.spectrum
        logits = load_network("singing").compute_logits(
            compute_singing_features(spectrum, contour), np.arange(spectrum.frame_count)
        )
        return sigmoid(logits[passage.start - spectrum.start : passage.stop - spectrum.start])

    frame = np.arange(passages.frame_count)
    activation, onset_activation = np.concatenate(list(passages.map(compute_activations))).T
    onset_peaks = onset_activation * (onset_activation >= compute_running_max(onset_activation, _ONSET_RADIUS_FRAMES))
    # A note must start where the activation rises, so onset peaks are boosted there.
    after, before = (activation.take(frame + sign * _ONSET_RADIUS_FRAMES, mode="clip") for sign in (1, -1))
    onset_activation = np.minimum(onset_peaks * (1 + np.maximum(after - before, 0)), 1)
    contour_cells = Cells(np.zeros_like(frame), frame, contour.f0_hz, activation, onset_activation)
    notes = segment_notes(contour_cells, _ONSET_THRESHOLD, is_struck=False)
    if not notes:
        return notes
    sung_midi = np.array([np.median(midi) for midi in np.split(hz_to_midi(notes.f0_hz), notes.first_cell[1:])])
    return replace(notes, midi=quantize_pitches(sung_midi, np.sqrt(notes.length), tuning))
