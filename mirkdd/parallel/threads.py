"""Thread-based parallelism within one process. NumPy and DuckDB release the GIL while they compute."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

_MAX_CORES = 4


def count_usable_cores() -> int:
    """Return the number of cores that one job may use: at most 4, and 1 if OMP_NUM_THREADS is 1, as in a worker."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return 1 if os.environ.get("OMP_NUM_THREADS") == "1" else min(core_count, _MAX_CORES)


def map_in_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], max_threads: int = _MAX_CORES
) -> Generator[Result]:
    """Yield ``function(task)`` for each task, in order, computed on at most `max_threads` threads.

    One more task than there are threads is submitted ahead, so the threads keep running while the caller processes a
    result. Closing the generator cancels the tasks that have not started.
    """
    thread_count = min(count_usable_cores(), max_threads, len(tasks))
    if thread_count <= 1:
        yield from map(function, tasks)
        return
    pool = ThreadPoolExecutor(thread_count)
    try:
        submissions = (pool.submit(function, task) for task in tasks)
        futures = deque(islice(submissions, thread_count + 1))
        while futures:
            yield futures.popleft().result()
            futures.extend(islice(submissions, 1))
    finally:
        pool.shutdown(cancel_futures=True)
