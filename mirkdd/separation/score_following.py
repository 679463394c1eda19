"""Align a score with the recording, or validate provided notes, before the engine treats the notes as known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mirkdd import engine
from mirkdd.engine import Cells, Passages
from mirkdd.errors import InputError
from mirkdd.notes import KnownNote, Player
from mirkdd.players import assign_parts, check_ranges, validate_note_density
from mirkdd.progress import Progress
from mirkdd.rhythm import Rhythm
from mirkdd.score import (
    MIN_NOTE_COUNT,
    Alignment,
    Evidence,
    PlayedNote,
    Score,
    compute_alignment,
    detect_mismatch,
    transpose_key,
)
from mirkdd.separation.job import Job
from mirkdd.separation.result import Departure
from mirkdd.text import format_count

_MAX_LISTED_ITEMS = 5  # departures or bar ranges in one remark


@dataclass(frozen=True)
class AlignedScore:
    """A score after its alignment with a recording."""

    notes: tuple[KnownNote, ...]
    """Times are relative to the start of the separated range. `KnownNote.player` indexes `lineup`."""
    aligned: tuple[PlayedNote, ...]
    """The alignment's result for each note, indexed by `Note.id`. Only confident notes become labels."""
    lineup: tuple[Player, ...]
    rhythm: Rhythm | None
    """Times are relative to the start of the file. None if the score has no true bars."""
    departures: tuple[Departure, ...]
    remarks: tuple[str, ...]

    def get_played_notes(self, transcription: engine.Transcription) -> list[PlayedNote]:
        """Return the aligned note for each note of `transcription`, in its order."""
        return [self.aligned[note.id] for note in transcription.notes]


def follow_score(
    job: Job, score: Score, passages: Passages, progress: Progress | None, cells: Cells | None = None
) -> AlignedScore:
    """Align `score` with the recording in `passages`, and assign players to its parts.

    Parameters
    ----------
    cells
        The recording's multipitch estimate, if it was already computed.

    Raises
    ------
    InputError
        If the score does not match the recording, or its notes exceed a limit.
    """
    evidence, name = Evidence.from_passages(passages, progress, cells), passages.recording.name
    shift = _compute_tuning_shift(job, evidence)
    try:
        alignment = compute_alignment(score, evidence, shift)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    validate_note_density(alignment.notes, score.name)
    lineup, player_indices = assign_parts(score.parts, alignment.notes, job.unassigned_players, passages, job.knowledge)
    players = [lineup[index] for index in player_indices]
    # Two parts of one player, such as a piano's tracks, may double a note.
    unique_notes = {
        (player_indices[note.part], note.midi, note.quarters): note._replace(midi=note.midi - shift)
        for note in alignment.notes
    }
    notes = tuple(
        KnownNote(
            note.onset_s, note.offset_s, note.midi, players[note.part].instrument, player=player_indices[note.part]
        )
        for note in unique_notes.values()
    )
    range_check = check_ranges(notes, lineup)
    aligned = tuple(
        note._replace(
            is_confident=note.is_confident and is_playable and players[note.part].confidence == 1
        )  # a prediction is not a label
        for note, is_playable in zip(unique_notes.values(), range_check.is_playable, strict=True)
    )
    departures = tuple(
        Departure(
            round(time_s + job.start_s, 3),
            bar,
            players[part].name,
            written_midi - shift,
            played_midi and played_midi - shift,
        )
        for time_s, bar, part, written_midi, played_midi in alignment.departures
    )
    rhythm = alignment.rhythm
    bars = tuple(replace(bar, key=transpose_key(bar.key, alignment.semitones - shift)) for bar in rhythm.bars)
    rhythm = replace(rhythm, bars=bars, anchors_s=rhythm.anchors_s + job.start_s)
    remarks = (
        *_generate_remarks(score, alignment, alignment.semitones - shift, players, departures),
        *range_check.remarks,
    )
    return AlignedScore(notes, aligned, lineup, rhythm if score.has_true_bars else None, departures, remarks)


def require_matching_notes(
    job: Job, notes: Sequence[KnownNote], passages: Passages, cells: Cells | None = None
) -> None:
    """Raise `InputError` if the provided `notes` clearly do not match the recording, so that they become no labels."""
    if len(notes) < MIN_NOTE_COUNT:
        return
    evidence, name = Evidence.from_passages(passages, cells=cells), passages.recording.name
    if not (mismatch := detect_mismatch(notes, evidence, _compute_tuning_shift(job, evidence))):
        return
    start_s = mismatch.start_s + job.start_s
    cause = f"{mismatch.fraction:.0%} of them are not detected at their times, from {start_s:.0f} s on"
    if mismatch.semitones:
        cause = f"they sound {_format_interval(mismatch.semitones)} than written"
        cause += "; if that is the players' tuning, give the frequency of A4 with --tuning" * (
            abs(mismatch.semitones) == 1
        )
    raise InputError(
        f"the notes do not fit {name}: {cause}. --notes must be aligned; give a score with --score instead"
    )


def _compute_tuning_shift(job: Job, evidence: Evidence) -> int:
    """Return the semitones to add to a written pitch to get the engine's pitch, given ``--tuning``."""
    return round(12 * np.log2((job.tuning_hz or 440) / 440) - evidence.tuning)


def _format_interval(semitones: int) -> str:
    return f"{format_count(abs(semitones), 'semitone')} {'higher' if semitones > 0 else 'lower'}"


def _format_truncated_list(items: Sequence[object], separator: str) -> str:
    return separator.join(map(str, items[:_MAX_LISTED_ITEMS])) + f"{separator}and more" * (
        len(items) > _MAX_LISTED_ITEMS
    )


def _generate_remarks(
    score: Score, alignment: Alignment, semitones: int, players: Sequence[Player], departures: Sequence[Departure]
) -> Iterator[str]:
    """Yield how the performance differs from `score`. `players` has the player of each part."""
    required_starts = score.notes["start"][~score.notes["optional"] | score.notes["optional"].all()]
    first_bar, last_bar = (
        score.written_rhythm.bars[i].number for i in score.written_rhythm.find_bar_indices(required_starts[[0, -1]])
    )
    (first_played, last_played), *later_ranges = alignment.bar_ranges
    if score.has_true_bars and (later_ranges or first_played > first_bar or last_played < last_bar):
        bar_ranges = [f"{start} to {stop}" for start, stop in alignment.bar_ranges]
        yield f"Played: bars {_format_truncated_list(bar_ranges, ', ')}."
    if semitones:
        tuning_hz = 440 * 2 ** (semitones / 12)
        advice = f" To keep the written names, give --tuning {tuning_hz:.0f}." if -2 <= semitones <= 1 else ""
        interval = _format_interval(semitones)
        yield f"The music sounds {interval} than the score, and the notes are named as they sound.{advice}"
    for part, transposition in alignment.transposed_parts.items():
        interval = _format_interval(transposition)
        yield f"{players[part].name} sounds {interval} than its part in the score, so the part was transposed."
    active_players = [players[part] for part in sorted({note.part for note in alignment.notes})]
    if predicted := ", ".join(dict.fromkeys(player.name for player in active_players if player.confidence < 1)):
        yield f"Not named in the score, and identified by timbre: {predicted}. To correct that, give --instruments."
    if departures:
        details = _format_truncated_list(departures, "; ")
        yield f"Apparently wrong or missing, {format_count(len(departures), 'note')}: {details}."
