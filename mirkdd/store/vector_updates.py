"""Listing the sounds that `upgrade` measures again, and replacing the stored vectors.

The table ``mapped`` lists the sounds whose vectors were estimated from earlier ones, since their audio was missing.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa

from mirkdd.notes import KnownNote
from mirkdd.progress import Progress
from mirkdd.store.opening import Store
from mirkdd.store.parts import list_part_names
from mirkdd.store.sources import FILE_JOIN_SQL, SOURCE_COLUMNS
from mirkdd.store.transaction import Transaction
from mirkdd.store.versions import get_current_versions

type FileSounds = tuple[tuple, list[tuple]]
"""The arguments of `open_source` for a file, and (id, f0_hz, start_s, end_s) for each of its sounds."""

_IS_MAPPED = "s.id IN (FROM idx.mapped)"


@dataclass(frozen=True)
class LabeledRun:
    """A run that has sounds with known labels."""

    path: str | None
    content_hash: str
    start_s: float
    duration_s: float
    tuning_hz: float | None
    notes: list[KnownNote]
    """All its notes, with times relative to `start_s`."""
    sound_ids: list[int | None]
    """For each of `notes`, the id of its sound; None if that is not stored."""


def list_ingested_sounds(store: Store, *, mapped_only: bool) -> list[FileSounds]:
    """Return the user's pitched, ingested sounds by file; with `mapped_only`, those whose vectors are estimates."""
    rows = store.fetch_rows(
        f"""SELECT ({", ".join(SOURCE_COLUMNS[:-2])}), (s.id, f0_hz, start_s, end_s)
        FROM parts.sounds s {FILE_JOIN_SQL}
        WHERE s.origin = 'recorded' AND f0_hz IS NOT NULL AND {_IS_MAPPED if mapped_only else "true"}
        ORDER BY s.file_id, s.id"""
    )
    return [(file, [sound for _, sound in file_rows]) for file, file_rows in groupby(rows, itemgetter(0))]


def list_labeled_runs(store: Store, *, mapped_only: bool) -> list[LabeledRun]:
    """Return the runs that have a labelled note; with `mapped_only`, one whose vectors are estimates."""
    runs = store.fetch_rows(
        f"""SELECT id, path, content_hash, start_s, duration_s, tuning_hz FROM runs WHERE duration_s > 0 AND id IN (
            SELECT run_id FROM parts.sounds s
            WHERE step IS NOT NULL AND instrument IS NOT NULL AND {_IS_MAPPED if mapped_only else "true"})
        ORDER BY id"""
    )
    notes: dict[int, list[KnownNote]] = defaultdict(list)
    sound_ids: dict[int, list[int | None]] = defaultdict(list)
    for run_id, sound_id, *note_fields in store.fetch_rows(
        """SELECT run_id, s.id, greatest(onset_s - r.start_s, 0), offset_s - r.start_s,
            n.midi, n.instrument, player_name
        FROM notes n JOIN idx.runs r ON r.id = n.run_id LEFT JOIN parts.sounds s USING (run_id, step)
        WHERE run_id IN (SELECT unnest(?::BIGINT[])) ORDER BY run_id, step""",
        [[run_id for run_id, *_ in runs]],
    ):
        notes[run_id].append(KnownNote(*note_fields))
        sound_ids[run_id].append(sound_id)
    return [
        LabeledRun(path, content_hash, start_s, duration_s, tuning_hz, notes[run_id], sound_ids[run_id])
        for run_id, path, content_hash, start_s, duration_s, tuning_hz in runs
    ]


def count_mapped_sounds(store: Store) -> int:
    """Return the number of ingested sounds and labelled separated notes whose vectors are estimates."""
    [(sound_count,)] = store.fetch_rows(
        f"""SELECT count(*) FROM parts.sounds s
        WHERE {_IS_MAPPED} AND (origin = 'recorded' OR step IS NOT NULL AND instrument IS NOT NULL)"""
    )
    return sound_count


def read_vectors(store: Store, ids: np.ndarray) -> pa.Table:
    """Return the columns ``id``, ``timbre`` and ``shape`` of the sounds `ids`, sorted by id."""
    with store.read() as con:
        con.register("requested", pa.table({"id": pa.array(ids, pa.int64())}))
        sql = "SELECT id, timbre, shape FROM parts.sounds SEMI JOIN requested USING (id)"
        return con.sql(sql).to_arrow_table().sort_by("id")


def rewrite_vectors(
    changes: Transaction,
    convert: Callable[[pa.Table, str], pa.Table],
    known_ids: np.ndarray,
    *,
    mark_mapped: bool,
    progress: Progress,
) -> None:
    """Rewrite every part that has vectors, and record this release's timbre hash.

    Parameters
    ----------
    convert
        Called with the rows and the kind of a part. It returns the rows with their new vectors.
    known_ids
        The sounds whose new vectors are measurements. They are removed from the table ``mapped``.
    mark_mapped
        Add all other sounds to that table.
    """
    changes.execute(
        "UPDATE idx.store SET timbre_hash = ?, timbre_size = NULL, shape_size = NULL",
        [get_current_versions()["timbre_hash"]],
    )
    parts = [(kind, name) for kind in ("sounds", "examples", "undo") for name in list_part_names(changes.con, kind)]
    for index, (kind, name) in enumerate(parts):
        progress("rewriting", index, len(parts))
        table = changes.fetch_table(f"FROM {changes.scan(kind, name)}")
        if "timbre" not in table.column_names:
            continue
        table = convert(table, kind)
        changes.require_compatible(table)
        if "shape" in table.column_names and mark_mapped:  # sounds, including those that `undo` may restore
            changes.con.register("converted", table.select(["id"]).filter(table["timbre"].is_valid()))
            changes.execute("INSERT INTO idx.mapped FROM converted ANTI JOIN idx.mapped USING (id)")
        changes.retire_verified_part(kind, name)
        changes.execute("UPDATE idx.saved SET part = ? WHERE part = ?", [changes.add_table(kind, table), name])
    changes.con.register("known", pa.table({"id": pa.array(known_ids, pa.int64())}))
    changes.execute("DELETE FROM idx.mapped WHERE id IN (FROM known)")
