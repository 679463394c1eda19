"""Write blocks of audio to float WAV files, and convert those to FLAC."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
lazy import av

from mirkdd.audio.recording import BLOCK_FRAMES, Recording
from mirkdd.errors import InputError

type Blocks = Iterable[Mapping[str, np.ndarray]]
"""Consecutive blocks of audio, each mapping track names to samples of shape (frames, channels)."""

_WRITER_THREADS = 4  # copying into the page cache is CPU-bound
_MAX_RIFF_BYTES = 2**32 - 1
_FLOAT_SUBFORMAT = bytes.fromhex("0300000000001000800000aa00389b71")
_MAX_FLAC_CHANNELS = 8
_FLAC_LAYOUTS = "mono", "stereo", "3.0", "quad", "5.0(side)", "5.1(side)", "6.1", "7.1"
"""FLAC's default layouts for 1 to 8 channels (RFC 9639, section 9.1.3)."""
_MAX_FLAC_RATE = 655_350
_FLAC_FULL_SCALE = 2**23


def build_wav_header(rate: int, channels: int, frames: int, channel_mask: int = 0) -> bytes:
    """Return the header of a 32-bit float WAV file, or of an RF64 file (EBU Tech 3306) if it exceeds 4 GB.

    libsndfile is not used, because it writes a timestamp into float files, so that the output is not reproducible.

    Parameters
    ----------
    channel_mask
        The speaker positions, as in ``WAVE_FORMAT_EXTENSIBLE``; 0 if they are unspecified.
    """
    data_size = 4 * channels * frames
    extension = struct.pack("<HI", 32, channel_mask) + _FLOAT_SUBFORMAT if channels > 2 and channel_mask else b""
    format_fields = 0xFFFE if extension else 3, channels, rate, 4 * channels * rate, 4 * channels, 32, len(extension)
    format_chunk = struct.pack("<4sIHHIIHHH", b"fmt ", 18 + len(extension), *format_fields) + extension
    chunks = format_chunk + struct.pack(
        "<4sII4sI", b"fact", 4, min(frames, _MAX_RIFF_BYTES), b"data", min(data_size, _MAX_RIFF_BYTES)
    )
    riff_size = 4 + len(chunks) + data_size
    if riff_size < _MAX_RIFF_BYTES:
        return struct.pack("<4sI4s", b"RIFF", riff_size, b"WAVE") + chunks
    ds64_chunk = struct.pack("<4sIQQQI", b"ds64", 28, riff_size + 36, data_size, frames, 0)
    return struct.pack("<4sI4s", b"RF64", _MAX_RIFF_BYTES, b"WAVE") + ds64_chunk + chunks


def _build_recording_header(recording: Recording) -> bytes:
    return build_wav_header(recording.rate, recording.channels, recording.frames, recording.channel_mask)


def write_wavs(paths: Mapping[str, Path], blocks: Blocks, recording: Recording) -> None:
    """Write each track of `blocks` to a 32-bit float WAV file.

    Parameters
    ----------
    paths
        The file of each track, by name.
    recording
        Supplies the rate, channels, channel mask and length.
    """
    with ExitStack() as stack:
        files = {name: stack.enter_context(path.open("wb")) for name, path in paths.items()}
        for file in files.values():
            file.write(_build_recording_header(recording))
        pool = stack.enter_context(ThreadPoolExecutor(_WRITER_THREADS))
        for block in blocks:
            writes = [
                pool.submit(file.write, np.ascontiguousarray(block[name], "<f4").data) for name, file in files.items()
            ]
            for write in writes:
                write.result()


def validate_flac_format(recording: Recording) -> None:
    """Raise `InputError` if FLAC does not support the channel count or the rate of `recording`."""
    if recording.channels > _MAX_FLAC_CHANNELS or recording.rate > _MAX_FLAC_RATE:
        raise InputError(
            f"{recording.name}: FLAC supports up to {_MAX_FLAC_CHANNELS} channels and {_MAX_FLAC_RATE} Hz, "
            f"got {recording.channels} channels at {recording.rate} Hz; use WAV"
        )


def convert_to_flac(paths: list[Path], recording: Recording) -> float:
    """Replace WAV files from `write_wavs` by 24-bit FLAC files, with the format of `recording`.

    Returns
    -------
    float
        The gain that was applied to all files: 1, or less if one of them would clip.
    """
    peak = max(float(np.abs(block).max()) for path in paths for block in _read_blocks(path, recording))
    gain = 1.0 if peak <= 1 else 0.99 / peak
    is_surround = recording.channels > 2 and recording.channel_mask
    layout = av.AudioLayout(hex(recording.channel_mask) if is_surround else _FLAC_LAYOUTS[recording.channels - 1])
    for path in paths:
        with av.open(f"file:{path.with_suffix('.flac')}", "w", "flac") as container:
            stream = container.add_stream("flac", recording.rate, format="s32", layout=layout)
            assert isinstance(stream, av.AudioStream)
            for block in _read_blocks(path, recording):
                quantized = np.rint(block * (gain * _FLAC_FULL_SCALE)).clip(max=_FLAC_FULL_SCALE - 1).astype(np.int32)
                frame = av.AudioFrame.from_ndarray(quantized[None] << 8, "s32", layout.name)
                frame.sample_rate = recording.rate
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        path.unlink()
    return gain


def _read_blocks(path: Path, recording: Recording) -> Iterator[np.ndarray]:
    """Yield the interleaved samples of a file from `write_wavs`, block by block."""
    with path.open("rb") as file:
        file.seek(len(_build_recording_header(recording)))
        while data := file.read(4 * recording.channels * BLOCK_FRAMES):
            yield np.frombuffer(data, "<f4")
