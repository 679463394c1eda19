"""The set of descriptors nearest to ours that each peer offers, written the way that is fastest for it.

Every 10 ms, from a 2048-point spectrum: power, 34 bands, centroid, spread and flatness. With `with_pitch`, also the
fundamental and its confidence. Each function sets up once, and returns a function of a note's mono float32
samples at 44.1 kHz.
"""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.speed.harness import time_warm_calls

RATE = 44_100
_HOP = 441
_FFT_SIZE = 2048
_EDGES_HZ = np.concatenate([[0], 62.5 * 2 ** (np.arange(33) / 4), [RATE / 2]])
_FREQUENCIES_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / RATE).astype(np.float32)
_BANDS = ((_EDGES_HZ[:-1, None] <= _FREQUENCIES_HZ) & (_EDGES_HZ[1:, None] > _FREQUENCIES_HZ)).astype(np.float32)

Describer = Callable[[np.ndarray], list[Any]]


def build_audioflux_describer(with_pitch: bool) -> Describer:
    import audioflux as af
    from audioflux.type import SpectralDataType, WindowType

    transform = af.BFT(
        len(_FREQUENCIES_HZ), 11, RATE, window_type=WindowType.HAMM, slide_length=_HOP, data_type=SpectralDataType.POWER
    )
    spectral = af.Spectral(len(_FREQUENCIES_HZ), _FREQUENCIES_HZ)
    yin = af.PitchYIN(RATE, high_fre=4200, radix2_exp=11, slide_length=_HOP, auto_length=_FFT_SIZE // 2)

    def describe(samples: np.ndarray) -> list[Any]:
        power = transform.bft(samples, result_type=1)
        spectral.set_time_length(power.shape[-1])
        values = [spectral.energy(power), spectral.centroid(power), spectral.spread(power), spectral.flatness(power)]
        return [*values, _BANDS @ power, yin.pitch(samples) if with_pitch else None]

    return describe


def build_essentia_describer(with_pitch: bool) -> Describer:
    import essentia.standard as es

    window, spectrum = (
        es.Windowing(type="hamming", size=1324, zeroPadding=_FFT_SIZE - 1324),
        es.Spectrum(size=_FFT_SIZE),
    )
    algorithms = [
        es.Energy(),
        es.FrequencyBands(frequencyBands=_EDGES_HZ.tolist()),
        es.Centroid(range=RATE / 2),
        es.CentralMoments(range=RATE / 2),
        es.Flatness(),
        *([es.PitchYinFFT(frameSize=_FFT_SIZE)] if with_pitch else []),
    ]

    def describe(samples: np.ndarray) -> list[Any]:
        spectra = (spectrum(window(frame)) for frame in es.FrameGenerator(samples, 1324, _HOP, startFromZero=True))
        return [[algorithm(magnitude) for algorithm in algorithms] for magnitude in spectra]

    return describe


def build_librosa_describer(with_pitch: bool) -> Describer:
    from librosa import feature, stft, yin

    def describe(samples: np.ndarray) -> list[Any]:
        power = np.abs(stft(samples, n_fft=_FFT_SIZE, hop_length=_HOP, win_length=1323, window="hamming")) ** 2
        centroid = feature.spectral_centroid(S=power, sr=RATE)
        spread = feature.spectral_bandwidth(S=power, sr=RATE, centroid=centroid)
        values = [power.sum(axis=0), centroid, spread, feature.spectral_flatness(S=power, power=1), _BANDS @ power]
        return [*values, yin(samples, fmin=44, fmax=4200, sr=RATE, hop_length=_HOP) if with_pitch else None]

    return describe


def time_peer(name: str, notes_path: str) -> list[float]:
    """Return the seconds per note of the peer `name`, without pitch and with pitch."""
    build = {
        "audioflux": build_audioflux_describer,
        "essentia": build_essentia_describer,
        "librosa": build_librosa_describer,
    }[name]
    return [time_per_note(build(with_pitch), notes_path) for with_pitch in (False, True)]


def time_per_note(describe: Callable[[np.ndarray], Any], notes_path: str) -> float:
    """Return the mean warm time in seconds of `describe` over the rows of the .npy file `notes_path`."""
    return statistics.mean(time_warm_calls(partial(describe, note), repeats=3) for note in np.load(notes_path))
