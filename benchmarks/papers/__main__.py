"""Run the experiments of docs/experiments.md, and print their tables as Markdown."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks.papers import baselines, chords, incremental_training, isolated, lewis, liu_xu, unknown
from benchmarks.papers.context import ExperimentContext

EXPERIMENTS = {
    "liu-xu": liu_xu.reproduce_tables,
    "lewis": lewis.run_experiments,
    "by-pitch": isolated.evaluate_by_pitch,
    "by-library": isolated.evaluate_by_library,
    "unknown": unknown.measure_unknown_sounds,
    "chords": chords.measure_chords,
    "teaching": incremental_training.measure_known_instruments,
    "new-instrument": incremental_training.measure_new_instruments,
    "baselines": baselines.compare_baselines,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(EXPERIMENTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="use less data, to test a change")
    parser.add_argument("--corpus", type=Path, default=os.environ.get("MIRKDD_CORPUS"), help="default: MIRKDD_CORPUS")
    parser.add_argument("--work", type=Path, default=Path("build/papers"), help="caches the ingested corpus")
    options = parser.parse_args()
    if unknown_names := [name for name in options.names if name not in EXPERIMENTS]:
        parser.error(f"unknown experiment {unknown_names[0]!r}; choose from {', '.join(EXPERIMENTS)}")
    if options.corpus is None or not (options.corpus / "notes").is_dir():
        parser.error(f"--corpus or MIRKDD_CORPUS must be a directory with notes/ and ensembles/, got {options.corpus}")

    os.environ.pop("MIRKDD_STORE", None)
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work) as temp_directory:
        context = ExperimentContext(
            options.corpus.resolve(), options.work.resolve(), Path(temp_directory).resolve(), options.quick
        )
        for name in options.names or EXPERIMENTS:
            start = time.perf_counter()
            tables = [table.to_markdown() for table in EXPERIMENTS[name](context)]
            print(f"## {name} ({time.perf_counter() - start:.0f} s)\n", *tables, sep="\n", flush=True)


if __name__ == "__main__":
    main()
