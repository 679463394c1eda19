"""Reading the CSV dialects that spreadsheets export, and writing CSV that is safe from formula injection."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple, TextIO

lazy import chardet

from mirkdd.errors import InputError
from mirkdd.text import to_snake_case

_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "cp1252"
_DELIMITERS = ",;\t"
_MAX_HEADER_LINE = 30
_MAX_FILE_SIZE_MB = 500
_WORKBOOK_MAGIC_BYTES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # .xlsx and .ods; .xls
_NULL_VALUES = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "unknown", "?"}
_UNCLOSED_QUOTE_MESSAGE = "a cell that starts here spans several lines; is a closing quote missing?"
_GROUPED_NUMBER_PATTERN = re.compile(r"(\d{1,3}([ ,.])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)")
_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Row:
    """One row of a table. Its accessors return None for an empty cell, and report the line of an invalid one."""

    path: Path
    line: int
    """Line number in the file, counted from 1."""
    cells: Mapping[str, str]
    """The cells of the requested columns that the file has, by the caller's column names."""
    extra: Mapping[str, str]
    """The non-empty cells of all other columns, by heading in lower snake case."""

    def get_text(self, column: str) -> str | None:
        """Return the cell in `column`, or None if it is absent, empty or a null marker such as ``n/a``."""
        value = self.cells.get(column, "")
        return None if value.casefold() in _NULL_VALUES else value

    def parse_number(self, column: str) -> float | None:
        """Parse the cell in `column` as a finite number, or raise `InputError`.

        A decimal comma and digit grouping are accepted, and so is the unit ``s`` if `column` ends in ``_s``.
        """
        if (value := self.get_text(column)) is None:
            return None
        try:
            number = float(_normalize_number(value, unit="s" if column.endswith("_s") else ""))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.make_error(f"{column} is {value!r}, which is not a number")
        return number

    def parse_cell[Value](self, column: str, parse: Callable[[str], Value]) -> Value | None:
        """Apply `parse` to the cell in `column`. An `InputError` from `parse` is re-raised with the path and line."""
        value = self.get_text(column)
        try:
            return None if value is None else parse(value)
        except InputError as error:
            raise self.make_error(str(error)) from None

    def make_error(self, message: str) -> InputError:
        """Return an `InputError` with `message`, prefixed by this row's path and line number."""
        return InputError(f"{self.path}, line {self.line}: {message}")


class _Header(NamedTuple):
    line: int
    delimiter: str
    headings: list[str]
    heading_by_column: dict[str, str]
    """The heading of each requested column that the header has."""


def decode_text(data: bytes) -> str:
    """Decode `data` as UTF-16 with a byte-order mark, as UTF-8, or else as Windows-1252."""
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    return data.decode(encoding or "cp1252", "replace")  # None means that `data` is not text


def read_table(path: str | Path, columns: Mapping[str, Sequence[str]], required: Collection[str]) -> Iterator[Row]:
    """Yield the rows of a text file that is delimited by commas, semicolons or tabs.

    The header is the first line that has every required column. Lines above it and empty rows are skipped.

    Parameters
    ----------
    columns
        For each requested column, its alternative headings in order of preference. They are in lower snake case, so
        ``pitch_id`` matches ``Pitch ID``.
    required
        The columns that the header must have. Their cells may still be empty.

    Raises
    ------
    InputError
        If the file is unreadable, empty, over 500 MB or a binary workbook, if a required column is missing or a
        requested one is duplicated, or if a row has too many cells or an unclosed quote.
    """
    path = Path(path)
    lines = _read_lines(path)
    header = _find_header(path, lines, columns, required)
    column_count = len(header.headings)
    for line, record in _read_records(path, lines, header):
        cells = [_unescape_formula(cell.strip().strip("\0")) for cell in record]
        if not any(cells) or cells[0].startswith("```"):
            continue
        cell_by_heading = dict(zip_longest(header.headings, cells[:column_count], fillvalue=""))
        requested_cells = {name: cell_by_heading.pop(heading) for name, heading in header.heading_by_column.items()}
        row = Row(path, line, requested_cells, {heading: cell for heading, cell in cell_by_heading.items() if cell})
        if any(cells[column_count:]):
            raise row.make_error(f"more cells than the header has; quote any cell that contains {header.delimiter!r}")
        if any("\n" in cell for cell in requested_cells.values()):
            raise row.make_error(_UNCLOSED_QUOTE_MESSAGE)
        yield row


