"""The input of the report writer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from mirkdd.notes import Note, Player

type Position = Sequence[float | str | None]


class Beat(Protocol):
    """The time of a beat, the number of its bar, and its number within that bar."""

    @property
    def time_s(self) -> float: ...
    @property
    def bar(self) -> int: ...
    @property
    def beat(self) -> float: ...


@dataclass(frozen=True)
class Stem:
    """One audio file of the result."""

    file_name: str
    player_indices: Sequence[int]
    """Indices into `Report.lineup` of the players that the stem contains."""
    energy_fraction: float
    """The stem's fraction of the recording's energy."""


@dataclass(frozen=True)
class Report:
    """The contents of a report. Times are in seconds from the start of the recording's file."""

    title: str
    """The file name of the recording."""
    recording_sha256: str
    sample_rate: int
    start_s: float
    duration_s: float
    tuning_hz: float
    notes: Sequence[Note]
    position_columns: Sequence[str]
    """The columns of ``notes.csv`` that state a note's position in the score, such as ``bar`` and ``beat``."""
    note_positions: Sequence[Position]
    """The values of `position_columns` for each note. The page copies them to the corrected notes."""
    lineup: Sequence[Player]
    unexplained_fraction: float | None
    """The fraction of the energy that no note explains, or None if no audio was rendered."""
    stems: Sequence[Stem]
    """In the track order of the preview audio, with the remainder last. If empty, the preview is the recording."""
    trained_instruments: Collection[str]
    """The classes of the store's model."""
    output_directory: Path
    """The final location of the page, which differs from the staging directory that it is written to."""
    recording_path: Path | None
    store_path: Path | None
    store_index_file: str
    """The name of a file that every store contains, by which the page recognises one."""
    arguments: Sequence[str]
    """The options to repeat with corrected notes, except those that depend on notes, players or paths."""
    selection_option: Literal["--without", "--stems"] | None = None
    """The option that selected the players of all stems but the last. The page supplies their corrected names."""
    speed: float = 1.0
    """The value of ``--speed``, which is the initial playback speed."""
    down_db: float | None = None
    """The value of ``--down``: the initial attenuation of the players of ``--without``. With None they are muted."""
    custom_part_names: Collection[str] = ()
    """The part names that state no instrument, such as ``Anna``, and so remain valid if the instrument changes."""
    beats: Sequence[Beat] = ()
