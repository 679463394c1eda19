"""`separate` and `identify`: from recordings to notes, stems and result files."""

lazy from mirkdd.separation.api import separate
lazy from mirkdd.separation.batch import Outcome, separate_all
lazy from mirkdd.separation.identification import Identification, identify, identify_with_knowledge
lazy from mirkdd.separation.knowledge import resolve_knowledge
lazy from mirkdd.separation.result import Separation

__all__ = [
    "Identification",
    "Outcome",
    "Separation",
    "identify",
    "identify_with_knowledge",
    "resolve_knowledge",
    "separate",
    "separate_all",
]
