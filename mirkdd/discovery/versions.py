"""`discover_versions`: a store's recordings, grouped by the work that they perform."""

from pathlib import Path

import pyarrow as pa

from mirkdd.discovery.limits import validate_limit
from mirkdd.discovery.version_grouping import group_versions
from mirkdd.query import build_result, read_runs
from mirkdd.store import Store, open_store
lazy from mirkdd.progress import Progress

_SCHEMA = pa.schema(
    {
        "work": pa.int32(),
        "run_id": pa.int64(),
        "path": pa.string(),
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "score": pa.float64(),
        "transposition": pa.int32(),
    }
)


def discover_versions(
    store: Store | str | Path | None = None,
    *,
    where: str | None = None,
    limit: int | None = None,
    progress: Progress | None = None,
) -> pa.Table:
    """Group the performances of each work, in any key, tempo and scoring.

    Parameters
    ----------
    store
        By default ``MIRKDD_STORE``.
    where
        An SQL condition on the columns of ``runs`` and on ``instrument``, ``family``, ``player_name`` and ``part``.
        A recording is used if one of its players meets it.
    limit
        The maximum number of works; by default all.
    progress
        Called with the name of the stage, the runs done and the number of runs.

    Returns
    -------
    pyarrow.Table
        One row for each performance of a work that has at least two. ``work`` numbers the groups from 1, the largest
        first. docs/discovery.md describes the columns.
    """
    validate_limit(limit)
    store = open_store(store)
    runs = read_runs(store, where)
    groups = group_versions([run.notes for run in runs], progress)
    groups.sort(key=lambda group: (-len(group), [version.run_index for version in group]))
    rows = [
        {
            "work": work,
            "run_id": runs[version.run_index].run_id,
            "path": runs[version.run_index].path,
            "start_s": round(version.start_s, 3),
            "end_s": round(version.end_s, 3),
            "score": round(version.score, 3),
            "transposition": version.transposition,
        }
        for work, group in enumerate(groups[:limit], 1)
        for version in group
    ]
    return build_result(pa.Table.from_pylist(rows, _SCHEMA), store)
