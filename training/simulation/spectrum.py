"""The engine's spectrum of a whole scene or stem."""

import numpy as np

from mirkdd.audio import Recording
from mirkdd.engine.dsp.spectrum import RATE, Spectrum, count_frames


def compute_spectrum(samples: np.ndarray) -> Spectrum:
    """Return the spectrum of all frames of the mono `samples`, which are at the engine's rate."""
    recording = Recording.from_array(samples, RATE)
    return Spectrum(recording, 0, count_frames(recording))
