"""The classifier's training data: sounds with known labels, rows derived from them and, separately, pseudo-labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from mirkdd.store.opening import Store
from mirkdd.store.read_only_query import select_read_only
from mirkdd.store.runs import read_source_labels
from mirkdd.store.transaction import Transaction, open_transaction
from mirkdd.store.vectors import column_to_matrix, column_to_strings, matrix_to_column
from mirkdd.store.versions import read_current

MIN_PSEUDO_LABEL_CONFIDENCE = 0.9
"""The minimum confidence of a prediction that is used as a pseudo-label."""
MAX_PSEUDO_LABELS = 200
"""The limit per instrument and run mode (named or blind), so that an archive cannot outweigh the known labels."""


@dataclass(frozen=True)
class TrainingData:
    """Training rows as parallel arrays of shape (rows,). Every label is known, except in rows of kind ``guess``."""

    id: np.ndarray
    """In ``sounds``, or for an example in ``examples``."""
    kind: np.ndarray
    """``sound`` (also a separated note with a known label), ``residual``, ``example`` or ``guess`` (pseudo-label)."""
    source_id: np.ndarray
    """The sound that the row was derived from; for a sound, its own id."""
    file_id: np.ndarray
    """The source's file, the same for all files of equal content. For a separated note, its run's id negated."""
    instrument: np.ndarray
    midi: np.ndarray
    """Of the source, like `library` and `origin`, so that a split by any of them keeps a row with its source."""
    library: np.ndarray
    origin: np.ndarray
    timbre: np.ndarray
    """Shape (rows, timbre size), float32."""


def load_training_data(store: Store, where: str | None = None, *, derived: bool = True) -> TrainingData:
    """Return the labelled, pitched sounds that meet the SQL condition `where` and, if `derived`, their derived rows."""
    with read_current(store, views=True) as con:
        return _query_training_data(
            con, _build_training_query("sounds", "parts.sounds", "parts.examples", where, derived)
        )


def read_uncommitted_training_data(changes: Transaction) -> TrainingData:
    """Do `load_training_data` for all sounds, including the changes of the open transaction."""
    sounds = changes.scan("sounds")
    return _query_training_data(
        changes.con, _build_training_query(sounds, sounds, changes.scan("examples"), None, derived=True)
    )


def _build_training_query(sources: str, sounds: str, examples: str, where: str | None, derived: bool) -> str:
    """Return SQL for `TrainingData`. The first three arguments are relations, and `where` applies to `sources`."""
    rows = f"SELECT id, 'sound' AS kind, id AS source_id, timbre FROM {sounds}"
    if derived:
        rows += f""" UNION ALL SELECT id, 'residual', source_id, timbre FROM {sounds} WHERE source_id IS NOT NULL
        UNION ALL SELECT id, 'example', source_id, timbre FROM {examples}"""
    return f"""WITH sources AS MATERIALIZED (
            SELECT id AS source_id, file_id, run_id, instrument, midi, library, origin FROM {sources}
            WHERE instrument IS NOT NULL AND midi IS NOT NULL AND source_id IS NULL AND ({where or "true"}\n)),
        contents AS (SELECT id AS file_id, min(id) OVER (PARTITION BY content_hash) AS first_id FROM idx.files)
        SELECT id, kind, source_id, coalesce(first_id, -run_id) AS file_id, instrument, midi, library, origin, timbre
        FROM ({rows}) JOIN sources USING (source_id) LEFT JOIN contents USING (file_id)
        WHERE timbre IS NOT NULL ORDER BY kind DESC, id"""


def load_pseudo_labels(store: Store, instruments: Sequence[str]) -> TrainingData:
    """Return the newest separated notes that were confidently predicted as one of `instruments`, as pseudo-labels.

    Only a recording's latest run is used, and none if the user has labelled any of the recording. A blind run is used
    only if its model had all `instruments`, since it must have misclassified any other. A run with a user-provided
    classifier is not used, since its confidence is uncalibrated. A row's `origin` is the mode of its run, ``named`` or
    ``blind``.
    """
    with read_current(store, views=True) as con:
        return _query_training_data(con, _build_pseudo_label_query("parts.sounds"), [list(instruments)])


def read_uncommitted_pseudo_labels(changes: Transaction, instruments: Sequence[str]) -> TrainingData:
    """Like `load_pseudo_labels`, but include the changes of the open transaction."""
    return _query_training_data(changes.con, _build_pseudo_label_query(changes.scan("sounds")), [list(instruments)])


def _build_pseudo_label_query(sounds: str) -> str:
    return f"""WITH labelled AS (
            SELECT content_hash FROM idx.runs WHERE mode = 'notes'
                OR id IN (SELECT run_id FROM {sounds} WHERE instrument IS NOT NULL)
            UNION SELECT content_hash FROM idx.files
            WHERE id IN (SELECT file_id FROM {sounds} WHERE instrument IS NOT NULL)),
        trusted AS (
            SELECT id AS run_id, mode FROM idx.runs ANTI JOIN labelled USING (content_hash)
            WHERE id IN (SELECT max(id) FROM idx.runs GROUP BY content_hash) AND model_id IS NOT NULL
                AND (mode = 'named' OR mode = 'blind'
                    AND model_id IN (SELECT id FROM idx.models WHERE list_has_all(instruments, $1))))
        SELECT id, 'guess' AS kind, id AS source_id, -run_id AS file_id, predicted_instrument AS instrument, midi,
            NULL::VARCHAR AS library, mode AS origin, timbre
        FROM {sounds} JOIN trusted USING (run_id)
        WHERE predicted_probability >= {MIN_PSEUDO_LABEL_CONFIDENCE}
            AND list_contains($1, predicted_instrument) AND timbre IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY predicted_instrument, mode ORDER BY id DESC) <= {MAX_PSEUDO_LABELS}
        ORDER BY id"""


def _query_training_data(con: Connection, sql: str, parameters: list[object] | None = None) -> TrainingData:
    table = select_read_only(con, sql, parameters)
    return TrainingData(
        **{name: table[name].to_numpy() for name in ("id", "source_id", "file_id", "midi")},
        **{name: column_to_strings(table[name]) for name in ("kind", "instrument", "library", "origin")},
        timbre=column_to_matrix(table["timbre"]),
    )


def add_examples(
    store: Store, source_id: Sequence[int] | np.ndarray, midi: Sequence[int] | np.ndarray, timbre: np.ndarray
) -> int:
    """Store examples with the labels of their sources in one commit, and return the number stored.

    Parameters
    ----------
    source_id, midi
        Shape (examples,). An example whose source is missing, unlabelled or itself derived is skipped.
    timbre
        Shape (examples, timbre size).
    """
    source_ids = [int(id_) for id_ in source_id]
    with open_transaction(store) as changes:
        labels = read_source_labels(changes, source_ids)
        valid_rows = [row for row, id_ in enumerate(source_ids) if id_ in labels]
        if valid_rows:
            columns = {
                "id": changes.reserve_ids("example", len(valid_rows)),
                "source_id": [source_ids[row] for row in valid_rows],
                "instrument": [labels[source_ids[row]]["instrument"] for row in valid_rows],
                "midi": [int(midi[row]) for row in valid_rows],
                "timbre": matrix_to_column(np.asarray(timbre, np.float32)[valid_rows]),
            }
            changes.append("examples", pa.table(columns, changes.get_schema("examples")))
    return len(valid_rows)
