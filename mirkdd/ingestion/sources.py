"""The inputs of an ingest: each file or array, with the labels from its path, the options and a manifest."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mirkdd import audio
from mirkdd.errors import InputError
from mirkdd.ingestion.manifest import FileLabels, read_manifest
from mirkdd.ingestion.path_labels import parse_path_labels, parse_technique
from mirkdd.paths import validate_path

type Audio = str | Path | np.ndarray

_LABEL_PRIORITY = {None: 0, "prediction": 1, "name": 2, "option": 3, "manifest": 3, "user": 4}


def get_label_priority(label_source: str | None) -> int:
    """Return the priority of `label_source`. A label replaces one of equal or lower priority."""
    return _LABEL_PRIORITY.get(label_source, _LABEL_PRIORITY["user"])


@dataclass(frozen=True, slots=True)
class Source:
    """A file or an array, and its labels."""

    audio: Path | np.ndarray
    rate: int | None = None
    """The sample rate of an array."""
    instrument: str | None = None
    label_source: str | None = None
    pitches: range | None = None
    phrase: bool = False
    inferred: Mapping[str, Any] = field(default_factory=dict)
    """Other columns of its sounds, inferred from its path."""
    explicit: Mapping[str, Any] = field(default_factory=dict)
    """Other columns of its sounds, from an option or a manifest."""

    @property
    def path(self) -> str | None:
        return str(self.audio) if isinstance(self.audio, Path) else None

    @property
    def columns(self) -> dict[str, Any]:
        """The column values that all sounds of this source share."""
        return {**self.inferred, **self.explicit, "instrument": self.instrument, "label_source": self.label_source}


def find_sources(
    inputs: Sequence[Audio], rate: int | None, manifest: str | Path | None, options: FileLabels
) -> tuple[list[Source], list[str]]:
    """Expand the files, directories or arrays in `inputs` into labelled sources.

    A manifest cell overrides `options`, which override the labels parsed from a path.

    Returns
    -------
    sources, problems
        The sources, and messages about unreadable directories and unmatched manifest rows.

    Raises
    ------
    InputError
        If arrays are mixed with paths or a manifest, or lack `rate`, or if `rate` is provided for files.
    """
    arrays = [np.asarray(item) for item in inputs if not isinstance(item, str | os.PathLike)]
    if arrays and (manifest is not None or len(arrays) < len(inputs)):
        raise InputError("arrays in `audio` cannot be combined with paths or with `manifest`; ingest them separately")
    if bool(arrays) != (rate is not None):
        raise InputError(f"`rate` is required for arrays and not allowed for files, got rate={rate}")
    if arrays:
        return [_override_labels(Source(samples, rate), options, "option") for samples in arrays], []

    roots, unreadable = _find_roots([validate_path(item) for item in inputs if isinstance(item, str | os.PathLike)])

    def create_source(file: Path) -> Source:
        return _override_labels(_create_file_source(file, roots[file]), options, "option")

    if manifest is None:
        return [create_source(file) for file in roots], unreadable
    labels_by_file, problems = read_manifest(
        validate_path(manifest, "the path of the manifest"), roots, list(dict.fromkeys(roots.values()))
    )
    sources = [_override_labels(create_source(file), labels, "manifest") for file, labels in labels_by_file.items()]
    return sources, unreadable + problems


def _find_roots(paths: Sequence[Path]) -> tuple[dict[Path, Path], list[str]]:
    """Return the input directory of each audio file, and a message for each directory that cannot be read.

    Symbolic links to directories are resolved, so that each file has one path.
    """
    directories = {path for path in paths if os.path.isdir(path)}  # noqa: PTH112 (never raises)
    resolved = {}
    roots: dict[Path, Path] = {}
    unreadable: dict[Path, str] = {}
    for file in audio.find_files(paths, unreadable.__setitem__):
        if (directory := file.parent) not in resolved:
            root_directory = next(
                (ancestor for ancestor in (directory, *directory.parents) if ancestor in directories), directory
            )
            resolved[directory] = directory.resolve(), root_directory.resolve()
        roots.setdefault(resolved[directory][0] / file.name, resolved[directory][1])
    return roots, list(unreadable.values())


def _create_file_source(file: Path, root: Path) -> Source:
    labels = parse_path_labels(file, root)
    return Source(
        file,
        instrument=labels.instrument,
        label_source=labels.instrument and "name",
        pitches=labels.pitches,
        phrase=labels.phrase,
        inferred={"library": root.name, "technique": labels.technique},
    )


def _override_labels(source: Source, labels: FileLabels, label_source: str) -> Source:
    """Return `source` with its labels overridden by the non-empty ones of `labels`."""
    technique = labels.technique
    if technique and technique.isalpha():  # one word, so that "sul ponticello tremolo" loses nothing
        technique = parse_technique(technique) or technique
    explicit = {"library": labels.library, "technique": technique, "extra": labels.extra, "named_midi": labels.midi}
    if explicit := {column: value for column, value in explicit.items() if value not in (None, {})}:
        source = replace(source, explicit={**source.explicit, **explicit})
    if labels.instrument:
        source = replace(source, instrument=labels.instrument, label_source=label_source)
    if labels.midi is not None:
        source = replace(source, pitches=range(labels.midi, labels.midi + 1))
    return source
