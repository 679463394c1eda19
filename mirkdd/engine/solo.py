"""Recordings of one player: note detection, and the timbre vector and template of a single note."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched

import numpy as np

from mirkdd.audio import Recording
from mirkdd.engine.datatypes import SoloNote
from mirkdd.engine.dsp.passages import Passages
from mirkdd.engine.dsp.spectrum import FRAME_RATE, Spectrum
from mirkdd.engine.multipitch.proposals import propose_notes, track_known_notes
from mirkdd.engine.multipitch.tracks import Tracks, merge_fragments
from mirkdd.engine.subtraction.loop import SUBTRACTION_THRESHOLD
from mirkdd.engine.timbre import vector
from mirkdd.engine.timbre.partials import Partials
from mirkdd.engine.timbre.templates import measure_templates
from mirkdd.engine.timbre.view import ONSET_LEAD_FRAMES, NoteView
from mirkdd.pitch import hz_to_midi

_MAX_DURATION_S = 3  # of a note that is measured
_BATCH_SIZE = 16  # notes whose spectra are concatenated, since NumPy's call overhead dominates the time for one note
_SILENCE_RATIO = 10 ** (-25 / 10)  # of the peak power: quieter hops at the ends of a note are trimmed


def detect_solo_notes(recording: Recording) -> list[SoloNote]:
    """Detect the notes of a monophonic recording, sorted by onset. Unpitched sound gives an empty list."""
    tracks = propose_notes(Passages(recording))
    if not len(tracks):
        return []
    strength = tracks.average_by_note(tracks.activation)
    (dominant,) = np.nonzero((strength > SUBTRACTION_THRESHOLD) & tracks.mark_dominant_notes(strength))
    if not len(dominant):
        return []
    tracks, _ = merge_fragments(tracks.take(dominant), np.zeros(len(dominant)))
    next_start = np.maximum(tracks.start[1:], tracks.start[:-1] + 1)
    stop = np.minimum(tracks.stop, np.append(next_start, tracks.stop[-1]))
    onset_s, offset_s = np.clip((np.stack([tracks.start, stop]) - 0.5) / FRAME_RATE, 0, recording.duration_s)
    f0_hz = [np.median(contour) for contour in np.split(tracks.f0_hz, tracks.first_cell[1:])]
    columns = onset_s, offset_s, f0_hz, tracks.average_by_note(tracks.activation)
    return [SoloNote(*map(float, values)) for values in zip(*columns, strict=True)]


def _analyze_note(samples: np.ndarray, rate: int, f0_hz: float) -> tuple[Spectrum, Tracks]:
    """Return the spectrum and the track of one note, for at most `_MAX_DURATION_S` after its leading silence."""
    hop = rate // FRAME_RATE
    hops = np.zeros((-(-len(samples) // hop), hop), np.float32)
    np.subtract(samples, samples.mean(), out=hops.ravel()[: len(samples)])
    power = np.vecdot(hops, hops)
    (loud_hops,) = np.nonzero(power >= _SILENCE_RATIO * power.max())
    first_hop, last_hop = loud_hops[0], loud_hops[-1]
    samples = np.pad(samples[: (last_hop + 3) * hop], ((ONSET_LEAD_FRAMES - 1) * hop, 0))[first_hop * hop :]
    passages = Passages(Recording.from_array(samples[: _MAX_DURATION_S * rate], rate))
    onset_s, offset_s = (
        np.array([frame - first_hop + ONSET_LEAD_FRAMES]) / FRAME_RATE for frame in (first_hop, last_hop)
    )
    midi = float(hz_to_midi(f0_hz))
    tracks = track_known_notes(passages, np.array([round(midi)]), onset_s, offset_s, midi - round(midi))
    return next(passages.map(lambda passage: passage.spectrum)), tracks


def measure_notes(notes: Iterable[tuple[np.ndarray, int, float]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Compute the vectors that a store keeps for single notes.

    Parameters
    ----------
    notes
        For each note: its mono samples, their rate in Hz, and its f0 in Hz. It is consumed in batches.

    Yields
    ------
    timbre, template
        For each note in order: its timbre vector, and its template in dB, shape (stages * harmonics,).
    """
    for batch in batched(notes, _BATCH_SIZE, strict=False):
        spectra, note_tracks = zip(*(_analyze_note(*note) for note in batch), strict=True)
        frame_offsets = np.cumsum([0, *(spectrum.frame_count for spectrum in spectra[:-1])])
        tracks = Tracks.concatenate(note_tracks)
        tracks = replace(tracks, start=tracks.start + frame_offsets)
        partials = Partials(Spectrum.concatenate(spectra), tracks)
        view = NoteView(partials, np.arange(len(tracks)), partials.level_db, partials.audible.astype(np.float32))
        encoder = vector.TimbreEncoder()
        encoder.encode_notes(view)
        yield from zip(encoder.encode_in_context(tracks, independent=True), measure_templates(view), strict=True)
