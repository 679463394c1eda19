"""A result table as HTML, with an audio player in each row that refers to audio. The HTML has no script."""

import base64
import io
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np
import pyarrow as pa
import soundfile

from mirkdd import audio
from mirkdd.errors import MirkddError
from mirkdd.query.clip_selection import Clip, extract_references, select_rows
from mirkdd.store import Store, open_starter
lazy from mirkdd.query.clip_audio import ClipAudio, read_clips

MAX_PREVIEW_S = 15.0
MAX_COLUMN_COUNT = 30
_MAX_CELL_LENGTH = 200
_MAX_LIST_LENGTH = 6
_PREVIEW_RATE = 32_000
_PREVIEW_PEAK = 0.7


def render_table(table: pa.Table, store: Store, row_limit: int) -> str:
    """Render the first `row_limit` rows of `table`, whose ids and paths refer to `store`.

    The work does not depend on the length of the table. A player embeds at most `MAX_PREVIEW_S` of mono MP3, at a
    normalised level. A row whose audio is unavailable has the reason in place of a player.
    """
    head = table.slice(0, row_limit)
    remarks = [f"{len(table):,} rows × {table.num_columns} columns."]
    if len(head) < len(table):
        remarks.append(f"These are the first {len(head)} rows; mirkdd.show(table, limit=N) displays more.")
    if table.num_columns > MAX_COLUMN_COUNT:
        remarks.append(f"The first {MAX_COLUMN_COUNT} columns are displayed.")
    try:
        players = _render_players(store, select_rows(store, extract_references(head)))
    except MirkddError as error:
        players = {}
        remarks.append(f"No audio: {error}.")
    names = head.column_names[:MAX_COLUMN_COUNT]
    columns = [[escape(_format_cell(value)) for value in head.column(i)] for i in range(len(names))]
    if players:
        names, columns = ["audio", *names], [[players.get(i, "") for i in range(len(head))], *columns]
    header = "".join(f"<th>{escape(name)}</th>" for name in names)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in zip(*columns, strict=True))
    # The classes keep MathJax from typesetting text between dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">'
        f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table><p>{escape(' '.join(remarks))}</p></div>"
    )


def _render_players(store: Store, clips: list[Clip | None]) -> dict[int, str]:
    """Return the HTML of a player or a remark, by row index."""
    previews = {
        row: replace(clip, end_s=min(clip.end_s or np.inf, clip.start_s + MAX_PREVIEW_S))
        for row, clip in enumerate(clips)
        if clip
    }
    if not previews:
        return {}
    rows = list(previews)
    # The starter's templates are always current, so displaying a table never has to upgrade a store.
    results = read_clips(store, list(previews.values()), knowledge_store=open_starter(), seek=True)
    return {
        rows[index]: f"<small>{escape(result)}</small>" if isinstance(result, str) else _render_player(result)
        for index, result in results
    }


def _render_player(clip: ClipAudio) -> str:
    samples = audio.resample(audio.Recording.from_array(clip.samples, clip.rate).read_mono(), clip.rate, _PREVIEW_RATE)
    buffer = io.BytesIO()
    soundfile.write(buffer, samples * (_PREVIEW_PEAK / np.abs(samples).max(initial=1e-6)), _PREVIEW_RATE, format="MP3")
    source = f"data:audio/mpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<audio controls style="height:2em;width:16em;max-width:none" src="{source}"></audio>'


def _format_cell(scalar: pa.Scalar) -> str:
    value = scalar.as_py()
    if isinstance(value, list):
        items = [_format_value(item) for item in value[:_MAX_LIST_LENGTH]]
        text = f"[{', '.join(items + ['…'] * (len(value) > _MAX_LIST_LENGTH))}]"
    else:
        text = "" if value is None else _format_value(value)
    return text if len(text) <= _MAX_CELL_LENGTH else f"{text[:_MAX_CELL_LENGTH]}…"


def _format_value(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
