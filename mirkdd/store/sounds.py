"""Converting sound objects to rows, and appending them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mirkdd import instruments
from mirkdd.errors import StoreError
from mirkdd.store.matches import refresh_matches
from mirkdd.store.transaction import Transaction

type Sound = Mapping[str, Any]
"""A sound object by column of the table ``sounds``. A missing key is NULL; the store assigns id and family."""


def add_sounds(changes: Transaction, sounds: Sequence[Sound]) -> range:
    """Append sound objects, and return their ids."""
    ids = changes.reserve_ids("sound", len(sounds))
    if sounds:
        rows = [add_family({**sound, "id": id_}) for id_, sound in zip(ids, sounds, strict=True)]
        changes.append("sounds", sounds_to_table(rows, changes.get_schema("sounds")))
        refresh_matches(changes)
    return ids


def add_family(sound: Sound) -> Sound:
    """Return `sound` with the family of its instrument, or unchanged if it has no key ``instrument``."""
    if "instrument" not in sound:
        return sound
    return {**sound, "family": sound["instrument"] and instruments.get_instrument(sound["instrument"]).family}


def sounds_to_table(sounds: Sequence[Sound], schema: pa.Schema) -> pa.Table:
    """Return `sounds` as a table. NaN and infinity become NULL, since in SQL they would satisfy any ``x > limit``."""
    if unknown_columns := set().union(*sounds).difference(schema.names):
        raise StoreError(f"sounds have no column {min(unknown_columns)!r}")
    return pa.table(
        [_build_column([sound.get(field.name) for sound in sounds], field.type) for field in schema], schema
    )


def _build_column(values: list[Any], type_: pa.DataType) -> pa.Array:
    if pa.types.is_floating(type_):
        return _mask_non_finite(np.array(values, np.float64), type_)
    if pa.types.is_list(type_):
        vectors = [np.ravel(value) if value is not None else np.empty(0) for value in values]
        offsets = np.cumsum([0, *map(len, vectors)], dtype=np.int32)
        is_null = pa.array([value is None for value in values])
        return pa.ListArray.from_arrays(
            offsets, _mask_non_finite(np.concatenate(vectors), type_.value_type), type_, mask=is_null
        )
    return pa.array(values, type_)


def _mask_non_finite(values: np.ndarray, type_: pa.DataType) -> pa.Array:
    array = pa.array(values).cast(type_)
    return pc.if_else(pc.is_finite(array), array, None)
