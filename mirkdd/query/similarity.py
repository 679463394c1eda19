"""Query by example: the stored sounds that are most like a recording."""

import logging
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits
lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd import audio, engine
from mirkdd.descriptors import measure_note, prepare_mono_signal
from mirkdd.errors import InputError
from mirkdd.parallel import map_in_threads
from mirkdd.pitch import hz_to_midi
from mirkdd.query import DEFAULT_NEIGHBOR_COUNT
from mirkdd.query.profiles import (
    DESCRIPTOR_VALUE_COUNT,
    NETWORK_BLOCK_NORM,
    PROFILE_COLUMNS,
    compute_profiles,
    read_timbre_size,
)
from mirkdd.query.results import build_result
from mirkdd.query.sound_selection import select_sound_ids
from mirkdd.store import (
    MAX_SOUND_DURATION_S,
    Store,
    build_scan_sql,
    column_to_strings,
    list_part_names,
    read_current,
    require_versions,
)
from mirkdd.upgrading import open_upgraded

_log = logging.getLogger("mirkdd")

_PASSAGE_ADVICE = "to find passages like it, use `mirkdd search`, or choose one sound with --start and --end"
_PASSAGE_PROBE_S = 6  # of the example, in which notes are counted
_MIN_PASSAGE_PITCHES = 3
_MAX_CACHE_BYTES = 2**30
_AXIS_COUNT = 16
"""With this many principal axes, the lower bound prunes all but a few per cent of real notes."""
_PRUNING_THRESHOLD = 1000  # candidates in a part, above which a tighter bound is computed first
_LABEL_COLUMNS = [
    "id",
    "file_id",
    "run_id",
    "origin",
    "instrument",
    "family",
    "midi",
    "predicted_instrument",
    "start_s",
    "end_s",
]


