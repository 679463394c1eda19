"""Shared experiment setup: the corpus, a store of its notes, and result tables."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import mirkdd
from mirkdd import audio, descriptors, engine
from mirkdd.formats.note_files import read_notes
from mirkdd.store import Store, open_store
from mirkdd.store.knowledge import load_source_audio

ORCHESTRA = (
    *("violin", "viola", "cello", "double_bass"),
    *("flute", "oboe", "clarinet", "bassoon", "saxophone"),
    *("horn", "trumpet", "trombone", "tuba"),
)
RATE = 44_100


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def to_markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return f"{self.title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


@dataclass(frozen=True)
class Piece:
    """An ensemble recording: a stem for each player, all of one length, and the annotated notes."""

    players: list[str]
    stems: np.ndarray
    rate: int
    notes: list[mirkdd.KnownNote]

    def sum_stems_by_instrument(self) -> dict[str, np.ndarray]:
        return {name: self.stems[np.equal(self.players, name)].sum(axis=0) for name in self.players}


@dataclass(frozen=True)
class ExperimentContext:
    corpus: Path
    cache_directory: Path
    """Persists between runs."""
    temp_directory: Path
    quick: bool

    @cached_property
    def note_store(self) -> Store:
        """A cached store of the corpus's notes, which callers must not modify.

        Sonatina is partly derived from the other libraries, so only its alto flute is included.
        """
        path = self.cache_directory / f"notes-{descriptors.VERSION}-{engine.timbre_hash()}"
        if not path.exists():
            directory, staging_path = self.corpus / "notes", self.create_store_path()
            mirkdd.ingest(directory, manifest=directory / "notes.csv", store=staging_path, empty=True)
            mirkdd.remove(where="library = 'sonatina' AND instrument <> 'alto_flute'", store=staging_path)
            staging_path.rename(path)
        return open_store(path)

    def create_store_path(self) -> Path:
        """Return an unused store path in `temp_directory`."""
        return Path(tempfile.mkdtemp(dir=self.temp_directory), "store")

    def copy_store(self, store: Store, where: str) -> Path:
        """Return a temporary copy of `store` with only the sounds that satisfy the SQL condition `where`."""
        copy = shutil.copytree(store.root, self.create_store_path())
        mirkdd.remove(where=f"NOT ({where})", store=copy)
        return copy

    def load_samples(self, ids: Sequence[int]) -> dict[int, np.ndarray]:
        """Load sounds of `note_store` at `RATE`, without leading silence, with an RMS of 0.05 in the first 0.5 s."""
        samples_by_id = {}
        for sound_id, source in load_source_audio(self.note_store, ids):
            if source:
                waveform = audio.resample(*source, RATE)
                waveform = waveform[np.argmax(np.abs(waveform) > 0.05 * np.abs(waveform).max()) :]
                samples_by_id[sound_id] = waveform * (0.05 / waveform[: RATE // 2].std())
        return samples_by_id

    def load_piece(self, name: str) -> Piece:
        directory = self.corpus / "ensembles" / name
        paths = audio.find_files([directory])
        stems = [audio.load(path) for path in paths]
        players = [path.stem.split("_", 1)[1] for path in paths]
        return Piece(
            players, np.stack([stem.read_mono() for stem in stems]), stems[0].rate, read_notes(directory / "notes.csv")
        )


def format_percent(fraction: float | np.floating) -> str:
    return f"{100 * fraction:.1f} %"


def fit_to_duration(waveform: np.ndarray, seconds: float) -> np.ndarray:
    """Pad or truncate `waveform` to `seconds`, with a 30 ms fade-out."""
    length = round(seconds * RATE)
    fade_out = np.minimum(np.arange(length, 0, -1) / 1323, 1)
    return np.pad(waveform[:length], (0, max(length - len(waveform), 0))) * fade_out
