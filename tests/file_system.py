"""Snapshots of directories, and simulation of a full disk."""

import resource
from contextlib import contextmanager


def read_tree(directory):
    """Return the bytes of every file under `directory` by relative path, and None for every subdirectory."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() if path.is_file() else None
        for path in directory.rglob("*")
    }


@contextmanager
def limit_file_size(max_bytes):
    """Make every write fail that would extend a file beyond `max_bytes`."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
