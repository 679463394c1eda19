"""The files that identify a directory as a result of `separate`: its notes and its receipt."""

import json
from pathlib import Path
from typing import Any

NOTES_FILE = "notes.csv"
"""Published last, so a directory that contains it is complete."""
RECEIPT_FILE = "separation.json"
"""Records the recording and the options that produced the results, and which files are stems."""
STEM_FILES_KEY = "stem_files"


def read_receipt(directory: Path) -> dict[str, Any]:
    """Return the receipt in `directory`; empty if there is none, or if the file of that name is another program's."""
    try:
        return dict(json.loads((directory / RECEIPT_FILE).read_bytes()))
    except OSError, TypeError, ValueError:
        return {}


def is_stem(path: Path) -> bool:
    """Return whether the receipt in the same directory lists `path` as a stem."""
    return path.name in read_receipt(path.parent).get(STEM_FILES_KEY, ())
