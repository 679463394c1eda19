"""Stating which descriptors distinguish some sounds from others."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mirkdd.descriptors import COLUMNS, FEATURE_COLUMNS

CONTRAST_COUNT = 3

_SIZES = {column.name: column.size for column in COLUMNS}
_FEATURES = [(name, index) for name in FEATURE_COLUMNS for index in (range(_SIZES[name] or 0) or [None])]
"""The column and the list index of each descriptor value in a profile."""
_OMITTED_COLUMNS = {"clip_vector", "spectrum_centroid_oct_by_interval"}  # their items have no meaning by themselves


def describe_contrast(deviations: np.ndarray, sounds: pa.Table, reference_sounds: pa.Table) -> str:
    """Name the descriptors in which `sounds` deviate most, with their medians there and in `reference_sounds`.

    Parameters
    ----------
    deviations
        The signed deviation of each value of a profile, shape (values,).
    sounds, reference_sounds
        Tables with the `FEATURE_COLUMNS`.

    Returns
    -------
    str
        Such as ``odd_share 0.61 vs 0.12; spectrum_flatness[3] 0.8 vs 0.2``. List indices start at 1, as in SQL.
    """
    contrasts: dict[str, str] = {}
    for feature_index in np.argsort(-np.abs(deviations[: len(_FEATURES)])):
        name, index = _FEATURES[feature_index]
        if name not in contrasts and name not in _OMITTED_COLUMNS:
            value, reference = (_format_median(table[name], index) for table in (sounds, reference_sounds))
            contrasts[name] = f"{name}{'' if index is None else f'[{index + 1}]'} {value} vs {reference}"
        if len(contrasts) == CONTRAST_COUNT:
            break
    return "; ".join(contrasts.values())


def _format_median(column: pa.ChunkedArray, index: int | None) -> str:
    [median] = pc.quantile(column if index is None else pc.list_element(column, index)).to_pylist()
    return "NULL" if median is None else f"{median:.0f}" if abs(median) >= 100 else f"{median:.3g}"
