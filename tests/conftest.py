import os
from pathlib import Path
from subprocess import CompletedProcess

import pytest
from hypothesis import settings

from mirkdd.cli import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

_CLARINETS = (
    *("clean.wav", "stereo 24-bit.AIF", "96k.flac", "16k.wav", "float over full scale.wav", "very quiet.flac"),
    *("dc offset.flac", "right channel only.flac", "opposite polarity.flac", "six channels.flac", "phone.m4a"),
    *("long silence first.flac", "clarinette éè [2012] it's.flac", "vbr without header.mp3", "recorder stopped.wav"),
)


@pytest.fixture(scope="session")
def corpus():
    """The directory of real recordings."""
    if not os.environ.get("MIRKDD_CORPUS"):
        pytest.skip("set MIRKDD_CORPUS to run the tests on real recordings")
    return Path(os.environ["MIRKDD_CORPUS"]).resolve()


@pytest.fixture
def clarinets():
    """The files in the corpus's ``awkward/`` that hold the same clarinet A3."""
    return _CLARINETS


@pytest.fixture(params=_CLARINETS)
def clarinet(request):
    """Each of `clarinets` in turn."""
    return request.param


@pytest.fixture
def bad_files():
    """The files in ``awkward/`` that are refused, in order, with words that name the cause."""
    return {
        "cut short.flac": "is cut short",
        "empty.wav": "is empty",
        "has nan.wav": "is NaN",
        "silent.flac": "is silent",
        "ten samples.wav": "too short",
        "viola_D6_05_piano_arco-normal.mp3": "is empty",
        "web page.mp3": "not audio",
    }


@pytest.fixture(autouse=True)
def _unset_store_variable(monkeypatch):
    monkeypatch.delenv("MIRKDD_STORE", raising=False)


@pytest.fixture
def cli(capsys):
    """Run a command in this process: ``cli("sql", "select 1")`` has ``.returncode``, ``.stdout`` and ``.stderr``."""

    def run_command(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(arg) for arg in args])
        return CompletedProcess(args, exit_info.value.code, *capsys.readouterr())

    return run_command
