"""The stored notes that the engine may subtract: a bounded selection, so that a large store loads quickly.

The selection is cached as a part of kind ``matches``. Sounds that are newer than that part are merged in on reading.
"""

from pathlib import Path

lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.store.parts import build_scan_sql, list_part_names
lazy from mirkdd.store.transaction import Transaction

MAX_MATCHES_PER_PITCH = 24
"""The limit for one pitch of one instrument."""
MAX_UNCACHED_SOUNDS = 16_384
"""The number of sounds that may be newer than the cached selection."""

_COLUMNS = "id, origin, library, instrument, midi, file_id, start_s, end_s, timbre, shape"
_IS_ELIGIBLE = "instrument IS NOT NULL AND midi IS NOT NULL AND source_id IS NULL"


def build_matches_query(con: Connection, root: Path) -> str:
    """Return SQL for the matches: ingested notes before residual objects, round-robin by library, newest first."""
    cached_parts = con.execute("SELECT name, last_id FROM idx.parts WHERE kind = 'matches'").fetchall()
    last_cached_id = cached_parts[0][1] if cached_parts else 0
    newer_parts = con.execute(
        "SELECT name FROM idx.parts WHERE kind = 'sounds' AND last_id > ?", [last_cached_id]
    ).fetchall()
    cached_rows = build_scan_sql(con, root, "matches", [name for name, _ in cached_parts])
    newer_rows = build_scan_sql(con, root, "sounds", [name for (name,) in newer_parts])
    candidates = f"""(
        SELECT {_COLUMNS} FROM {cached_rows} UNION ALL SELECT {_COLUMNS} FROM {newer_rows}
        WHERE id > {int(last_cached_id)} AND {_IS_ELIGIBLE} AND timbre IS NOT NULL AND shape IS NOT NULL)"""
    return f"""FROM {candidates} WHERE id IN (
        SELECT id FROM (
            SELECT *,
                row_number() OVER (PARTITION BY instrument, midi, origin, library ORDER BY id DESC) AS recency_rank
            FROM {candidates})
        QUALIFY row_number() OVER (
            PARTITION BY instrument, midi ORDER BY origin = 'residual', recency_rank, id DESC
        ) <= {MAX_MATCHES_PER_PITCH})"""


def refresh_matches(changes: Transaction, *, stale: bool = False) -> None:
    """Rebuild the cached selection if over `MAX_UNCACHED_SOUNDS` are newer. Pass `stale` after editing sounds."""
    if stale:
        _drop_cached_matches(changes)
    [(last_id, last_cached_id)] = changes.execute(
        "SELECT last_sound_id, (SELECT coalesce(max(last_id), 0) FROM idx.parts WHERE kind = 'matches') FROM idx.store"
    )
    if last_id - last_cached_id > MAX_UNCACHED_SOUNDS:
        table = changes.fetch_table(build_matches_query(changes.con, changes.root)).sort_by("id")
        _drop_cached_matches(changes)
        changes.execute(
            "UPDATE idx.parts SET last_id = ? WHERE name = ?", [last_id, changes.add_table("matches", table)]
        )


def _drop_cached_matches(changes: Transaction) -> None:
    for name in list_part_names(changes.con, "matches"):
        changes.retire_part("matches", name)
