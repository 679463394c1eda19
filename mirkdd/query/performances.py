"""Reading stored runs as performances: their notes as arrays, their players and their bars."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

lazy import numpy as np
lazy from duckdb import DuckDBPyConnection

from mirkdd.errors import InputError
from mirkdd.paths import validate_path
from mirkdd.store import Store
lazy from mirkdd.store import select_players

_NOTE_COLUMNS = "onset_s, offset_s, midi, coalesce(player, -1) AS player, step"
_NOTE_ORDER = "onset_s, midi, step"


@dataclass(frozen=True)
class RunNotes:
    """One or more notes of a run, in order of onset. Each array has shape (notes,)."""

    onset_s: np.ndarray
    offset_s: np.ndarray
    midi: np.ndarray
    player: np.ndarray
    """``notes.player``, or -1 where it is NULL."""
    step: np.ndarray

    def __len__(self) -> int:
        return len(self.midi)

    def select(self, mask: np.ndarray) -> RunNotes:
        """Return the notes that `mask` selects: a Boolean array, or ascending indices."""
        return RunNotes(self.onset_s[mask], self.offset_s[mask], self.midi[mask], self.player[mask], self.step[mask])

    @property
    def start_s(self) -> float:
        return float(self.onset_s[0])

    @cached_property
    def end_s(self) -> float:
        return float(self.offset_s.max())

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


@dataclass(frozen=True)
class StoredRun:
    """A run with its current notes."""

    run_id: int
    path: str | None
    notes: RunNotes
    bar: np.ndarray
    """The bar of each note, masked where it is unknown."""
    player_names: dict[int, str]
    is_selected: np.ndarray
    """Whether the player of each note meets the user's condition."""


@dataclass(frozen=True)
class Performance:
    """A run with all its notes, and the measures that `compare` uses."""

    run_id: int
    path: str | None
    tuning_hz: float | None
    has_score: bool
    notes: RunNotes
    level_db: np.ndarray
    cents: np.ndarray
    """Like `level_db`, it has shape (notes,), and is NaN if unknown or if the player is not selected."""
    bars: list[dict]
    """The rows of ``bars``: ``bar``, ``pass``, ``start_s``, ``end_s`` and ``tempo_bpm``."""

    @property
    def label(self) -> str:
        """The file name and run id, for messages and legends."""
        return f"{PurePath(self.path).name} (run {self.run_id})" if self.path else f"run {self.run_id}"


def read_runs(store: Store, where: str | None) -> list[StoredRun]:
    """Read the current notes of the runs in which a player meets `where`, in order of id.

    Raises
    ------
    InputError
        If there is no such run.
    """
    with store.read() as connection:
        selected_players = select_players(connection, where)
        run_ids = sorted(selected_players)
        columns = connection.execute(
            f"""SELECT run_id, bar, {_NOTE_COLUMNS} FROM notes WHERE is_current AND run_id IN (SELECT unnest(?))
            ORDER BY run_id, {_NOTE_ORDER}""",
            [run_ids],
        ).fetchnumpy()
        paths = dict(connection.execute("SELECT id, path FROM runs").fetchall())
        names = dict(connection.execute("SELECT run_id, list((player, name)) FROM players GROUP BY run_id").fetchall())
    note_run_ids, bars, runs = columns.pop("run_id"), np.ma.asarray(columns.pop("bar")), []
    for run_id, start, stop in zip(run_ids, *np.searchsorted(note_run_ids, np.add.outer([0, 1], run_ids)), strict=True):
        notes = RunNotes(**{name: column[start:stop] for name, column in columns.items()})
        if (is_selected := np.isin(notes.player, list(selected_players[run_id]))).any():
            runs.append(StoredRun(run_id, paths[run_id], notes, bars[start:stop], dict(names[run_id]), is_selected))
    if not runs:
        raise InputError(
            f"no separated recording in {store.root} meets the condition {where!r}"
            if where
            else f"{store.root} has no separated recordings; add some with `mirkdd separate AUDIO --store PATH`"
        )
    return runs


def read_performance(store: Store, recording: str | Path | int, where: str | None) -> Performance:
    """Read one run.

    Parameters
    ----------
    recording
        A run id, the path of a separated recording, or the end of such a path.
    where
        A condition on the players of the latest runs. Only the notes of those get a level and an intonation.

    Raises
    ------
    InputError
        If `recording` identifies no run or several, or if the run has no notes of such a player.
    """
    with store.read() as connection:
        run_id = _resolve_run_id(connection, store, recording)
        [(path, tuning_hz, has_score)] = connection.execute(
            "SELECT path, tuning_hz, coalesce(from_score, mode = 'notes') FROM runs WHERE id = ?", [run_id]
        ).fetchall()
        # Release 0.1.0 stored f0_hz, but no cents.
        columns = connection.execute(
            f"""SELECT {_NOTE_COLUMNS}, coalesce(level_db, 'nan') AS level_db,
                coalesce(cents, try(1200 * log2(f0_hz / ?) - 100 * (midi - 69)), 'nan') AS cents
            FROM notes WHERE run_id = ? ORDER BY {_NOTE_ORDER}""",
            [tuning_hz, run_id],
        ).fetchnumpy()
        bars = connection.sql(
            "SELECT bar, pass, start_s, end_s, tempo_bpm FROM bars WHERE run_id = ? ORDER BY start_s", params=[run_id]
        ).to_arrow_table()
        players = columns["player"] if where is None else list(select_players(connection, where).get(run_id, ()))
    is_selected = np.isin(columns["player"], players)
    if not is_selected.any():
        raise InputError(
            f"{recording} has no notes" + (f" of a player who meets the condition {where!r}" if where else "")
        )
    level_db, cents = (np.where(is_selected, columns.pop(name), np.nan) for name in ("level_db", "cents"))
    return Performance(run_id, path, tuning_hz, has_score, RunNotes(**columns), level_db, cents, bars.to_pylist())


def _resolve_run_id(connection: DuckDBPyConnection, store: Store, recording: str | Path | int) -> int:
    runs = connection.execute("SELECT id, path, is_latest FROM runs WHERE mode <> 'grow' ORDER BY id").fetchall()
    path = validate_path(str(recording), "a recording to compare")
    absolute_paths = {str(path.expanduser().absolute()), str(path.expanduser().resolve())}
    latest = [(run_id, stored) for run_id, stored, is_latest in runs if is_latest and stored]
    matches = (
        [(run_id, stored) for run_id, stored, _ in runs if str(run_id) == str(recording)]
        or [(run_id, stored) for run_id, stored in latest if stored in absolute_paths]
        # A file that exists and is not stored is another recording, even if a stored one has its name.
        or [
            (run_id, stored)
            for run_id, stored in latest
            if not path.is_file() and PurePath(stored).parts[-len(path.parts) :] == path.parts
        ]
    )
    if not matches:
        raise InputError(
            f"{recording} is neither the path of a separated recording in {store.root} nor the id of a run; "
            "list them with `mirkdd sql 'SELECT id, path FROM runs'`, or add it with `mirkdd separate --store`"
        )
    if len(matches) > 1:
        examples = ", ".join(f"{run_id} ({stored})" for run_id, stored in matches[:5])
        raise InputError(f"{recording} matches {len(matches)} runs; give the id of one, such as {examples}")
    return matches[0][0]
