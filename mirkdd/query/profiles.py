"""The profile: the feature vector by which `similar`, `audit` and `discover` compare sounds."""

import numpy as np
import pyarrow as pa
lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.descriptors import COLUMNS, FEATURE_COLUMNS, feature_matrix
from mirkdd.engine import LEARNED_COLUMNS
from mirkdd.nn import softmax
from mirkdd.store import column_to_matrix

PROFILE_COLUMNS = (*FEATURE_COLUMNS, "timbre")
DESCRIPTOR_VALUE_COUNT = sum(column.size or 1 for column in COLUMNS if column.name in FEATURE_COLUMNS)
"""The number of leading values of a profile that are descriptors. The others come from the networks."""
NETWORK_BLOCK_NORM = 12
"""The norm of the network block of a profile, which is about the descriptor distance between dissimilar notes."""

_LOGIT_SCALE = 1.25  # the timbre vector holds the logits scaled down


def read_timbre_size(connection: Connection) -> int:
    """Return the length of a store's timbre vectors, or 0 if it has none."""
    [(size,)] = connection.execute("SELECT coalesce(timbre_size, 0) FROM idx.store").fetchall()
    return size


def compute_profiles(sounds: pa.Table, timbre_size: int) -> np.ndarray:
    """Concatenate each sound's descriptors with the square roots of the networks' instrument probabilities.

    Descriptors alone depend on the microphone and the room as much as on the instrument. The networks are trained to
    ignore those, but encode little except the instrument.

    Parameters
    ----------
    sounds
        A table with the `PROFILE_COLUMNS`.
    timbre_size
        The length of the store's timbre vectors.

    Returns
    -------
    numpy.ndarray
        float32, shape (sounds, values). The network block of an unpitched sound is zero.
    """
    network_block = np.zeros((len(sounds), len(range(timbre_size)[LEARNED_COLUMNS])), np.float32)
    if network_block.size and sounds["timbre"].null_count < len(sounds):
        probabilities = softmax(_LOGIT_SCALE * column_to_matrix(sounds["timbre"].drop_null())[:, LEARNED_COLUMNS])
        network_block[sounds["timbre"].is_valid().to_numpy()] = NETWORK_BLOCK_NORM * np.sqrt(probabilities)
    return np.hstack([feature_matrix(sounds), network_block])
