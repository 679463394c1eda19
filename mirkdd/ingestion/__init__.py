"""Adding recordings to a store, and correcting or removing stored sounds."""

lazy from mirkdd.ingestion.corrections import accept, label, purge, remove, undo
lazy from mirkdd.ingestion.ingesting import ingest
lazy from mirkdd.ingestion.path_labels import parse_path_labels
lazy from mirkdd.ingestion.results import Ingested

DEFAULT_ACCEPT_THRESHOLD = 0.9
"""The default probability that a prediction must exceed for `accept`."""

__all__ = [
    "DEFAULT_ACCEPT_THRESHOLD",
    "Ingested",
    "accept",
    "ingest",
    "label",
    "parse_path_labels",
    "purge",
    "remove",
    "undo",
]
