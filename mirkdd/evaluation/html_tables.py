"""Results as HTML tables, for display in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np


def render_html_table(rows: Sequence[Mapping[str, object]]) -> str:
    """Render one or more `rows`, which all have the same keys, as an HTML table."""
    header = "".join(f"<th>{escape(name)}</th>" for name in rows[0])
    body = "".join("<tr>" + "".join(map(_render_cell, row.values())) + "</tr>" for row in rows)
    return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"


def render_confusion_table(names: Sequence[str], counts: np.ndarray) -> str:
    """Render a confusion matrix as an HTML table, with each cell shaded by its fraction of the row.

    `counts` has shape (true classes, predicted classes), both in the order of `names`.
    """
    header = "".join(f'<th style="writing-mode:vertical-rl">{escape(name)}</th>' for name in names)
    body = "".join(
        f"<tr><th>{escape(name)}</th>"
        + "".join(f'<td style="background:rgba(66,146,198,{n / max(row.sum(), 1):.2f})">{n or ""}</td>' for n in row)
        + "</tr>"
        for name, row in zip(names, counts, strict=True)
    )
    return f"<table><thead><tr><th>true \\ predicted</th>{header}</tr></thead><tbody>{body}</tbody></table>"


def _render_cell(value: object) -> str:
    if isinstance(value, float):
        text = f"{value:.3f}"
    elif isinstance(value, tuple):
        text = ", ".join(value)
    else:
        text = "" if value is None else str(value)
    return f"<td>{escape(text)}</td>"
