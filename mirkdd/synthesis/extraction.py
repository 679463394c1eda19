"""Runs the engine's subtraction loop on a scene, and labels the separated notes with the ground truth."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mirkdd.audio import Recording
from mirkdd.engine import RATE, Knowledge, Passages, SourceModel, isolate_tracks, propose_notes, run_loop
from mirkdd.synthesis import ground_truth
from mirkdd.synthesis.scenes import Scene

_MIN_NOTE_FRAMES = 5
_MIN_PRESENCE = 0.4


@dataclass(frozen=True)
class ExtractedNotes:
    """The played notes that the loop detected, one row each, as measured in the mixture."""

    source_id: np.ndarray
    instrument: np.ndarray
    midi: np.ndarray
    f0_hz: np.ndarray
    timbre: np.ndarray
    shape: np.ndarray
    """The spectral template of each note."""
    iter_audio: Callable[[], Iterator[np.ndarray]]
    """Yields the separated audio of each note, at the engine's rate."""


def extract_notes(scene: Scene, knowledge: Knowledge | None) -> ExtractedNotes:
    """Return the residual objects of `scene`, each labelled with the sample that it was rendered from.

    False detections, and unisons of two instruments, are omitted. `knowledge` is None until a classifier exists.
    """
    recording = Recording.from_array(scene.mixture, RATE)
    passages = Passages(recording)
    tracks = propose_notes(passages)
    if not len(tracks):
        empty = np.empty(0)
        return ExtractedNotes(empty, empty, empty, empty, empty, empty, lambda: iter(()))
    extraction = run_loop(passages, tracks, knowledge)
    played_index = ground_truth.match_tracks(scene, tracks)
    (matched,) = np.nonzero(
        (played_index >= 0) & (extraction.presence > _MIN_PRESENCE) & (tracks.length >= _MIN_NOTE_FRAMES)
    )
    notes = [scene.notes[i] for i in played_index[matched]]

    def iter_audio() -> Iterator[np.ndarray]:
        (present,) = np.nonzero(extraction.presence > _MIN_PRESENCE)
        sources = SourceModel(passages, tracks.take(present), extraction.template[present])
        audio_by_track = dict(isolate_tracks(recording, sources, extraction.round[present]))
        return (audio_by_track[i] for i in np.searchsorted(present, matched))

    return ExtractedNotes(
        source_id=np.array([note.source_id for note in notes], int),
        instrument=np.array([note.instrument for note in notes], str),
        midi=tracks.midi[matched],
        f0_hz=tracks.average_by_note(tracks.f0_hz)[matched],
        timbre=extraction.timbre[matched],
        shape=extraction.template[matched],
        iter_audio=iter_audio,
    )
