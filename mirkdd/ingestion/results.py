"""The result types of `ingest`."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Contradiction:
    """A note whose measured pitch differs from its named pitch. The store keeps both, and uses the measured one."""

    path: str | None
    named_midi: int
    midi: int | None


@dataclass(frozen=True)
class Duplicate:
    """A file with the same bytes as `original`, under which the sounds are listed."""

    path: str | None
    original: str | None


@dataclass(frozen=True)
class Ingested:
    """The outcome of one call of `ingest`. The first four fields count files."""

    added: int
    changed: int
    moved: int
    unchanged: int
    duplicates: tuple[Duplicate, ...]
    failures: tuple[str, ...]
    """A message with the cause for each file or directory that could not be used. All others were ingested."""
    sounds: int
    """The number of new sound objects, which the next three fields describe."""
    instruments: Mapping[str | None, int]
    """The number of sounds by label, with the unlabelled ones under None."""
    unpitched: int
    contradictions: tuple[Contradiction, ...]
    relabelled: int
    """Previously stored sounds that got a new label or other column value from a name, an option or a manifest."""
    carried: int
    """New sounds of changed files that kept the label or the corrected pitch of the sounds that they replace."""
    separated: int
    """Files that got no sounds, since the store has a separation of them. They count as moved or unchanged."""
