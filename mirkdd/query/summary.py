"""The summary of a store's contents and pitch coverage."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from mirkdd import instruments
from mirkdd.pitch import midi_to_note_name
from mirkdd.store import Store, open_store

_MIN_GAP_SEMITONES = 3
"""The fewest consecutive missing pitches that count as a gap. Libraries often sample only every third semitone."""

_COUNTS_SQL = """SELECT
    (SELECT count(*) FROM files) AS files,
    (SELECT count(duplicate_of) FROM files) AS duplicates,
    count(*) FILTER (origin = 'starter') AS starter,
    count(*) FILTER (origin = 'recorded') AS recorded,
    count(*) FILTER (origin = 'recorded' AND instrument IS NULL) AS unlabelled,
    count(*) FILTER (origin = 'residual') AS residual,
    (SELECT count(*) FROM examples) AS examples,
    (SELECT count(*) FROM runs) AS runs
    FROM sounds"""
_INSTRUMENTS_SQL = """SELECT
    instrument,
    any_value(family) AS family,
    count(*) FILTER (source_id IS NULL) AS sounds,
    count(source_id) + (SELECT count(*) FROM examples e WHERE e.instrument = s.instrument) AS derived,
    count(DISTINCT library) AS libraries,
    coalesce((SELECT list_contains(instruments, s.instrument) FROM models WHERE is_default), false) AS in_model,
    coalesce(list(DISTINCT midi) FILTER (source_id IS NULL AND midi IS NOT NULL), []) AS midis
    FROM sounds s WHERE instrument IS NOT NULL GROUP BY instrument ORDER BY family, instrument"""
_MODELS_SQL = """SELECT id, is_default, date_trunc('second', created_at) AS created_at, parent_id,
    len(instruments) AS instruments, objects, scores FROM models ORDER BY id"""


@dataclass(frozen=True)
class Summary:
    """The contents of a store."""

    path: Path
    counts: dict[str, int]
    """Files and duplicates; sounds by origin, and the recorded ones without a label; examples; runs."""
    instruments: pa.Table
    """A row for each known instrument: its sounds, what was derived from them, its pitches and the gaps in them."""
    models: pa.Table


def info(store: Store | str | Path | None = None) -> Summary:
    """Summarise a store: its instruments, their pitch coverage and gaps, and its models."""
    store = open_store(store)
    with store.read() as connection:
        counts, table, models = (
            connection.sql(query).to_arrow_table() for query in (_COUNTS_SQL, _INSTRUMENTS_SQL, _MODELS_SQL)
        )
    rows = [(row["instrument"], set(row["midis"])) for row in table.select(["instrument", "midis"]).to_pylist()]
    table = (
        table.drop_columns("midis")
        .append_column("pitches", pa.array([len(midis) for _, midis in rows], pa.int64()))
        .append_column("range", pa.array([_format_range(sorted(midis)) for _, midis in rows], pa.string()))
        .append_column("gaps", pa.array([" ".join(map(_format_range, _find_gaps(*row))) for row in rows], pa.string()))
    )
    return Summary(store.root, counts.to_pylist()[0], table, models)


def _find_gaps(instrument: str, midis: set[int]) -> list[list[int]]:
    """Return the ranges of missing pitches within the instrument's listed range, or else within that of `midis`."""
    if not midis:
        return []
    listed = instruments.load_table().get(instrument)
    lowest, highest = (listed.lowest_midi, listed.highest_midi) if listed else (min(midis), max(midis))
    gaps = (list(gap) for present, gap in groupby(range(lowest, highest + 1), midis.__contains__) if not present)
    return [gap for gap in gaps if len(gap) >= _MIN_GAP_SEMITONES]


def _format_range(midis: list[int]) -> str:
    return f"{midi_to_note_name(midis[0])}-{midi_to_note_name(midis[-1])}" if midis else ""
