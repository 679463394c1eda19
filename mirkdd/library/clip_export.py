"""Writing sounds, separated notes and passages as WAV files with a manifest."""

import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path, PureWindowsPath
from typing import Any

import pyarrow as pa

from mirkdd.errors import InputError
from mirkdd.library.clip_rows import load_rows
from mirkdd.library.samples import sanitize_name
from mirkdd.library.wav import write_wav
from mirkdd.pitch import midi_to_note_name
from mirkdd.progress import Progress
from mirkdd.query import Clip, extract_references, read_clips, select_rows, select_sounds
from mirkdd.store import Store
from mirkdd.tables import write_table

MANIFEST_NAME = "clips.csv"
_CLIP_COLUMNS = ("kind", "instrument", "midi", "player_name", "sound_id", "run_id", "step")
_MANIFEST_COLUMNS = ("path", *_CLIP_COLUMNS, "original", "original_start_s", "original_end_s")
_REPLACED_COLUMNS = {*_MANIFEST_COLUMNS, "id", "start_s", "end_s", "onset_s", "offset_s"}
_NEGATIVE_NUMBER_PATTERN = re.compile(r"-(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-][0-9]+)?")


@dataclass(frozen=True)
class ClipPlan:
    """What an export will write."""

    clips: dict[int, Clip]
    """By row index. The number in a file's name is that index plus 1."""
    rows: pa.Table | None
    """The rows that the clips came from, whose scalar columns are copied to the manifest."""
    skipped: tuple[str, ...]
    """A line for each reason why selected sounds never had audio, with their count."""


def plan_clips(store: Store, where: str | None, rows: Any) -> ClipPlan:
    """Select the clips by the SQL condition `where` or by result `rows`; with neither, all the user's sounds.

    Raises
    ------
    InputError
        If both are given, or if nothing that is selected can have audio.
    """
    if rows is not None and where is not None:
        raise InputError("give either where (--where) or rows (--rows), not both")
    table = None if rows is None else load_rows(rows)
    if table is None:
        selected: list[Clip | None] = [*select_sounds(store, "origin <> 'starter'" if where is None else where)]
    else:
        selected = select_rows(store, extract_references(table))
        if not any(selected):
            raise InputError("the rows refer to no audio: they need sound_id, run_id and step, or path")
    if not selected:
        raise InputError(
            f"no sound meets the condition {where!r}" if where else f"{store.root} has no sounds but the starter's"
        )
    problems = Counter(clip.problem for clip in selected if clip and clip.file and clip.problem)
    skipped = tuple(f"{count:,} skipped: {problem}" for problem, count in problems.items())
    clips = {i: clip or Clip() for i, clip in enumerate(selected) if not (clip and clip.file and clip.problem)}
    if not clips:
        raise InputError(f"nothing to export: {'; '.join(map(str, problems))}")
    return ClipPlan(dict(enumerate(clips.values())) if table is None else clips, table, skipped)


def write_clips(directory: Path, store: Store, plan: ClipPlan, progress: Progress | None) -> tuple[int, list[str]]:
    """Write the clips as 32-bit float WAV files, and the manifest.

    Returns
    -------
    tuple
        The number of clips written, and a line for each distinct failure.
    """
    row_indices, clips = list(plan.clips), list(plan.clips.values())
    digit_count = max(len(str(row_indices[-1] + 1)), 3)
    copied = {
        field.name: plan.rows.column(i)
        for i, field in enumerate(plan.rows.schema if plan.rows is not None else ())
        if plan.rows is not None and field.name not in _REPLACED_COLUMNS and not pa.types.is_nested(field.type)
    }
    manifest: list[tuple] = []
    failures: dict[str, None] = {}
    for done, (index, result) in enumerate(read_clips(store, clips, knowledge_store=store), 1):
        clip, row_index = clips[index], row_indices[index]
        if isinstance(result, str):
            failures[result if clip.file else f"row {row_index + 1}: {result}"] = None
        else:
            original = clip.file.path if clip.file else None
            name = f"{row_index + 1:0{digit_count}}_{_describe_clip(clip, original or '')}.wav"
            write_wav(directory / name, result.samples, result.rate, "FLOAT")
            times_s = round(clip.start_s, 6), round(clip.start_s + len(result.samples) / result.rate, 6)
            labels = (_get_label(clip, column, plan.rows, row_index) for column in _CLIP_COLUMNS)
            copied_cells = (_parse_negative_number(column[row_index].as_py()) for column in copied.values())
            manifest.append((name, *labels, original, *times_s, *copied_cells))
        if progress:
            progress("exporting", done, len(clips))
    if manifest:
        with (directory / MANIFEST_NAME).open("w", encoding="utf-8", newline="") as file:
            write_table(file, [*_MANIFEST_COLUMNS, *copied], sorted(manifest, key=lambda row: row[0]))
    return len(manifest), list(failures)


def _parse_negative_number(cell: object) -> object:
    """Convert text such as ``-5`` to a number, which `write_table` does not escape as a formula."""
    return Decimal(cell) if isinstance(cell, str) and _NEGATIVE_NUMBER_PATTERN.fullmatch(cell) else cell


def _describe_clip(clip: Clip, path: str) -> str:
    """Return a file name's words: the recording, and the instrument and pitch or else the start time."""
    words = [sanitize_name(PureWindowsPath(path).stem), sanitize_name(clip.instrument)]
    if clip.midi is not None:
        words.append(midi_to_note_name(clip.midi).replace("#", "s"))
    else:
        words.append("residual" if clip.kind == "residual" else f"{int(clip.start_s)}s")
    return "_".join(filter(None, words))


def _get_label(clip: Clip, column: str, rows: pa.Table | None, row_index: int) -> object:
    """Return a clip's value of a manifest column. A passage takes its row's, such as the player of a melody."""
    value = getattr(clip, column)
    if value is None and rows is not None and column in ("instrument", "player_name") and column in rows.column_names:
        return rows.column(rows.column_names.index(column))[row_index].as_py()
    return value
