"""Decoded audio of any length with random access, and resampling."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import soxr

BLOCK_FRAMES = 2**16
"""The number of frames per block when audio is streamed."""
_MAX_IN_MEMORY_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Stream:
    """An open audio source that is read sequentially."""

    rate: int
    channels: int
    min_frames: float
    """A lower bound on the frame count, known before decoding."""
    blocks: Iterator[np.ndarray]
    """Consecutive integer or float arrays of shape (frames, channels)."""
    channel_mask: int = 0
    """See `Recording.channel_mask`."""


class Recording:
    """Float32 samples of shape (frames, channels). Beyond 128 MB they are spooled to a temporary file.

    Attributes
    ----------
    name
        Identifies the recording in error messages.
    rate
        Sample rate in Hz.
    channels, frames
        The number of channels, and of samples per channel.
    channel_mask
        The speaker positions of the channels, one bit each as in WAV; 0 if they are unknown.
    """

    def __init__(self, rate: int, channels: int, name: str = "the recording", channel_mask: int = 0) -> None:
        self.name = name
        self.rate = rate
        self.channels = channels
        self.channel_mask = channel_mask
        self.frames = 0
        self._channel_products = np.zeros((channels, channels))
        self._channel_sums = np.zeros(channels)
        self._lock = threading.Lock()
        self._spool = tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    @classmethod
    def from_array(cls, samples: np.ndarray, rate: int) -> Recording:
        """Create a recording from `samples` of shape (frames,) or (frames, channels), without validation or scaling."""
        block = samples[:, None] if samples.ndim == 1 else samples
        recording = cls(rate, block.shape[1])
        recording.append(block)
        return recording

    @property
    def duration_s(self) -> float:
        """The duration in seconds."""
        return self.frames / self.rate

    def append(self, block: np.ndarray) -> None:
        """Append samples of shape (frames, channels)."""
        block = np.ascontiguousarray(block, dtype=np.float32)
        self._spool.seek(0, os.SEEK_END)
        self._spool.write(block.data)
        self.frames += len(block)
        if self.channels > 1:
            self._channel_products += block.T @ block
            self._channel_sums += np.ones(len(block), np.float32) @ block

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Return frames `start` to `stop` (exclusive), shape (frames, channels), zero-padded outside the recording."""
        stop = self.frames if stop is None else stop
        block = np.zeros((stop - start, self.channels), np.float32)
        valid_start, valid_stop = max(start, 0), min(stop, self.frames)
        if valid_start < valid_stop:
            with self._lock:
                self._spool.seek(valid_start * self.channels * block.itemsize)
                self._spool.readinto(block[valid_start - start : valid_stop - start].data)
        return block

    def read_mono(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Return the same frames as `read`, mixed to mono with the `downmix` weights, shape (frames,)."""
        block = self.read(start, stop)
        return block[:, 0] if self.channels == 1 else block @ self.downmix

    def to_mono(self) -> Recording:
        """Return a mono copy of the recording, or the recording itself if it has one channel."""
        if self.channels == 1:
            return self
        mono_recording = Recording(self.rate, 1, self.name)
        for start in range(0, self.frames, BLOCK_FRAMES):
            mono_recording.append(self.read_mono(start, min(start + BLOCK_FRAMES, self.frames))[:, None])
        return mono_recording

    @property
    def downmix(self) -> np.ndarray:
        """The weights that average the channels, shape (channels,).

        A channel whose correlation with the loudest is below −0.5 has a negative weight, so that they do not cancel.
        """
        covariance = self._channel_products - np.outer(self._channel_sums, self._channel_sums) / max(self.frames, 1)
        power = np.abs(covariance.diagonal())
        loudest = power.argmax()
        is_inverted = covariance[loudest] < -0.5 * np.sqrt(power * power[loudest])
        return (np.where(is_inverted, -1, 1) / self.channels).astype(np.float32)


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    """Resample `samples`, shape (frames,) or (frames, channels), from `rate` to `new_rate` Hz.

    If the rates are equal, the result is `samples` itself and not a copy.
    """
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)
