"""mirkdd: a knowledge-discovery database for music.

The public names are imported lazily, so that importing the package, and ``mirkdd --help``, cost almost nothing.
"""

from mirkdd.version import __version__ as __version__
lazy from mirkdd import audio, descriptors
lazy from mirkdd.classify import KernelLogisticRegression
lazy from mirkdd.collection import Relinked, Tagged, relink, tag
lazy from mirkdd.descriptors import describe
lazy from mirkdd.discovery import compare, discover_clusters, discover_motifs, discover_outliers, discover_versions
lazy from mirkdd.errors import AudioError, InputError, MirkddError, StoreError
lazy from mirkdd.evaluation import Evaluation, Scores, evaluate, score_all, score_separation
lazy from mirkdd.ingestion import Ingested, accept, ingest, label, purge, remove, undo
lazy from mirkdd.learning import Discovery, Growth, Training, TrainingSet, grow, rollback, train, training_set
lazy from mirkdd.library import Exported, audit, export
lazy from mirkdd.notes import KnownNote, Note, Player
lazy from mirkdd.query import check, export_parquet, info, search, show, similar, sql
lazy from mirkdd.separation import Identification, Separation, identify, separate, separate_all
lazy from mirkdd.upgrading import Upgraded, upgrade

__all__ = [
    "AudioError",
    "Discovery",
    "Evaluation",
    "Exported",
    "Growth",
    "Identification",
    "Ingested",
    "InputError",
    "KernelLogisticRegression",
    "KnownNote",
    "MirkddError",
    "Note",
    "Player",
    "Relinked",
    "Scores",
    "Separation",
    "StoreError",
    "Tagged",
    "Training",
    "TrainingSet",
    "Upgraded",
    "accept",
    "audio",
    "audit",
    "check",
    "compare",
    "describe",
    "descriptors",
    "discover_clusters",
    "discover_motifs",
    "discover_outliers",
    "discover_versions",
    "evaluate",
    "export",
    "export_parquet",
    "grow",
    "identify",
    "info",
    "ingest",
    "label",
    "purge",
    "relink",
    "remove",
    "rollback",
    "score_all",
    "score_separation",
    "search",
    "separate",
    "separate_all",
    "show",
    "similar",
    "sql",
    "tag",
    "train",
    "training_set",
    "undo",
    "upgrade",
]
