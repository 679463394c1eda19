"""The context and result types of a benchmark row, and the timing of processes and functions.

Peers import this module in their own environments, so it must use only the standard library and Python 3.11 syntax.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
MIRKDD_COMMAND = (sys.executable, "-m", "mirkdd")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_EXCLUDED_VARIABLES = (*_THREAD_VARIABLES, "MIRKDD_STORE", "PYTHONDONTWRITEBYTECODE")
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}  # ONNX Runtime, on which Basic Pitch runs, reports its use by default

# A process inherits its parent's peak memory, so a small parent starts the command and reports on it.
_TIMER_SCRIPT = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, peak_mb, usage.ru_utime + usage.ru_stime, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""
_CALL_SCRIPT = """
import importlib, json, sys
function = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
print("\\n" + json.dumps(function(*json.loads(sys.argv[3]))))
"""


class BenchmarkError(Exception):
    """A row could not be measured."""


@dataclass(frozen=True)
class BenchmarkContext:
    """The inputs of one benchmark row."""

    corpus: Path
    temp_directory: Path
    """An empty directory that is removed after the row."""
    quick: bool

    def create_directory(self) -> Path:
        """Create and return an empty directory in `temp_directory`."""
        return Path(tempfile.mkdtemp(dir=self.temp_directory))


@dataclass(frozen=True)
class Comparison:
    """The times of mirkdd and a peer. `required` and `goal` are speed-ups: 2 is twice as fast, 0.5 half as fast."""

    job: str
    seconds: float
    peer: str
    peer_seconds: float
    required: float | None = None
    goal: float | None = None
    peak_mb: float | None = None
    peer_peak_mb: float | None = None


@dataclass(frozen=True)
class Measurement:
    """A measured value with optional inclusive bounds."""

    job: str
    value: float
    unit: str
    max_value: float | None = None
    min_value: float | None = None


@dataclass(frozen=True)
class ProcessRun:
    """A finished process."""

    seconds: float
    peak_mb: float
    """Peak resident memory of its largest process."""
    output: str
    cpu_seconds: float

    @property
    def result(self) -> Any:
        """The return value of the function passed to `call_in_subprocess`."""
        return json.loads(self.output.splitlines()[-1])


def run_command(
    command: Sequence[str | Path],
    *,
    single_threaded: bool = False,
    env: Mapping[str, str] | None = None,
    cwd: Path = ROOT,
) -> ProcessRun:
    """Time `command` from start to exit, and raise `BenchmarkError` if it fails.

    The caller's thread limits are not inherited: the command may use every core unless `single_threaded` is true.
    """
    environment = {name: value for name, value in os.environ.items() if name not in _EXCLUDED_VARIABLES}
    environment |= dict.fromkeys(_THREAD_VARIABLES if single_threaded else (), "1") | _NO_TELEMETRY | dict(env or {})
    with tempfile.NamedTemporaryFile("r") as report:
        timed_command = [sys.executable, "-S", "-c", _TIMER_SCRIPT, report.name, *command]
        process = subprocess.run(timed_command, capture_output=True, text=True, env=environment, cwd=cwd, check=False)
        if process.returncode:
            raise BenchmarkError(
                f"exit status {process.returncode}: {(process.stderr or process.stdout).strip()[-600:]}"
            )
        seconds, peak_mb, cpu_seconds = map(float, report.read().split())
    return ProcessRun(seconds, peak_mb, process.stdout, cpu_seconds)


def call_in_subprocess(
    function: Callable[..., Any], *args: Any, python: str | Path = sys.executable, single_threaded: bool = False
) -> ProcessRun:
    """Call a module-level `function` in a new `python` process.

    Its arguments and result are serialised as JSON, with paths as strings.
    """
    arguments = json.dumps(args, default=str)
    return run_command(
        [python, "-c", _CALL_SCRIPT, function.__module__, function.__name__, arguments], single_threaded=single_threaded
    )


def run_interleaved(candidates: Sequence[Callable[[], ProcessRun]], repeats: int) -> list[ProcessRun]:
    """Return the median run of each of `candidates`.

    Runs are interleaved, after one warm-up round, so that noise affects all candidates equally.
    """
    rounds = [[candidate() for candidate in candidates] for _ in range(1 + repeats)][1:]
    return [
        sorted(runs, key=lambda process_run: process_run.seconds)[repeats // 2] for runs in zip(*rounds, strict=True)
    ]


def time_warm_calls(function: Callable[[], Any], repeats: int = 5) -> float:
    """Return the median time in seconds of `repeats` in-process calls of `function`, after one warm-up call."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
