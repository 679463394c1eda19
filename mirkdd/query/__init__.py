"""Read-only access to a store: SQL, similarity search, summary and integrity check."""

lazy from mirkdd.query.clip_audio import read_clips
lazy from mirkdd.query.clip_selection import REFERENCE_COLUMNS, Clip, extract_references, select_rows, select_sounds
lazy from mirkdd.query.integrity import check
lazy from mirkdd.query.library_rows import IngestedFile, read_ingested_files, read_sample_rows, read_source_sounds
lazy from mirkdd.query.passage_search import search
lazy from mirkdd.query.performances import Performance, RunNotes, StoredRun, read_performance, read_runs
lazy from mirkdd.query.profiles import PROFILE_COLUMNS, compute_profiles, read_timbre_size
lazy from mirkdd.query.results import build_result, convert_to_arrow, show
lazy from mirkdd.query.similarity import similar
lazy from mirkdd.query.sound_selection import iterate_sounds, read_paths, read_sounds, select_population
lazy from mirkdd.query.sql_queries import export_parquet, spool_query, sql
lazy from mirkdd.query.summary import info

DEFAULT_NEIGHBOR_COUNT = 10
"""The number of sounds that `similar` returns by default."""

__all__ = [
    "DEFAULT_NEIGHBOR_COUNT",
    "PROFILE_COLUMNS",
    "REFERENCE_COLUMNS",
    "Clip",
    "IngestedFile",
    "Performance",
    "RunNotes",
    "StoredRun",
    "build_result",
    "check",
    "compute_profiles",
    "convert_to_arrow",
    "export_parquet",
    "extract_references",
    "info",
    "iterate_sounds",
    "read_clips",
    "read_ingested_files",
    "read_paths",
    "read_performance",
    "read_runs",
    "read_sample_rows",
    "read_sounds",
    "read_source_sounds",
    "read_timbre_size",
    "search",
    "select_population",
    "select_rows",
    "select_sounds",
    "show",
    "similar",
    "spool_query",
    "sql",
]
