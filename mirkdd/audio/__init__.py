"""Finding, decoding and loading audio."""

lazy from mirkdd.audio.decoding import open_stream
lazy from mirkdd.audio.file_search import AUDIO_SUFFIXES, find_files
lazy from mirkdd.audio.limits import MIN_DURATION_S, SILENCE_THRESHOLD
lazy from mirkdd.audio.loading import load, load_excerpt, require_sound
lazy from mirkdd.audio.recording import Recording, resample
lazy from mirkdd.audio.tags import read_tags
lazy from mirkdd.audio.time_stretching import get_stretched_format, stretch_blocks
lazy from mirkdd.audio.writing import Blocks, convert_to_flac, validate_flac_format, write_wavs

__all__ = [
    "AUDIO_SUFFIXES",
    "MIN_DURATION_S",
    "SILENCE_THRESHOLD",
    "Blocks",
    "Recording",
    "convert_to_flac",
    "find_files",
    "get_stretched_format",
    "load",
    "load_excerpt",
    "open_stream",
    "read_tags",
    "require_sound",
    "resample",
    "stretch_blocks",
    "validate_flac_format",
    "write_wavs",
]
