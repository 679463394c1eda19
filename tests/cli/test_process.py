import signal
import subprocess
import sys

import pytest

from mirkdd.cli.process import expand_shell_patterns
from mirkdd.parallel.workers import map_in_workers
from mirkdd.resources import DATA_DIRECTORY

INTERRUPTED_IMPORT_SCRIPT = """
import signal, sys, time, weakref
signal.signal(signal.SIGINT, signal.default_int_handler)

def raise_interrupt():
    signal.raise_signal(signal.SIGINT)

def raise_import_error():
    try:
        raise_interrupt()
    except KeyboardInterrupt:
        pass
    raise ImportError("initialization failed")

def interrupt_in_finalizer():
    weakref.finalize(set(), raise_interrupt)
    for _ in range(2000):
        time.sleep(0.01)
    print("not interrupted")

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            {trigger}()

sys.meta_path.insert(0, Finder())
from mirkdd.cli import main
main()
"""


@pytest.mark.parametrize("trigger", ["raise_interrupt", "raise_import_error", "interrupt_in_finalizer"])
@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_interrupt_during_import_exits_with_130(module, trigger):
    script = INTERRUPTED_IMPORT_SCRIPT.format(module=module, trigger=trigger)
    run = subprocess.run(
        [sys.executable, "-c", script, "identify", DATA_DIRECTORY / "demo.flac"], capture_output=True, text=True
    )
    assert (run.returncode, run.stdout, run.stderr.strip()) == (130, "", "")


def test_workers_start_with_sigint_blocked():
    masks = map_in_workers(lambda _: signal.pthread_sigmask(signal.SIG_BLOCK, []), [1, 2], workers=2)
    assert list(masks) == [{signal.SIGINT}] * 2
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_expand_shell_patterns_expands_only_wildcards_and_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("take1.flac", "take[1].flac", "take[1]b.flac"):
        (tmp_path / name).touch()
    literal = ["take[1].flac", "take[12].flac", "$HOME.flac", "~root", "SELECT * FROM sounds", "*.wav", ""]
    assert list(expand_shell_patterns(literal)) == literal
    assert list(expand_shell_patterns(["take[1]*.flac"])) == ["take[1].flac", "take[1]b.flac"]
    assert list(expand_shell_patterns(["~/take?.flac"])) == [str(tmp_path / "take1.flac")]
