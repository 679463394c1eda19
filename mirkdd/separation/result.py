"""The result of `separate`, and its text summary."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa

from mirkdd.formats import NOTE_COLUMNS, generate_note_rows
from mirkdd.notes import Note, Player
from mirkdd.performance import Contour, Expression
from mirkdd.pitch import midi_to_note_name
from mirkdd.players import format_player
from mirkdd.rhythm import Beat, Key, Metre, NotePosition, Rhythm, locate_notes
from mirkdd.separation.salience import Salience
from mirkdd.text import format_count
lazy from mirkdd.report import render_cell


class Departure(NamedTuple):
    """A note of the score that was omitted or played at another pitch. A row of ``departures.csv``."""

    time_s: float
    bar: int
    player_name: str
    written_midi: int
    played_midi: int | None

    def __str__(self) -> str:
        played = "left out" if self.played_midi is None else f"played as {midi_to_note_name(self.played_midi)}"
        return f"bar {self.bar}, {self.player_name}: {midi_to_note_name(self.written_midi)} {played}"


@dataclass(frozen=True, eq=False)
class Separation:
    """The result of separating a recording. Times are relative to the start of its file, even for a time range."""

    name: str
    """The path as the caller provided it, or "the array"."""
    rate: int
    start_s: float
    duration_s: float
    tuning_hz: float
    """Frequency of A4."""
    lineup: tuple[Player, ...]
    notes: tuple[Note, ...] = field(repr=False)
    rhythm: Rhythm = field(repr=False)
    """The bars, and the map between seconds and score position."""
    expression: tuple[Expression, ...] = field(repr=False)
    """The intonation, vibrato and timing of each note."""
    contours: tuple[Contour, ...] = field(repr=False)
    """The pitch and loudness of each note over time, if `contours` was requested."""
    stems: Mapping[str, np.ndarray] = field(repr=False)
    """Each instrument or player, and ``residual``: float32, (frames,) or (frames, channels). They sum to the input.

    With an output directory they are read from it on each access; with `notes_only` there are none. `speed` and
    `down_db` change their sum.
    """
    shares: Mapping[str, float]
    """The fraction of the energy per instrument, or per player that has a stem. They sum to 1 - `unexplained`."""
    unexplained: float | None
    """The residual's energy divided by the input's; None if no audio was rendered."""
    remarks: tuple[str, ...]
    """Warnings and other messages for the user, one line each."""
    out: Path | None
    """The output directory."""
    run_id: int | None = None
    """The row of the view ``runs``, if there was a store."""
    timbre: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32), repr=False)
    """The timbre vector by which each note was classified, of shape (notes, values)."""
    salience: Salience | None = field(default=None, repr=False)
    """The probability of each pitch in each frame, if `salience` was requested."""
    quarters: tuple[float, ...] | None = field(default=None, repr=False)
    """With a score, or the ``notes.csv`` of a scored result: where in `rhythm` each note is written."""
    departures: tuple[Departure, ...] = field(default=(), repr=False)
    """With a score: its notes that appear to be omitted or played at another pitch."""
    smaller_lineup: tuple[str, ...] = ()
    """The most probable line-up with fewer players, if the number of players is uncertain."""

    @property
    def places(self) -> list[tuple[int, float]]:
        """The bar and the beat of each note: where the score has it, or else where it sounds."""
        onsets_s = [note.onset_s for note in self.notes]
        return self.rhythm.locate_onsets(onsets_s if self.quarters is None else self.rhythm.seconds(self.quarters))

    @property
    def positions(self) -> list[NotePosition]:
        """Each note's bar, beat, position in quarter notes, metre and key, as in ``notes.csv``."""
        return locate_notes(self.notes, self.rhythm, self.quarters)

    @property
    def beats(self) -> tuple[Beat, ...]:
        """The rows of ``beats.csv``."""
        return self.rhythm.beats

    @property
    def metre(self) -> Metre | None:
        """The time signature at the start; None if there are no notes."""
        return self.rhythm.metre

    @property
    def key(self) -> Key | None:
        """The key at the start; None if there are no notes."""
        return self.rhythm.key

    def to_arrow(self) -> pa.Table:
        """Return the notes as a table with the columns of ``notes.csv``."""
        values = generate_note_rows(self.notes, self.lineup, self.positions, self.expression)
        rows = [dict(zip(NOTE_COLUMNS, row, strict=True)) for row in values]
        return pa.Table.from_pylist(
            rows, pa.schema((name, arrow_type) for name, (arrow_type, _) in NOTE_COLUMNS.items())
        )

    def summary(self, *, remarks: bool = True) -> str:
        """Return the line-up with each player's statistics as text, followed by the remarks if `remarks` is set."""
        counts = (
            f"{format_count(len(self.lineup), 'player')}, {format_count(len(self.notes), 'note')}"
            if self.notes
            else "no notes"
        )
        unexplained = f"; {self.unexplained:.1%} of the sound is unexplained" if self.notes and self.unexplained else ""
        names = [format_player(player) for player in self.lineup]
        player_lines = [
            f"  {name:{max(map(len, names))}}  {self._format_player_statistics(index)}"
            for index, name in enumerate(names)
        ]
        lines = [
            f"{self.name}: {counts} in {self.duration_s:.1f} s{unexplained}",
            *player_lines,
            *self._format_alternative_lineups(),
        ]
        return "\n".join([*lines, *self.remarks] if remarks else lines)

    def _format_player_statistics(self, index: int) -> str:
        player = self.lineup[index]
        pitches = sorted(note.midi for note in self.notes if note.player == index)
        pitch_range = " to ".join(map(midi_to_note_name, sorted({*pitches[:1], *pitches[-1:]})))
        alternative = f", or {player.alternative} {player.alternative_confidence:.2f}" if player.alternative else ""
        note_count = format_count(player.notes, "note")
        return f"{note_count:>11}  {pitch_range:10}  confidence {player.confidence:.2f}{alternative}"

    def _format_alternative_lineups(self) -> list[str]:
        names = [player.instrument for player in self.lineup]
        lines = [
            f"  --instruments {','.join([*names[:index], player.alternative, *names[index + 1 :]])}"
            f"   (if {player.alternative} is correct)"
            for index, player in enumerate(self.lineup)
            if player.alternative
        ]
        uncertainty = "Some instruments are uncertain" if lines else "There may be fewer players"
        if self.smaller_lineup:
            lines.append(f"  --instruments {','.join(self.smaller_lineup)}   (if there are fewer players)")
        heading = f"{uncertainty}. Run again with the correct line-up:"
        return [heading, f"  --instruments {','.join(names)}   (as named above)", *lines] if lines else []

    def _repr_html_(self) -> str:
        return render_cell(self.notes, self.start_s, self.duration_s, self.summary())
