"""A pool of workers on a Dask cluster. Dask is an optional dependency."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

lazy import cloudpickle
lazy import dask
lazy import distributed

from mirkdd.errors import InputError, MirkddError
from mirkdd.parallel.pool import WORKER_DIED_MESSAGE, WorkerPool
from mirkdd.version import __version__

_CONNECT_TIMEOUT_S = 10
_FIRST_WORKER_TIMEOUT_S = 120


@contextmanager
def open_dask_pool(function: Callable[[Any], Any], address: str) -> Iterator[WorkerPool]:
    """Connect to the scheduler at `address`, and yield a pool of its workers that apply `function`.

    The function and the tasks are pickled into the task graph, so they survive the death of any worker.

    Raises
    ------
    InputError
        If Dask is not installed, or the cluster is unreachable, has no workers or runs another version of mirkdd.
    MirkddError
        If a task repeatedly kills its worker, or the connection to the scheduler is lost.
    """
    with (
        _connect_client(address) as client,
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "2 GB"}),
    ):
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT_S)
        except TimeoutError as error:
            raise InputError(f"the scheduler at {address} has no workers; start some with 'dask worker'") from error
        function_future = client.submit(_load_function, cloudpickle.dumps(function), __version__, pure=False)

        def submit_task(task: Any) -> Any:
            return client.submit(_run_task, function_future, cloudpickle.dumps(task), pure=False)

        try:
            yield WorkerPool(submit_task, sum(client.nthreads().values()))
        except distributed.KilledWorker as error:
            raise MirkddError(WORKER_DIED_MESSAGE) from error
        except (
            distributed.CancelledError,
            distributed.client.ClosedClientError,
            distributed.comm.CommClosedError,
        ) as error:
            raise MirkddError(f"lost the scheduler at {address}; completed work is saved, so run again") from error


def _connect_client(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except ImportError as error:  # this is the first use of the lazy import
        raise InputError(
            "scheduler (--scheduler) requires Dask: in mirkdd's source directory, run pip install '.[dask]'"
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address!r}; expected an address like tcp://host:8786"
        ) from error


def _load_function(pickled_function: bytes, client_version: str) -> Any:
    """Unpickle the function on a worker, after checking that the worker runs the client's version of mirkdd."""
    if client_version != __version__:
        raise InputError(f"a Dask worker has mirkdd {__version__}; install {client_version} there, as on this machine")
    return pickle.loads(pickled_function)


def _run_task(function: Callable[[Any], Any], pickled_task: bytes) -> Any:
    return function(pickle.loads(pickled_task))
