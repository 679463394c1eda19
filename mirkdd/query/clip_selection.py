"""Resolving sounds and result rows to the audio that they refer to. No audio is read here."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

lazy import pyarrow as pa
lazy from duckdb import DuckDBPyConnection

from mirkdd.errors import InputError
from mirkdd.query.sound_selection import select_sound_ids
from mirkdd.store import FILE_JOIN_SQL, Store

REFERENCE_COLUMNS = {
    "sound_id": ("id",),
    "run_id": (),
    "step": (),
    "path": (),
    "start_s": ("onset_s",),
    "end_s": ("offset_s",),
}
"""The columns that identify a row's audio, each with its alternative names."""

_SOUND_COLUMNS = frozenset({"path", "origin", "instrument", "family", "midi", "f0_hz", "level_db", "start_s", "step"})
_STARTER_PROBLEM = "the starter's sounds have no audio, only measurements"
_ARRAY_PROBLEM = "audio that was passed as an array has no file to read"
_MIXTURE_PROBLEM = "the residual objects of `grow` have no audio, since their mixtures are not kept"

_SOUNDS_SQL = f"""SELECT s.id, s.origin, coalesce(f.path, r.path), copies, coalesce(f.content_hash, r.content_hash),
        size_bytes, s.start_s, s.end_s, s.run_id, s.step, r.mode,
        coalesce(s.instrument, n.instrument), s.midi, y.name
    FROM (FROM parts.sounds WHERE id IN (SELECT unnest(?::BIGINT[]))) s {FILE_JOIN_SQL}
    LEFT JOIN idx.runs r ON r.id = s.run_id
    LEFT JOIN idx.notes n ON n.run_id = s.run_id AND n.step = s.step
    LEFT JOIN idx.players y ON y.run_id = n.run_id AND y.player = n.player"""
_NOTES_SQL = """SELECT run_id, step, onset_s, offset_s, instrument, midi, player_name FROM notes
    SEMI JOIN (SELECT unnest(?::BIGINT[]) AS run_id, unnest(?::BIGINT[]) AS step) USING (run_id, step)"""
_RUNS_SQL = """SELECT id, path, content_hash, mode FROM idx.runs
    WHERE id IN (SELECT unnest(?::BIGINT[])) OR path IN (SELECT unnest(?::VARCHAR[])) ORDER BY id"""
_FILES_SQL = "SELECT path, content_hash, size_bytes, origin FROM idx.files WHERE path IN (SELECT unnest(?::VARCHAR[]))"


class ClipReference(NamedTuple):
    """The values of a row's `REFERENCE_COLUMNS`."""

    sound_id: int | None = None
    run_id: int | None = None
    step: int | None = None
    path: str | None = None
    start_s: float | None = None
    end_s: float | None = None


class AudioFile(NamedTuple):
    """A file that the store knows, as the arguments of `find_source`."""

    path: str | None
    copies: list[str] | None
    content_hash: str
    size_bytes: int | None


@dataclass(frozen=True)
class Clip:
    """A time range of a recording, or one separated source within it."""

    file: AudioFile | None = None
    start_s: float = 0.0
    end_s: float | None = None
    """None for the end of the file."""
    sound_id: int | None = None
    run_id: int | None = None
    step: int | None = None
    instrument: str | None = None
    midi: int | None = None
    player_name: str | None = None
    kind: str = "passage"
    """``passage`` and ``sound`` are cut from the file. A ``note`` and a run's ``residual`` are separated from it."""
    problem: str | None = None
    """Why there is no audio, if the store shows that there is none."""

    @property
    def is_separated(self) -> bool:
        return self.kind in ("note", "residual")


class RunNote(NamedTuple):
    """A stored note, with its times in the recording."""

    step: int
    onset_s: float
    offset_s: float
    midi: int
    instrument: str
    player: int | None


class RunTranscription(NamedTuple):
    """What the engine needs to render a stored run again."""

    start_s: float
    end_s: float
    tuning_hz: float | None
    notes: list[RunNote]
    """In order of onset."""


def select_sounds(store: Store, where: str) -> list[Clip]:
    """Return a clip for each sound that meets the SQL condition `where`, in order of id."""
    with store.read() as connection:
        sound_ids = select_sound_ids(connection, where).tolist()
        clips = _query_sounds(connection, sound_ids)
    return [clips[sound_id] for sound_id in sound_ids]


