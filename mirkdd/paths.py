"""Validation of path arguments."""

import os
from collections.abc import Iterable
from pathlib import Path

from mirkdd.errors import InputError


def validate_path(path: str | os.PathLike, description: str = "a path") -> Path:
    """Convert a path argument to a `Path`. `description` names the argument in the error message.

    Raises
    ------
    InputError
        If `path` is the empty string. That usually comes from an unset variable, and `Path` would interpret it as the
        current directory.
    """
    if path == "":
        raise InputError(f"{description} is empty; for the current directory, use '.'")
    return Path(path)


def validate_paths(paths: str | os.PathLike | Iterable[str | os.PathLike]) -> list[Path]:
    """Convert one path or an iterable of paths to a list, applying `validate_path` to each."""
    return [validate_path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
