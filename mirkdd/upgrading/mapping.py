"""Converting vectors to the current networks: by lookup where the new ones are known, and otherwise by regression."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
lazy from sklearn.kernel_approximation import Nystroem
lazy from sklearn.linear_model import RidgeCV
lazy from sklearn.metrics.pairwise import rbf_kernel

from mirkdd.store import column_to_matrix, matrix_to_column

VECTOR_COLUMNS = ("timbre", "shape")
MIN_PAIR_COUNT = 10
_MAX_PAIR_COUNT = 12_000
_LANDMARK_COUNT = 768
_BLOCK_ROWS = 1024

type VectorMap = Callable[[np.ndarray], np.ndarray]
"""Maps old vectors, shape (rows, old size), to new ones, shape (rows, new size)."""


@dataclass(frozen=True)
class Vectors:
    """The vectors of a set of sounds: `id` has shape (sounds,), and the others (sounds, vector size)."""

    id: np.ndarray
    timbre: np.ndarray
    shape: np.ndarray

    @classmethod
    def from_table(cls, table: pa.Table) -> Vectors:
        """Read the columns ``id``, ``timbre`` and ``shape`` of `table`, skipping the rows without vectors."""
        table = table.select(["id", *VECTOR_COLUMNS]).drop_null()
        return cls(table["id"].to_numpy(), *(np.nan_to_num(column_to_matrix(table[name])) for name in VECTOR_COLUMNS))

    @classmethod
    def concatenate(cls, parts: Sequence[Vectors]) -> Vectors:
        """Return the rows of all `parts`, in order."""
        parts = [part for part in parts if len(part.id)] or [NO_VECTORS]
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in ("id", *VECTOR_COLUMNS)))

    def look_up(self, ids: np.ndarray) -> tuple[np.ndarray, Vectors]:
        """Return a mask of the `ids` that are present, and their vectors in the order of `ids`."""
        is_present = np.isin(ids, self.id)
        order = self.id.argsort(kind="stable")
        rows = order[self.id.searchsorted(ids[is_present], sorter=order)]
        return is_present, Vectors(self.id[rows], self.timbre[rows], self.shape[rows])


NO_VECTORS = Vectors(np.empty(0, np.int64), np.empty((0, 0), np.float32), np.empty((0, 0), np.float32))


def fit_map(old: np.ndarray, new: np.ndarray) -> VectorMap:
    """Fit a map from a note's old vector to its new one, by ridge regression on linear and RBF features.

    The linear features transfer what both definitions measure equally. The RBF features approximate the new networks'
    logits, which are not linear in the old vector. Each output's penalty minimizes the leave-one-out error.

    Parameters
    ----------
    old, new
        The vectors of the same notes, shapes (notes, old size) and (notes, new size).
    """
    rows = np.random.default_rng(0).permutation(len(old))[:_MAX_PAIR_COUNT]
    old, new = old[rows].astype(np.float64), new[rows].astype(np.float64)
    total_variance = max(old.var(axis=0).sum(), 1e-12)
    rbf_features = Nystroem(
        gamma=0.5 / total_variance, n_components=min(_LANDMARK_COUNT, len(old)), random_state=0
    ).fit(old)

    features = np.hstack([old / total_variance**0.5, rbf_features.transform(old)])
    ridge = RidgeCV(np.logspace(-6, 1, 8), alpha_per_target=True, gcv_mode="svd").fit(features, new)
    linear_weights, rbf_weights = np.split(ridge.coef_.reshape(new.shape[1], -1).T, [old.shape[1]])
    # Whitening is most of the cost of the RBF features, so it is folded into the weights.
    linear_weights, landmark_weights = linear_weights / total_variance**0.5, rbf_features.normalization_.T @ rbf_weights

    def map_block(block: np.ndarray) -> np.ndarray:
        similarities = rbf_kernel(block, rbf_features.components_, rbf_features.gamma)
        return (block @ linear_weights + similarities @ landmark_weights + ridge.intercept_).astype(np.float32)

    def map_vectors(vectors: np.ndarray) -> np.ndarray:
        starts = range(0, len(vectors), _BLOCK_ROWS)
        return np.concatenate([map_block(vectors[start : start + _BLOCK_ROWS].astype(np.float64)) for start in starts])

    return map_vectors


class VectorConverter:
    """Replaces the vectors in tables of sounds or examples."""

    def __init__(self, maps: Mapping[str, VectorMap], old: Vectors, known: Vectors) -> None:
        """`maps` are by column name. `known` and `old` hold the new and the old vectors of the same sounds."""
        self._maps, self.known = maps, known
        is_present, new = known.look_up(old.id)
        self._map_errors = NO_VECTORS
        """The error of the maps on each known sound, which is similar to that on the rows derived from it."""
        if is_present.any():
            errors = (vars(new)[name] - maps[name](vars(old)[name][is_present]) for name in VECTOR_COLUMNS)
            self._map_errors = Vectors(new.id, *errors)

    def convert(self, table: pa.Table, kind: str) -> pa.Table:
        """Return `table`, a part of `kind`, with new vectors. Only the ids of kind ``sounds`` can be known."""
        ids = table["id"].to_numpy() if kind == "sounds" else np.full(len(table), -1)
        has_source = "source_id" in table.column_names
        source_ids = table["source_id"].fill_null(-1).to_numpy() if has_source else np.full(len(table), -1)
        (is_known, known), (is_derived, errors) = self.known.look_up(ids), self._map_errors.look_up(source_ids)
        for name in set(VECTOR_COLUMNS).intersection(table.column_names):
            is_mapped = table[name].is_valid().to_numpy() & ~is_known
            mapped = (
                self._maps[name](np.nan_to_num(column_to_matrix(table[name].filter(is_mapped))))
                if is_mapped.any()
                else None
            )
            vector_size = (vars(known)[name] if mapped is None else mapped).shape[1]
            vectors = np.zeros((len(table), vector_size), np.float32)
            if mapped is not None:
                vectors[is_mapped] = mapped
                if is_derived.any():
                    vectors[is_derived] += vars(errors)[name]
            if is_known.any():
                vectors[is_known] = vars(known)[name]
            rows = pa.array(np.arange(len(table)), mask=~(is_mapped | is_known))
            column = matrix_to_column(vectors).take(rows).cast(table[name].type)
            table = table.set_column(table.schema.get_field_index(name), name, column)
        return table
