"""Hashes that identify the engine that produced a store's vectors or a run."""

import hashlib
import json
from dataclasses import asdict

from mirkdd.engine.settings import DEFAULT_SETTINGS, Settings
from mirkdd.engine.timbre.context import ENSEMBLE_MODEL_NAMES
from mirkdd.nn import load_network

VERSION = 3
"""Increment this when the code that measures timbre vectors or templates changes their meaning."""

_TIMBRE_NETWORKS = ("timbre", *ENSEMBLE_MODEL_NAMES)
_OTHER_NETWORKS = (
    *("screen", "notes", "piano", "singing", "lineup", "links", "streaming", "lines", "shares", "refinement"),
)


def _hash_as_json(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def timbre_hash() -> str:
    """Return 16 hexadecimal digits that identify the definition of the stored timbre vectors and templates.

    The hash covers `VERSION` and the networks of the timbre vector, with their inputs and classes. Vectors that
    were measured under different hashes cannot be compared.
    """
    return _hash_as_json(VERSION, *(load_network(name).digest for name in _TIMBRE_NETWORKS))


def engine_hash(settings: Settings = DEFAULT_SETTINGS) -> str:
    """Return 16 hexadecimal digits that identify all the engine's networks and its `settings`."""
    return _hash_as_json(timbre_hash(), asdict(settings), *(load_network(name).digest for name in _OTHER_NETWORKS))
