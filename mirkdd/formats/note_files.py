"""Read notes files, and write ``notes.csv``, ``beats.csv``, ``contours.csv`` and Audacity labels."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mirkdd import instruments, tables
from mirkdd.errors import InputError
from mirkdd.formats.midi.notes import read_midi
from mirkdd.notes import KnownNote, Note, Player
from mirkdd.paths import validate_path
from mirkdd.performance import Contour, Expression
from mirkdd.pitch import midi_to_note_name, parse_midi
from mirkdd.players import extract_part_name
from mirkdd.rhythm import MAX_BEATS_PER_BAR, Beat, NotePosition
from mirkdd.text import format_count


class _Row(NamedTuple):
    note: Note
    player: Player
    position: NotePosition
    expression: Expression


NOTE_COLUMNS: dict[str, tuple[str, Callable[[_Row], float | str | None]]] = {
    "onset_s": ("double", lambda row: round(row.note.onset_s, 3)),
    "offset_s": ("double", lambda row: round(row.note.offset_s, 3)),
    "midi": ("int32", lambda row: row.note.midi),
    "instrument": ("string", lambda row: row.note.instrument),
    "note": ("string", lambda row: midi_to_note_name(row.note.midi)),
    "family": ("string", lambda row: row.note.family),
    "confidence": ("double", lambda row: round(row.note.confidence, 3)),
    "match_id": ("int64", lambda row: row.note.match_id),
    "match_instrument": ("string", lambda row: row.note.match_instrument),
    "match_midi": ("int32", lambda row: row.note.match_midi),
    "player": ("int32", lambda row: row.note.player),
    "round": ("int32", lambda row: row.note.round),
    "f0_hz": ("double", lambda row: round(row.note.f0_hz, 2)),
    "level_db": ("double", lambda row: round(row.note.level_db, 1)),
    "player_name": ("string", lambda row: row.player.name),
    "part": ("string", lambda row: row.player.part),
    "bar": ("int32", lambda row: row.position.bar),
    "beat": ("double", lambda row: row.position.beat),
    "cents": ("double", lambda row: row.expression.cents),
    "vibrato_rate_hz": ("double", lambda row: row.expression.vibrato_rate_hz),
    "vibrato_depth_cents": ("double", lambda row: row.expression.vibrato_depth_cents),
    "early_s": ("double", lambda row: row.expression.early_s),
    "lead_s": ("double", lambda row: row.expression.lead_s),
    "quarters": ("double", lambda row: row.position.quarters),
    "total_quarters": ("double", lambda row: row.position.total_quarters),
    "metre_numerator": ("int32", lambda row: row.position.metre_numerator),
    "metre_denominator": ("int32", lambda row: row.position.metre_denominator),
    "key": ("string", lambda row: row.position.key),
}
"""The columns of ``notes.csv``, each with its Arrow type and a function that returns its value."""

_REQUIRED_COLUMN_ALIASES = {
    "onset_s": ("onset", "start_s", "start", "start_time_s", "start_time"),
    "offset_s": ("offset", "end_s", "end", "end_time_s", "end_time"),
    "midi": ("pitch_midi", "midi_note", "pitch", "note"),
    "instrument": (),
}
_COLUMN_ALIASES = (
    _REQUIRED_COLUMN_ALIASES
    | {"part": ("part_name",), "player": ("player_name",)}
    | dict.fromkeys(NotePosition._fields, ())
)
_FLOAT_FORMATTED_INTEGER = re.compile(r"^(\d+)[.,]0+$")  # as pandas writes an integer column that has a missing value
_PLAYER_NUMBER = re.compile(r"\d{1,9}")
_DENOMINATORS = (1, 2, 4, 8, 16, 32, 64)
_MAX_BAR_NUMBER = 10**6
_MIN_NEW_INSTRUMENT_NOTES = 3
"""An unknown name on fewer notes than this, among others, is more likely a comment than an instrument."""


def generate_note_rows(
    notes: Sequence[Note], lineup: Sequence[Player], positions: Sequence[NotePosition], expression: Sequence[Expression]
) -> Iterator[list[float | str | None]]:
    """Yield the values of `NOTE_COLUMNS` for each note. `positions` and `expression` have one item per note."""
    for note, position, measures in zip(notes, positions, expression, strict=True):
        row = _Row(note, lineup[note.player], position, measures)
        yield [get_value(row) for _, get_value in NOTE_COLUMNS.values()]


def write_notes_csv(
    path: Path,
    notes: Sequence[Note],
    lineup: Sequence[Player],
    positions: Sequence[NotePosition],
    expression: Sequence[Expression],
) -> None:
    """Write ``notes.csv``. `positions` and `expression` have one item per note, and `Note.player` indexes `lineup`."""
    with path.open("w", newline="", encoding="utf-8") as file:
        tables.write_table(file, list(NOTE_COLUMNS), generate_note_rows(notes, lineup, positions, expression))


def write_beats(path: Path, beats: Iterable[Beat]) -> None:
    """Write ``beats.csv``: the time in seconds, bar number and beat number of each beat."""
    with path.open("w", newline="", encoding="utf-8") as file:
        tables.write_table(file, Beat._fields, ((round(time_s, 3), bar, beat) for time_s, bar, beat in beats))


def write_contours(path: Path, contours: Iterable[Contour]) -> None:
    """Write a row for each frame of each note. The notes are numbered from 0, in the order of ``notes.csv``."""
    rows = (
        (index, *frame)
        for index, contour in enumerate(contours)
        for frame in zip(*(values.tolist() for values in contour), strict=True)
    )
    with path.open("w", newline="", encoding="utf-8") as file:
        tables.write_table(file, ("note_index", *Contour._fields), rows)


def write_labels(path: Path, notes: Iterable[Note], player_labels: Sequence[str]) -> None:
    """Write an Audacity label track of tab-separated start, end and text. `Note.player` indexes `player_labels`."""
    lines = (
        f"{note.onset_s:.3f}\t{note.offset_s:.3f}\t{player_labels[note.player]} {midi_to_note_name(note.midi)}\n"
        for note in notes
    )
    path.write_text("".join(lines), encoding="utf-8")


def read_notes(path: str | Path, known_instruments: Collection[str] | None = None) -> list[KnownNote]:
    """Read the notes of a CSV file or of an aligned MIDI file.

    Parameters
    ----------
    path
        A MIDI file if its suffix is ``.mid`` or ``.midi``, else a CSV file.
    known_instruments
        The classes of the classifier. If provided, any other name in a CSV file is checked for being a typo.

    Raises
    ------
    InputError
        If the file cannot be read, or a row is invalid.
    """
    return read_notes_with_positions(path, known_instruments)[0]


def read_notes_with_positions(
    path: str | Path, known_instruments: Collection[str] | None = None
) -> tuple[list[KnownNote], list[NotePosition | None]]:
    """Return the result of `read_notes`, and each note's position in the bars, or None where the file gives none."""
    path = validate_path(path, "the notes file")
    if path.suffix.lower() not in (".mid", ".midi"):
        return _read_csv(path, known_instruments)
    notes = read_midi(path, known_instruments or ())
    return notes, [None] * len(notes)


