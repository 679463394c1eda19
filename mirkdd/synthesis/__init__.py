"""Synthetic music with known notes and stems, rendered from single-note samples, for training and validation."""

lazy from mirkdd.synthesis.extraction import ExtractedNotes, extract_notes
lazy from mirkdd.synthesis.samples import Sample, prepare_sample, resynthesize_sample
lazy from mirkdd.synthesis.scenes import Scene, make_chords, make_scene

__all__ = [
    "ExtractedNotes",
    "Sample",
    "Scene",
    "extract_notes",
    "make_chords",
    "make_scene",
    "prepare_sample",
    "resynthesize_sample",
]
