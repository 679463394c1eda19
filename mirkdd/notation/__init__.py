"""Convert performed notes to notation: quantisation, spelling, voices and staves, independent of any file format."""

lazy from mirkdd.notation.grid import TICKS_PER_QUARTER, Grid, get_beat_ticks, get_missing_ticks
lazy from mirkdd.notation.layout import NotatedPart, Pitch, StaffBar, Symbol, lay_out_part
lazy from mirkdd.notation.spelling import get_alteration, get_written_octave

__all__ = [
    "TICKS_PER_QUARTER",
    "Grid",
    "NotatedPart",
    "Pitch",
    "StaffBar",
    "Symbol",
    "get_alteration",
    "get_beat_ticks",
    "get_missing_ticks",
    "get_written_octave",
    "lay_out_part",
]
