"""Conversion of stored descriptors to a standardised feature matrix, for classifiers and nearest neighbours."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa

from mirkdd.descriptors.columns import COLUMNS
from mirkdd.errors import InputError

_CLIP_HZ_INDICES = [0, 1, 24, 25]
_MAX_FEATURE_MAGNITUDE = 5


class _Scaling(NamedTuple):
    """A feature is (transform(value) - center) / scale. The scale is roughly the spread among orchestral notes."""

    center: float | np.ndarray
    scale: float | np.ndarray
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray


def _make_log_transform(offset: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda values: np.log10(np.maximum(values, 0) + offset)


def _transform_clip_vector(values: np.ndarray) -> np.ndarray:
    """Take the logarithm of the clip vector's values in Hz. Its band ratios are already logarithmic."""
    values = values.copy()
    values[:, _CLIP_HZ_INDICES] = _make_log_transform(5)(values[:, _CLIP_HZ_INDICES])
    return values


def _transform_harmonic_ratio(harmonic_ratio: np.ndarray) -> np.ndarray:
    return _make_log_transform(1e-3)(1 - harmonic_ratio)


# The items of a list column are correlated, so their scales are larger, to keep a long list from dominating distances.
_SCALINGS = {
    "fundamental_hz": _Scaling(2.5, 0.4, _make_log_transform(1)),
    "spectral_centroid_hz": _Scaling(2.8, 0.35, _make_log_transform(1)),
    "spectrum_centroid_oct": _Scaling(-1, 1.2),
    "spectrum_spread_oct": _Scaling(0.75, 0.35),
    "spectrum_envelope_db": _Scaling(-32, 30, lambda levels: np.maximum(levels, -70)),
    "spectrum_flatness": _Scaling(0.45, 0.6),
    "harmonic_ratio": _Scaling(-1.7, 0.7, _transform_harmonic_ratio),
    "harmonic_limit_oct": _Scaling(2.9, 1.5),
    "harmonic_centroid_hz": _Scaling(3.05, 0.3, _make_log_transform(1)),
    "harmonic_spread": _Scaling(0.5, 0.15),
    "harmonic_deviation": _Scaling(-0.35, 0.2, _make_log_transform(0.05)),
    "harmonic_variation": _Scaling(-3, 0.6, _make_log_transform(1e-4)),
    "tristimulus_1": _Scaling(0.6, 0.3, np.sqrt),
    "tristimulus_2": _Scaling(0.6, 0.3, np.sqrt),
    "tristimulus_3": _Scaling(0.25, 0.25, np.sqrt),
    "even_share": _Scaling(0.5, 0.25, np.sqrt),
    "odd_share": _Scaling(0.4, 0.25, np.sqrt),
    "log_attack_time": _Scaling(-0.45, 0.55),
    "transient_s": _Scaling(-1.4, 0.4, _make_log_transform(0.02)),
    "steady_fraction": _Scaling(0.6, 0.3),
    "temporal_centroid_fraction": _Scaling(0.45, 0.08),
    "amplitude_by_interval": _Scaling(0.6, 0.4),
    "spectrum_centroid_oct_by_interval": _Scaling(0, 1, lambda octaves: octaves - octaves[:, 2:3]),
    "harmonic_ratio_by_interval": _Scaling(-2, 1.5, _transform_harmonic_ratio),
    "clip_vector": _Scaling(
        np.repeat([2.8, 2.6, -3, 2, 2, 0.7], [1, 1, 22, 1, 1, 22]),
        np.repeat([0.7, 0.6, 3, 0.8, 0.8, 0.8], [1, 1, 22, 1, 1, 22]),
        _transform_clip_vector,
    ),
}

FEATURE_COLUMNS = tuple(_SCALINGS)
"""The columns that discriminate between timbres and are invariant to gain."""


def feature_matrix(table: pa.Table, columns: Sequence[str] = FEATURE_COLUMNS) -> np.ndarray:
    """Convert stored descriptors to standardised features.

    The scaling is fixed, so each row is independent of the others, and Euclidean distance needs no further scaling.

    Parameters
    ----------
    table
        An Arrow table with one row per sound.
    columns
        The subset of `FEATURE_COLUMNS` to use, in order. A list column yields one feature per item.

    Returns
    -------
    (rows, features)
        Float32 values from −5 to 5. A missing value becomes 0, the typical value.

    Raises
    ------
    InputError
        If one of `columns` is not in `table` or not in `FEATURE_COLUMNS`.
    """
    if invalid := [name for name in columns if name not in _SCALINGS or name not in table.column_names]:
        raise InputError(f"column {invalid[0]!r} is not in the table, or not in descriptors.FEATURE_COLUMNS")
    sizes = {column.name: column.size for column in COLUMNS}
    offsets = np.cumsum([0, *(sizes[name] or 1 for name in columns)])
    features = np.empty((len(table), offsets[-1]), np.float32)
    for name, (start, stop) in zip(columns, pairwise(offsets), strict=True):
        center, scale, transform = _SCALINGS[name]
        values = np.subtract(transform(_column_to_array(table[name], sizes[name])), center, dtype=np.float32)
        values /= np.asarray(scale, np.float32)
        values[np.isnan(values)] = 0
        np.clip(values, -_MAX_FEATURE_MAGNITUDE, _MAX_FEATURE_MAGNITUDE, out=features[:, start:stop])
    return features


def _column_to_array(column: pa.ChunkedArray, size: int | None) -> np.ndarray:
    """Return `column` as a float32 array of shape (rows, size or 1), with NaN for NULL."""
    if column.null_count == len(column):
        return np.full((len(column), size or 1), np.nan, np.float32)
    non_null = column.drop_null().combine_chunks()
    items = (non_null.flatten() if size else non_null).to_numpy(zero_copy_only=False).reshape(len(non_null), -1)
    if not column.null_count:
        return items.astype(np.float32, copy=False)
    values = np.full((len(column), size or 1), np.nan, np.float32)
    values[column.is_valid().to_numpy()] = items
    return values
