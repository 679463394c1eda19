"""Time stretching: change the speed of audio without changing its pitch.

The binding of Signalsmith Stretch takes whole arrays, so the audio is processed in segments, which bounds the memory.
It holds the GIL, so segments are processed in parallel by processes rather than by threads.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import groupby

import numpy as np
lazy from python_stretch import Signalsmith

from mirkdd.audio.recording import Recording
from mirkdd.audio.writing import Blocks
from mirkdd.parallel import count_usable_cores, map_in_workers

_SEGMENT_S = 30
_CONTEXT_S = 0.5  # stretched on both sides of a segment and then discarded, since the stretcher needs a warm-up
_OVERLAP_S = 3  # two segments are crossfaded at the quietest point of their overlap
_FADE_S = 0.02
_MIN_PARALLEL_DURATION_S = 20  # a shorter recording is stretched in about the start-up time of the processes
_MAX_PARALLEL_SAMPLES_PER_S = 2 * 96_000  # above this, the queued segments would need too much memory

type _Segment = tuple[int, str, np.ndarray]
"""The index of the first frame, the name of the track, and the samples."""


def get_stretched_format(recording: Recording, speed: float) -> Recording:
    """Return a recording without samples that has the rate, channels and length of `recording` at `speed`."""
    stretched_format = Recording(recording.rate, recording.channels, recording.name, recording.channel_mask)
    stretched_format.frames = round(recording.frames / speed)
    return stretched_format


def stretch_blocks(blocks: Blocks, recording: Recording, speed: float) -> Blocks:
    """Yield `blocks` at another speed and the same pitch.

    Parameters
    ----------
    recording
        Supplies the rate, channels and length of the tracks in `blocks`.
    speed
        The playback speed. The output has ``round(recording.frames / speed)`` frames, whatever the input's block sizes.
    """
    rate, output_frames = recording.rate, 0
    segment_frames, context_frames, overlap_frames = (
        round(seconds * rate) for seconds in (_SEGMENT_S, _CONTEXT_S, _OVERLAP_S)
    )
    tails: dict[str, np.ndarray] = {}
    windows = _split_segments(blocks, segment_frames, context_frames, overlap_frames + context_frames)
    segments = ((start, name, samples) for start, window in windows for name, samples in window.items())
    is_parallel = (
        recording.duration_s >= _MIN_PARALLEL_DURATION_S and rate * recording.channels <= _MAX_PARALLEL_SAMPLES_PER_S
    )
    with closing(
        map_in_workers(
            partial(_stretch_segment, rate, speed), segments, workers=count_usable_cores() if is_parallel else 1
        )
    ) as stretched_segments:
        for start, tracks in groupby(stretched_segments, lambda segment: segment[0]):
            length, block = round(min(start + segment_frames, recording.frames) / speed) - output_frames, {}
            for _, name, samples in tracks:
                stretched = samples[round(context_frames / speed) :]
                if name in tails:
                    tail_frames = min(length, int(overlap_frames / speed) - 1)
                    _crossfade(tails[name][:tail_frames], stretched, round(_FADE_S * rate))
                block[name], tails[name] = stretched[:length], stretched[length:].copy()
            output_frames += length
            yield block


def _split_segments(
    blocks: Blocks, length: int, left_context: int, right_context: int
) -> Iterator[tuple[int, Mapping[str, np.ndarray]]]:
    """Yield each segment's first frame index and its samples with context, zero-padded beyond the ends."""
    buffers: dict[str, list[np.ndarray]] = {}
    start, buffered_frames = 0, 0

    def flush(min_frames: int) -> Iterator[tuple[int, Mapping[str, np.ndarray]]]:
        nonlocal start, buffered_frames
        while buffered_frames >= min_frames:
            concatenated = {name: np.concatenate(arrays) for name, arrays in buffers.items()}
            padding = ((0, max(right_context + min(length, buffered_frames) - buffered_frames, 0)), (0, 0))
            padded_length = left_context + length + right_context
            yield start, {name: np.pad(samples[:padded_length], padding) for name, samples in concatenated.items()}
            buffers.update({name: [samples[length:]] for name, samples in concatenated.items()})
            start, buffered_frames = start + length, buffered_frames - length

    for block in blocks:
        for name, samples in block.items():
            buffers.setdefault(name, [np.zeros((left_context, samples.shape[1]), np.float32)]).append(samples)
        buffered_frames += len(samples)
        yield from flush(length + right_context)
    yield from flush(1)


def _stretch_segment(rate: int, speed: float, segment: _Segment) -> _Segment:
    """Stretch the channels in pairs, which preserves a stereo image. The binding documents at most two channels."""
    (start, name, samples), pairs = segment, []
    for first_channel in range(0, samples.shape[1], 2):
        pair = np.ascontiguousarray(samples[:, first_channel : first_channel + 2].T, np.float32)
        stretcher = Signalsmith.Stretch(0)  # the seed
        stretcher.preset(len(pair), rate)
        stretcher.timeFactor = speed
        pairs.append(stretcher.process(pair))
    return start, name, np.concatenate(pairs).T


def _crossfade(tail: np.ndarray, head: np.ndarray, fade_frames: int) -> None:
    """Crossfade in place from `tail` to `head`, which have the same audio in different phases, where it is quietest."""
    if not (window_count := len(tail) // fade_frames):
        head[: len(tail)] = tail
        return
    start = fade_frames * int(
        np.square(tail[: window_count * fade_frames]).reshape(window_count, -1).sum(axis=1).argmin()
    )
    angle = np.linspace(0, np.pi / 2, fade_frames, dtype=np.float32)[:, None]
    head[start : start + fade_frames] = tail[start : start + fade_frames] * np.cos(angle) + head[
        start : start + fade_frames
    ] * np.sin(angle)
    head[:start] = tail[:start]
