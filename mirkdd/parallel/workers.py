"""An ordered map that runs in this process, in local worker processes, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain, islice

from mirkdd.errors import InputError
from mirkdd.parallel.dask_pool import open_dask_pool
from mirkdd.parallel.local_pool import open_local_pool

_DEFAULT_MAX_WORKERS = 8
_QUEUED_TASKS_PER_WORKER = 4


def map_in_workers[Task, Result](
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Generator[Result]:
    """Yield ``function(task)`` for each task, in order, prefetching only a few tasks per worker.

    Parameters
    ----------
    function
        Pickled and sent to each worker once, so a `functools.partial` can hold the data that all tasks share. On a
        cluster it may run twice for one task, so it should only compute, and the caller should commit the results.
        Its exceptions propagate to the caller.
    workers
        Number of local processes. The default is one per core, up to 8. With one worker or one task, `function` runs
        in this process.
    scheduler
        Address of a Dask scheduler, whose workers are used instead of local processes.

    Raises
    ------
    InputError
        If `workers` is below 1, or the cluster is unreachable, has no workers or runs another version of mirkdd.
    MirkddError
        If a worker process dies, or the connection to the scheduler is lost.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers (--workers) must be 1 or more, got {workers}")
    tasks = iter(tasks)
    first_tasks = list(islice(tasks, workers or _DEFAULT_MAX_WORKERS))
    tasks = chain(first_tasks, tasks)
    if scheduler is None and len(first_tasks) <= 1:
        yield from map(function, tasks)
        return
    with (
        open_dask_pool(function, scheduler)
        if scheduler
        else open_local_pool(function, len(first_tasks), workers) as pool
    ):
        futures = deque(map(pool.submit, islice(tasks, _QUEUED_TASKS_PER_WORKER * pool.concurrency)))
        while futures:
            result = futures.popleft().result()
            futures.extend(map(pool.submit, islice(tasks, 1)))
            yield result


def batch_by_weight[Item](
    items: Iterable[Item], get_weight: Callable[[Item], float], min_weight: float
) -> Iterator[list[Item]]:
    """Yield consecutive batches of `items`, each as soon as its total weight reaches `min_weight`.

    No item is read ahead. The last batch may weigh less than `min_weight`.
    """
    batch, total_weight = [], 0.0
    for item in items:
        batch.append(item)
        total_weight += get_weight(item)
        if total_weight >= min_weight:
            yield batch
            batch, total_weight = [], 0.0
    if batch:
        yield batch
