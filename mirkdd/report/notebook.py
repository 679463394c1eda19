"""The notebook representation of a separation: a static piano roll above the summary, with no script."""

from collections.abc import Sequence
from html import escape

from mirkdd.notes import Note
from mirkdd.pitch import midi_to_note_name
from mirkdd.report.page_data import COLORS

_WIDTH, _HEIGHT = 800, 220


def render_cell(notes: Sequence[Note], start_s: float, duration_s: float, summary: str) -> str:
    """Render a separation as the HTML of a notebook cell.

    Parameters
    ----------
    notes
        The notes to draw.
    start_s, duration_s
        The time range of the horizontal axis, in seconds.
    summary
        Plain text to show below the legend.

    Returns
    -------
    str
        An HTML fragment with an SVG piano roll, a legend and `summary`.
    """
    instruments = dict.fromkeys(note.instrument for note in sorted(notes, key=lambda note: note.player))
    colors = {name: COLORS[index % len(COLORS)] for index, name in enumerate(instruments)}
    max_pitch = max((note.midi for note in notes), default=0) + 1
    row_height = _HEIGHT / max(max_pitch - min((note.midi for note in notes), default=0) + 2, 24)
    pixels_per_s = _WIDTH / duration_s
    rectangles = "".join(
        f'<rect x="{(note.onset_s - start_s) * pixels_per_s:.1f}" y="{(max_pitch - note.midi) * row_height:.1f}" '
        f'width="{max((note.offset_s - note.onset_s) * pixels_per_s - 0.5, 0.3):.1f}" height="{row_height:.1f}" '
        f'fill="{colors[note.instrument]}">'
        f"<title>{escape(note.instrument)} {midi_to_note_name(note.midi)}, {note.onset_s:.2f} s</title></rect>"
        for note in notes
    )
    legend = " ".join(f'<span style="color:{color}">■</span> {escape(name)}' for name, color in colors.items())
    return (
        f'<div><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Piano roll" '
        f'style="max-width:{_WIDTH}px;border:1px solid #8886">{rectangles}</svg>'
        f"<p>{legend}</p><pre>{escape(summary)}</pre></div>"
    )
