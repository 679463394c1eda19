"""String formatting and normalisation."""

import re
import unicodedata


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or the regular plural of `noun`: ``1 note``, ``1,200 notes``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def to_snake_case(text: str) -> str:
    """Return the letters and digits of `text` in lower snake case: ``Pitch (ID)`` becomes ``pitch_id``."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def is_utf8(text: str) -> bool:
    """Return whether `text` can be encoded as UTF-8. Paths and arguments may contain surrogate-escaped bytes."""
    return text.encode(errors="replace").decode() == text
