"""Precision and recall of `discover versions`, and how it and `discover motifs` scale."""

import re
import time
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations, cycle, islice
from pathlib import Path

import numpy as np

import mirkdd
from benchmarks.discovery.performed_scores import read_performed_scores, simulate_run
from mirkdd.discovery import DEFAULT_MOTIF_COUNT
from mirkdd.discovery.motif_mining import mine_motifs
from mirkdd.discovery.version_grouping import group_versions
from mirkdd.discovery.versions import discover_versions


def print_pair_counts(groups: Sequence[Sequence[int]], works: Mapping[int, Hashable]) -> None:
    """Print how many pairs of runs within `groups` are of one work in `works`, and how many are not."""
    expected = {pair for pair in combinations(sorted(works), 2) if works[pair[0]] == works[pair[1]]}
    estimated = {pair for group in groups for pair in combinations(sorted(group), 2)}
    print(f"{len(works)} runs: {len(estimated & expected)} of {len(expected)} pairs, {len(estimated - expected)} wrong")
    for name, pairs in (("missed", expected - estimated), ("wrong", estimated - expected)):
        for labels in sorted({(works[first], works[second]) for first, second in pairs}):
            print(f"  {name}: {labels}")


def measure_store(store: Path) -> None:
    """Score a store whose files are named WORK_PERFORMER."""
    runs = mirkdd.sql("SELECT id, path FROM runs WHERE is_latest AND path IS NOT NULL", store).to_pylist()
    table = discover_versions(store)
    groups = table.group_by("work").aggregate([("run_id", "list")])["run_id_list"].to_pylist()
    print_pair_counts(groups, {run["id"]: re.sub("_[^_]*$", "", Path(run["path"]).stem) for run in runs})
    print(f"  score: minimum {np.min(table['score']):.2f}, median {np.median(table['score']):.2f}")


def measure_scaling(corpus: Path, run_counts: Sequence[int]) -> None:
    """Print CPU times on the first three minutes of performed scores, with a fifth of the notes wrong."""
    scores = list(read_performed_scores(corpus).values())
    for run_count in run_counts:
        generator = np.random.default_rng(0)
        selected = list(islice(cycle(scores), run_count))
        runs = [simulate_run(score, generator, 0.2, 180) for score in selected]
        start_s = time.process_time()
        groups = group_versions(runs)
        versions_s = time.process_time() - start_s
        mine_motifs(runs, DEFAULT_MOTIF_COUNT)
        motifs_s = time.process_time() - start_s - versions_s
        works = {index: score["title"][0] for index, score in enumerate(selected)}
        print_pair_counts([[version.run_index for version in group] for group in groups], works)
        print(f"  {sum(map(len, runs)):,} notes: versions {versions_s:.1f} s, motifs {motifs_s:.1f} s", flush=True)
