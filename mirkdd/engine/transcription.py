"""The result of the pipeline: the construction of its notes, and their rendering as audio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mirkdd.audio import Recording
from mirkdd.engine.assignment.players import Assignment
from mirkdd.engine.datatypes import Knowledge
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.engine.stems.rendering import StemLayout, isolate_tracks, render_stem_blocks
from mirkdd.engine.stems.template_fit import SourceModel
from mirkdd.engine.subtraction.loop import SUBTRACTION_THRESHOLD, Extraction
from mirkdd.errors import InputError
from mirkdd.instruments import RESIDUAL, get_instrument
from mirkdd.notes import LoopStep, Note, Player
from mirkdd.progress import Progress

_INHARMONIC_FAMILIES = ("keyboard", "plucked")  # bowing or blowing locks the partials to integer multiples of f0


@dataclass(frozen=True)
class Transcription:
    """The notes of a recording, sorted by onset, and the model from which `render` computes their stems."""

    notes: tuple[Note, ...]
    lineup: tuple[Player, ...]
    tuning_hz: float
    """The measured frequency of A4."""
    timbre: np.ndarray
    """The timbre vector of each note, shape (notes, values)."""
    shape: np.ndarray
    """The template that was measured from each note, shape (notes, 120). It is named after the store's column."""
    sources: SourceModel
    smaller_lineup: tuple[str, ...] = ()
    """The most probable line-up with fewer players, if the player count is uncertain."""


class AssignedNotes(NamedTuple):
    """Notes after the subtraction loop and the assignment to players. Every field has a row for each note."""

    tracks: Tracks
    spans: np.ndarray
    """The onsets and offsets in seconds, shape (notes, 2)."""
    extraction: Extraction
    assignment: Assignment
    ids: Sequence[int]
    """The `Note.id` of each note."""


def build_notes(
    assigned: AssignedNotes, knowledge: Knowledge, match_rows: np.ndarray, is_exact: np.ndarray, shift: int
) -> tuple[Note, ...]:
    """Convert the arrays of `assigned` to `Note` objects.

    Parameters
    ----------
    match_rows
        Shape (notes,): the row of ``knowledge.matches`` from which each note's stem is rendered.
    is_exact
        Shape (notes,): whether the recording contains the waveform of that match.
    shift
        The number of semitones by which `Note.midi` lies below the tracked pitch.
    """
    tracks, extraction, assignment = assigned.tracks, assigned.extraction, assigned.assignment
    classes, matches = knowledge.classifier.classes_.tolist(), knowledge.matches
    names = assignment.instrument_names.tolist()
    is_inharmonic = [get_instrument(name).family in _INHARMONIC_FAMILIES for name in names]
    f0_hz = tracks.average_by_note(tracks.f0_hz) * np.where(is_inharmonic, extraction.f0_ratio, 1)

    def get_match(row: int) -> tuple[int, str, int]:
        return int(matches.id[row]), str(matches.instrument[row]), int(matches.midi[row])

    def build_note(index: int) -> Note:
        match_id, match_instrument, match_midi = get_match(match_rows[index])
        round_probabilities = extraction.round_probabilities[index]
        return Note(
            onset_s=float(assigned.spans[index, 0]),
            offset_s=float(assigned.spans[index, 1]),
            midi=int(tracks.midi[index]) - shift,
            instrument=names[index],
            family=get_instrument(names[index]).family,
            confidence=float(assignment.confidence[index]),
            f0_hz=float(f0_hz[index]),
            level_db=float(extraction.level_db[index]),
            player=int(assignment.player[index]),
            round=int(extraction.round[index]),
            probabilities=dict(zip(classes, extraction.probabilities[index].tolist(), strict=True)),
            match_id=match_id,
            match_instrument=match_instrument,
            match_midi=match_midi,
            exact=bool(is_exact[index]),
            loop=LoopStep(
                classes[round_probabilities.argmax()],
                dict(zip(classes, round_probabilities.tolist(), strict=True)),
                *get_match(extraction.match_row[index]),
                subtracted=bool(extraction.presence[index] > SUBTRACTION_THRESHOLD),
            ),
            id=assigned.ids[index],
        )

    return tuple(map(build_note, range(len(tracks))))


def render(
    recording: Recording,
    transcription: Transcription,
    *,
    stems: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Iterator[dict[str, np.ndarray]]:
    """Separate `recording` into stems, block by block.

    Parameters
    ----------
    transcription
        The result of `transcribe` for `recording`.
    stems
        The stem name of each player of the line-up; by default its instrument. Players with one name share a stem.

    Yields
    ------
    dict
        The next block of each stem and of ``"residual"``: float32, shape (samples, channels). They sum to the input.

    Raises
    ------
    InputError
        If `stems` does not have one name for each player, or contains ``"residual"``.
    """
    if stems is None:
        stems = [player.instrument for player in transcription.lineup]
    if len(stems) != len(transcription.lineup) or RESIDUAL in stems:
        raise InputError(
            f"stems must have one stem name other than {RESIDUAL!r} for each of the "
            f"{len(transcription.lineup)} players of the line-up, got {stems}"
        )
    names = list(dict.fromkeys(stems))
    stem_of_note = np.array([names.index(stems[note.player]) for note in transcription.notes], int)
    for start, block in render_stem_blocks(
        recording, transcription.sources, StemLayout(stem_of_note, len(names)), progress
    ):
        residual = recording.read(start, start + block.shape[1]) - block.sum(axis=0)
        yield dict(zip(names, block, strict=True)) | {RESIDUAL: residual}


def isolate_notes(
    recording: Recording, transcription: Transcription, max_duration_s: float = np.inf
) -> Iterator[tuple[int, np.ndarray]]:
    """Separate each note of `transcription` from `recording`.

    Yields
    ------
    index, samples
        An index into ``transcription.notes``, in no guaranteed order, and that note's mono samples at the recording's
        rate, for at most `max_duration_s` from its onset.
    """
    rounds = np.array([note.round for note in transcription.notes])
    return isolate_tracks(recording, transcription.sources, rounds, max_duration_s)
