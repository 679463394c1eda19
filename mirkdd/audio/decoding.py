"""Decoding of audio files into blocks of samples, with FFmpeg (PyAV)."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import av
import numpy as np

from mirkdd.audio import limits
from mirkdd.audio.declared_size import check_declared_size
from mirkdd.audio.recording import BLOCK_FRAMES, Stream
from mirkdd.errors import AudioError

PRE_ROLL_S = 1.0
"""After a seek, a lossy codec must decode this much audio before its output is valid."""
_CONTAINER_OPTIONS = {
    # Allow only self-contained formats: a playlist would make FFmpeg open other files or network addresses.
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,flac,matroska,mov,mp3,ogg,w64,wav,wv",
    "protocol_whitelist": "file",
    # Otherwise FFmpeg probes each 16-bit WAV for an embedded DTS stream, which takes longer than decoding it.
    "max_probe_packets": "1",
}
_EXACT_DURATION_FORMATS = {"aiff", "ape", "flac", "mov", "wv"}
"""Containers whose header declares the exact duration. For the others FFmpeg may estimate it from the file size."""
_MAX_DURATION_OVERESTIMATE = 10
"""The largest factor by which such an estimate can be too high: the ratio of MP3's highest to lowest bit rate."""
_MAX_CODEC_PADDING_FRAMES = 4096
_MIN_GAP_S = 0.1
"""A video's audio has a gap where its timestamps jump ahead by more than this. Less may be rounding or drift."""
_SPEAKER_NAMES = [
    "FL",
    "FR",
    "FC",
    "LFE",
    "BL",
    "BR",
    "FLC",
    "FRC",
    "BC",
    "SL",
    "SR",
    "TC",
    "TFL",
    "TFC",
    "TFR",
    "TBL",
    "TBC",
    "TBR",
]
"""FFmpeg's names for the bits of WAV's channel mask."""


@contextmanager
def open_container(path: Path) -> Iterator[tuple[av.container.InputContainer, av.AudioStream]]:
    """Open a local file, and yield its container and main audio stream. Raise `AudioError` if it has none."""
    if not path.is_file():
        raise AudioError(f"{path}: {'is not a regular file' if path.exists() else 'no such file'}")
    if not path.stat().st_size:
        raise AudioError(f"{path}: the file is empty")
    try:
        container = av.open(f"file:{path.absolute()}", "r", container_options=_CONTAINER_OPTIONS)
    except av.FFmpegError:
        check_declared_size(path)
        raise AudioError(f"{path}: is not audio in a supported format, or its header is damaged") from None
    with container:
        stream = container.streams.best("audio")
        if not isinstance(stream, av.AudioStream) or stream.codec_context is None or not stream.codec_context.rate:
            raise AudioError(f"{path}: is not audio: it contains no decodable audio stream")
        limits.check_format(str(path), stream.codec_context.rate, stream.codec_context.channels)
        yield container, stream


@contextmanager
def open_stream(path: Path) -> Iterator[Stream]:
    """Open a local file, and yield its main audio stream.

    Raises
    ------
    AudioError
        If the file is missing or is not audio. Corrupt or truncated data raises it later, from `Stream.blocks`.
    """
    with open_container(path) as (container, stream):
        codec = stream.codec_context
        if codec.name == "flac":
            codec.options = {"err_detect": "crccheck+explode"}
        declared_frames = round((stream.duration or 0) * (stream.time_base or 0) * codec.rate)
        format_name = container.format.name.split(",")[0]
        # An MP3 with a non-zero start time has an encoder header, which also declares the frame count.
        is_exact = format_name in _EXACT_DURATION_FORMATS or (format_name == "mp3" and bool(stream.start_time))
        is_bit_rate_estimate = format_name in ("aac", "mp3") and not is_exact
        min_frames = declared_frames / _MAX_DURATION_OVERESTIMATE if is_bit_rate_estimate else declared_frames
        frames = _decode_frames(path, container, stream)
        expected_frames = declared_frames if is_exact else 0
        blocks = _assemble_blocks(path, frames, codec, expected_frames, _get_video_start_s(container))
        yield Stream(codec.rate, codec.channels, min_frames, blocks, _get_channel_mask(codec.layout))


@contextmanager
def open_stream_at(path: Path, start_s: float) -> Iterator[tuple[Stream, float]]:
    """Seek to shortly before `start_s`, and yield the audio stream from there and its start time in seconds.

    The start time comes from the file's timestamps, which in WebM and WMA may be off by one codec frame.

    Raises
    ------
    AudioError
        As `open_stream` does, or if seeking fails or arrives after `start_s`.
    """
    with open_container(path) as (container, stream):
        codec, time_base = stream.codec_context, stream.time_base or 1
        origin_s = float((stream.start_time or 0) * time_base)
        if (video_start_s := _get_video_start_s(container)) is not None:
            origin_s = min(origin_s, video_start_s)
        try:
            container.seek(int((origin_s + start_s - PRE_ROLL_S) / time_base), stream=stream)
        except av.FFmpegError as error:
            raise AudioError(f"{path}: cannot seek to {start_s:g} s ({error.strerror})") from None
        frames = _decode_frames(path, container, stream)
        first_frame = next(frames, None)
        if first_frame is None or first_frame.time is None or first_frame.time - origin_s > start_s:
            raise AudioError(f"{path}: has no audio with a timestamp at {start_s:g} s")
        offset_s = first_frame.time - origin_s
        blocks = _assemble_blocks(path, chain([first_frame], frames), codec, expected_frames=0, origin_s=None)
        yield Stream(codec.rate, codec.channels, 0, blocks, _get_channel_mask(codec.layout)), offset_s


