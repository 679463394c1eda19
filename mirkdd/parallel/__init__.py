"""Ordered parallel maps over threads, local processes or a Dask cluster."""

lazy from mirkdd.parallel.threads import count_usable_cores, map_in_threads
lazy from mirkdd.parallel.workers import batch_by_weight, map_in_workers

__all__ = [
    "batch_by_weight",
    "count_usable_cores",
    "map_in_threads",
    "map_in_workers",
]
