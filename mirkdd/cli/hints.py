"""Follow-up commands that are suggested to the user."""

import os
import shlex
import subprocess
from pathlib import Path


def format_command(name: str, store: Path) -> str:
    """Return the command `name` on `store`, quoted for this platform's shell."""
    quote_arguments = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return f"mirkdd {name} --store {quote_arguments([str(store)])}"


def format_undo_hint(store: Path) -> str:
    """Return the line that tells the user how to undo the latest edit of `store`."""
    return f"To undo this: {format_command('undo', store)}"