def _get_video_start_s(container: av.container.InputContainer) -> float | None:
    """Return the timestamp of the first video frame, or None if there is no video. Cover art is not video."""
    for video in container.streams.video:
        if not video.disposition & av.stream.Disposition.attached_pic:
            return float((video.start_time or 0) * (video.time_base or 0))
    return None


def _get_channel_mask(layout: av.AudioLayout) -> int:
    """Return the WAV channel mask, or 0 if the speakers are unspecified or in an order that a mask cannot express."""
    names = [channel.name for channel in layout.channels]
    bits = [bit for bit, name in enumerate(_SPEAKER_NAMES) if name in names]
    return sum(1 << bit for bit in bits) if names == [_SPEAKER_NAMES[bit] for bit in bits] else 0


def _decode_frames(
    path: Path, container: av.container.InputContainer, stream: av.AudioStream
) -> Iterator[av.AudioFrame]:
    """Yield the decoded codec frames. A few invalid packets are skipped, because tags and padding appear as such."""
    expected_format = stream.codec_context.rate, stream.codec_context.channels
    packet_count = failure_count = 0
    try:
        for packet in container.demux(stream):
            packet_count += 1
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                failure_count += 1
                continue
            for frame in frames:
                if (frame.sample_rate, frame.layout.nb_channels) != expected_format:
                    raise AudioError(f"{path}: changes its sample rate or channels mid-stream; convert it to WAV first")
                yield frame
    except av.FFmpegError as error:
        raise AudioError(f"{path}: is damaged or cut short ({error.strerror})") from None
    check_declared_size(path)
    if failure_count > 2 + packet_count / 100:
        raise AudioError(f"{path}: is damaged: {failure_count} of its {packet_count} packets cannot be decoded")


def _assemble_blocks(
    path: Path,
    frames: Iterator[av.AudioFrame],
    codec: av.AudioCodecContext,
    expected_frames: int,
    origin_s: float | None,
) -> Iterator[np.ndarray]:
    """Concatenate codec frames into blocks of shape (frames, channels).

    Parameters
    ----------
    expected_frames
        The exact length that the header declares, or 0. Codec padding beyond it is trimmed, and a shorter stream
        raises `AudioError`.
    origin_s
        The start time of the video, or None to ignore timestamps. A video's audio is aligned to its timestamps, with
        silence inserted for a delay or a gap. Time 0 is `origin_s` or the first audio timestamp, whichever is earlier.
    """
    fifo, rate = av.AudioFifo(), codec.rate
    position = delay_frames = 0
    for frame in frames:
        gap_frames = 0
        if origin_s is not None and frame.time is not None:
            origin_s = origin_s if position else min(origin_s, frame.time)
            drift_frames = round((frame.time - origin_s) * rate) - position
            gap_frames = drift_frames if drift_frames > _MIN_GAP_S * rate or not position else 0
        if fifo.samples >= (1 if gap_frames else BLOCK_FRAMES):
            yield _drain_fifo(fifo)
        if gap_frames:
            limits.check_max_duration(str(path), gap_frames / rate)
            for start in range(0, gap_frames, BLOCK_FRAMES):
                yield np.zeros((min(gap_frames - start, BLOCK_FRAMES), codec.channels), np.float32)
        delay_frames = delay_frames if position else gap_frames
        position += gap_frames + frame.samples
        frame.pts = None
        fifo.write(frame)
    excess_frames = position - delay_frames - expected_frames
    max_missing_frames = 0 if codec.name == "flac" else _MAX_CODEC_PADDING_FRAMES + expected_frames / 100
    if -excess_frames > max_missing_frames:
        decoded_s, expected_s = (position - delay_frames) / rate, expected_frames / rate
        raise AudioError(f"{path}: is cut short or damaged: {decoded_s:.2f} of {expected_s:.2f} s can be decoded")
    if fifo.samples:
        block = _drain_fifo(fifo)
        yield block[:-excess_frames] if expected_frames and 0 < excess_frames < _MAX_CODEC_PADDING_FRAMES else block


def _drain_fifo(fifo: av.AudioFifo) -> np.ndarray:
    """Remove all samples from a non-empty `fifo`, and return them with shape (frames, channels)."""
    frame = fifo.read()
    assert frame is not None
    if frame.format.name == "s64":  # PyAV's `to_ndarray` does not support this format
        sample_count = frame.samples * frame.layout.nb_channels
        return np.frombuffer(memoryview(frame.planes[0]), np.int64, sample_count).reshape(frame.samples, -1)
    samples = frame.to_ndarray()
    return samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
