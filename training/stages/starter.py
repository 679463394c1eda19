"""Builds ``data/rooms.npz`` and the starter store."""

import csv
import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

import mirkdd
from mirkdd import synthesis
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.resources import DATA_DIRECTORY, STARTER_DIRECTORY
from mirkdd.store import open_store
from training import manifest
from training.simulation.scenes import KNOWN_INSTRUMENTS
from training.starter_export import export_starter
from training.workspace import VALIDATION_LIBRARIES, Workspace

log = logging.getLogger(__name__)

_EXAMPLE_SCENE_COUNT = 300
_MAX_CUT_NOTES = 16  # per real player


def write_room_decays(workspace: Workspace) -> None:
    """Write ``rooms.npz``, the decays of the measured rooms, which `train` and `grow` use for their scenes."""
    decays = np.array(list(workspace.decays.values()), np.float16)
    np.savez_compressed(DATA_DIRECTORY / "rooms.npz", decay_db=decays, room=list(workspace.decays))


def _copy_library_notes(workspace: Workspace, directory: Path) -> Iterator[tuple[str, ...]]:
    """Copy the notes of the starter's instruments into `directory`, and yield their manifest rows."""
    for row in workspace.note_rows:
        if row["instrument"] in KNOWN_INSTRUMENTS and row["library"] not in VALIDATION_LIBRARIES:
            path = Path(row["library"], row["player"], Path(row["path"]).name)
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(manifest.get_audio_path(workspace.audio_directory, row), directory / path)
            yield str(path), row["library"], row["instrument"], row["technique"], row["midi"]


def _write_cut_notes(workspace: Workspace, directory: Path) -> Iterator[tuple[str, ...]]:
    """Write some long notes of each real soloist into `directory`, and yield their manifest rows."""
    by_player: dict[tuple[str, str], dict[int, synthesis.Sample]] = defaultdict(dict)
    for solo in workspace.select_performances("training"):
        for note in (
            solo.long_notes if solo.players[0] in KNOWN_INSTRUMENTS and solo.performer != "philharmonia" else ()
        ):
            by_player[solo.performer, note.instrument].setdefault(round(note.midi), note)
    for (performer, instrument), notes in by_player.items():
        (directory / performer).mkdir(exist_ok=True)
        for midi, note in list(notes.items())[:_MAX_CUT_NOTES]:
            path = Path(performer, f"{instrument}-{midi:03}.flac")
            soundfile.write(directory / path, note.samples * (0.5 / np.abs(note.samples).max()), RATE)
            yield str(path), performer, instrument, "ordinary", str(midi)


def build_starter(workspace: Workspace) -> None:
    """Build ``starter/``: ingest the notes and train through the public API, then export the store."""
    directory, store = workspace.directory / "notes-to-ingest", workspace.directory / "store"
    for stale_directory in (directory, store):
        shutil.rmtree(stale_directory, ignore_errors=True)
    rows = [*_copy_library_notes(workspace, directory), *_write_cut_notes(workspace, directory)]
    with (manifest_path := directory / "notes.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "library", "instrument", "technique", "midi"), *rows])
    ingested = mirkdd.ingest(directory, store=store, manifest=manifest_path, empty=True)
    log.info("%d of %d files could not be read", len(ingested.failures), len(rows))
    log.info("%s", mirkdd.train(store, scenes=workspace.scale_count(_EXAMPLE_SCENE_COUNT), seed=workspace.seed))
    shutil.rmtree(STARTER_DIRECTORY, ignore_errors=True)
    export_starter(open_store(store), STARTER_DIRECTORY)