@dataclass(frozen=True)
class _Part:
    """The search index of one part of the sounds table."""

    id: np.ndarray
    is_starter: np.ndarray
    is_unpitched: np.ndarray
    labels: pa.Table
    vectors: np.ndarray
    axes: np.ndarray
    """The principal axes of the vectors, shape (axes, values)."""
    sketches: np.ndarray
    """Shape (axes + 1, sounds): each vector's projection on the axes, then half the squared norm of that projection.

    For an unpitched sound, the last row is reduced by the largest term that `compute_distances` may omit.
    """

    def compute_lower_bounds(self, vector: np.ndarray) -> np.ndarray:
        """Return a lower bound on half the squared distance to each sound, from the projections, less a margin."""
        projection = self.axes @ vector
        return np.append(-projection, np.float32(1)) @ self.sketches + (projection @ projection / 2 - 0.01)

    def compute_distances(self, vector: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the distances to `rows`. Unpitched sounds use only descriptors, as a drum query may seem pitched."""
        differences = self.vectors.take(rows, axis=0)
        differences -= vector
        differences[self.is_unpitched[rows], DESCRIPTOR_VALUE_COUNT:] = 0
        return np.sqrt(np.vecdot(differences, differences))


_cache: dict[tuple[Path, str, int], _Part] = {}  # parts never change, so no entry can be stale


def similar(
    source: str | Path | np.ndarray,
    store: Store | str | Path | None = None,
    *,
    rate: int | None = None,
    where: str | None = None,
    count: int = DEFAULT_NEIGHBOR_COUNT,
    start_s: float = 0.0,
    end_s: float | None = None,
) -> pa.Table:
    """Return the stored sounds that are most similar to an example, nearest first.

    Distance is Euclidean, between profiles, so it does not depend on loudness and serves unpitched sounds too.
    The starter's notes have no audio, so they are listed only if none of the user's sounds meets `where`.
    The residual objects of `grow` are left out: they only repeat their sources.

    Parameters
    ----------
    source
        An audio file, or samples with their `rate`; only the range from `start_s` to `end_s` is used.
    where
        An SQL condition on the view ``sounds``. In it, the ``instrument`` and ``family`` of a separated note without a
        known label are those that its run assigned.

    Returns
    -------
    pyarrow.Table
        At most `count` rows of ``id``, ``distance``, ``path``, ``origin``, the labels, ``start_s`` and ``end_s``.
    """
    if count < 1:
        raise InputError(f"count (--count) must be at least 1, got {count}")
    store = open_upgraded(store)
    recording = audio.load(source, rate, start_s=start_s, end_s=end_s)
    audio.require_sound(recording)
    if recording.duration_s > MAX_SOUND_DURATION_S:
        raise InputError(f"an example may last {MAX_SOUND_DURATION_S:g} s at most; {_PASSAGE_ADVICE}")
    if is_passage(recording):
        _log.warning("The example has several notes, but `similar` compares single sounds; %s.", _PASSAGE_ADVICE)
    samples, timbre = recording.read_mono(), None
    row = measure_note(prepare_mono_signal(samples, recording.rate))
    if (f0_hz := row["fundamental_hz"]) and hz_to_midi(f0_hz) < 127:
        [(timbre, _)] = engine.measure_notes([(samples, recording.rate, f0_hz)])
    row["timbre"] = timbre
    return find_nearest_sounds(store, pa.table({name: [row[name]] for name in PROFILE_COLUMNS}), where, count)


def is_passage(recording: audio.Recording) -> bool:
    """Return whether a recording starts with notes of several pitches. A trill or a slide counts as one sound."""
    opening = recording.read_mono(0, min(recording.frames, _PASSAGE_PROBE_S * recording.rate))
    notes = engine.detect_solo_notes(audio.Recording.from_array(opening, recording.rate))
    return len({round(hz_to_midi(note.f0_hz)) for note in notes}) >= _MIN_PASSAGE_PITCHES


def find_nearest_sounds(
    store: Store, example: pa.Table, where: str | None = None, count: int = DEFAULT_NEIGHBOR_COUNT
) -> pa.Table:
    """Return the result of `similar` for an already measured `example`: one row with the `PROFILE_COLUMNS`."""
    with read_current(store, views=bool(where)) as connection:
        require_versions(connection, store.root, "descriptors_version")
        allowed = _build_condition_mask(connection, where) if where else None
        size = read_timbre_size(connection)
        [vector] = compute_profiles(example, size)
        for in_starter in (False, True):
            with closing(_iterate_parts(connection, store.root, size)) as parts:
                if len(neighbors := _search_parts(parts, vector, allowed, count, in_starter)):
                    break
        return build_result(_attach_paths(connection, neighbors), store)


def _search_parts(
    parts: Iterable[_Part], vector: np.ndarray, allowed: np.ndarray | None, count: int, in_starter: bool
) -> pa.Table:
    """Return the `count` nearest sounds of the starter if `in_starter`, otherwise of the user."""
    candidates: list[tuple[pa.Table, np.ndarray, np.ndarray]] = []
    best_distances = np.full(1, np.inf)  # the smallest distances so far; followed by infinity while fewer than `count`
    for part in parts:
        lower_bounds = part.compute_lower_bounds(vector)
        rows = np.flatnonzero(lower_bounds < float(best_distances[-1]) ** 2 / 2)
        rows = rows[part.is_starter[rows] == in_starter]
        if allowed is not None:
            rows = rows[allowed[part.id[rows]]]
        if len(rows) > count + _PRUNING_THRESHOLD:  # the best candidates give a bound that prunes most others
            bound = part.compute_distances(vector, rows[lower_bounds[rows].argpartition(count)[:count]]).max()
            rows = rows[lower_bounds[rows] < bound**2 / 2]
        distances = part.compute_distances(vector, rows)
        best_distances = np.sort(np.concatenate([best_distances, distances]))[:count]
        candidates = [candidate for candidate in candidates if (candidate[2] <= best_distances[-1]).any()]
        if (is_near := distances <= best_distances[-1]).any() or not candidates:
            candidates.append((part.labels, rows[is_near], distances[is_near]))
    tables = (labels.take(rows).add_column(1, "distance", [distances]) for labels, rows, distances in candidates)
    return pa.concat_tables(tables).sort_by([("distance", "ascending"), ("id", "ascending")])[:count]


def _build_condition_mask(connection: Connection, where: str) -> np.ndarray:
    """Return a boolean mask, indexed by sound id, of the sounds that meet `where`."""
    [(last_id,)] = connection.execute("SELECT last_sound_id FROM idx.store").fetchall()
    allowed = np.zeros(last_id + 1, bool)
    allowed[select_sound_ids(connection, where)] = True
    return allowed


def _iterate_parts(connection: Connection, root: Path, timbre_size: int) -> Generator[_Part]:
    """Yield the index of each part of a store, in any order. Uncached parts are read on all cores."""
    keys = [
        (root, name, timbre_size) for name in list_part_names(connection, "sounds") or [""]
    ]  # an empty store has columns
    for key in _cache.keys() - set(keys):
        del _cache[key]
    uncached = {
        key: build_scan_sql(connection, root, "sounds", [key[1]] if key[1] else []) for key in keys if key not in _cache
    }
    yield from _cache.values()
    if not uncached:
        return
    read = partial(_read_part, connection, timbre_size)
    with threadpool_limits(1, "blas"), closing(map_in_threads(read, list(uncached.values()))) as parts:
        for key, part in zip(uncached, parts, strict=True):
            if key[1] and sum(cached_part.vectors.nbytes for cached_part in _cache.values()) < _MAX_CACHE_BYTES:
                _cache[key] = part
            yield part


def _read_part(connection: Connection, timbre_size: int, relation_sql: str) -> _Part:
    """Build the search index of the sounds in the SQL relation `relation_sql`."""
    columns = ", ".join((*_LABEL_COLUMNS, *PROFILE_COLUMNS))
    with connection.cursor() as cursor:
        cursor.execute("SET enable_progress_bar = false")
        table = cursor.sql(f"SELECT {columns} FROM {relation_sql} WHERE source_id IS NULL").to_arrow_table()
    vectors = compute_profiles(table, timbre_size)
    sample = vectors[:: len(vectors) // 1024 + 1]
    centered = sample - sample.sum(axis=0) / max(len(sample), 1)
    axes = np.linalg.eigh(centered.T @ centered).eigenvectors.T[-_AXIS_COUNT:]
    projections = axes @ vectors.T
    is_unpitched = table["timbre"].is_null().to_numpy()
    omitted_terms = is_unpitched * np.float32(NETWORK_BLOCK_NORM**2)
    sketches = np.vstack([projections, (np.square(projections).sum(axis=0) - omitted_terms) / 2])
    is_starter = column_to_strings(table["origin"]) == "starter"
    labels = table.select(_LABEL_COLUMNS).combine_chunks()
    return _Part(table["id"].to_numpy(), is_starter, is_unpitched, labels, vectors, axes, sketches)


def _attach_paths(connection: Connection, sounds: pa.Table) -> pa.Table:
    """Replace ``file_id`` and ``run_id`` in `sounds` by ``path``. Joining the view would read every path."""
    paths = []
    for table, column in {"files": "file_id", "runs": "run_id"}.items():
        ids = sounds[column].to_pylist()
        query = f"SELECT id, path FROM idx.{table} WHERE id IN (SELECT unnest(?::BIGINT[]))"
        paths_by_id = dict(connection.execute(query, [ids]).fetchall()) if any(ids) else {}
        paths.append(map(paths_by_id.get, ids))
    merged_paths = pa.array([file or recording for file, recording in zip(*paths, strict=True)], pa.string())
    return sounds.drop_columns(["file_id", "run_id"]).add_column(2, "path", merged_paths)
