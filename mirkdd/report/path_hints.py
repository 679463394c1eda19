"""Relative paths from which the page locates the recording and the store, without identifying the user."""

import getpass
import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

_ACCOUNT_PARENT_DIRECTORIES = {"home", "users"}
_MIN_SUBSTRING_LENGTH = 4
"""A shorter user name matches only as a whole word, so that ``pi`` does not match ``piano``."""


def build_path_hints(path: Path, output_directory: Path) -> dict[str, str]:
    """Describe the location of `path` in the forms that are safe to share.

    Parameters
    ----------
    path
        The recording or the store.
    output_directory
        The directory of ``report.html``.

    Returns
    -------
    dict
        Percent-encoded paths: ``fromPage`` is relative to `output_directory`, and ``fromHome`` to the home directory.
        A form is omitted if it would contain the user's name or spell out an absolute path, so both may be absent.
    """
    path, output_directory = path.resolve(), output_directory.resolve()
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111, since pathlib raises if there is no home directory
    relative_paths = {}
    if _have_common_directory(path, output_directory):
        relative_paths["fromPage"] = path.relative_to(output_directory, walk_up=True)
    if _have_common_directory(path, home) and path.is_relative_to(home):
        relative_paths["fromHome"] = path.relative_to(home)
    return {
        base: quote(os.fsencode(relative_path.as_posix()))
        for base, relative_path in relative_paths.items()
        if not _identifies_user(relative_path, home)
    }


def _have_common_directory(first: Path, second: Path) -> bool:
    """Return whether two absolute paths share more than the root. If not, a relative path contains an absolute one."""
    return first.parts[:2] == second.parts[:2]


def _identifies_user(relative_path: Path, home: Path) -> bool:
    """Return whether `relative_path` contains the login name or the name of `home`, or enters any home directory."""
    user_names = {home.name}
    with suppress(OSError):  # the user ID has no account entry, as in some containers
        user_names.add(getpass.getuser())
    patterns = [
        re.escape(name) if len(name) >= _MIN_SUBSTRING_LENGTH else rf"(?<![a-z]){re.escape(name)}(?![a-z])"
        for name in filter(None, user_names)
    ]
    return any(
        part.casefold() in _ACCOUNT_PARENT_DIRECTORIES or any(re.search(p, part, re.IGNORECASE) for p in patterns)
        for part in relative_path.parts
    )
