"""Runs every training stage on a few synthetic notes, and checks that the engine works with the result."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from mirkdd import synthesis
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.nn import NETWORK_DIRECTORY, read_network
from mirkdd.pitch import midi_to_hz
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.store.knowledge import load_knowledge
from training import manifest

pytest.importorskip("torch")

ROOT = Path(__file__).parents[2]
RANGES = {"cello": range(36, 72, 4), "flute": range(60, 96, 4), "piano": range(36, 96, 6)}
SEPARATE_SCRIPT = """
import sys, mirkdd
[note] = mirkdd.separate(sys.argv[1], notes=[mirkdd.KnownNote(0, 1, 60, "flute")]).notes
print(*sorted(note.probabilities))
assert "torch" not in sys.modules
"""


def write_table(path, columns, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns.split(), *rows])


def write_sources(audio_directory, manifest_directory):
    """Write notes for both splits, resynthesised from the starter's templates, and rooms, a solo and two scores."""
    rng, matches, notes = np.random.default_rng(0), load_knowledge().matches, []
    for directory in (audio_directory / "local", audio_directory / manifest.SCORES_PATH.parent, manifest_directory):
        directory.mkdir(parents=True)
    for name, midi in ((name, midi) for name, pitches in RANGES.items() for midi in pitches):
        for library in ("synthetic", "timgm"):
            row = np.argmin(
                np.abs(matches.midi - midi) + 99 * (matches.instrument != name) + rng.random(len(matches.id))
            )
            samples = synthesis.resynthesize_sample(row, name, library, midi_to_hz(midi), matches.shape[row]).samples
            soundfile.write(audio_directory / "local" / f"{library}-{name}-{midi}.flac", samples / 10, RATE)
            notes.append(("local", f"{library}-{name}-{midi}.flac", library, name, name, "ordinary", midi))
    write_table(manifest_directory / "notes.csv", "source path library player instrument technique midi", notes)

    response = rng.normal(0, 0.1, 8000) * np.exp(-np.arange(8000) / 1000)
    soundfile.write(audio_directory / "local" / "room.wav", response, RATE)
    write_table(
        manifest_directory / "rooms.csv", "source path room", [("local", "room.wav", f"room-{i}") for i in range(12)]
    )

    solo = np.concatenate(
        [soundfile.read(audio_directory / "local" / f"synthetic-flute-{midi}.flac")[0] for midi in RANGES["flute"]]
    )
    soundfile.write(audio_directory / "local" / "solo.flac", solo, RATE)
    performances = [("local", "solo.flac", "someone", "flute", "", "", 1)]
    write_table(
        manifest_directory / "performances.csv", "source path performer players start_s end_s close", performances
    )

    beat = np.arange(450)
    score = {"recording": 0 * beat, "onset_ms": beat // 3 * 400, "duration_ms": 0 * beat + 380}
    score |= {"program": np.tile([42, 0, 73], 150), "midi": np.tile([48, 60, 76], 150) + rng.integers(-4, 5, 450)}
    score |= {"onset_beat": beat // 3 * 1.0, "duration_beats": 0 * beat + 1.0}
    solos = {name: column[1::3] + (name == "recording") for name, column in score.items()}
    table = pa.concat_tables([pa.table(score), pa.table(solos)])
    table = table.append_column("title", [["Trio in C major, 1. Allegro"] * len(table)])
    pq.write_table(table, audio_directory / manifest.SCORES_PATH)


def test_all_stages_run_and_write_only_to_output_directory(tmp_path):
    write_sources(tmp_path / "sound", tmp_path / "manifest")
    modification_times = {path: path.stat().st_mtime_ns for path in DATA_DIRECTORY.rglob("*")}
    options = ["--manifest", tmp_path / "manifest", "--no-soundfonts", "--scale", "0.002"]
    subprocess.run(
        [sys.executable, "-m", "training", tmp_path / "sound", tmp_path / "out", *options], check=True, cwd=ROOT
    )

    assert {path: path.stat().st_mtime_ns for path in DATA_DIRECTORY.rglob("*")} == modification_times
    for name in (path.stem for path in NETWORK_DIRECTORY.glob("*.npz")):
        trained, built_in = (
            read_network(directory / f"{name}.npz") for directory in (tmp_path / "out/data/networks", NETWORK_DIRECTORY)
        )
        assert (trained.inputs, trained.classes) == (built_in.inputs, built_in.classes)
        assert trained.digest != built_in.digest
    environment = os.environ | {"MIRKDD_DATA": str(tmp_path / "out/data")}
    class_names = subprocess.check_output(
        [sys.executable, "-c", SEPARATE_SCRIPT, tmp_path / "sound/local/solo.flac"], env=environment, text=True
    )
    assert class_names.split() == sorted(RANGES)
