"""Versions of the classifier. Each is stored with the ids of its training data and its scores; one is the default."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.classify import Model
from mirkdd.errors import InputError, StoreError
from mirkdd.store.opening import Store
from mirkdd.store.parts import get_verified_parts
from mirkdd.store.versions import get_current_versions, read_current
lazy from mirkdd.store.transaction import Transaction, open_transaction


def add_model(store: Store, model: Model, *, make_default: bool = True, **columns: Any) -> int:
    """Store `model` as a child of the default model, and return its id. `columns` are passed to `insert_model`."""
    with open_transaction(store) as changes:
        part, parent_id = changes.add_part("models", model.save), _read_default_id(changes.con)
        model_id = insert_model(changes, part, parent_id=parent_id, instruments=model.classes_.tolist(), **columns)
        if make_default:
            set_default_model(changes, model_id)
    return model_id


def insert_model(
    changes: Transaction,
    part: str,
    *,
    parent_id: int | None,
    instruments: Sequence[str],
    trained_on: Iterable[int] = (),
    held_out: Iterable[int] = (),
    objects: int | None = None,
    scores: Mapping[str, float] | None = None,
    settings: Mapping[str, object] | None = None,
) -> int:
    """Insert the row of ``models`` for the file `part`, and return its id. ``schema/`` describes the columns."""
    [model_id] = changes.reserve_ids("model", 1)
    row = {
        "id": model_id,
        "created_at": datetime.now(UTC),
        "parent_id": parent_id,
        "instruments": instruments,
        "objects": objects,
        "scores": {name: float(score) for name, score in (scores or {}).items()},
        "settings": {name: str(value) for name, value in (settings or {}).items()},
        "trained_on": sorted(set(map(int, trained_on))),
        "held_out": sorted(set(map(int, held_out))),
        "part": part,
        "timbre_hash": get_current_versions()["timbre_hash"],
    }
    changes.insert("models", [row])
    return model_id


def read_default_model_row(changes: Transaction) -> dict[str, Any] | None:
    """Return the default model's row of ``models``, with ``settings`` as a dict; None if there is no default."""
    rows = changes.fetch_table("SELECT m.* FROM idx.models m JOIN idx.store ON id = default_model_id").to_pylist()
    return rows[0] | {"settings": dict(rows[0]["settings"] or ())} if rows else None


def load_default_model_row(store: Store) -> dict[str, Any]:
    """Return the committed row of ``models`` for the default model of `store`, which must have one."""
    [row] = store.query("FROM models WHERE is_default").to_pylist()
    return row


def has_received_model(con: Connection, part: str) -> bool:
    """Return whether the store has the model with the file name `part`, or had it until `purge` deleted it."""
    sql = "SELECT part FROM idx.models UNION ALL SELECT purged_starter_model FROM idx.store"
    return (part,) in con.execute(sql).fetchall()


def update_purged_starter_model(changes: Transaction, part: str) -> bool:
    """If `purge` has deleted a starter's model, record the model file `part` as deleted instead, and return True."""
    sql = "UPDATE idx.store SET purged_starter_model = ? WHERE purged_starter_model IS NOT NULL RETURNING 1"
    return bool(changes.execute(sql, [part]))


def update_model_timbre_hash(changes: Transaction, part: str, timbre_hash: str) -> int | None:
    """Set `timbre_hash` in the model with the file name `part`, and return its id; None if there is no such model."""
    rows = changes.execute("UPDATE idx.models SET timbre_hash = ? WHERE part = ? RETURNING id", [timbre_hash, part])
    return rows[0][0] if rows else None


def insert_default_model(changes: Transaction, model: Model, *, parent_id: int | None, **columns: Any) -> int:
    """Store `model` as the default, and return its id. `columns` are the optional ones of `insert_model`.

    Its ``settings`` also record the highest ids of sounds and examples, so that `train` can identify new rows.
    """
    columns["settings"] = {**columns.get("settings", {}), **read_last_row_ids(changes)}
    part = changes.add_part("models", model.save)
    model_id = insert_model(changes, part, parent_id=parent_id, instruments=model.classes_.tolist(), **columns)
    set_default_model(changes, model_id)
    return model_id


def read_last_row_ids(changes: Transaction) -> dict[str, int]:
    """Return ``last_sound_id`` and ``last_example_id``, by name."""
    return changes.fetch_table("SELECT last_sound_id, last_example_id FROM idx.store").to_pylist()[0]


def set_default_model(changes: Transaction, model_id: int | None) -> None:
    """Make `model_id` the default model. None leaves the store without one."""
    changes.execute("UPDATE idx.store SET default_model_id = ?", [model_id])


def get_default_model_id(store: Store) -> int | None:
    """Return the id of the default model, or None if the store has none."""
    with read_current(store) as con:
        return _read_default_id(con)


def load_model(store: Store, model_id: int | None = None) -> Model | None:
    """Return the model `model_id`; for None, the default model, or None if the store has no default.

    Raises
    ------
    InputError
        If there is no such model, or it was trained on the vectors of earlier networks.
    """
    stored_model = find_model(store, model_id)
    return stored_model[0] if stored_model else None


def find_model(store: Store, model_id: int | None = None) -> tuple[Model, int, str] | None:
    """Do `load_model`, and return the model with its id and its file name."""
    with read_current(store) as con:
        model_id = _read_default_id(con) if model_id is None else model_id
        if model_id is None:
            return None
        [path] = get_verified_parts(con, store.root, "models", [_require_usable_part(con, model_id)])
        return read_model(path), model_id, path.name


def read_model(path: Path) -> Model:
    """Load a model from a file of plain arrays. Any other file, including a pickle, raises `StoreError`."""
    try:
        return Model.load(path)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise StoreError(f"{path} is not a model: {error}") from error


def roll_back(store: Store, model_id: int | None = None) -> int:
    """Make the model `model_id`, or else the parent of the default model, the default. Return its id."""
    with open_transaction(store) as changes:
        if model_id is None:
            [(model_id,)] = changes.execute(
                "SELECT max(parent_id) FROM idx.models, idx.store WHERE id = default_model_id"
            )
        if model_id is None:
            raise InputError(f"{store.root} has no earlier model to roll back to")
        _require_usable_part(changes.con, model_id)
        set_default_model(changes, model_id)
    return model_id


def _read_default_id(con: Connection) -> int | None:
    return con.execute("SELECT default_model_id FROM idx.store").fetchall()[0][0]


def _require_usable_part(con: Connection, model_id: int) -> str:
    parts = dict(con.execute("SELECT id, part FROM idx.models ORDER BY id").fetchall())
    if model_id not in parts:
        raise InputError(f"there is no model {model_id}; the store has {', '.join(map(str, parts)) or 'none'}")
    sql = "FROM idx.models m, idx.store s WHERE id = ? AND m.timbre_hash <> s.timbre_hash"
    if con.execute(sql, [model_id]).fetchall():
        raise InputError(
            f"model {model_id} is from before an upgrade, and cannot classify the current vectors; run `mirkdd train`"
        )
    return parts[model_id]
