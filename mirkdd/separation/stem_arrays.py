"""Stems as the arrays of `Separation.stems`: in memory, or read from their files."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from mirkdd import audio
from mirkdd.audio import Blocks


def collect_stems(stem_names: Iterable[str], blocks: Blocks, recording: audio.Recording) -> dict[str, np.ndarray]:
    """Concatenate `blocks` into one float32 array per stem, with the length and channels of `recording`."""
    stems = {name: np.empty((recording.frames, recording.channels), np.float32) for name in stem_names}
    start = 0
    for block in blocks:
        for name, samples in stems.items():
            samples[start : start + len(block[name])] = block[name]
        start += len(next(iter(block.values())))
    return {name: _squeeze_mono(samples) for name, samples in stems.items()}


class SavedStems(Mapping[str, np.ndarray]):
    """A mapping from stem names to samples, which reads the stem's file on each access."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self.paths = paths

    def __getitem__(self, name: str) -> np.ndarray:
        return _squeeze_mono(audio.load(self.paths[name]).read())

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)


def _squeeze_mono(samples: np.ndarray) -> np.ndarray:
    """Return `samples` of shape (frames, channels), or of shape (frames,) if there is one channel."""
    return samples[:, 0] if samples.shape[1] == 1 else samples
