"""Paths of the built-in ``data/`` and ``schema/`` directories: in the package in a wheel, beside it in a checkout."""

import os
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent
_RESOURCE_ROOT = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "schema").is_dir() else _PACKAGE_DIRECTORY.parent

DATA_DIRECTORY = Path(os.environ.get("MIRKDD_DATA") or _RESOURCE_ROOT / "data")
"""The environment variable ``MIRKDD_DATA`` overrides it, for example with the output directory of a training run."""
SCHEMA_DIRECTORY = _RESOURCE_ROOT / "schema"
STARTER_DIRECTORY = DATA_DIRECTORY / "starter"
