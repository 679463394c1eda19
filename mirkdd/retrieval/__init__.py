"""The algorithms of search, as functions on arrays. docs/search.md describes them; the verb is in ``query``."""

lazy from mirkdd.retrieval.chroma import compute_note_chroma, normalize_chroma
lazy from mirkdd.retrieval.events import POLYPHONIC_FAMILIES, convert_notes
lazy from mirkdd.retrieval.excerpt import read_excerpt
lazy from mirkdd.retrieval.index_entry import DTYPES, VERSION, build_index_entry, compute_column, encode_events
lazy from mirkdd.retrieval.melody import MelodySource, read_melody
lazy from mirkdd.retrieval.ranking import Hit, IndexedRun, rank_audio, rank_melody

DEFAULT_LIMIT = 10
"""Default maximum number of rows that `search` returns."""
DEFAULT_MIN_CONFIDENCE = 0.05
"""By default, `search` leaves out the rows with a lower confidence."""
MATCH_CONFIDENCE = 0.5
"""A row with at least this confidence counts as a match."""
MAX_QUERY_S = 120
"""Maximum duration of an audio query."""

__all__ = [
    "DEFAULT_LIMIT",
    "DEFAULT_MIN_CONFIDENCE",
    "DTYPES",
    "MATCH_CONFIDENCE",
    "MAX_QUERY_S",
    "POLYPHONIC_FAMILIES",
    "VERSION",
    "Hit",
    "IndexedRun",
    "MelodySource",
    "build_index_entry",
    "compute_column",
    "compute_note_chroma",
    "convert_notes",
    "encode_events",
    "normalize_chroma",
    "rank_audio",
    "rank_melody",
    "read_excerpt",
    "read_melody",
]
