"""The interface that the local and the Dask worker pools share."""

from collections.abc import Callable
from typing import Any, NamedTuple

WORKER_DIED_MESSAGE = (
    "a worker process died, possibly out of memory; completed work is saved, so run again with fewer workers"
)


class WorkerPool(NamedTuple):
    """Workers that all apply the same function."""

    submit: Callable[[Any], Any]
    """Submits a task and returns its future."""
    concurrency: int
    """Number of tasks that can run at the same time."""
