"""Kill `ingest`, `train` and `separate` at random times, or fill their disk, and verify the store.

After each failure the store must pass `check` and retain all committed rows. After a retry, its contents must equal
those of a store on which the command ran without a fault.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import mirkdd
from mirkdd.pitch import midi_to_hz
from mirkdd.resources import DATA_DIRECTORY

RATE = 22_050
CONTENTS_SQL = """SELECT 'sound' AS kind, concat_ws(' ', origin, path, start_s, instrument, midi) AS row FROM sounds
    UNION ALL SELECT 'note', concat_ws(' ', path, onset_s, instrument, midi) FROM notes
    UNION ALL SELECT 'example', concat_ws(' ', source_id, midi) FROM examples
    UNION ALL SELECT 'model', instruments::VARCHAR FROM models WHERE is_default"""

type Command = list[str | Path]
type FaultInjector = Callable[[Command, Path], int]
"""Runs a command on a store with an injected fault, and returns its exit status."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kills", description=__doc__)
    parser.add_argument("--kills", type=int, default=60, help="total number of kills over all commands")
    parser.add_argument("--small-disk", type=Path, help="a directory on a 30 to 1000 MB file system to fill")
    parser.add_argument("--fills", type=int, default=16, help="number of times to fill --small-disk")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.small_disk and shutil.disk_usage(options.small_disk).total > 2**30:
        parser.error(f"--small-disk {options.small_disk} is on a file system of over 1 GB, which is too large to fill")
    rng, failure_count = random.Random(options.seed), 0
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        tempfile.TemporaryDirectory(dir=options.small_disk) as small_disk_directory,
    ):
        initial_store = Path(temp_directory) / "new"
        commands_by_name = build_commands(Path(temp_directory))
        for command_name, command in commands_by_name.items():
            expected_store = copy_store(initial_store, Path(temp_directory) / f"after-{command_name}")
            start_time = time.monotonic()
            start_command(command, expected_store).communicate()
            duration_s = time.monotonic() - start_time
            scenarios = [("kills", options.kills, temp_directory, partial(run_and_kill, rng, duration_s))]
            if options.small_disk:
                needed_bytes = get_size_bytes(expected_store) - get_size_bytes(initial_store)
                fill_disk = partial(run_with_full_disk, rng, needed_bytes)
                scenarios.append(("full disks", options.fills, small_disk_directory, fill_disk))
            for name, count, directory, inject_fault in (scenario for scenario in scenarios if scenario[1]):
                trial_directory = Path(directory) / "trial"
                outcomes: Counter[str] = Counter()
                for _ in range(4 * count):
                    if outcomes.total() - outcomes["finished first"] >= count / len(commands_by_name):
                        break
                    outcomes[run_trial(command, initial_store, expected_store, trial_directory, inject_fault)] += 1
                print(f"{command_name}, {name}: {dict(outcomes)}", flush=True)
                failure_count += sum(number for outcome, number in outcomes.items() if outcome.startswith("FAULT"))
            initial_store = expected_store
    return 1 if failure_count else 0


