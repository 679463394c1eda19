"""Common usage errors, and the messages with which the commands respond."""

import os
from pathlib import Path

import pytest
import soundfile

from mirkdd.resources import DATA_DIRECTORY

CLIP = "music/clip.wav"


@pytest.fixture(autouse=True)
def _enter_directory_with_clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("music").mkdir()
    soundfile.write(CLIP, *soundfile.read(DATA_DIRECTORY / "demo.flac", frames=44_100))


@pytest.mark.parametrize("command", [["ingest", "music"], ["separate", CLIP, "-o"], ["separate", "music", "-o"]])
def test_new_store_is_reported_once(cli, tmp_path, command):
    first, second = (cli(*command, *[out] * ("-o" in command), "--store", "typo") for out in "ab")
    assert first.stderr == f"Created a new store: {tmp_path / 'typo'}\n"
    assert (second.returncode, second.stderr) == (0, "")


@pytest.mark.parametrize(
    ("command", "expected_stdout"),
    [
        (["ingest", "--store", "new", "--empty"], "1 added, 1 failed"),
        (["separate", "--out", "out"], "1 separated, 1 failed"),
        (["identify"], "clip.wav"),
    ],
)
def test_unreadable_directory_is_reported_and_skipped(cli, monkeypatch, command, expected_stdout):
    def scandir(path, original_scandir=os.scandir):  # permissions would not stop root
        if str(path).endswith("unreadable"):
            raise PermissionError(13, "Permission denied")
        return original_scandir(path)

    Path("music/unreadable").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    line = "mirkdd: music/unreadable: the directory cannot be read (Permission denied)\n"
    result = cli(*command, "music")
    assert (result.returncode, line in result.stderr, expected_stdout in result.stdout) == (1, True, True)
    assert cli(*command, "music/unreadable").stderr == line


@pytest.mark.parametrize("violins", ["2 violins", "Two Violins", "2x violin", "1. Violin,2. Violin"])
def test_separate_reports_practice_track_and_removed_players(cli, violins):
    result = cli("separate", CLIP, "-o", "out", "--instruments", f"{violins},bassoon", "--without", "violin")
    assert "3 players" in result.stdout
    assert Path(result.stdout.rpartition("The practice track is ")[2].strip()).samefile("out/without_violin.wav")
    assert "all 2 violin parts are taken out" in result.stderr


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (["--out", "practice.mp3"], "try --out practice"),
        (["--out", "out", "--instruments", "violin,", "viola,", "cello"], "join instruments with commas alone"),
        (["--out", "out", "--instruments", "2 violin,cello"], "one player or several"),
        (["--out", "out", "--instruments", "violin", "--without", "violin"], "must name all who play"),
    ],
)
def test_separate_rejects_invalid_arguments_with_remedy(cli, options, remedy):
    result = cli("separate", CLIP, *options)
    assert (result.returncode, remedy in result.stderr) == (1, True)
    assert list(Path().iterdir()) == [Path("music")]


def test_batch_rerun_with_new_store_reports_remedy(cli):
    cli("separate", "music", "--out", "out")
    result = cli("separate", "music", "--out", "out", "--store", "mine")
    assert "this store lacks; to store them, choose another --out" in result.stderr
    assert result.stdout == "1 failed.\n"


def test_interrupted_batch_prints_resume_hint(cli, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("mirkdd.separation.batch.compute_separation", raise_interrupt)
    result = cli("separate", "music", "--out", "out")
    assert (result.returncode, "run the same command again" in result.stderr) == (130, True)


def test_sql_prints_hints_for_missing_store_and_double_quotes(cli):
    assert "pass --store" in cli("sql", "FROM notes").stderr
    assert cli("sql", "SELECT 1").stderr == ""
    assert "single quotes: 'clarinet'" in cli("sql", 'FROM notes WHERE instrument = "clarinet"').stderr
    assert "single quotes" not in cli("sql", "SELECT pitch FROM notes").stderr


def test_similar_accepts_minutes_and_seconds(cli):
    result = cli("similar", CLIP, "--start", "0:00.5")
    assert (result.returncode, result.stdout) == (0, cli("similar", CLIP, "--start", "0.5").stdout)
