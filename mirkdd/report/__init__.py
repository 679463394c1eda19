"""Rendering of a separation: ``report.html``, and a static piano roll for notebooks."""

lazy from mirkdd.report.model import Report, Stem
lazy from mirkdd.report.notebook import render_cell
lazy from mirkdd.report.preview_audio import write_recording_preview, write_stem_previews
lazy from mirkdd.report.writing import write_report

__all__ = [
    "Report",
    "Stem",
    "render_cell",
    "write_recording_preview",
    "write_report",
    "write_stem_previews",
]
