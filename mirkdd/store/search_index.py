"""Reading the table ``search_index``, and indexing the runs that have no row in it from their notes."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.progress import Progress
from mirkdd.retrieval import (
    DTYPES,
    POLYPHONIC_FAMILIES,
    VERSION,
    IndexedRun,
    compute_column,
    convert_notes,
    encode_events,
)
from mirkdd.store.conditions import select_where
lazy from mirkdd.store.transaction import Transaction

_SEARCHABLE_PLAYERS = """(
    SELECT r.id AS run_id, r.*, p.player, p.name AS player_name, p.part, p.instrument, p.family
    FROM runs r JOIN players p ON p.run_id = r.id WHERE r.is_latest AND r.mode <> 'grow')"""
_BATCH_RUN_COUNT = 50


def select_players(con: Connection, where: str | None) -> dict[int, set[int]]:
    """Return, by run id, the players of the latest runs that meet a condition.

    Parameters
    ----------
    con
        A connection with the views.
    where
        SQL on the columns of ``runs``, and ``run_id``, ``player``, ``player_name``, ``part``, ``instrument`` and
        ``family``. None selects all players.
    """
    if where is None:
        rows = con.execute(f"SELECT run_id, player FROM {_SEARCHABLE_PLAYERS}").fetchall()
    else:
        table = select_where(con, _SEARCHABLE_PLAYERS, "run_id, player", where)
        rows = list(zip(*table.to_pydict().values(), strict=True))
    players: dict[int, set[int]] = {}
    for run_id, player in rows:
        players.setdefault(run_id, set()).add(player)
    return players


def select_runs(con: Connection, where: str | None) -> list[IndexedRun]:
    """Return the runs that have a player who meets the condition of `select_players`, in order of id."""
    players = select_players(con, where)
    rows = con.execute(
        """SELECT r.id, coalesce(content_hash, r.id::VARCHAR), start_s, coalesce(duration_s, 0), count(*)
        FROM idx.runs r JOIN idx.players ON run_id = r.id GROUP BY ALL ORDER BY r.id"""
    ).fetchall()
    return [
        IndexedRun(id_, recording, start_s, duration_s, players[id_] if len(players[id_]) < player_count else None)
        for id_, recording, start_s, duration_s, player_count in rows
        if id_ in players
    ]


def load_arrays(con: Connection, column: str, runs: Sequence[IndexedRun]) -> list[np.ndarray]:
    """Return each run's array in a column of ``search_index``. For a run without a row, compute it from the notes."""
    rows = con.execute(
        f"""SELECT run_id, {column} FROM idx.search_index
        WHERE version = {VERSION} AND {_match_ids([run.id for run in runs])}"""
    ).fetchall()
    arrays = {run_id: np.frombuffer(data, DTYPES[column]) for run_id, data in rows}
    for batch in batched((run for run in runs if run.id not in arrays), _BATCH_RUN_COUNT, strict=False):
        for run, events in zip(batch, _load_note_events(con, [run.id for run in batch]), strict=True):
            arrays[run.id] = compute_column(column, events, run.start_s)
    return [arrays[run.id] for run in runs]


def list_unindexed_runs(con: Connection) -> dict[int, float]:
    """Return, by id, the start in seconds of each separation that has no current row in ``search_index``."""
    return dict(
        con.execute(
            f"""SELECT id, start_s FROM idx.runs WHERE mode <> 'grow'
            AND id NOT IN (SELECT run_id FROM idx.search_index WHERE version = {VERSION}) ORDER BY id"""
        ).fetchall()
    )


def index_missing_runs(changes: Transaction, progress: Progress | None = None) -> int:
    """Index from its notes each run that is not indexed, as part of a commit, and return how many were."""
    start_s = list_unindexed_runs(changes.con)
    indexed_count = 0
    for run_ids in batched(start_s, _BATCH_RUN_COUNT, strict=False):
        pairs = zip(run_ids, _load_note_events(changes.con, run_ids), strict=True)
        changes.execute(f"DELETE FROM idx.search_index WHERE {_match_ids(run_ids)}")
        changes.insert("search_index", [encode_events(events, start_s[id_]) | {"run_id": id_} for id_, events in pairs])
        indexed_count += len(run_ids)
        if progress:
            progress("Indexing", indexed_count, len(start_s))
    return indexed_count


def _load_note_events(con: Connection, run_ids: Sequence[int]) -> list[np.ndarray]:
    columns = con.execute(
        f"""SELECT run_id, onset_s, offset_s, midi, coalesce(player, 0) AS player, coalesce(level_db, -30) AS level_db,
            family NOT IN {POLYPHONIC_FAMILIES} AS is_monophonic
        FROM idx.notes WHERE {_match_ids(run_ids)} ORDER BY run_id, onset_s, midi, player"""
    ).fetchnumpy()
    bounds = np.asarray(columns.pop("run_id")).searchsorted(np.add.outer(run_ids, [0, 1]))
    return [convert_notes(*(np.asarray(values[start:stop]) for values in columns.values())) for start, stop in bounds]


def _match_ids(run_ids: Sequence[int]) -> str:
    """Return SQL that selects runs. Binding a parameter would make DuckDB import pandas, which takes too long."""
    return f"run_id IN (SELECT unnest('{[int(run_id) for run_id in run_ids]}'::BIGINT[]))"