def select_rows(store: Store, references: Sequence[ClipReference]) -> list[Clip | None]:
    """Resolve result rows to clips.

    The first of these that a row has decides: a sound's id, unless the row's path names another file; ``run_id`` and
    ``step``, for a separated note; ``run_id`` or ``path`` with times, for a passage; ``path``, for a whole file.

    Returns
    -------
    list
        A clip for each of `references`, or None where a row refers to no audio.
    """
    note_keys = [(row.run_id, row.step) for row in references if row.run_id is not None and row.step is not None]
    run_ids = list({row.run_id for row in references} - {None})
    paths = list({row.path for row in references} - {None})
    with store.read() as connection:
        sounds = _query_sounds(connection, [row.sound_id for row in references if row.sound_id is not None])
        note_rows = connection.execute(_NOTES_SQL, [[key[i] for key in note_keys] for i in (0, 1)]).fetchall()
        run_rows = connection.execute(_RUNS_SQL, [run_ids, paths]).fetchall()
        file_rows = connection.execute(_FILES_SQL, [paths]).fetchall()
    notes = {(run_id, step): values for run_id, step, *values in note_rows}
    runs = {
        run_id: Clip(AudioFile(path, None, digest, None), run_id=run_id, problem=_find_problem("residual", path, mode))
        for run_id, path, digest, mode in run_rows
    }
    files = {clip.file.path: replace(clip, run_id=None) for clip in runs.values() if clip.file} | {
        path: Clip(AudioFile(path, None, digest, size_bytes), problem=_find_problem(origin, path, None))
        for path, digest, size_bytes, origin in file_rows
    }

    def resolve_row(row: ClipReference) -> Clip | None:
        sound = sounds.get(row.sound_id) if row.sound_id is not None else None
        if sound and sound.file and (row.path is None or _get_file_name(row.path) == _get_file_name(sound.file.path)):
            return sound
        if row.run_id is not None and row.step is not None:
            if (row.run_id, row.step) not in notes:
                return Clip(problem=f"the store has no note with run_id {row.run_id} and step {row.step}")
            start_s, end_s, instrument, midi, player_name = notes[row.run_id, row.step]
            labels = {"step": row.step, "instrument": instrument, "midi": midi, "player_name": player_name}
            return replace(runs[row.run_id], start_s=start_s, end_s=end_s, kind="note", **labels)
        if row.run_id is not None and (row.start_s is not None or row.path is not None):
            recording = runs.get(row.run_id) or Clip(problem=f"the store has no run {row.run_id}")
        elif row.path is not None:
            recording = files.get(row.path) or Clip(problem=f"the store has no recording at {row.path}")
        else:
            return None if row.sound_id is None else Clip(problem=f"the store has no sound {row.sound_id}")
        start_s, end_s = row.start_s or 0.0, math.inf if row.end_s is None else row.end_s
        if not 0 <= start_s < end_s:
            return Clip(problem=f"start_s must be at least 0 and less than end_s, got {start_s:g} and {end_s:g}")
        return replace(recording, start_s=start_s, end_s=row.end_s)

    return [resolve_row(row) for row in references]


def extract_references(table: pa.Table) -> list[ClipReference]:
    """Read the `REFERENCE_COLUMNS` of each row of a table.

    Raises
    ------
    InputError
        If an id is not an integer, or a time is not a number.
    """
    names = table.column_names
    types = (pa.int64(), pa.int64(), pa.int64(), pa.string(), pa.float64(), pa.float64())
    columns: list[Iterable[Any]] = []
    for (name, alternatives), data_type in zip(REFERENCE_COLUMNS.items(), types, strict=True):
        column_name = next((option for option in (name, *alternatives) if option in names), None)
        if column_name is None or (column_name == "id" and not is_sound_id(names)):
            columns.append([None] * len(table))
            continue
        try:
            columns.append(table.column(names.index(column_name)).cast(data_type).to_pylist())
        except pa.ArrowException as error:
            raise InputError(f"the column {column_name} must hold values of type {data_type}: {error}") from None
    return [ClipReference(*values) for values in zip(*columns, strict=True)]


def is_sound_id(column_names: Sequence[str]) -> bool:
    """Return whether the column ``id`` is a sound's: it is alone, or with a column that describes a sound."""
    descriptor_suffixes = ("_hz", "_db", "_oct", "_fraction", "_share")
    described = any(name in _SOUND_COLUMNS or name.endswith(descriptor_suffixes) for name in column_names)
    return len(column_names) == 1 or (described and "tuning_hz" not in column_names)


def read_run_transcription(store: Store, run_id: int) -> RunTranscription:
    """Read the time range, the tuning and the notes of a stored run."""
    with store.read(views=False) as connection:
        runs = connection.execute(
            "SELECT start_s, start_s + coalesce(duration_s, 'inf'), tuning_hz FROM idx.runs WHERE id = ?", [run_id]
        ).fetchall()
        notes = connection.execute(
            f"SELECT {', '.join(RunNote._fields)} FROM idx.notes WHERE run_id = ? ORDER BY onset_s, step", [run_id]
        ).fetchall()
    if not runs:
        raise InputError(f"the store has no run {run_id}")
    start_s, end_s, tuning_hz = runs[0]
    return RunTranscription(start_s, end_s, tuning_hz, [RunNote(*note) for note in notes])


def _query_sounds(connection: DuckDBPyConnection, sound_ids: list[int]) -> dict[int, Clip]:
    clips = {}
    for row in connection.execute(_SOUNDS_SQL, [sound_ids]).fetchall() if sound_ids else ():
        sound_id, origin, *file, start_s, end_s, run_id, step, mode, instrument, midi, player_name = row
        kind = "sound" if origin != "residual" else "residual" if step is None else "note"
        labels = instrument, midi, player_name, kind, _find_problem(origin, file[0], mode)
        clips[sound_id] = Clip(AudioFile(*file), start_s or 0.0, end_s, sound_id, run_id, step, *labels)
    return clips


def _find_problem(origin: str, path: str | None, run_mode: str | None) -> str | None:
    if origin == "starter":
        return _STARTER_PROBLEM
    if run_mode == "grow":
        return _MIXTURE_PROBLEM
    return _ARRAY_PROBLEM if path is None else None


def _get_file_name(path: str | None) -> str:
    """Return the last component of a path from any system. It stays the same when a directory is moved."""
    return PureWindowsPath(path or "").name
