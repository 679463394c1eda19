"""The lookups of stored files, runs and sounds that ingestion and label correction need."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

lazy import pyarrow as pa

from mirkdd.store.opening import Store

_FILE_SOUNDS_SQL = """SELECT file_id, instrument, label_source, library, technique, extra, named_midi, midi,
    fundamental_hz, start_s, end_s FROM parts.sounds WHERE file_id IN (SELECT unnest(?)) ORDER BY id"""
_FILE_LABELS_SQL = """
    SELECT id, file_id, instrument, label_source, library, technique, extra, named_midi, midi, f0_hz,
        count(*) OVER (PARTITION BY file_id) = 1 AS is_only_sound
    FROM parts.sounds WHERE file_id BETWEEN ? AND ? AND file_id IN (SELECT unnest(?))"""
_UNDER_PREFIX_SQL = "path = prefix OR starts_with(path, rtrim(prefix, $2) || $2)"
_FILES_UNDER_SQL = f"""SELECT prefix, path, coalesce(duplicate_of, id)
    FROM (SELECT unnest($1) AS prefix) JOIN files ON {_UNDER_PREFIX_SQL}"""
_RUNS_UNDER_SQL = f"SELECT prefix, id FROM (SELECT unnest($1) AS prefix) JOIN runs ON {_UNDER_PREFIX_SQL}"
_SOUND_IDS_SQL = """SELECT id FROM parts.sounds
    WHERE file_id IN (SELECT unnest(?::BIGINT[])) OR run_id IN (SELECT unnest(?::BIGINT[]))"""
_UNLABELED_SQL = """SELECT id, path, timbre FROM sounds
    WHERE origin = 'recorded' AND instrument IS NULL AND timbre IS NOT NULL ORDER BY id"""


def read_sounds_by_file(store: Store, file_ids: Sequence[int]) -> dict[int, list[dict[str, Any]]]:
    """Return the labels, pitches and times of the sounds of each of `file_ids`, in order of sound id."""
    sounds: dict[int, list[dict[str, Any]]] = {}
    for sound in store.query(_FILE_SOUNDS_SQL, [file_ids]).to_pylist() if file_ids else ():
        sounds.setdefault(sound["file_id"], []).append(sound)
    return sounds


def read_file_labels(store: Store, file_ids: Sequence[int]) -> list[dict[str, Any]]:
    """Return the label columns and ``is_only_sound`` for each sound of `file_ids`, which must not be empty."""
    return store.query(_FILE_LABELS_SQL, [min(file_ids), max(file_ids), file_ids]).to_pylist()


def find_files_by_prefix(store: Store, prefixes: Sequence[str]) -> list[tuple[str, str, int]]:
    """Return (prefix, path, the ``file_id`` of its sounds) for each file at or under one of the absolute `prefixes`."""
    return store.fetch_rows(_FILES_UNDER_SQL, [prefixes, os.sep]) if prefixes else []


def find_runs_by_prefix(store: Store, prefixes: Sequence[str]) -> list[tuple[str, int]]:
    """Return (prefix, run id) for each run whose recording is at or under one of the absolute `prefixes`."""
    return store.fetch_rows(_RUNS_UNDER_SQL, [prefixes, os.sep]) if prefixes else []


def find_missing_run_ids(store: Store, run_ids: set[int]) -> set[int]:
    """Return those of `run_ids` that the store does not have."""
    return run_ids - {run_id for (run_id,) in store.fetch_rows("SELECT id FROM runs")}


def find_sound_ids(store: Store, file_ids: Iterable[int], run_ids: Iterable[int]) -> list[int]:
    """Return the ids of the sounds that belong to one of `file_ids` or `run_ids`, in any order."""
    return [sound_id for (sound_id,) in store.fetch_rows(_SOUND_IDS_SQL, [list(file_ids), list(run_ids)])]


def read_unlabeled_sounds(store: Store) -> pa.Table:
    """Return ``id``, ``path`` and ``timbre`` of the pitched, ingested sounds without a label, in order of id."""
    return store.query(_UNLABELED_SQL)
