"""Time `mirkdd search` on a large store.

    python -m benchmarks.search.scale CORPUS STORE [--hours 100]

If STORE does not exist, it is filled with synthetic runs: the performances in ``training/performed-scores.parquet``,
and their retrogrades and inversions, with errors like those of a transcription.
"""

import argparse
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed import harness
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.retrieval.events import NO_PLAYER, convert_notes, sort_events
from mirkdd.retrieval.index_entry import encode_events
from mirkdd.store import Store, open_store
from mirkdd.store.transaction import Transaction, open_transaction
from training.melody.lines import extract_top_line

MELODY = "G4 D4 G4 B4 D5 C5 A4 C5 A4 F#4"
QUERIES: dict[str, list[str | Path]] = {
    "6 s of audio": [DATA_DIRECTORY / "demo.flac", "--start", "2", "--end", "8"],
    "10 pitches": ["--melody", MELODY],
    "10 pitches, with --where": ["--melody", MELODY, "--where", "instrument = 'cello' AND extra['year'] < '1960'"],
}


def generate_events(scores: pd.DataFrame, hours: float) -> Iterator[np.ndarray]:
    """Yield the events of different synthetic recordings, which last about `hours` in all."""
    rng, remaining_s = np.random.default_rng(0), hours * 3600
    for is_inverted, is_reversed, (_, notes) in product([False, True], [False, True], scores.groupby("recording")):
        onset_s, duration_s, midi = notes["onset_ms"] / 1000, notes["duration_ms"] / 1000, notes["midi"].astype(int)
        onset_s = (onset_s + duration_s).max() - onset_s - duration_s if is_reversed else onset_s
        events = convert_notes(
            (onset_s + rng.normal(0, 0.015, len(notes))).clip(0),
            onset_s + duration_s + 0.05,
            (124 - midi).clip(21, 108) if is_inverted else midi,
            np.unique(notes["program"], return_inverse=True)[1],
            rng.normal(-30, 4, len(notes)),
            notes["program"] > 7,
        )
        events["activation"], events["attack"] = rng.integers([[55], [25]], 95, (2, len(notes)))
        texture = [events[rng.random(len(notes)) > 0.08], draw_spurious_events(events, rng)]
        yield sort_events(np.concatenate([*texture, draw_lead_events(events, rng)]))
        remaining_s -= onset_s.max()
        if remaining_s <= 0:
            return


def draw_spurious_events(notes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return weak, short events at the pitches and partials of half as many notes."""
    events = rng.choice(notes, len(notes) // 2)
    events["midi"] += rng.choice(np.uint8([0, 0, 7, 12, 12, 19]), len(events))
    events["onset_s"] += rng.uniform(0, 0.5, len(events)) * events["duration_s"]
    events["duration_s"] = rng.uniform(0.06, 0.3, len(events))
    events["activation"], events["attack"] = rng.integers([[20], [0]], [[50], [40]], (2, len(events)))
    events["level_db"] -= 8
    events["player"], events["is_note"], events["is_monophonic"] = NO_PLAYER, False, False
    return events


def draw_lead_events(notes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the top line of `notes`, and as many unlikely candidates among the other notes."""
    onset_s, offset_s, midi = extract_top_line(
        np.column_stack([notes["onset_s"], notes["onset_s"] + notes["duration_s"], notes["midi"]])
    ).T
    line = convert_notes(onset_s, offset_s, midi, *np.zeros((3, len(midi))))
    others = draw_spurious_events(rng.choice(notes, 2 * len(line)), rng)
    others["activation"] //= 4
    events = np.concatenate([line, others])
    events["is_lead"], events["is_note"] = True, False
    return events


def insert_synthetic_run(changes: Transaction, events: np.ndarray) -> None:
    """Add a run with its players, notes and index row."""
    [run_id] = changes.reserve_ids("run", 1)
    notes = pd.DataFrame(events[events["is_note"]]).astype({"duration_s": float})
    run = {"id": run_id, "created_at": datetime.now(UTC), "mode": "blind", "path": f"synthetic-{run_id}", "start_s": 0}
    run |= {"duration_s": float(events["onset_s"][-1]), "extra": {"year": str(1930 + run_id % 90)}}
    changes.insert("runs", [run])
    players = [
        {"run_id": run_id, "player": player, "instrument": name, "name": name, "family": "string"}
        for player, name in enumerate(np.resize(["violin", "viola", "cello"], notes["player"].max() + 1))
    ]
    changes.insert("players", players)
    changes.con.register("synthetic_notes", notes)
    changes.execute(
        f"""INSERT INTO idx.notes BY NAME SELECT {run_id} AS run_id, row_number() OVER () AS step, onset_s,
        onset_s + duration_s AS offset_s, midi, player, 'violin' AS instrument, 'string' AS family
        FROM synthetic_notes"""
    )
    changes.insert("search_index", [encode_events(events, 0) | {"run_id": run_id}])


def fill_store(store: Store, scores: pd.DataFrame, hours: float) -> None:
    with open_transaction(store) as changes:
        for events in generate_events(scores, hours):
            insert_synthetic_run(changes, events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("store", type=Path)
    parser.add_argument("--hours", type=float, default=100)
    args = parser.parse_args()
    if not args.store.exists():
        scores = pd.read_parquet(args.corpus / "training/performed-scores.parquet")
        fill_store(open_store(args.store, create=True), scores, args.hours)
    [(run_count, hours)] = open_store(args.store).fetch_rows("SELECT count(*), sum(duration_s) / 3600 FROM runs")
    print(f"{run_count} runs, {hours:.0f} hours")
    commands = [
        [*harness.MIRKDD_COMMAND, "search", *query, "--store", args.store.resolve()] for query in QUERIES.values()
    ]
    for name, run in zip(
        QUERIES, harness.run_interleaved([partial(harness.run_command, c) for c in commands], 3), strict=True
    ):
        print(f"{name}: {run.seconds:.2f} s, {run.cpu_seconds:.2f} s of CPU, {run.peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
