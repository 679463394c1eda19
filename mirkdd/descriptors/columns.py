"""The columns that `describe` returns. This module imports no heavy library, because every store access needs it."""

from typing import NamedTuple

VERSION = 1
"""Incremented whenever the definition of a column changes. All sounds in a store have the same version."""

STATES = ("transient", "steady", "decay")
INTERVAL_COUNT = 7
ENVELOPE_BAND_COUNT = 34
FLATNESS_BAND_COUNT = 24


class Column(NamedTuple):
    """One stored descriptor: a float, or a list of `size` floats. The value, or an item of it, may be None."""

    name: str
    unit: str
    meaning: str
    size: int | None = None


_OCTAVE_UNIT = "octaves from 1 kHz"

FRAME_COLUMNS = (
    Column("waveform_min", "amplitude", "AudioWaveform: minimum sample of each 10 ms"),
    Column("waveform_max", "amplitude", "AudioWaveform: maximum sample of each 10 ms"),
    Column("power", "amplitude squared", "AudioPower: mean square"),
    Column(
        "spectrum_envelope_db", "dB from the note's power", "AudioSpectrumEnvelope in 34 bands", ENVELOPE_BAND_COUNT
    ),
    Column("spectrum_centroid_oct", _OCTAVE_UNIT, "AudioSpectrumCentroid: centre of the power on a log axis"),
    Column("spectrum_spread_oct", "octaves", "AudioSpectrumSpread: width of the power on a log axis"),
    Column("spectrum_flatness", "0 to 1", "AudioSpectrumFlatness in 24 bands (0 is tonal)", FLATNESS_BAND_COUNT),
    Column("harmonic_ratio", "0 to 1", "HarmonicRatio: periodic fraction of the power"),
    Column("fundamental_hz", "Hz", "AudioFundamentalFrequency of the periodic frames"),
    Column("harmonic_limit_oct", _OCTAVE_UNIT, "UpperLimitOfHarmonicity: frequency above which noise dominates"),
)
"""Descriptors that are measured frame by frame, then averaged over the note, each state and each interval."""

NOTE_COLUMNS = (
    Column("level_db", "dB from full scale", "RMS level of the note"),
    Column("spectral_centroid_hz", "Hz", "SpectralCentroid: centre of the mean power spectrum, or brightness"),
    Column("log_attack_time", "log10 s", "LogAttackTime: from the note's start to its loudest moment"),
    Column("temporal_centroid_s", "s", "TemporalCentroid: centre of the amplitude envelope, from the first sample"),
    Column("lead_in_s", "s", "Time before the envelope first exceeds 2 % of its peak, where the note starts"),
    Column("length_s", "s", "From the note's start to the last time the envelope exceeds 2 % of its peak"),
    Column("transient_s", "s", "From the note's start until its pitch is stable"),
    Column("transient_fraction", "0 to 1", "Fraction of the length in the transient state"),
    Column("steady_fraction", "0 to 1", "Fraction of the length in the quasi-steady state"),
    Column("decay_fraction", "0 to 1", "Fraction of the length in the decay state"),
    Column("peak_fraction", "0 to 1", "Position of the loudest moment within the length"),
    Column("temporal_centroid_fraction", "0 to 1", "Position of the temporal centroid within the length"),
    Column("amplitude_by_interval", "0 to 1", "Peak-normalised envelope in 7 equal intervals", INTERVAL_COUNT),
    Column("amplitude_mean", "0 to 1", "Mean of amplitude_by_interval: high if sustained, low if struck"),
    Column("spectrum_norm_db", "dB", "AudioSpectrumProjection: mean norm of the envelope in dB, at unit power"),
    Column("spectrum_direction", "ratio", "Mean AudioSpectrumProjection before the basis", ENVELOPE_BAND_COUNT),
    Column("clip_vector", "Hz, log10 share", "Centroid, bandwidth and 22 Bark ratios: means, then deviations", 48),
)

HARMONIC_COLUMNS = (
    Column("harmonic_centroid_hz", "Hz", "HarmonicSpectralCentroid: centre of the harmonics' amplitudes"),
    Column("harmonic_spread", "ratio", "HarmonicSpectralSpread: width of the harmonics over their centroid"),
    Column("harmonic_deviation", "nepers", "HarmonicSpectralDeviation: irregularity of the harmonics' amplitudes"),
    Column("harmonic_variation", "0 to 1", "HarmonicSpectralVariation: change of the harmonics between frames"),
    Column("tristimulus_1", "0 to 1", "Fraction of the harmonic power in the fundamental"),
    Column("tristimulus_2", "0 to 1", "Fraction of the harmonic power in harmonics 2 to 4"),
    Column("tristimulus_3", "0 to 1", "Fraction of the harmonic power in harmonics 5 and up"),
    Column("even_share", "0 to 1", "Fraction of the harmonic power in even harmonics"),
    Column("odd_share", "0 to 1", "Fraction of the harmonic power in odd harmonics from 3 up"),
)
"""Descriptors of the harmonics. They are None for an unpitched sound."""


def _expand_frame_column(column: Column) -> list[Column]:
    """Return the five stored columns of a frame descriptor: its mean over the note, each state and the intervals."""
    name, unit, meaning, size = column
    return [
        Column(name, unit, f"{meaning}, over the note", size),
        *(Column(f"{state}_{name}", unit, f"{name} in the {state} state", size) for state in STATES),
        Column(
            f"{name}_by_interval", unit, f"{name} in each of 7 equal intervals, in order", INTERVAL_COUNT * (size or 1)
        ),
    ]


COLUMNS = (
    *NOTE_COLUMNS,
    *HARMONIC_COLUMNS,
    *(expanded for column in FRAME_COLUMNS for expanded in _expand_frame_column(column)),
)
