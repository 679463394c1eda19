"""The separation engine: arrays in, notes and stems out. docs/engine.md describes each stage."""

lazy from mirkdd.engine.datatypes import Classifier, Knowledge, Matches, SoloNote
lazy from mirkdd.engine.dsp.passages import Passage, Passages
lazy from mirkdd.engine.dsp.spectrum import (
    BIN_COUNT,
    BIN_HZ,
    FRAME_RATE,
    HOP,
    MAX_PARTIAL_HZ,
    RATE,
    SHORT_WINDOW,
    WINDOW,
    Spectrum,
    compute_running_max,
    get_hann_window,
)
lazy from mirkdd.engine.hashes import VERSION, engine_hash, timbre_hash
lazy from mirkdd.engine.multipitch.proposals import estimate_cells, propose_notes
lazy from mirkdd.engine.multipitch.salience import LOWEST_MIDI, PITCH_COUNT, Cells
lazy from mirkdd.engine.multipitch.tracks import Tracks, concatenate_ranges, link_cells
lazy from mirkdd.engine.pipeline import classify_notes, transcribe
lazy from mirkdd.engine.settings import Settings
lazy from mirkdd.engine.solo import detect_solo_notes, measure_notes
lazy from mirkdd.engine.stems.rendering import isolate_tracks
lazy from mirkdd.engine.stems.template_fit import SourceModel
lazy from mirkdd.engine.subtraction.loop import run_loop
lazy from mirkdd.engine.timbre.partials import HARMONIC_COUNT, HARMONIC_NUMBERS, db_to_power, power_to_db
lazy from mirkdd.engine.timbre.templates import get_stage_weights
lazy from mirkdd.engine.timbre.vector import LEARNED_COLUMNS
lazy from mirkdd.engine.transcription import Transcription, isolate_notes, render

__all__ = [
    "BIN_COUNT",
    "BIN_HZ",
    "FRAME_RATE",
    "HARMONIC_COUNT",
    "HARMONIC_NUMBERS",
    "HOP",
    "LEARNED_COLUMNS",
    "LOWEST_MIDI",
    "MAX_PARTIAL_HZ",
    "PITCH_COUNT",
    "RATE",
    "SHORT_WINDOW",
    "VERSION",
    "WINDOW",
    "Cells",
    "Classifier",
    "Knowledge",
    "Matches",
    "Passage",
    "Passages",
    "Settings",
    "SoloNote",
    "SourceModel",
    "Spectrum",
    "Tracks",
    "Transcription",
    "classify_notes",
    "compute_running_max",
    "concatenate_ranges",
    "db_to_power",
    "detect_solo_notes",
    "engine_hash",
    "estimate_cells",
    "get_hann_window",
    "get_stage_weights",
    "isolate_notes",
    "isolate_tracks",
    "link_cells",
    "measure_notes",
    "power_to_db",
    "propose_notes",
    "render",
    "run_loop",
    "timbre_hash",
    "transcribe",
]
