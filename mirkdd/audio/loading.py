"""The entry point for all audio input: loads a file or an array into a validated `Recording`."""

import math
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from mirkdd.audio import limits
from mirkdd.audio.recording import BLOCK_FRAMES, Recording, Stream
from mirkdd.errors import AudioError, InputError
from mirkdd.paths import validate_path
lazy from mirkdd.audio.decoding import PRE_ROLL_S, open_stream, open_stream_at

_SILENCE_CHECK_BLOCK_FRAMES = 2**13


def load(
    source: str | Path | np.ndarray, rate: int | None = None, *, start_s: float = 0, end_s: float | None = None
) -> Recording:
    """Load a local audio file or an array. Silence is accepted; `require_sound` rejects it.

    Parameters
    ----------
    source
        A path, or an array of shape (frames,) or (frames, channels). Integers are scaled so that full scale is 1.
    rate
        Sample rate in Hz. It is required for an array, and must be None for a file.
    start_s, end_s
        The time range to load, in seconds. If `end_s` is None or past the end, the range extends to the end.

    Raises
    ------
    AudioError
        If the source is missing, empty, not audio or truncated, contains NaN, or exceeds `audio.limits`.
    InputError
        If the time range is empty or starts before 0, or `rate` is passed with a file.
    """
    if not 0 <= start_s < (math.inf if end_s is None else end_s):
        raise InputError(f"the time range from {start_s} s to {end_s} s is empty or starts before 0")
    if not isinstance(source, str | os.PathLike):
        return _read_stream("the array", _open_array(np.asarray(source), rate), start_s, end_s)
    if rate is not None:
        raise InputError(f"{source}: a file has its own sample rate; pass `rate` only with an array, got rate={rate}")
    try:
        with open_stream(validate_path(source)) as stream:
            return _read_stream(str(source), stream, start_s, end_s)
    except OSError as error:
        raise AudioError(f"{source}: cannot be read ({error.strerror})") from None


def load_excerpt(path: Path, start_s: float, end_s: float | None) -> Recording:
    """Load a time range of a file like `load`, but seek to `start_s` instead of decoding everything before it.

    The timing may be off by up to 0.1 s. If seeking fails, the file is decoded from its start.
    """
    if start_s > PRE_ROLL_S:
        with suppress(AudioError, OSError), open_stream_at(path, start_s) as (stream, offset_s):
            return _read_stream(str(path), stream, start_s - offset_s, None if end_s is None else end_s - offset_s)
    return load(path, start_s=start_s, end_s=end_s)


def require_sound(recording: Recording) -> None:
    """Raise `AudioError` if `recording` is silent or contains only a DC offset."""
    first_frame = recording.read(0, 1)
    for start in range(0, recording.frames, _SILENCE_CHECK_BLOCK_FRAMES):
        block = recording.read(start, min(start + _SILENCE_CHECK_BLOCK_FRAMES, recording.frames))
        if np.abs(block - first_frame).max() > limits.SILENCE_THRESHOLD:
            return
    raise AudioError(f"{recording.name}: is silent")


def _open_array(samples: np.ndarray, rate: int | None) -> Stream:
    """Validate the dtype, shape and rate of `samples`, and wrap them in a `Stream`."""
    if samples.dtype.kind != "f" and samples.dtype.name not in ("uint8", "int8", "int16", "int32"):
        raise AudioError(f"the array has dtype {samples.dtype}; expected floats, or integers of 8, 16 or 32 bits")
    if rate is None:
        raise AudioError("an array needs its sample rate: pass `rate`, for example rate=44100")
    if samples.ndim not in (1, 2):
        raise AudioError(f"the array has shape {samples.shape}; expected (frames,) or (frames, channels)")
    samples = samples[:, None] if samples.ndim == 1 else samples
    frames, channels = samples.shape
    if 0 < frames <= limits.MAX_CHANNELS < channels:
        raise AudioError(f"the array has shape {samples.shape}, channels first; transpose it to (frames, channels)")
    limits.check_format("the array", rate, channels)
    blocks = (samples[start : start + BLOCK_FRAMES] for start in range(0, frames, BLOCK_FRAMES))
    return Stream(int(rate), channels, frames, blocks)


def _read_stream(name: str, stream: Stream, start_s: float, end_s: float | None) -> Recording:
    """Copy a time range of `stream` into a `Recording`, validating its duration and its samples."""
    rate = stream.rate
    start = round(start_s * rate)
    stop = 2**62 if end_s is None else round(min(end_s * rate, 2**62))
    limits.check_max_duration(name, (min(stream.min_frames, stop) - start) / rate)
    recording = Recording(rate, stream.channels, name, stream.channel_mask)
    position = 0
    for block in stream.blocks:
        samples = _convert_to_float(block[max(start - position, 0) : stop - position])
        position += len(block)
        if len(samples):
            _check_sample_values(recording, samples, start)
            limits.check_max_duration(name, recording.duration_s + len(samples) / rate)
            try:
                recording.append(samples)
            except OSError as error:
                raise AudioError(
                    f"{name}: cannot write the decoded audio ({error.strerror}); set TMPDIR to a larger file system"
                ) from None
        if position >= stop:
            break
    if 0 < position <= start:
        raise AudioError(f"{name}: ends at {position / rate:.2f} s, before the start of the range, {start_s:g} s")
    if recording.duration_s < limits.MIN_DURATION_S:
        raise AudioError(f"{name}: is too short: {recording.frames} samples, under {limits.MIN_DURATION_S} s")
    return recording


def _convert_to_float(block: np.ndarray) -> np.ndarray:
    """Scale integer samples to the range −1 to 1, and widen float16 to float32."""
    if block.dtype.kind == "f":
        return block.astype(np.float32) if block.dtype.itemsize < 4 else block
    scaled = np.multiply(block, 2.0 ** (1 - 8 * block.dtype.itemsize), dtype=np.float32)
    return scaled - 1 if block.dtype.kind == "u" else scaled


def _check_sample_values(recording: Recording, block: np.ndarray, start: int) -> None:
    """Reject NaN and out-of-range values in the next `block` of a recording that begins at source frame `start`."""
    if block.min() > -limits.MAX_AMPLITUDE and block.max() < limits.MAX_AMPLITUDE:
        return
    frame, channel = np.argwhere(~(np.abs(block) < limits.MAX_AMPLITUDE))[0]
    value = "NaN" if np.isnan(block[frame, channel]) else f"{block[frame, channel]:g}"
    time_s = (start + recording.frames + frame) / recording.rate
    raise AudioError(f"{recording.name}: contains a sample that is {value} at {time_s:.2f} s; export it again")
