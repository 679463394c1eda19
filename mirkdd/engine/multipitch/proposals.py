"""Builds the input notes of the subtraction loop, which are either detected in the audio or provided by the user."""

from collections.abc import Callable

import numpy as np

from mirkdd.engine.dsp.passages import Passage, Passages
from mirkdd.engine.dsp.spectrum import FRAME_RATE, Spectrum
from mirkdd.engine.multipitch.salience import LOWEST_MIDI, PITCH_COUNT, Cells, Salience, find_cells
from mirkdd.engine.multipitch.tracks import Tracks, concatenate_ranges, link_cells
from mirkdd.progress import Progress

LEADING_SILENCE_FRAMES = 8
"""Frames of silence that are prepended to a recording which starts on a note, so that its attack is detectable."""
_ATTACK_RANGE_DB = 30  # a first frame that is this far below `Spectrum.reference_db` contains no attack


def estimate_cells(
    passages: Passages,
    progress: Progress | None = None,
    *,
    detector: Callable[[Spectrum, float], Cells] = find_cells,
    prepend_silence: bool = True,
) -> Cells:
    """Return the cells of an entire recording that may contain a note.

    Parameters
    ----------
    detector
        Returns the cells of one spectrum, from that spectrum and the tuning in semitones above A = 440 Hz.
    prepend_silence
        Whether a recording that starts on a note is analysed after `LEADING_SILENCE_FRAMES` of silence. The spectrum
        of its first passage is then computed a second time.
    """
    tuning = passages.tuning

    def detect_cells(passage: Passage) -> Cells:
        spectrum = passage.spectrum
        attack_threshold_db = spectrum.reference_db[0] - _ATTACK_RANGE_DB
        if prepend_silence and not passage.start and spectrum.level_db[0].max() > attack_threshold_db:
            spectrum = Spectrum(passages.recording, -LEADING_SILENCE_FRAMES, spectrum.stop)
        cells = detector(spectrum, tuning)
        return cells.take((cells.frame >= passage.start) & (cells.frame < passage.stop))

    return Cells.concatenate(list(passages.map(detect_cells, "Finding notes", progress)))


def propose_notes(passages: Passages) -> Tracks:
    """Return every run of cells at one pitch that may be a note, sorted by onset."""
    return link_cells(estimate_cells(passages, prepend_silence=False))


def track_known_notes(
    passages: Passages, midi: np.ndarray, onset_s: np.ndarray, offset_s: np.ndarray, tuning: float
) -> Tracks:
    """Track the f0 of notes whose pitches and times are known.

    Parameters
    ----------
    midi, onset_s, offset_s
        Shape (notes,): the sounding pitches as integer MIDI numbers, and the times from the start of `passages`.
    tuning
        In semitones above A = 440 Hz, within ±0.5.

    Returns
    -------
    Tracks
        The notes in the input order, each at least one frame long. Their activations are constants, not estimates.
    """
    start = np.clip(np.ceil(onset_s * FRAME_RATE), 0, passages.frame_count - 1).astype(int)
    length = np.clip(np.ceil(offset_s * FRAME_RATE), start + 1, passages.frame_count).astype(int) - start
    frame = concatenate_ranges(start, length)
    pitch = np.clip(np.repeat(midi, length) - LOWEST_MIDI, 0, PITCH_COUNT - 1)
    f0_hz = np.empty(len(frame), np.float32)

    def track_passage(passage: Passage) -> None:
        (cells,) = np.nonzero((frame >= passage.start) & (frame < passage.stop))
        if len(cells):
            salience = Salience(passage.spectrum, tuning, range(pitch[cells].min(), pitch[cells].max() + 1))
            f0_hz[cells] = salience.estimate_f0_hz(pitch[cells], frame[cells] - passage.spectrum.start)

    list(passages.map(track_passage))
    frames_since_onset = frame - np.repeat(start, length)
    onset_activation = np.float32(0.8) * np.clip(1 - frames_since_onset / 2, 0, 1).astype(np.float32)
    return Tracks(midi, start, length, f0_hz, np.full(len(frame), 0.98, np.float32), onset_activation)
