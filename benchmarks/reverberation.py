"""A synthetic hall, for the benchmarks that need a known reverberation time."""

import numpy as np


def generate_reverb_tail(rng: np.random.Generator, decay_s: float, rate: int) -> np.ndarray:
    """Return the tail of a room impulse response, with unit energy and shape ``(decay_s * rate,)``.

    It decays by 60 dB in `decay_s` seconds, and faster at high frequencies.
    """
    time_s = np.arange(int(decay_s * rate), dtype=np.float32) / rate
    white_noise = rng.standard_normal(len(time_s), np.float32)
    filter_length = rate // 4000
    lowpassed_noise = np.convolve(
        rng.standard_normal(len(time_s), np.float32), np.ones(filter_length, np.float32) / filter_length, "same"
    )
    tail = (lowpassed_noise * np.exp(-6.9 * time_s / decay_s) + 0.6 * white_noise * np.exp(-11 * time_s / decay_s)) * (
        time_s > 0.003
    )
    return tail / np.linalg.norm(tail)
