"""The verb `search`: find passages of the stored recordings by an audio excerpt or a melody."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
lazy import pyarrow as pa
lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.errors import InputError
from mirkdd.query.results import build_result
from mirkdd.retrieval import (
    DEFAULT_LIMIT,
    DEFAULT_MIN_CONFIDENCE,
    Hit,
    MelodySource,
    rank_audio,
    rank_melody,
    read_excerpt,
    read_melody,
)
from mirkdd.store import Store, list_unindexed_runs, load_arrays, open_store, select_runs

MAX_LIMIT = 1000

_SLOW_UNINDEXED_S = 5 * 3600
_logger = logging.getLogger("mirkdd")


def search(
    audio: str | Path | np.ndarray | None = None,
    store: Store | str | Path | None = None,
    *,
    melody: MelodySource | None = None,
    where: str | None = None,
    limit: int = DEFAULT_LIMIT,
    min_confidence: float = DEFAULT_MIN_CONFIDENCE,
    start_s: float = 0,
    end_s: float | None = None,
    rate: int | None = None,
) -> pa.Table:
    """Find passages of the stored recordings that match an audio excerpt or a melody, in any key and tempo.

    Parameters
    ----------
    audio
        The excerpt: a file, or an array with its `rate`. Give either this or `melody`.
    store
        The store; by default ``MIRKDD_STORE``. It is only read.
    melody
        Pitches such as ``"G4 D4 G4 B4 D5"`` or ``[67, 62, 67, 71, 74]``, or a MIDI or MusicXML file.
    where
        An SQL condition on the columns of ``runs``, and on a player's ``instrument``, ``family``, ``player_name`` and
        ``part``. A recording is searched if any of its players meets it, and a melody only in those players.
    limit
        Maximum number of rows.
    min_confidence
        Rows with a lower ``confidence`` are left out.
    start_s, end_s
        The stretch of `audio` to search for.

    Returns
    -------
    pyarrow.Table
        One row for each passage, best first: ``path``, ``start_s``, ``end_s``, ``score``, ``confidence`` (0 to 1; under
        0.5 the row is not a match), ``transposition`` (semitones up from the query), ``bar`` and ``run_id``. A melody
        adds ``player_name``, and ``steps``, which joins ``notes`` with ``run_id``.

    Raises
    ------
    InputError
        If the query or an option is invalid, or no stored recording meets `where`.
    """
    if (audio is None) == (melody is None):
        raise InputError("give either an audio excerpt or a melody (--melody), but not both")
    if not 1 <= limit <= MAX_LIMIT:
        raise InputError(f"limit (--limit) must be between 1 and {MAX_LIMIT}, got {limit}")
    if not 0 <= min_confidence <= 1:
        raise InputError(f"min_confidence (--min-confidence) must be between 0 and 1, got {min_confidence}")
    store = open_store(store)
    if audio is not None:
        rank = partial(rank_audio, *read_excerpt(audio, rate, start_s, end_s))
    elif start_s or end_s is not None or rate is not None:
        raise InputError("start_s (--start), end_s (--end) and rate apply to an audio excerpt, not to a melody")
    elif melody is not None:
        rank = partial(rank_melody, read_melody(melody))

    with store.read() as con:
        runs = select_runs(con, where)
        if not runs and not select_runs(con, None):
            name = "the built-in starter" if store.is_starter else store.root
            raise InputError(f"{name} has no recordings to search; add some with `mirkdd separate --store`")
        unindexed = list_unindexed_runs(con)
        if sum(run.duration_s for run in runs if run.id in unindexed) > _SLOW_UNINDEXED_S:
            _logger.warning("%d runs are not indexed, so search is slow; run `mirkdd upgrade` once", len(unindexed))
        hits = [hit for hit in rank(runs, partial(load_arrays, con), limit) if hit.confidence >= min_confidence]
        table = _tabulate_hits(con, hits)
    return build_result(table if audio is None else table.drop_columns(["player_name", "steps"]), store)


def _tabulate_hits(con: Connection, hits: Sequence[Hit]) -> pa.Table:
    """Join the hits with their paths, bars, players and notes."""
    rows = [
        (rank, hit.run.id, hit.start_s, hit.end_s, hit.score, hit.confidence, hit.transposition, _get_player(hit))
        for rank, hit in enumerate(hits)
    ]
    pitches = [(rank, hit.run.id, *note) for rank, hit in enumerate(hits) for note in hit.notes]
    return con.sql(
        f"""WITH hits AS ({_select_numbers(rows, "rank run_id start_s end_s score confidence transposition player")}),
        pitches AS ({_select_numbers(pitches, "rank run_id start_s end_s midi")}),
        matched AS (
            SELECT rank, list(DISTINCT n.step ORDER BY n.step) AS steps
            FROM pitches p JOIN idx.notes n ON n.run_id = p.run_id::BIGINT AND n.midi = p.midi::INTEGER
            WHERE n.run_id IN {(0, *{hit.run.id for hit in hits if hit.notes})}
                AND ((n.onset_s + n.offset_s) / 2 BETWEEN p.start_s AND p.end_s
                    OR (p.start_s + p.end_s) / 2 BETWEEN n.onset_s AND n.offset_s)
            GROUP BY rank)
        SELECT r.path, round(h.start_s, 2) AS start_s, round(h.end_s, 2) AS end_s, round(score, 3) AS score,
            round(h.confidence, 3) AS confidence, transposition::INTEGER AS transposition,
            (SELECT arg_max(bar, b.start_s) FROM idx.bars b
                WHERE b.run_id = r.id AND b.start_s <= h.start_s + 0.1) AS bar,
            y.name AS player_name, r.id AS run_id, coalesce(steps, []) AS steps
        FROM hits h JOIN idx.runs r ON r.id = h.run_id LEFT JOIN matched USING (rank)
        LEFT JOIN idx.players y ON y.run_id = r.id AND y.player = h.player
        ORDER BY rank"""
    ).to_arrow_table()


def _get_player(hit: Hit) -> int:
    return -1 if hit.player is None else hit.player


def _select_numbers(rows: Sequence[Sequence[float]], names: str) -> str:
    """Return a query for rows of numbers. Passing them as a parameter or an Arrow table would import pandas."""
    columns = ", ".join(f"numbers[{index}] AS {name}" for index, name in enumerate(names.split(), 1))
    return f"SELECT {columns} FROM unnest('{[[float(value) for value in row] for row in rows]}'::DOUBLE[][]) t(numbers)"
