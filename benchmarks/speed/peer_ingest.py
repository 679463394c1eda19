"""The baseline of the `ingest` row: a loop that decodes files and averages their audioFlux descriptors."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks.speed.peer_descriptors import build_audioflux_describer

_get_describer = cache(build_audioflux_describer)


def describe_directory(directory: str) -> int:
    """Describe every Ogg and MP3 file under `directory` in two processes, and return the file count."""
    paths = [path for path in sorted(Path(directory).rglob("*")) if path.suffix in (".ogg", ".mp3")]
    with ProcessPoolExecutor(2) as pool:
        return len(list(pool.map(_describe_file, paths, chunksize=32)))


def _describe_file(path: Path) -> list[Any]:
    samples, _ = soundfile.read(path, dtype="float32", always_2d=True)
    return [np.mean(series, axis=-1) for series in _get_describer(with_pitch=True)(samples.mean(axis=1))]
