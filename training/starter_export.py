"""Exporting a store as the compact starter: its labelled notes, examples and default model, with quantized values."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mirkdd.descriptors import COLUMNS
from mirkdd.errors import StoreError
from mirkdd.store.knowledge import STARTER_HASH_FILENAME, STARTER_MATCHES_FILENAME, load_matches
from mirkdd.store.layout import get_part_path
from mirkdd.store.opening import Store, open_starter, open_store
from mirkdd.store.starter_rows import FORMER_STARTERS, STARTER_ENCODING, read_starter_notes
from mirkdd.store.transaction import MAX_PART_ROWS, open_transaction
from mirkdd.store.vectors import column_to_matrix
from mirkdd.store.versions import get_current_versions, read_current, read_timbre_hash, require_versions

type Quantizer = Callable[[np.ndarray], np.ndarray]

_IS_LABELED_NOTE = "origin <> 'residual' AND instrument IS NOT NULL"
_OMITTED_COLUMNS = "NULL AS extra, NULL AS spectrum_envelope_db_by_interval, NULL AS spectrum_flatness_by_interval"
_SOUNDS_SQL = f"""SELECT * REPLACE ('starter' AS origin, {_OMITTED_COLUMNS}) FROM parts.sounds
    WHERE {_IS_LABELED_NOTE} ORDER BY id"""
_EXAMPLES_SQL = f"""SELECT row_number() OVER (ORDER BY source_id, kind, id) AS id, source_id, instrument, midi, timbre
    FROM (
    SELECT 1 AS kind, * FROM examples
    UNION ALL SELECT 2, id, source_id, instrument, midi, timbre FROM sounds WHERE timbre IS NOT NULL)
    WHERE source_id IN (SELECT id FROM sounds WHERE {_IS_LABELED_NOTE}) ORDER BY 1"""
_FILES_SQL = f"""SELECT f.id, f.path, 'starter' AS origin, content_hash, size_bytes, library FROM files f
    JOIN (SELECT file_id, min(library) AS library FROM sounds WHERE {_IS_LABELED_NOTE} GROUP BY ALL) ON file_id = f.id
    ORDER BY f.id"""
_MODEL_SQL = "SELECT * REPLACE (1 AS id, NULL AS parent_id) FROM models WHERE is_default"


def export_starter(store: Store, directory: str | Path, *, timbre_levels: int = 64) -> None:
    """Write `store` as a starter to the new `directory`. Residual objects become examples, and runs are omitted.

    Parameters
    ----------
    timbre_levels
        The number of quantization levels of timbre values, at most 256. Halving it saves about one bit per value.

    Raises
    ------
    StoreError
        If `directory` exists, or `store` has no labelled notes or no model.
    """
    directory = Path(directory)
    if directory.exists():
        raise StoreError(f"{directory} already exists; delete it first")
    with read_current(store, views=True) as con:
        require_versions(con, store.root)
        sounds, examples, files, models = (
            con.sql(sql).to_arrow_table() for sql in (_SOUNDS_SQL, _EXAMPLES_SQL, _FILES_SQL, _MODEL_SQL)
        )
    if not len(models) or sounds["timbre"].null_count == len(sounds):
        raise StoreError(f"{store.root} cannot be a starter: it needs labelled notes and a model")
    [model] = models.to_pylist()
    timbres = pa.chunked_array([*sounds["timbre"].drop_null().chunks, *examples["timbre"].chunks])
    quantizers = {
        "timbre": _fit_quantizer(column_to_matrix(timbres), timbre_levels),
        "shape": _fit_quantizer(column_to_matrix(sounds["shape"].drop_null()), 256),
        **{column.name: _choose_descriptor_quantizer(column.name) for column in COLUMNS},
    }
    with tempfile.TemporaryDirectory(prefix=".mirkdd-", dir=directory.parent) as staging_directory:
        starter = open_store(Path(staging_directory) / "starter", create=True, empty=True)
        with open_transaction(starter) as changes:
            for kind, rows in {"sounds": sounds, "examples": examples}.items():
                rows = _quantize_table(rows.cast(changes.get_schema(kind)), quantizers)
                changes.require_compatible(rows)
                for start in range(0, len(rows), MAX_PART_ROWS):
                    changes.add_table(kind, rows.slice(start, MAX_PART_ROWS), **_choose_encoding(rows))
            changes.insert("files", _make_paths_relative(files.to_pylist()))
            weights = get_part_path(store.root, "models", model["part"]).read_bytes()
            changes.insert(
                "models", [model | {"part": changes.add_part("models", lambda path: path.write_bytes(weights))}]
            )
            changes.execute(
                """UPDATE idx.store SET default_model_id = 1, last_model_id = 1, last_example_id = ?, last_sound_id = ?,
                last_file_id = (SELECT max(id) FROM idx.files)""",
                [len(examples), sounds["id"][-1].as_py()],
            )
        _save_matches(starter)
        (starter.root / STARTER_HASH_FILENAME).write_text(
            get_current_versions()["timbre_hash"] + "\n", encoding="utf-8"
        )
        starter.root.rename(directory)


def save_former_starter(directory: Path = FORMER_STARTERS) -> None:
    """Save the built-in starter's notes in `directory`, for later releases to upgrade from. Run it at each release."""
    starter = open_starter()
    with starter.read(views=False) as con:
        path = directory / f"{read_timbre_hash(con)}.parquet"
    pq.write_table(read_starter_notes(starter), path, compression_level=15, **STARTER_ENCODING)