def write_table(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `header` and `rows` to `file` as CSV.

    A string that a spreadsheet would evaluate as a formula is escaped with an apostrophe, which `read_table` removes.
    """
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_escape_formula, header))
    writer.writerows(map(_escape_formula, row) for row in rows)


def _normalize_number(text: str, unit: str) -> str:
    """Rewrite `text` for `float`. A separator groups digits only before a different decimal mark, as in ``1,000.5``."""
    text = unicodedata.normalize("NFKC", text).removesuffix(unit).strip()
    if match := _GROUPED_NUMBER_PATTERN.fullmatch(text):
        integer_part, group_separator, fractional_part = match.groups()
        text = integer_part.replace(group_separator, "") + fractional_part
    return text.replace(",", ".")


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell) else cell


def _read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > _MAX_FILE_SIZE_MB * 10**6:
            raise InputError(f"{path} is too large for a table: the limit is {_MAX_FILE_SIZE_MB} MB")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    if data.startswith(_WORKBOOK_MAGIC_BYTES):
        raise InputError(f"{path} is a workbook or an archive, not text; in the spreadsheet, save it as CSV")
    return io.StringIO(decode_text(data), newline=None).readlines()


def _read_records(path: Path, lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each record below the header."""
    reader = csv.reader(lines[header.line :], delimiter=header.delimiter, skipinitialspace=True)
    line_index = header.line
    try:
        for record in reader:
            record_lines = lines[line_index : header.line + reader.line_num]
            if len(record_lines) > 1 and _has_unbalanced_quote(record_lines, record, header):
                raise csv.Error
            yield line_index + 1, record
            line_index += len(record_lines)
    except csv.Error:  # the reader raises it for a cell of over 128 kB, which has the same cause
        raise InputError(f"{path}, line {line_index + 1}: {_UNCLOSED_QUOTE_MESSAGE}") from None


def _has_unbalanced_quote(lines: list[str], record: list[str], header: _Header) -> bool:
    """Return whether a multi-line record has a quote that never closes, or that encloses a complete row."""
    try:
        next(csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    continuation_lines = (line for cell in record for line in cell.split("\n")[1:])
    return any(line.count(header.delimiter) >= len(header.headings) - 1 for line in continuation_lines)


def _find_header(
    path: Path, lines: list[str], columns: Mapping[str, Sequence[str]], required: Collection[str]
) -> _Header:
    """Choose the line and the delimiter that match the most required columns, and then the most requested ones."""
    candidates = []
    for line_number, line in enumerate(lines[:_MAX_HEADER_LINE], 1):
        for delimiter in _DELIMITERS:
            reader = csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
            headings = _normalize_headings(next(reader))
            candidates.append(_Header(line_number, delimiter, headings, _match_columns(headings, columns)))
    if not candidates:
        raise InputError(f"{path} is empty")

    def count_matches(header: _Header) -> tuple[int, int]:
        return sum(name in header.heading_by_column for name in required), len(header.heading_by_column)

    header = max(candidates, key=count_matches)
    if missing := [name for name in required if name not in header.heading_by_column]:
        raise InputError(f"{path} has no column {missing[0]!r}; its header must name {', '.join(required)}")
    if duplicates := [name for name in header.heading_by_column.values() if f"{name}_again" in header.headings]:
        raise InputError(f"{path}, line {header.line}: two columns are called {duplicates[0]!r}; rename or delete one")
    return header


def _normalize_headings(cells: list[str]) -> list[str]:
    """Return a unique name in lower snake case for each header cell. A duplicate gets the suffix ``_again``."""
    names: dict[str, None] = {}
    for column_number, cell in enumerate(cells, 1):
        name = to_snake_case(cell) or f"column_{column_number}"
        while name in names:
            name += "_again"
        names[name] = None
    return list(names)


def _match_columns(headings: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Map each requested column to its most preferred heading among `headings`, omitting columns without one."""
    matches = {
        name: [heading for heading in (name, *alternatives) if heading in headings]
        for name, alternatives in columns.items()
    }
    return {name: matched_headings[0] for name, matched_headings in matches.items() if matched_headings}
