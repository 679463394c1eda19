"""A pool of local worker processes. Unlike multiprocessing's, loky's workers do not re-import the user's script."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
lazy from multiprocessing import Pipe, resource_tracker

lazy import cloudpickle
lazy import loky

from mirkdd.errors import MirkddError
from mirkdd.parallel.pool import WORKER_DIED_MESSAGE, WorkerPool

SINGLE_THREAD_ENV = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
"""Environment variables that limit a worker's numerical libraries to one thread."""
# loky treats 300 MB of memory growth as a leak, and restarts the worker with a warning. A long recording needs more.
_NO_RESTART_ENV = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}

_worker_function: Callable[[Any], Any]  # set once in each worker process


@contextmanager
def open_local_pool(function: Callable[[Any], Any], max_workers: int, workers: int | None) -> Iterator[WorkerPool]:
    """Yield a pool of processes that apply `function`, and kill them on exit.

    The pool has `workers` processes, or one per core if that is None, but no more than `max_workers`.

    Raises
    ------
    MirkddError
        If a worker process dies.
    """
    worker_count = min(max_workers, workers or loky.cpu_count())
    # Nothing is sent through this pipe. The workers read EOF from it when the parent exits.
    worker_end, parent_end = Pipe(duplex=False)
    with worker_end, parent_end:
        executor = loky.ProcessPoolExecutor(
            worker_count,
            initializer=_initialize_worker,
            initargs=(cloudpickle.dumps(function), worker_end),
            env=SINGLE_THREAD_ENV | _NO_RESTART_ENV,
        )
        try:
            yield WorkerPool(partial(_submit_task, executor), worker_count)
        except loky.BrokenProcessPool as error:
            raise MirkddError(WORKER_DIED_MESSAGE) from error
        finally:
            executor.shutdown(kill_workers=True)


def _submit_task(executor: Any, task: Any) -> Any:
    """Submit `task` with SIGINT blocked. Submitting spawns the workers, which inherit the mask while they start up."""
    if sys.platform == "win32":
        return executor.submit(_run_task, task)
    resource_tracker.ensure_running()  # starting the tracker later would unblock SIGINT
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return executor.submit(_run_task, task)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_worker(pickled_function: bytes, parent_pipe: Any) -> None:
    """Ignore SIGINT, which the parent handles, and exit as soon as the parent does, even if it is killed."""
    global _worker_function

    def exit_with_parent() -> None:
        with suppress(EOFError):
            parent_pipe.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    _worker_function = pickle.loads(pickled_function)


def _run_task(task: Any) -> Any:
    return _worker_function(task)
