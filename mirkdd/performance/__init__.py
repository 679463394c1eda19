"""How notes were played: intonation, vibrato and timing, and their contours. See docs/performance.md."""

lazy from mirkdd.performance.measurement import measure_performance
lazy from mirkdd.performance.results import Contour, Expression, Performance
lazy from mirkdd.performance.tempo import build_bar_rows, build_beat_rows
lazy from mirkdd.performance.tracing import ContourTracer

__all__ = [
    "Contour",
    "ContourTracer",
    "Expression",
    "Performance",
    "build_bar_rows",
    "build_beat_rows",
    "measure_performance",
]
