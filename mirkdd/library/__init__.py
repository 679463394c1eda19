"""Exporting the audio that a store refers to."""

lazy from mirkdd.library.auditing import audit
lazy from mirkdd.library.exporting import Exported, export

__all__ = [
    "Exported",
    "audit",
    "export",
]
