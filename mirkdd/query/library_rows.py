"""The queries behind the audit and the export of a sample library."""

from collections.abc import Iterable
from typing import NamedTuple

lazy import pyarrow as pa
lazy from duckdb import DuckDBPyConnection

from mirkdd.store import FILE_JOIN_SQL, SOURCE_COLUMNS, Store

_FILES_SQL = f"""SELECT s.file_id, path, copies, content_hash, size_bytes, sound_id FROM (
        SELECT file_id, if(count(*) = 1, min(id), NULL) AS sound_id FROM parts.sounds
        WHERE origin = 'recorded' GROUP BY ALL) s {FILE_JOIN_SQL}
    ORDER BY mtime_ns NULLS LAST, s.file_id"""
_SAMPLES_SQL = f"""SELECT s.id, instrument, technique, midi, f0_hz, spectral_centroid_hz, lead_in_s,
        count(*) OVER (PARTITION BY file_id) = 1, {", ".join(SOURCE_COLUMNS)}
    FROM parts.sounds s {FILE_JOIN_SQL} WHERE s.origin = 'recorded' ORDER BY file_id, s.id"""


class IngestedFile(NamedTuple):
    """An ingested file. The first four fields are the arguments of `find_source`."""

    path: str | None
    copies: list[str] | None
    content_hash: str
    size_bytes: int | None
    sound_id: int | None
    """None if the file has several sounds."""


def read_source_sounds(connection: DuckDBPyConnection, columns: Iterable[str]) -> pa.Table:
    """Return the distinct `columns` of all ingested and starter sounds, in order of id."""
    query = f"SELECT {', '.join(dict.fromkeys(columns))} FROM parts.sounds WHERE origin <> 'residual' ORDER BY id"
    return connection.sql(query).to_arrow_table()


def read_ingested_files(connection: DuckDBPyConnection) -> dict[int, IngestedFile]:
    """Return the ingested files by id, in order of modification time."""
    return {file_id: IngestedFile(*file) for file_id, *file in connection.execute(_FILES_SQL).fetchall()}


def read_sample_rows(store: Store) -> list[tuple]:
    """Return a row for each ingested sound, grouped by file.

    A row has the id, instrument, technique, MIDI number, f0 and spectral centroid in Hz, lead-in in seconds, whether it
    is its file's only sound, and the `SOURCE_COLUMNS`.
    """
    return store.fetch_rows(_SAMPLES_SQL)