def build_commands(temp_directory: Path) -> dict[str, Command]:
    """Write tones of two synthetic instruments, and return commands that must run in order."""
    rng = np.random.default_rng(0)
    time_s = np.arange(RATE // 2) / RATE
    for name, harmonics in {"reed": (1, 3, 5, 7), "bow": (1, 2, 3, 4, 5, 6)}.items():
        (temp_directory / "notes" / name).mkdir(parents=True)
        for number in range(60):
            f0_hz = midi_to_hz(50.0 + number // 2)
            tone = sum(
                rng.uniform(0.1, 0.2) / harmonic * np.sin(2 * np.pi * harmonic * f0_hz * time_s)
                for harmonic in harmonics
            )
            soundfile.write(
                temp_directory / "notes" / name / f"{number}.wav", tone * np.hanning(len(time_s)) ** 0.2, RATE
            )
    rows = [f"{path},{path.parent.name}" for path in sorted(temp_directory.glob("notes/*/*"))]
    (temp_directory / "notes.csv").write_text("\n".join(["path,instrument", *rows]))
    return {
        "ingest": ["ingest", temp_directory / "notes", "--manifest", temp_directory / "notes.csv", "--empty"],
        "train": ["train", "--scenes", "4"],
        "separate": ["separate", DATA_DIRECTORY / "demo.flac", "--end", "4", "--notes-only", "--out", "out"],
        "ingest more": ["ingest", DATA_DIRECTORY / "demo.flac", "--instrument", "band"],
    }


def run_trial(
    command: Command, initial_store: Path, expected_store: Path, directory: Path, inject_fault: FaultInjector
) -> str:
    """Inject a fault into `command` on a copy of `initial_store`, retry it, and return the outcome's label."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    store = copy_store(initial_store, directory / "store")
    if inject_fault(command, store) == 0:
        return (
            "finished first"
            if read_contents(store) == read_contents(expected_store)
            else "FAULT: exit status 0, but unexpected contents"
        )
    if store.exists() and not (check_result := mirkdd.check(store)).ok:
        return f"FAULT: {check_result.problems[0]}"
    surviving_rows = read_contents(store)
    if read_contents(initial_store) - surviving_rows:
        return "FAULT: committed rows were lost"
    shutil.rmtree(directory / "out", ignore_errors=True)
    retry = start_command(command, store)
    stderr = retry.communicate()[1]
    if retry.returncode or not mirkdd.check(store).ok or find_differences(store, expected_store):
        return f"FAULT: the retry did not produce the expected store {stderr[-200:]}"
    if surviving_rows == read_contents(initial_store):
        return "nothing committed"
    return "all committed" if surviving_rows == read_contents(expected_store) else "some committed"


def run_and_kill(rng: random.Random, seconds: float, command: Command, store: Path) -> int:
    """Run `command`, send it SIGKILL, and return its exit status.

    Half of the kills occur at a uniformly random time within `seconds`. Writes are brief, so the other half occur just
    after the store's files change.
    """
    process, files = start_command(command, store), list_files(store)
    if rng.random() < 0.5:
        time.sleep(rng.uniform(0, seconds))
    else:
        for _ in range(rng.randint(1, 4)):
            while process.poll() is None and list_files(store) == files:
                time.sleep(0.001)
            files = list_files(store)
        time.sleep(rng.uniform(0, 0.01))
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    return process.returncode


def run_with_full_disk(rng: random.Random, needed_bytes: int, command: Command, store: Path) -> int:
    """Run `command` with fewer than `needed_bytes` of free disk space, and return its exit status."""
    filler_path = store.with_name("filler")
    free_bytes = int(rng.random() ** 2 * needed_bytes)
    filler_path.write_bytes(bytes(max(shutil.disk_usage(store.parent).free - free_bytes, 0)))
    process = start_command(command, store)
    stderr = process.communicate()[1]
    filler_path.unlink()
    if "Traceback" in stderr:
        raise SystemExit(f"expected a one-line error for a full disk, got a traceback:\n{stderr}")
    return process.returncode


def start_command(command: Command, store: Path) -> subprocess.Popen:
    arguments = [sys.executable, "-m", "mirkdd", *command, "--store", store, "--workers", "1"]
    return subprocess.Popen(
        arguments,
        cwd=store.parent,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def read_contents(store: Path) -> Counter:
    return (
        Counter(tuple(row.values()) for row in mirkdd.sql(CONTENTS_SQL, store).to_pylist())
        if store.exists()
        else Counter()
    )


def find_differences(store: Path, expected: Path) -> list[tuple]:
    """Return the missing and the extra rows. Extra examples are allowed, because a second `train` adds more."""
    actual_rows, expected_rows = read_contents(store), read_contents(expected)
    return [*(expected_rows - actual_rows), *(row for row in actual_rows - expected_rows if row[0] != "example")]


def copy_store(store: Path, destination: Path) -> Path:
    return shutil.copytree(store, destination) if store.exists() else destination


def list_files(store: Path) -> list[list[str]]:
    return [names for _, _, names in os.walk(store)]


def get_size_bytes(store: Path) -> int:
    return sum(path.stat().st_size for path in store.rglob("*"))


if __name__ == "__main__":
    sys.exit(main())