def _make_paths_relative(files: list[dict]) -> list[dict]:
    """Make each path start at its library's name, so that the starter contains no local directory names."""
    for library in {file["library"] for file in files}:
        members = [file for file in files if file["library"] == library and file["path"]]
        common_directory = os.path.commonpath([Path(file["path"]).parent for file in members]) if members else ""
        for file in members:
            file["path"] = (Path(library or "") / Path(file["path"]).relative_to(common_directory)).as_posix()
    return files


def _fit_quantizer(sample: np.ndarray, level_count: int) -> Quantizer:
    """Return a quantizer whose level density is the cube root of the density of `sample`, minimizing squared error."""
    edges = np.unique(np.quantile(sample, np.linspace(0, 1, 4097))).astype(np.float64)
    cumulative_density = np.concatenate([[0], np.cumsum(np.diff(edges) ** (2 / 3))])
    levels = np.interp(np.linspace(0, cumulative_density[-1], level_count), cumulative_density, edges).astype(
        np.float32
    )
    return lambda values: levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]


def _choose_descriptor_quantizer(name: str) -> Quantizer:
    """Round band levels to 1 dB and flatness to 1/32, as they are most of the values, and others to 3 or 4 digits."""
    if "envelope_db" in name or "flatness" in name:
        step = 1.0 if "envelope_db" in name else 1 / 32
        return lambda values: np.round(values / step) * step + 0.0
    bits = 14 if "fundamental_hz" in name or "harmonic_ratio" in name else 9

    def round_mantissa(values: np.ndarray) -> np.ndarray:
        mantissa, exponent = np.frexp(values)
        return np.ldexp(np.round(np.ldexp(mantissa, bits)), exponent - bits)

    return round_mantissa


def _quantize_table(table: pa.Table, quantizers: dict[str, Quantizer]) -> pa.Table:
    for name in quantizers.keys() & set(table.column_names):
        column = table[name].combine_chunks()
        is_list = pa.types.is_list(column.type)
        values = (column.values if is_list else column).to_numpy(zero_copy_only=False)
        rounded = pa.array(quantizers[name](values), pa.float32(), mask=np.isnan(values))
        if is_list:
            rounded = pa.ListArray.from_arrays(column.offsets, rounded, column.type, mask=column.is_null())
        table = table.set_column(table.schema.get_field_index(name), name, rounded)
    return table


def _choose_encoding(table: pa.Table) -> dict:
    """Use a dictionary for columns with few values, and byte-stream split for other floats so that zeros compress."""
    dictionary_columns: list[str] = []
    byte_split_columns: list[str] = []
    for field in table.schema:
        is_list = pa.types.is_list(field.type)
        values = table[field.name].combine_chunks()
        values = values.values if is_list else values
        has_many_values = pa.types.is_floating(values.type) and len(values.unique()) > 256
        (byte_split_columns if has_many_values else dictionary_columns).append(
            f"{field.name}.list.element" if is_list else field.name
        )
    return {
        "compression": "zstd",
        "compression_level": 15,
        "use_dictionary": dictionary_columns,
        "use_byte_stream_split": byte_split_columns,
    }


def _save_matches(starter: Store) -> None:
    matches = load_matches(starter)
    arrays: dict = {"id": matches.id, "instrument": matches.instrument, "midi": matches.midi}
    for name, vectors in {"timbre": matches.timbre, "shape": matches.shape}.items():
        levels, codes = np.unique(vectors, return_inverse=True)
        arrays |= {f"{name}_levels": levels, name: codes.astype(np.uint8).reshape(vectors.shape)}
    np.savez_compressed(starter.root / STARTER_MATCHES_FILENAME, **arrays)
