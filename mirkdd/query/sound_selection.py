"""Selecting sounds by a user's condition, for the functions that only read them."""

from collections.abc import Iterator, Sequence

lazy import numpy as np
lazy import pyarrow as pa
lazy from duckdb import DuckDBPyConnection

from mirkdd.errors import InputError
from mirkdd.store import select_where

SOUNDS_WITH_NOTES_SQL = """(
    SELECT s.* REPLACE (coalesce(s.instrument, n.instrument) AS instrument, coalesce(s.family, n.family) AS family),
        n.player_name, n.bar, coalesce(n.is_current, true) AS is_current
    FROM sounds s LEFT JOIN notes n ON n.run_id = s.run_id AND n.step = s.step) AS sounds"""
"""The view ``sounds``, in which a separated note without a known label has the instrument that its run assigned."""

_BATCH_ROW_COUNT = 8192


def select_sound_ids(connection: DuckDBPyConnection, where: str) -> np.ndarray:
    """Return the ids of the rows of `SOUNDS_WITH_NOTES_SQL` that meet the condition `where`, in ascending order."""
    return np.sort(select_where(connection, SOUNDS_WITH_NOTES_SQL, "id", where)["id"].to_numpy())


def select_population(connection: DuckDBPyConnection, where: str | None) -> pa.Table:
    """Select the sounds to analyse: the user's own that meet `where`, or the starter's if none of those does.

    The residual objects of `grow`, the residuals of runs and the notes of superseded runs are excluded.

    Returns
    -------
    pyarrow.Table
        ``id`` and ``instrument``, in order of id.
    """
    columns = """id, instrument, origin = 'starter' AS is_starter,
        is_current AND (origin <> 'residual' OR step IS NOT NULL) AS is_eligible"""
    sounds = select_where(connection, SOUNDS_WITH_NOTES_SQL, columns, "true" if where is None else where)
    is_eligible, is_starter = sounds["is_eligible"].to_numpy(), sounds["is_starter"].to_numpy()
    is_user_sound = is_eligible & ~is_starter
    sounds = sounds.select(["id", "instrument"]).filter(is_user_sound if is_user_sound.any() else is_eligible)
    if not len(sounds):
        raise InputError(f"no sound meets the condition {where!r}" if where else "the store has no sounds")
    return sounds.sort_by("id")


def iterate_sounds(connection: DuckDBPyConnection, sound_ids: np.ndarray, columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yield ``id`` and the stored `columns` for `sound_ids`, which are sorted, in bounded batches and in any order.

    The rows are filtered here and not by a join, for which DuckDB may load every descriptor into a hash table.
    """
    query = f"""SELECT {", ".join(("id", *columns))} FROM parts.sounds
        WHERE id BETWEEN {int(sound_ids[0])} AND {int(sound_ids[-1])}"""
    for batch in connection.sql(query).to_arrow_reader(_BATCH_ROW_COUNT):
        batch_ids = batch["id"].to_numpy()
        if (is_selected := sound_ids[np.searchsorted(sound_ids, batch_ids)] == batch_ids).any():
            yield pa.Table.from_batches([batch if is_selected.all() else batch.filter(is_selected)])


def read_sounds(connection: DuckDBPyConnection, sound_ids: np.ndarray, columns: Sequence[str]) -> pa.Table:
    """Return ``id`` and the stored `columns`, with a row for each of `sound_ids`, in their order."""
    sounds = pa.concat_tables(iterate_sounds(connection, np.unique(sound_ids), columns)).sort_by("id")
    return sounds.take(np.searchsorted(sounds["id"].to_numpy(), sound_ids))


def read_paths(connection: DuckDBPyConnection, sound_ids: np.ndarray) -> pa.Array:
    """Return the ``path`` of each of `sound_ids`, in their order."""
    query = "SELECT id, path FROM sounds WHERE id IN (SELECT unnest(?::BIGINT[]))"
    paths = dict(connection.execute(query, [sound_ids.tolist()]).fetchall())
    return pa.array([paths[sound_id] for sound_id in sound_ids.tolist()], pa.string())
