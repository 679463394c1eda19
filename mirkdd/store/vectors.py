"""Converting between Arrow columns and NumPy arrays."""

import numpy as np
import pyarrow as pa


def column_to_matrix(column: pa.ChunkedArray) -> np.ndarray:
    """Return a column of equal-length vectors, without NULLs, as a float32 array of shape (rows, length)."""
    if not len(column):
        return np.empty((0, 0), np.float32)
    values = np.concatenate([chunk.flatten().to_numpy(zero_copy_only=False) for chunk in column.chunks])
    return values.reshape(len(column), -1)


def matrix_to_column(vectors: np.ndarray) -> pa.Array:
    """Return an array of shape (rows, length) as a column of float32 vectors."""
    offsets = np.arange(len(vectors) + 1, dtype=np.int32) * vectors.shape[1]
    return pa.ListArray.from_arrays(offsets, pa.array(vectors.ravel(), pa.float32()))


def column_to_strings(column: pa.ChunkedArray) -> np.ndarray:
    """Return a text column as an array of str, shape (rows,), with "" for NULL."""
    encoded = column.fill_null("").combine_chunks().dictionary_encode()
    return np.array(encoded.dictionary.to_pylist(), str)[encoded.indices.to_numpy()]
