"""Loading the engine's `Knowledge` from a store. For the starter this imports neither DuckDB nor Arrow."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np

from mirkdd.engine import Knowledge, Matches
from mirkdd.errors import StoreError
from mirkdd.store.matches import build_matches_query
from mirkdd.store.models import find_model, read_model
from mirkdd.store.opening import Store, open_store
from mirkdd.store.sources import FILE_JOIN_SQL, SOURCE_COLUMNS, Samples, cut_sound, open_source, read_sound
from mirkdd.store.versions import describe_hash_mismatch, get_current_versions, read_current

STARTER_MATCHES_FILENAME = "matches.npz"
"""A copy of the starter's matches, as arrays that load without DuckDB."""
STARTER_HASH_FILENAME = "timbre_hash.txt"
"""A copy of the starter's timbre hash, which is read without DuckDB."""


@dataclass(frozen=True)
class StoredKnowledge(Knowledge):
    """Knowledge that identifies its model, since the store's default model may change while it is in use."""

    model_id: int | None
    """None for a user-provided classifier."""
    model_name: str
    """The name of the model's file. Unlike the id, it differs between the models of different stores."""


def load_knowledge(store: Store | str | Path | None = None) -> StoredKnowledge:
    """Return the default model and the matches of `store`, which is interpreted as by `open_store`.

    Raises
    ------
    StoreError
        If the store has no model, or its vectors are from other networks than the engine's.
    """
    store = open_store(store)
    if store.is_starter:
        stored_hash = (store.root / STARTER_HASH_FILENAME).read_text(encoding="utf-8").strip()
        if stored_hash != get_current_versions()["timbre_hash"]:
            raise StoreError(describe_hash_mismatch(store, stored_hash))
        return _load_starter_knowledge(store.root)
    if not (default_model := find_model(store)):
        raise StoreError(f"{store.root} has no model yet: run `mirkdd train --store {store.root}`")
    model, model_id, name = default_model
    return StoredKnowledge(model, load_matches(store), model_id, name)


def load_matches(store: Store) -> Matches:
    """Return the stored notes that the engine may subtract, sorted by id, including those newer than the model."""
    with read_current(store) as con:
        # Arrow is avoided, since importing it takes longer than this query.
        columns = con.sql(
            f"""SELECT s.id, s.origin <> 'starter' AS is_user_sound, instrument, midi, timbre, shape,
                {", ".join(_MatchAudio.COLUMNS)} FROM ({build_matches_query(con, store.root)}) s {FILE_JOIN_SQL}"""
        ).fetchnumpy()
    order = columns["id"].argsort()
    id_, is_user_sound, instrument, midi, timbre, shape, *sources = (
        np.take(values, order) for values in columns.values()
    )
    return Matches(
        id=id_,
        instrument=instrument.astype(str),
        midi=midi,
        timbre=_stack_vectors(timbre),
        shape=_stack_vectors(shape),
        audio=_MatchAudio(sources),
        user_instruments=frozenset(instrument[is_user_sound].tolist()),
        user_ids=id_[is_user_sound],
    )


def _stack_vectors(vectors: np.ndarray) -> np.ndarray:
    return np.concatenate(vectors).reshape(len(vectors), -1) if len(vectors) else np.empty((0, 0), np.float32)


def load_source_audio(store: Store, ids: Collection[int]) -> Iterator[tuple[int, Samples | None]]:
    """Yield (id, audio) for the sounds `ids` in order of id. The audio is None if no file has the stored content."""
    sql = f"""SELECT s.id, {", ".join(SOURCE_COLUMNS)} FROM parts.sounds s {FILE_JOIN_SQL}
        WHERE s.id IN (SELECT unnest(?)) ORDER BY s.id"""
    opened_file, recording = None, None
    for id_, *file, start_s, end_s in store.fetch_rows(sql, [[int(id_) for id_ in ids]]):
        if file != opened_file:
            opened_file, recording = file, open_source(*file)
        yield id_, cut_sound(recording, start_s, end_s)


@dataclass(frozen=True)
class _MatchAudio:
    """A picklable `Matches.audio`, which can be sent to a worker process."""

    COLUMNS: ClassVar = (*SOURCE_COLUMNS, "mtime_ns")
    sources: list[np.ndarray]
    """An array for each of the `COLUMNS`, with a row for each match."""

    def __call__(self, row: int, max_duration_s: float) -> Samples | None:
        *file, start_s, end_s, mtime_ns = (values[row : row + 1].tolist()[0] for values in self.sources)
        start_s = start_s or 0
        return read_sound(
            *file, mtime_ns=mtime_ns, start_s=start_s, end_s=min(end_s or np.inf, start_s + max_duration_s)
        )


@cache
def _load_starter_knowledge(root: Path) -> StoredKnowledge:
    [model_path] = root.glob("models/[0-9a-f]*.npz")
    with np.load(root / STARTER_MATCHES_FILENAME) as arrays:
        vectors = {name: arrays[f"{name}_levels"][arrays[name]] for name in ("timbre", "shape")}
        matches = Matches(arrays["id"], arrays["instrument"], arrays["midi"], **vectors)
    return StoredKnowledge(read_model(model_path), matches, 1, model_path.name)
