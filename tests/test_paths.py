import subprocess
import sys

import pytest

import mirkdd


@pytest.mark.parametrize(
    "call",
    [
        lambda: mirkdd.ingest("", instrument="cello", store="s"),
        lambda: mirkdd.ingest([".", ""], store="s"),
        lambda: mirkdd.ingest(".", manifest="", store="s"),
        lambda: mirkdd.ingest(".", store=""),
        lambda: mirkdd.sql("SELECT 1", ""),
        lambda: mirkdd.export_parquet("SELECT 1", ""),
        lambda: mirkdd.separate_all("", "out"),
        lambda: mirkdd.separate_all(".", ""),
    ],
)
def test_api_rejects_empty_path(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.wav").touch()
    with pytest.raises(mirkdd.InputError, match="is empty"):
        call()
    assert [path.name for path in tmp_path.iterdir()] == ["a.wav"]


@pytest.mark.parametrize(
    "args",
    [
        ["ingest", "", "--instrument", "cello", "--store", "s"],
        ["ingest", ".", "--store", ""],
        ["ingest", ".", "--store="],
        ["separate", "a.wav", "--out", ""],
    ],
)
def test_cli_rejects_empty_argument(cli, args, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli(*args)
    assert (result.returncode, "is empty; for the current" in result.stderr) == (1, True)
    assert not any(tmp_path.iterdir())


def test_submodules_are_accessible_after_importing_package():
    code = "import mirkdd; mirkdd.audio.load, mirkdd.descriptors.COLUMNS; assert not hasattr(mirkdd, 'nothing')"
    subprocess.run([sys.executable, "-c", code], check=True)
