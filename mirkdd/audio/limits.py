"""Limits on input audio. Each is well beyond the values of real recordings."""

from mirkdd.errors import AudioError

MIN_DURATION_S = 0.03
MAX_DURATION_S = 6 * 3600
MAX_CHANNELS = 64
MIN_RATE = 4_000
MAX_RATE = 768_000
MAX_AMPLITUDE = 1e10
"""Above the range of 32-bit integers saved as floats, and low enough that a float32 power spectrum stays finite."""
SILENCE_THRESHOLD = 2.0**-24
"""A signal that varies by no more than this, half a quantisation step of 24-bit audio, is silent."""


def check_format(name: str, rate: float, channels: int) -> None:
    """Raise `AudioError` for the source called `name` if `rate` (Hz) or the channel count is outside the limits."""
    if not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise AudioError(f"{name}: the sample rate must be an integer from {MIN_RATE} to {MAX_RATE} Hz, got {rate}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioError(f"{name}: has {channels} channels; expected 1 to {MAX_CHANNELS}")


def check_max_duration(name: str, duration_s: float) -> None:
    """Raise `AudioError` for the source called `name` if `duration_s` exceeds `MAX_DURATION_S`."""
    if duration_s > MAX_DURATION_S:
        raise AudioError(f"{name}: is longer than the limit of {MAX_DURATION_S / 3600:g} hours; process it in parts")
