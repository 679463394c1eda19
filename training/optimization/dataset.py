"""Rows of features and targets, generated from scenes and stored on disk in shards."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mirkdd.nn import Features, Layout, SparseConvNet, sigmoid

_QUANTIZATION_SCALE = 24  # features are stored as int8, so that hours of them fit in memory
_SEQUENCE_GAP = 4096  # a difference in position that exceeds every convolution's offsets


@dataclass(frozen=True)
class Dataset:
    """Named columns of equal length. `layout` names the blocks of the column ``features``."""

    layout: Layout
    columns: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.columns["features"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    @classmethod
    def from_features(cls, features: Features, **columns: np.ndarray) -> Dataset:
        """Quantise `features` to int8, and store `columns` as float16 or int32."""
        quantized = np.clip(np.rint(features.values * _QUANTIZATION_SCALE), -127, 127).astype(np.int8)
        storage_types = {"f": np.float16, "i": np.int32}
        columns = {
            name: column.astype(storage_types.get(column.dtype.kind, column.dtype)) for name, column in columns.items()
        }
        return cls(features.layout, {"features": quantized, **columns})

    @classmethod
    def concatenate(cls, parts: Sequence[Dataset]) -> Dataset:
        """Stack the rows of datasets that have the same columns."""
        return cls(parts[0].layout, {name: np.concatenate([part[name] for part in parts]) for name in parts[0].columns})

    def select_rows(self, rows: np.ndarray | slice) -> Dataset:
        return Dataset(self.layout, {name: column[rows] for name, column in self.columns.items()})

    @property
    def features(self) -> Features:
        return Features(self["features"] * np.float32(1 / _QUANTIZATION_SCALE), self.layout)

    @property
    def position(self) -> np.ndarray:
        """The column ``position``, renumbered to ascend strictly, with a gap between rows of different scenes."""
        steps = np.diff(self["position"], prepend=self["position"][:1])
        return np.where((steps > 0) & (steps < _SEQUENCE_GAP), steps, _SEQUENCE_GAP).cumsum()

    def relabel(self, teacher: SparseConvNet) -> Dataset:
        """Return the rows with the probabilities of `teacher` as their ``truth``, which carry more than hard labels."""
        probabilities = sigmoid(teacher.compute_logits(self.features, self.position)).astype(np.float16)
        return Dataset(self.layout, {**self.columns, "truth": probabilities})

    def save(self, path: Path) -> None:
        with (staging_path := path.with_suffix(".part")).open("wb") as file:
            np.savez(file, layout=json.dumps(self.layout), allow_pickle=False, **self.columns)
        staging_path.replace(path)

    @classmethod
    def load(cls, path: Path) -> Dataset:
        with np.load(path) as archive:
            columns = dict(archive)
        return cls(tuple(map(tuple, json.loads(columns.pop("layout").item()))), columns)


def sample_batch(
    rng: np.random.Generator, shards: Sequence[Dataset], sequence_count: int, sequence_length: int
) -> Dataset:
    """Return `sequence_count` random sequences of `sequence_length` consecutive rows, concatenated."""
    chosen = (shards[i] for i in rng.integers(len(shards), size=sequence_count).tolist())
    starts = ((shard, rng.integers(max(len(shard) - sequence_length, 1))) for shard in chosen)
    return Dataset.concatenate([shard.select_rows(slice(start, start + sequence_length)) for shard, start in starts])


def write_shard(directory: Path, make_rows: Callable[[int], Mapping[str, Dataset]], seeds: Iterable[int]) -> None:
    """Write one file for each dataset that `make_rows` returns for `seeds`, unless the shard is complete."""
    if (directory / "done").exists():
        return
    directory.mkdir(parents=True, exist_ok=True)
    scenes = [make_rows(seed) for seed in seeds]
    for name in {name for scene in scenes for name in scene}:
        Dataset.concatenate([scene[name] for scene in scenes if name in scene]).save(directory / f"{name}.npz")
    (directory / "done").touch()


def read_shards(directory: Path, name: str, max_shards: int = 0) -> list[Dataset]:
    """Return the dataset `name` of the complete shards in `directory`: all, or the last `max_shards`."""
    paths = [path for path in sorted(directory.glob(f"*/{name}.npz")) if path.with_name("done").exists()]
    return [Dataset.load(path) for path in paths[-max_shards:]]
