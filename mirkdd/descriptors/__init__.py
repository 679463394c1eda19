"""MPEG-7 and related descriptors of a sound, as functions on arrays.

The functions are imported lazily, so that reading `COLUMNS` does not import NumPy.
"""

lazy from mirkdd.descriptors.basis import spectrum_basis, spectrum_projection
lazy from mirkdd.descriptors.clip import clip_vector
lazy from mirkdd.descriptors.columns import COLUMNS, VERSION
lazy from mirkdd.descriptors.features import FEATURE_COLUMNS, feature_matrix
lazy from mirkdd.descriptors.framing import compute_fft, pad_to_length, prepare_mono_signal, prepare_signal
lazy from mirkdd.descriptors.note import describe, measure_note, note_f0
lazy from mirkdd.descriptors.series import frame_series, spectrum_series
lazy from mirkdd.descriptors.temporal import amplitude_envelope

__all__ = [
    "COLUMNS",
    "FEATURE_COLUMNS",
    "VERSION",
    "amplitude_envelope",
    "clip_vector",
    "compute_fft",
    "describe",
    "feature_matrix",
    "frame_series",
    "measure_note",
    "note_f0",
    "pad_to_length",
    "prepare_mono_signal",
    "prepare_signal",
    "spectrum_basis",
    "spectrum_projection",
    "spectrum_series",
]
