import csv
import re
import subprocess

import pyarrow.parquet as pq
import pytest
import typer

from training import gather, manifest

LABELS = "start_time,end_time,instrument,note,start_beat,end_beat,note_value\n"
FILES = {
    "samples/A#1 [soft]*.wav": "listed",
    "samples/A#1 s.wav": "matches the listed name, if that is read as a pattern",
    "hall.wav": "room",
    "more/hall.wav": "unlisted",
    "songs/2207.csv": LABELS + "88200,110250,1,67,2.0,0.5,Eighth\n441,44541,1,64,0.0,1.0,Quarter\n",
    "songs/1727.csv": LABELS + "0,4410,43,53,4,1.5,Dotted Quarter\n",
    "songs/2186.csv": LABELS + "0,4410,41,76,0,1,Quarter\n",
    "musicnet_metadata.csv": "id,composer,composition,movement,ensemble\n"
    "1727,Schubert,Quintet,2. Andante,Piano Quintet\n"
    "2186,Bach,Partita,1. Preludio,Solo Violin\n"
    "2207,Bach,Prelude and Fugue,2. Fugue,Solo Piano\n",
}


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", directory, *identity, *arguments], text=True).strip()


@pytest.fixture
def origin(tmp_path, monkeypatch):
    """A repository with a commit after the pinned one, and a small manifest that replaces the built-in one."""
    directory = tmp_path / "origin"
    for path, text in FILES.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text)
    run_git(directory, "init", "--quiet")
    run_git(directory, "config", "uploadpack.allowFilter", "true")
    run_git(directory, "add", ".")
    run_git(directory, "commit", "--quiet", "-m", "First")
    pinned = f"{directory.as_uri()},{run_git(directory, 'rev-parse', 'HEAD')}"
    (directory / "hall.wav").write_text("changed later")
    run_git(directory, "commit", "--quiet", "-am", "Second")
    tables = {
        "sources": f"source,url,commit\nbank,{pinned}\nmusicnet-labels,{pinned}\nmusicnet,https://example.org/net,\n",
        "notes": "source,path\nbank,samples/A#1 [soft]*.wav\n",
        "performances": "source,path\nmusicnet,train_data/2207.wav\n",
        "rooms": "source,path\nbank,hall.wav\n",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text(text)
    monkeypatch.setattr(manifest, "MANIFEST_DIRECTORY", tmp_path)
    return directory


def test_gather_clones_only_listed_files_at_pinned_commit(origin, tmp_path):
    assert gather.gather_sources(tmp_path / "sound") == {"musicnet": ["train_data/2207.wav"]}
    bank = tmp_path / "sound" / "bank"
    cloned = {path.relative_to(bank).as_posix(): path.read_text() for path in bank.rglob("*.wav")}
    assert cloned == {"samples/A#1 [soft]*.wav": "listed", "hall.wav": "room"}


def test_gather_converts_labels_to_scores_and_alignments(origin, tmp_path):
    gather.gather_sources(tmp_path / "sound")
    scores = pq.read_table(tmp_path / "sound" / manifest.SCORES_PATH)
    assert scores["recording"].to_pylist() == [1727, 2207, 2207]
    assert scores.to_pylist()[0] == {
        **{"recording": 1727, "onset_ms": 0, "duration_ms": 100, "midi": 53, "program": 42},
        **{"onset_beat": 4, "duration_beats": 1.5},
        **{"ensemble": "Piano Quintet", "title": "Schubert: Quintet, 2. Andante"},
    }
    with (tmp_path / "sound" / "musicnet" / "train_data" / "2207.csv").open(newline="") as file:
        notes = [[float(row[name]) for name in ("onset_s", "offset_s", "midi")] for row in csv.DictReader(file)]
    assert notes == [[0.01, 1.01, 64], [2, 2.5, 67]]


def test_main_lists_missing_downloads_and_resumes(origin, tmp_path, capsys):
    audio_directory = tmp_path / "sound"
    with pytest.raises(typer.Exit):
        gather.main(audio_directory)
    assert (
        f"https://example.org/net into {audio_directory / 'musicnet'}:\n  train_data/2207.wav"
        in capsys.readouterr().out
    )
    (audio_directory / "musicnet" / "train_data" / "2207.wav").touch()
    (audio_directory / "bank" / "hall.wav").unlink()
    gather.main(audio_directory)
    assert (audio_directory / "bank" / "hall.wav").read_text() == "room"


def test_gather_reports_and_retries_unreachable_sources(origin, tmp_path):
    moved = origin.rename(tmp_path / "away")
    assert set(gather.gather_sources(tmp_path / "sound")) == {"bank", "musicnet", "musicnet-labels"}
    moved.rename(origin)
    assert set(gather.gather_sources(tmp_path / "sound")) == {"musicnet"}


def test_manifest_files_have_source_with_terms():
    sources = {row["source"]: row for row in manifest.read_rows("sources")}
    files = [
        (row["source"], row["path"]) for name in ("notes", "performances", "rooms") for row in manifest.read_rows(name)
    ]
    assert {source for source, _ in files} | {gather.LABEL_SOURCE} <= set(sources)
    for row in sources.values():
        assert row["url"].startswith("https://") and row["credit"] and row["terms"]
        assert re.fullmatch("([0-9a-f]{40})?", row["commit"])
