"""The store: a DuckDB index and immutable Parquet parts. docs/store.md describes the format.

A function that takes a `Store` and writes to it makes one atomic commit. One that takes a `Transaction`, always named
`changes`, is part of the caller's commit.
"""

from mirkdd.store.opening import Store, open_store

__all__ = ["Store", "open_store"]
