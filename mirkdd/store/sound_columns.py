"""Columns of the view ``sounds``, read by sound id."""

from collections.abc import Sequence

lazy import pyarrow as pa

from mirkdd.store.opening import Store


def read_sound_columns(store: Store, ids: list[int], columns: Sequence[str]) -> pa.Table:
    """Return `columns` of the sounds with these `ids`, ordered by id. The column names must not be user input."""
    return store.query(f"SELECT {', '.join(columns)} FROM sounds WHERE id IN (SELECT unnest(?)) ORDER BY id", [ids])


def read_extra_metadata(store: Store, ids: list[int]) -> dict[int, dict[str, str]]:
    """Return the ``extra`` map of each sound in `ids` that has one, by sound id."""
    sql = "SELECT id, extra FROM sounds WHERE extra IS NOT NULL AND id IN (SELECT unnest(?))"
    return {row["id"]: dict(row["extra"]) for row in store.query(sql, [ids]).to_pylist()}


def read_synthesis_parameters(store: Store, ids: list[int]) -> dict[int, tuple[str, str, float, list[float]]]:
    """Return ``(instrument, library, f0_hz, shape)`` of each sound in `ids`, by sound id. A NULL library is ""."""
    sql = "SELECT id, instrument, coalesce(library, ''), f0_hz, shape FROM sounds WHERE id IN (SELECT unnest(?))"
    return {row[0]: row[1:] for row in store.fetch_rows(sql, [ids])}
