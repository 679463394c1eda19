"""Measure mirkdd's speed and memory beside its peers. Exits with 1 if a row fails or misses a required target."""

import argparse
import importlib
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks.speed.harness import BenchmarkContext, Comparison, Measurement

type Row = Callable[[BenchmarkContext], Iterable[Comparison | Measurement]]


def main() -> int:
    rows = _find_rows()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(rows)}; by default all")
    parser.add_argument("--quick", action="store_true", help="smaller inputs and fewer repeats")
    parser.add_argument("--corpus", type=Path, default=os.environ.get("MIRKDD_CORPUS"), help="default: MIRKDD_CORPUS")
    options = parser.parse_args()
    if unknown_names := [name for name in options.rows if name not in rows]:
        parser.error(f"unknown row {unknown_names[0]!r}; choose from {', '.join(rows)}")
    if options.corpus is None or not (options.corpus / "notes").is_dir():
        parser.error(f"--corpus or MIRKDD_CORPUS must be a directory with notes/ and ensembles/, got {options.corpus}")

    size = "quick" if options.quick else "full"
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {size}"
    )
    print("\n| Row | Job | mirkdd | Peer | Speed-up | Must | Goal | Reached |\n|---|---|---|---|---|---|---|---|")
    failed = False
    for name in options.rows or rows:
        with tempfile.TemporaryDirectory(prefix="mirkdd-speed-") as temp_directory:
            try:
                for result in rows[name](
                    BenchmarkContext(options.corpus.resolve(), Path(temp_directory), options.quick)
                ):
                    cells = (
                        _format_comparison(result) if isinstance(result, Comparison) else _format_measurement(result)
                    )
                    print("|", " | ".join([name, result.job, *cells]), "|", flush=True)
                    failed |= cells[-1] == "NO"
            except Exception as error:  # continue with the remaining rows
                print(f"{name} failed: {type(error).__name__}: {error}", file=sys.stderr)
                failed = True
    return int(failed)


def _find_rows() -> dict[str, Row]:
    paths = sorted(Path(__file__).parent.glob("*_rows.py"))
    modules = [importlib.import_module(f"{__package__}.{path.stem}") for path in paths]
    return {name: row for module in modules for name, row in module.ROWS.items()}


def _format_comparison(comparison: Comparison) -> list[str]:
    speed_up = comparison.peer_seconds / comparison.seconds
    reached = "" if comparison.required is None else "must" if speed_up >= comparison.required else "NO"
    return [
        _format_cost(comparison.seconds, comparison.peak_mb),
        f"{comparison.peer}: {_format_cost(comparison.peer_seconds, comparison.peer_peak_mb)}",
        f"{speed_up:.2f}×",
        *("" if target is None else f"{target:.2g}×" for target in (comparison.required, comparison.goal)),
        "goal" if comparison.goal is not None and speed_up >= comparison.goal else reached,
    ]


def _format_measurement(measurement: Measurement) -> list[str]:
    bounds = [
        f"{sign} {bound:g}"
        for sign, bound in (("≥", measurement.min_value), ("≤", measurement.max_value))
        if bound is not None
    ]
    is_within_bounds = (measurement.min_value is None or measurement.value >= measurement.min_value) and (
        measurement.max_value is None or measurement.value <= measurement.max_value
    )
    value = f"{measurement.value:,.0f}" if abs(measurement.value) >= 100 else f"{measurement.value:.3g}"
    return [
        f"{value} {measurement.unit}",
        "",
        "",
        ", ".join(bounds),
        "",
        "" if not bounds else "must" if is_within_bounds else "NO",
    ]


def _format_cost(seconds: float, peak_mb: float | None) -> str:
    time = f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"
    return time if peak_mb is None else f"{time}, {peak_mb:,.0f} MB"


if __name__ == "__main__":
    sys.exit(main())
