"""`compare`: tempo, dynamics and intonation of two performances, bar by bar."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from mirkdd.discovery.bar_measures import map_bars, measure_intonation, measure_levels
from mirkdd.discovery.limits import validate_limit
from mirkdd.discovery.onset_alignment import align_onsets
from mirkdd.discovery.tempo_consensus import estimate_consensus_tempo, estimate_run_rhythm
from mirkdd.errors import InputError
from mirkdd.query import Performance, build_result, read_performance
from mirkdd.store import Store, open_store
lazy from mirkdd.discovery.comparison_plot import plot_comparison
lazy from mirkdd.evaluation import check_picture_path
lazy from mirkdd.performance import build_bar_rows


def compare(
    a: str | Path | int,
    b: str | Path | int,
    store: Store | str | Path | None = None,
    *,
    where: str | None = None,
    limit: int | None = None,
    picture: str | Path | None = None,
) -> pa.Table:
    """Align two stored performances of one piece, and measure their tempo, dynamics and intonation by bar.

    They may differ in key, tempo, scoring and repeats, and either may be an excerpt.

    Parameters
    ----------
    a, b
        Each is the path of a separated recording, the end of such a path, or the id of a run.
    store
        By default ``MIRKDD_STORE``.
    where
        An SQL condition on ``instrument``, ``family``, ``player_name`` or ``part``. Dynamics and intonation are
        measured on the players who meet it.
    limit
        The maximum number of bars; by default all.
    picture
        A new ``.png``, ``.svg`` or ``.pdf`` file in which to plot the rows. It needs matplotlib.

    Returns
    -------
    pyarrow.Table
        One row for each bar that both play. The bars are those of `a`, unless only `b` was separated with a score.
        docs/discovery.md describes the columns.

    Raises
    ------
    InputError
        If a recording is not in the store, or if the two are different pieces.
    """
    validate_limit(limit)
    if picture is not None:
        check_picture_path(picture)
    store = open_store(store)
    performances = read_performance(store, a, where), read_performance(store, b, where)
    table = compare_performances(*performances)[:limit]
    if picture is not None:
        plot_comparison(table, *performances).savefig(picture)
    return build_result(table, store)


def compare_performances(a: Performance, b: Performance) -> pa.Table:
    """Return the rows of `compare` for two runs that have been read."""
    is_swapped = b.has_score and not a.has_score
    reference, other = (b, a) if is_swapped else (a, b)
    alignment = align_onsets(reference.notes, other.notes)
    if not len(alignment.intervals_s):
        raise InputError(
            f"{a.label} and {b.label} are different pieces, or have too little in common to align: their alignment "
            f"score is {alignment.score:.2f}, and {alignment.min_score:.2f} is required; "
            "`mirkdd discover versions` lists the performances of each work"
        )
    bars = pa.Table.from_pylist(reference.bars or build_bar_rows(estimate_run_rhythm(reference.notes)))
    bars_s = np.column_stack([bars["start_s"].to_numpy(), bars["end_s"].to_numpy()])
    mapped = map_bars(bars_s, alignment.intervals_s)
    bars = bars.take(mapped.indices)
    tempo_bpm = bars["tempo_bpm"].cast(pa.float64()).to_numpy()
    bars_s = bars_s[mapped.indices]
    if not reference.has_score:
        tempo_bpm = estimate_consensus_tempo(tempo_bpm, bars_s, reference.notes, other.notes, mapped).round(2)
    sides = [(reference, bars_s, tempo_bpm), (other, mapped.spans_s, tempo_bpm * mapped.tempo_ratio)]
    named_sides = dict(zip("ab", sides[::-1] if is_swapped else sides, strict=True))

    columns = {"run_id": np.full(len(bars), reference.run_id)}
    columns |= {name: bars[name] for name in ("bar", "pass", "start_s", "end_s")}
    columns["other_run_id"] = np.full(len(bars), other.run_id)
    measures = {"other_start_s": mapped.spans_s[:, 0], "other_end_s": mapped.spans_s[:, 1]}
    measures |= {f"{name}_tempo_bpm": tempo for name, (_, _, tempo) in named_sides.items()}
    measures["tempo_ratio"] = 1 / mapped.tempo_ratio if is_swapped else mapped.tempo_ratio
    for name, (run, spans_s, _) in named_sides.items():
        measures[f"{name}_level_db"] = measure_levels(run.notes, run.level_db, spans_s)
    for name, (run, spans_s, _) in named_sides.items():
        measures[f"{name}_cents"] = measure_intonation(run.notes, run.cents, spans_s)
    columns |= {name: pa.array(values.round(3), mask=np.isnan(values)) for name, values in measures.items()}
    columns["transposition"] = np.full(len(bars), -alignment.transposition if is_swapped else alignment.transposition)
    columns["from_score"] = np.full(len(bars), reference.has_score)
    return pa.table(columns)
