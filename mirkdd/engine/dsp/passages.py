"""Splits a recording into overlapping passages, so that memory use is bounded for any duration."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from mirkdd.audio import Recording
from mirkdd.engine.dsp.spectrum import FRAME_RATE, Spectrum, count_frames
from mirkdd.engine.dsp.tuning import sum_tuning_phasors
from mirkdd.parallel import map_in_threads
from mirkdd.progress import Progress

_MAX_PASSAGE_FRAMES = 16 * FRAME_RATE
_MAX_UNSPLIT_FRAMES = 9 * FRAME_RATE
_MARGIN_FRAMES = 30  # of context on each side
_CACHED_PASSAGE_COUNT = 40  # spectra of 8 MB each, so that a movement of ten minutes is transformed only once
_LRU_PASSAGE_COUNT = 8  # further spectra, for stages that iterate over a longer recording concurrently
_MAX_TUNING_PASSAGES = 8
_MAX_CONCURRENT_CHANNELS = 32  # summed over all threads; one thread runs even if the recording has more


@dataclass(frozen=True)
class Passage:
    """The frames `start` to `stop` (exclusive), with a `spectrum` that includes a margin on each side."""

    start: int
    stop: int
    spectrum: Spectrum


class Passages:
    """The passages of a recording, each of at most 16 s. Their spectra are computed on first access and cached.

    Attributes
    ----------
    frame_count
        The number of analysis frames in the recording.
    count
        The number of passages: 1, or an even number, which balances the load on two cores.
    """

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.frame_count = total_frames = count_frames(recording)
        self.count = 1 if total_frames <= _MAX_UNSPLIT_FRAMES else 2 * -(-total_frames // (2 * _MAX_PASSAGE_FRAMES))
        edges = np.linspace(0, total_frames, self.count + 1).astype(int).tolist()

        def compute_passage(index: int) -> Passage:
            start, stop = edges[index : index + 2]
            spectrum = Spectrum(recording, max(start - _MARGIN_FRAMES, 0), min(stop + _MARGIN_FRAMES, total_frames))
            return Passage(start, stop, spectrum)

        self._get_cached = cache(compute_passage)
        self._get_lru_cached = lru_cache(_LRU_PASSAGE_COUNT)(compute_passage)
        self._locks = [threading.Lock() for _ in range(self.count)]

    def __getitem__(self, index: int) -> Passage:
        with self._locks[index]:
            return self._get_cached(index) if index < _CACHED_PASSAGE_COUNT else self._get_lru_cached(index)

    def map[Result](
        self, function: Callable[[Passage], Result], stage: str = "", progress: Progress | None = None, step: int = 1
    ) -> Iterator[Result]:
        """Yield the result of `function` on each passage, in order.

        The passages are processed by one thread per core, or serially if ``OMP_NUM_THREADS`` is 1.

        Parameters
        ----------
        stage, progress
            `progress` is called with the name `stage` after each result.
        step
            Process only every `step`-th passage.
        """
        indices = range(0, self.count, step)
        max_threads = max(_MAX_CONCURRENT_CHANNELS // self.recording.channels, 1)
        results = map_in_threads(lambda index: function(self[index]), indices, max_threads)
        for index, result in zip(indices, results, strict=True):
            yield result
            if progress:
                progress(stage, index + 1, self.count)

    @cached_property
    def tuning(self) -> float:
        """The estimated tuning of the recording, in semitones above A = 440 Hz and within ±0.5."""
        step = -(-self.count // _MAX_TUNING_PASSAGES)
        phasors = self.map(lambda passage: sum_tuning_phasors(passage.spectrum), step=step)
        return float(np.angle(sum(phasors)) / (2 * np.pi))
