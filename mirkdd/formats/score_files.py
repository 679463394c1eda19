"""Read a score from a MusicXML or MIDI file."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from mirkdd.errors import InputError
from mirkdd.formats.midi.reader import read_midi_score
from mirkdd.formats.musicxml.document import SUFFIXES
from mirkdd.formats.musicxml.reader import read_musicxml
from mirkdd.paths import validate_path
from mirkdd.rhythm import Chords, Key, estimate_key
from mirkdd.score import MAX_SCORE_QUARTERS, Score, resolve_opening_key

_READERS = dict.fromkeys(SUFFIXES, read_musicxml) | dict.fromkeys((".mid", ".midi"), read_midi_score)


def read_score(path: str | Path, known_instruments: Collection[str]) -> Score:
    """Read a score, in the format that its suffix names.

    Parameters
    ----------
    path
        A MusicXML or MIDI file.
    known_instruments
        The instruments that the store has learnt, which part names may refer to.

    Returns
    -------
    Score
        With at least one note. The mode of the opening key is estimated from the notes if the file omits it.

    Raises
    ------
    InputError
        If the file is missing, is malformed, exceeds a limit, or has no pitched notes.
    """
    path = validate_path(path, "the score")
    if (reader := _READERS.get(path.suffix.lower())) is None:
        advice = "give aligned notes with --notes" if path.suffix.lower() == ".csv" else "export it as one of those"
        raise InputError(f"{path} is not MusicXML (.musicxml, .xml, .mxl) or MIDI (.mid); {advice}")
    if not path.is_file():
        raise InputError(f"there is no score {path}")
    score = reader(path, known_instruments)
    if not len(score.notes):
        raise InputError(f"{path} holds no notes (drums do not count)")
    if (quarters := score.written_rhythm.bar_lines[-1]) > MAX_SCORE_QUARTERS:
        raise InputError(
            f"{path} lasts {quarters:,.0f} quarter notes, and the limit is {MAX_SCORE_QUARTERS:,}; "
            "give one movement at a time"
        )
    return replace(
        score,
        written_rhythm=replace(
            score.written_rhythm, bars=resolve_opening_key(score.written_rhythm.bars, _estimate_key(score))
        ),
    )


def _estimate_key(score: Score) -> Key:
    onsets_s = score.written_rhythm.seconds(score.notes["start"]).tolist()
    offsets_s = score.written_rhythm.seconds(score.notes["start"] + score.notes["length"]).tolist()
    timed_notes = [
        SimpleNamespace(onset_s=onset_s, offset_s=offset_s, midi=midi)
        for onset_s, offset_s, midi in zip(onsets_s, offsets_s, score.notes["midi"].tolist(), strict=True)
    ]
    return estimate_key(Chords.from_notes(timed_notes))
