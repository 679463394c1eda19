"""The output of commands: rows on stdout; errors, remarks and progress on stderr."""

import json
import math
import shutil
import sys
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from time import monotonic
from typing import Any

import typer
lazy import pyarrow as pa

from mirkdd.cli.options import Format
from mirkdd.errors import format_error
lazy from mirkdd.progress import Progress
lazy from mirkdd.store import INDEX_FILENAME, resolve_store_path
lazy from mirkdd.tables import write_table

_CLEAR_LINE = "\r\x1b[K"
_MAX_LIST_ITEMS = 4


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], format: Format = Format.table) -> None:
    """Print `rows` of built-in Python values. CSV and JSON are streamed at full precision; a table is rounded."""
    if format == Format.csv:
        write_table(sys.stdout, columns, rows)
    elif format == Format.json:
        _print_json(columns, rows)
    else:
        _print_table(columns, list(rows))
    sys.stdout.flush()  # so that a broken pipe raises here, where typer exits quietly


def print_arrow(table: pa.Table, format: Format = Format.table) -> None:
    """Print an Arrow table like `print_rows`."""
    batches = table.to_batches(max_chunksize=4096)
    rows = (row for batch in batches for row in zip(*(column.to_pylist() for column in batch.columns), strict=True))
    print_rows(table.column_names, rows, format)


def print_text(text: str) -> None:
    """Print lines of prose on stdout, replacing the progress line if there is one."""
    print(_CLEAR_LINE * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)
    print(*map(_escape_unprintable, text.split("\n")), sep="\n", flush=True)


def print_remark(text: str) -> None:
    """Print one line on stderr, replacing the progress line if there is one."""
    print(_CLEAR_LINE * sys.stderr.isatty() + _escape_unprintable(text), file=sys.stderr)


def print_error(error: Exception | str) -> None:
    """Print the cause of a failure as one line on stderr."""
    print_remark(f"mirkdd: {error if isinstance(error, str) else format_error(error)}")


def exit_on_failures(failures: Sequence[str]) -> None:
    """Print each of `failures` to stderr, and exit with status 1 if there are any."""
    for failure in failures:
        print_error(failure)
    if failures:
        raise typer.Exit(1)


@contextmanager
def report_new_store(store: Path | None) -> Generator[None]:
    """Report on exit, also after a failure, if `store` was created within the context: its path may be a typo."""
    root = resolve_store_path(store)
    is_new = root and not (root / INDEX_FILENAME).exists()
    try:
        yield
    finally:
        if root and is_new and (root / INDEX_FILENAME).exists():
            print_remark(f"Created a new store: {root}")


@contextmanager
def print_resume_hint_on_interrupt() -> Generator[None]:
    """After Ctrl-C within the context, tell the user how to resume."""
    try:
        yield
    except KeyboardInterrupt:
        print_remark("Interrupted. Completed work is saved: run the same command again to resume.")
        raise


@contextmanager
def progress_bar() -> Generator[Progress | None]:
    """Yield a callback that draws progress and remaining time on stderr, or None if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    try:
        yield _ProgressBar()
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


class _ProgressBar:
    """Redraws one line at most ten times a second. The remaining time is extrapolated from the current stage."""

    def __init__(self) -> None:
        self._stage = ""
        self._start_time = self._last_draw_time = self._start_fraction = 0.0

    def __call__(self, stage: str, completed: float, total: float) -> None:
        now = monotonic()
        fraction = min(completed / total, 1.0) if total else 0.0
        if stage != self._stage or fraction < self._start_fraction:
            self._stage, self._start_time, self._start_fraction = stage, now, fraction
        elif now - self._last_draw_time < 0.1:
            return
        self._last_draw_time = now
        line = f"{_escape_unprintable(stage)} [{'#' * round(24 * fraction):-<24}] {fraction:4.0%}"
        if fraction > self._start_fraction:
            elapsed_s = now - self._start_time
            remaining_s = math.ceil(elapsed_s * (1 - fraction) / (fraction - self._start_fraction))
            line += f"  {remaining_s // 60}:{remaining_s % 60:02} left"
        print(_CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)


def _print_json(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    sys.stdout.write("[")
    for index, row in enumerate(rows):
        record = _convert_for_json(dict(zip(columns, row, strict=True)))
        sys.stdout.write(("," if index else "") + "\n" + json.dumps(record, ensure_ascii=False, default=str))
    sys.stdout.write("\n]\n")


def _convert_for_json(value: Any) -> Any:
    """Convert keys to strings, decimals to floats, and NaN and infinity to None, recursively."""
    if isinstance(value, dict):
        return {str(key): _convert_for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_for_json(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def _print_table(columns: Sequence[str], rows: list[Sequence[Any]]) -> None:
    padded_columns = []
    for index, name in enumerate(columns):
        values = [row[index] for row in rows]
        cells = [_escape_unprintable(name), *map(_format_cell, values)]
        width = max(map(len, cells))
        cells.insert(1, "-" * width)
        is_numeric = all(isinstance(value, int | float | Decimal | None) for value in values)
        padded_columns.append([cell.rjust(width) if is_numeric else cell.ljust(width) for cell in cells])
    for line in zip(*padded_columns, strict=True):
        print("  ".join(line).rstrip())


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"
    if isinstance(value, list) and len(value) > _MAX_LIST_ITEMS and isinstance(value[0], float):
        return f"[{', '.join(map(_format_cell, value[:_MAX_LIST_ITEMS]))}, ... {len(value)} values]"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_cell, value))}]"
    return _escape_unprintable(str(value))


def _escape_unprintable(text: str) -> str:
    """Return `text` with line breaks and terminal control characters escaped."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
