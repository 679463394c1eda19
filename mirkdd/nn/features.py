"""Feature matrices with named columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

type Layout = tuple[tuple[str, int], ...]
"""The name and the width of each block of columns in a feature matrix, in order."""


@dataclass(frozen=True)
class Features:
    """The input of a network: `values` has shape (rows, features), and `layout` names its columns."""

    values: np.ndarray
    layout: Layout

    @classmethod
    def from_blocks(cls, blocks: Mapping[str, np.ndarray], limit: float | None = None) -> Self:
        """Concatenate named blocks of columns into one float32 matrix.

        Parameters
        ----------
        blocks
            Arrays of shape (rows,) or (rows, width). The names are stored in the weight files and in their hashes.
        limit
            Clip the values to ±`limit`.
        """
        columns = {name: block if block.ndim == 2 else block[:, None] for name, block in blocks.items()}
        values = np.concatenate(list(columns.values()), axis=1, dtype=np.float32)
        layout = tuple((name, block.shape[1]) for name, block in columns.items())
        return cls(values.clip(-limit, limit, out=values) if limit else values, layout)
