"""The preview audio that the report plays.

A page on ``file:`` may load an adjacent script but may not read an audio file, and separate audio elements are not
sample-synchronous. The stems are therefore encoded into scripts of `CHUNK_S` seconds each, which the page loads on
demand. Each script contains one mono FLAC stream, in which the stems are concatenated.
"""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import soundfile
import soxr

from mirkdd.audio import Recording
from mirkdd.parallel import map_in_threads

PREVIEW_DIRECTORY = "report_files"
CHUNK_S = 5

_QUANTIZATION_LEVELS = 2**13
"""Between zero and a chunk's peak. The quantisation noise is 89 dB below the peak, and the files stay small."""
_BLOCK_SAMPLES = 2**21  # several chunks, so that they can be encoded in parallel

type Block = Mapping[str, np.ndarray]


def get_preview_rate(sample_rate: int) -> int:
    """Return the preview's sample rate in Hz. Decimation by 2 takes half the time of any other resampling ratio."""
    return 22_050 if sample_rate % 11_025 == 0 else 24_000


def write_stem_previews(blocks: Iterable[Block], recording: Recording, directory: Path) -> Iterator[Block]:
    """Write the preview audio of the stems while passing their blocks through.

    Parameters
    ----------
    blocks
        Consecutive blocks, each mapping stem names to samples of shape (frames, channels).
    recording
        Supplies the sample rate and the downmix weights.
    directory
        The parent of `PREVIEW_DIRECTORY`.

    Yields
    ------
    Block
        Each of `blocks`, unchanged. The preview is complete once the iterator is exhausted.
    """
    writer = _ChunkWriter(directory / PREVIEW_DIRECTORY, recording)
    for block in blocks:
        writer.write(list(block.values()))
        yield block
    writer.flush()


def write_recording_preview(recording: Recording, directory: Path) -> None:
    """Write `recording` itself as the preview audio, for a result without stems.

    Parameters
    ----------
    recording
        The audio, which is read block by block.
    directory
        The parent of `PREVIEW_DIRECTORY`.
    """
    writer = _ChunkWriter(directory / PREVIEW_DIRECTORY, recording)
    block_frames = _BLOCK_SAMPLES // recording.channels
    for start in range(0, recording.frames, block_frames):
        writer.write([recording.read(start, min(start + block_frames, recording.frames))])
    writer.flush()


class _ChunkWriter:
    """Downmixes and resamples consecutive blocks of several tracks, and encodes them as chunks on all cores."""

    def __init__(self, directory: Path, recording: Recording) -> None:
        directory.mkdir(exist_ok=True)
        self._directory, self._downmix = directory, recording.downmix
        self._input_rate, self._output_rate = recording.rate, get_preview_rate(recording.rate)
        self._resamplers: list[soxr.ResampleStream] = []
        self._buffer = np.zeros((0, 0), np.float32)
        self._chunk_count = 0

    def write(self, tracks: list[np.ndarray], *, is_last: bool = False) -> None:
        """Append `tracks`, each of shape (frames, channels), and write the chunks that are complete."""
        if not self._resamplers:
            rates = self._input_rate, self._output_rate
            self._resamplers = [soxr.ResampleStream(*rates, 1, quality="MQ") for _ in tracks]
            self._buffer = np.zeros((len(tracks), 0), np.float32)

        def resample_track(index: int) -> np.ndarray:
            mono = tracks[index] @ self._downmix if len(self._downmix) > 1 else tracks[index][:, 0]
            return self._resamplers[index].resample_chunk(np.ascontiguousarray(mono, np.float32), is_last)

        buffer = np.hstack([self._buffer, list(map_in_threads(resample_track, range(len(tracks))))])
        chunk_frames = CHUNK_S * self._output_rate
        starts = range(0, buffer.shape[1] - (0 if is_last else chunk_frames - 1), chunk_frames)
        for script in map_in_threads(self._encode_chunk, [buffer[:, start : start + chunk_frames] for start in starts]):
            (self._directory / f"{self._chunk_count}.js").write_bytes(script)
            self._chunk_count += 1
        self._buffer = buffer[:, len(starts) * chunk_frames :]

    def flush(self) -> None:
        """Drain the resamplers and write the final, partial chunk."""
        self.write([np.zeros((0, len(self._downmix)), np.float32) for _ in self._resamplers], is_last=True)

    def _encode_chunk(self, chunk: np.ndarray) -> bytes:
        step_size = max(float(np.abs(chunk).max()), 1e-12) / _QUANTIZATION_LEVELS
        flac, quantized = io.BytesIO(), np.rint(chunk / step_size).astype(np.int16).ravel()
        soundfile.write(flac, quantized, self._output_rate, format="FLAC", compression_level=0)
        # The browser decodes the integer 2**15 as 1.0, and the page multiplies the decoded samples by `gain`.
        template = b'document.currentScript.chunk = {gain: %.9g, flac: "%b"};\n'
        return template % (step_size * 2**15, base64.b64encode(flac.getbuffer()))