def _parse_position(row: tables.Row) -> NotePosition | None:
    """Return the position in a row of a notes file, or None if it lacks a valid bar or beat.

    An invalid cell counts as empty, since these columns are optional and other programs use their names differently.
    """
    numbers: dict[str, float | None] = dict.fromkeys(NotePosition._fields[:-1])
    for column in numbers:
        with suppress(InputError):
            numbers[column] = row.parse_number(column)
    bar, beat, quarters, total_quarters, numerator, denominator = numbers.values()
    if bar is None or beat is None or bar % 1 or abs(bar) > _MAX_BAR_NUMBER or not 1 <= beat < MAX_BEATS_PER_BAR + 1:
        return None
    position = NotePosition(int(bar), beat, quarters, total_quarters, key=row.get_text("key"))
    if numerator and denominator and 1 <= numerator <= MAX_BEATS_PER_BAR and denominator in _DENOMINATORS:
        return position._replace(metre_numerator=int(numerator), metre_denominator=int(denominator))
    return position


def _read_player(row: tables.Row, instrument: str) -> tuple[str | None, int | None]:
    """Return a row's part name and player number.

    The name is the cell ``part``, else ``player``, else a name like ``Violin II`` under ``instrument``. In a file that
    has the column ``part``, a number under ``player`` only orders the players and is never a name.
    """
    part, player = (_FLOAT_FORMATTED_INTEGER.sub(r"\1", row.get_text(column) or "") for column in ("part", "player"))
    number = int(player) if _PLAYER_NUMBER.fullmatch(player) else None
    if number is not None and "part" in row.cells:
        player = ""
    return part or player or extract_part_name(row.cells["instrument"], instrument), number


def _read_csv(
    path: Path, known_instruments: Collection[str] | None
) -> tuple[list[KnownNote], list[NotePosition | None]]:
    notes, positions = [], []
    trusted_names = {*(known_instruments or ()), *instruments.load_table()}
    parse_any_name = partial(instruments.canonicalize_name, known={instruments.UNKNOWN})
    parse_instrument = (
        parse_any_name if known_instruments is None else partial(instruments.validate_label, known=trusted_names)
    )
    first_rows: dict[str, tables.Row] = {}
    for row in tables.read_table(path, _COLUMN_ALIASES, required=list(_REQUIRED_COLUMN_ALIASES)):
        onset_s, offset_s = row.parse_number("onset_s"), row.parse_number("offset_s")
        midi, name = row.parse_cell("midi", parse_midi), row.parse_cell("instrument", parse_instrument)
        if onset_s is None or offset_s is None or midi is None or name is None:
            empty_column = next(column for column in _REQUIRED_COLUMN_ALIASES if row.get_text(column) is None)
            raise row.make_error(f"{empty_column} is missing; fill it in, or delete the row")
        if not 0 <= onset_s < offset_s:
            raise row.make_error(f"expected 0 <= onset_s < offset_s, got {onset_s:g} and {offset_s:g}")
        if instruments.NEW_PREFIX_PATTERN.match(row.cells["instrument"]):
            trusted_names.add(name)
        first_rows.setdefault(name, row)
        part, player = _read_player(row, name)
        notes.append(KnownNote(onset_s, offset_s, midi, name, part, player=player))
        positions.append(_parse_position(row))
    for name, count in Counter(note.instrument for note in notes).items():
        if (
            known_instruments is not None
            and name not in trusted_names
            and count < min(_MIN_NEW_INSTRUMENT_NOTES, len(notes))
        ):
            raise first_rows[name].make_error(
                f"unknown instrument {name!r}, on only {format_count(count, 'note')}. "
                f"For a new instrument of that name, write new:{name}"
            )
    return notes, positions
