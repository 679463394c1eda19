"""A separation that is rejected, fails or is killed overwrites nothing and leaves no partial results."""

import signal
import subprocess
import sys
from pathlib import Path

import mido
import pytest

import mirkdd
from mirkdd.resources import DATA_DIRECTORY
from tests.file_system import limit_file_size, read_tree

NOTES = DATA_DIRECTORY / "demo-notes.csv"
SIGNAL_SCRIPT = """
import os
from unittest.mock import patch
from mirkdd.cli import main
with patch("{target}", lambda *_: os.kill(os.getpid(), {signal})):
    main()
"""


def assert_rejected(result, message):
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert message in line


def run_with_signal(target, signal_number, *args):
    """Run ``mirkdd separate`` in a process that signals itself when it calls the function with the name `target`."""
    script = SIGNAL_SCRIPT.format(target=target, signal=int(signal_number))
    return subprocess.run([sys.executable, "-c", script, "separate", *args], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--instruments", "flute,violn"], "unknown instrument 'violn'; did you mean 'violin'?"),
        (["--without", "obeo"], "did you mean 'oboe'?"),
        (["--notes", "nowhere.csv"], "nowhere.csv"),
        (["--notes", "nowhere.mid"], "nowhere.mid: No such file"),
        (["--notes", NOTES, "--instruments", "flute"], "either --instruments or --notes"),
        (["--stems", "flute", "--without", "oboe"], "either --stems or --without"),
        (["--notes-only", "--flac"], "--notes-only writes no audio"),
        (["--start", "1:00"], "before the start of the range"),
        (["--tuning", "44100"], "must be between 380 and 480 Hz, got 44100"),
        (["--start", "2", "--end", "1"], "is empty"),
        (["--scheduler", "tcp://127.0.0.1:1"], "spreads a batch"),
        ([DATA_DIRECTORY / "demo.flac", "--notes", NOTES], "(--notes) applies to one recording"),
    ],
)
def test_invalid_option_creates_neither_output_nor_store(cli, clip, tmp_path, options, message):
    assert_rejected(cli("separate", clip, "--out", tmp_path / "a" / "b", "--store", tmp_path / "s", *options), message)
    assert not list(tmp_path.iterdir())


def test_stem_of_absent_player_is_rejected(cli, clip, tmp_path):
    result = cli("separate", clip, "--out", tmp_path / "out", "--instruments", "flute", "--stems", "tuba")
    assert_rejected(result, "'tuba' matches no player; the line-up has flute")
    assert not list(tmp_path.iterdir())


def test_empty_notes_file_leaves_store_unchanged(cli, clip, tmp_path):
    store = tmp_path / "store"
    mirkdd.separate(clip, notes=NOTES, store=store, end_s=1, notes_only=True)
    before = read_tree(store)
    (tmp_path / "none.csv").write_text("onset_s,offset_s,midi,instrument\n")
    drums = [mido.Message("note_on", channel=9, note=38), mido.Message("note_off", channel=9, note=38, time=99)]
    mido.MidiFile(tracks=[mido.MidiTrack(drums)]).save(tmp_path / "drums.mid")
    for name in ("none.csv", "drums.mid"):
        options = "--notes", tmp_path / name, "--store", store, "--end", 1
        assert_rejected(cli("separate", clip, "--out", tmp_path / "out", *options), f"{name} holds no notes")
    assert read_tree(store) == before


def test_invalid_time_is_usage_error(cli, clip, tmp_path):
    result = cli("separate", clip, "--out", tmp_path, "--start", "soon")
    assert result.returncode == 2
    assert "'soon' is not a time" in result.stderr


@pytest.mark.parametrize(("name", "message"), [("text.wav", "is not audio"), ("absent.wav", "no such file")])
def test_unreadable_recording_creates_nothing(cli, tmp_path, name, message):
    (tmp_path / "text.wav").write_text("not a sound")
    assert_rejected(cli("separate", tmp_path / name, "--out", tmp_path / "out", "--store", tmp_path / "s"), message)
    assert list(read_tree(tmp_path)) == ["text.wav"]


@pytest.mark.parametrize("name", ["notes.csv", "flute.wav", "report.html"])
def test_existing_file_is_not_overwritten(cli, clip, tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    assert_rejected(cli("separate", clip, "--out", tmp_path, "--instruments", "flute"), name)
    assert read_tree(tmp_path) == {name: b"mine"}
    assert_rejected(cli("separate", clip, "--out", tmp_path / name / "out"), "is a file")


def test_unrelated_files_in_output_directory_are_kept(cli, clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("diary.txt").write_text("mine")
    assert cli("separate", clip, "--out", ".").returncode == 0
    assert Path("diary.txt").read_text() == "mine"
    assert Path("residual.wav").exists()
    assert not list(tmp_path.glob(".*"))


def test_full_disk_leaves_no_files(cli, clip, tmp_path):
    with limit_file_size(200_000):
        result = cli("separate", clip, "--out", tmp_path / "out")
    assert_rejected(result, f"cannot write the results to {tmp_path / 'out'}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interruption_leaves_no_files(clip, tmp_path, signal_number):
    run = run_with_signal("mirkdd.separation.result_files.write_midi", signal_number, clip, "--out", tmp_path / "out")
    assert (run.returncode, run.stderr) == (130, "")
    assert not list(tmp_path.iterdir())


def test_rerun_completes_after_kill_between_store_and_publication(cli, clip, tmp_path):
    args = clip, "--out", tmp_path / "out", "--store", tmp_path / "store"
    assert (
        run_with_signal("mirkdd.separation.pipeline.StagingDirectory.publish", signal.SIGKILL, *args).returncode
        == -signal.SIGKILL
    )
    assert not (tmp_path / "out").exists()
    assert cli("separate", *args).returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "store"]
    assert len(mirkdd.sql("FROM runs WHERE mode = 'blind'", store=tmp_path / "store")) == 1


def test_rerun_completes_partial_publication(cli, clip, tmp_path):
    cli("separate", clip, "--out", tmp_path)
    expected = read_tree(tmp_path)
    for name in ("notes.csv", "residual.wav", "report_files/0.js"):
        (tmp_path / name).unlink()
    assert cli("separate", clip, "--out", tmp_path).returncode == 0
    assert read_tree(tmp_path) == expected
