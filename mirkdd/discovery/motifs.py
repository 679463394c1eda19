"""`discover_motifs`: the phrases that recur in a store's recordings."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from mirkdd.discovery import DEFAULT_MOTIF_COUNT
from mirkdd.discovery.limits import validate_limit
from mirkdd.discovery.motif_mining import Occurrence, mine_motifs
from mirkdd.pitch import midi_to_note_name
from mirkdd.query import RunNotes, StoredRun, build_result, read_runs
from mirkdd.store import Store, open_store

_SCHEMA = pa.schema(
    {
        "motif": pa.int32(),
        "score": pa.float64(),
        "run_id": pa.int64(),
        "path": pa.string(),
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "bar": pa.int32(),
        "player": pa.int32(),
        "player_name": pa.string(),
        "transposition": pa.int32(),
        "similarity": pa.float64(),
        "pitches": pa.string(),
        "steps": pa.list_(pa.int32()),
    }
)


def discover_motifs(
    store: Store | str | Path | None = None, *, where: str | None = None, limit: int = DEFAULT_MOTIF_COUNT
) -> pa.Table:
    """Find the phrases that recur within recordings and across them, in any key, tempo and voice.

    Parameters
    ----------
    store
        By default ``MIRKDD_STORE``.
    where
        An SQL condition on the columns of ``runs`` and on ``instrument``, ``family``, ``player_name`` and ``part``.
        Only the notes of the players who meet it are used.
    limit
        The maximum number of motifs. All occurrences of each are returned.

    Returns
    -------
    pyarrow.Table
        One row for each occurrence, ordered by ``motif`` (the rank, from 1), run and time. ``run_id`` and ``steps``
        identify its rows in ``notes``. docs/discovery.md describes the columns.
    """
    validate_limit(limit)
    store = open_store(store)
    runs = read_runs(store, where)
    notes = [run.notes.select(run.is_selected) for run in runs]
    rows = [
        {"motif": rank, "score": round(motif.score, 1)}
        | _describe_occurrence(occurrence, runs[occurrence.run_index], notes[occurrence.run_index])
        for rank, motif in enumerate(mine_motifs(notes, limit), 1)
        for occurrence in motif.occurrences
    ]
    return build_result(pa.Table.from_pylist(rows, _SCHEMA), store)


def _describe_occurrence(occurrence: Occurrence, run: StoredRun, selected_notes: RunNotes) -> dict[str, object]:
    notes = selected_notes.select(occurrence.note_indices)
    [(player, _)] = Counter(notes.player.tolist()).most_common(1)
    bar = run.bar[np.flatnonzero(run.is_selected)[occurrence.note_indices[0]]]
    return {
        "run_id": run.run_id,
        "path": run.path,
        "start_s": notes.start_s,
        "end_s": float(notes.offset_s[-1]),
        "bar": None if bar is np.ma.masked else int(bar),
        "player": player,
        "player_name": run.player_names[player],
        "transposition": occurrence.transposition,
        "similarity": round(occurrence.similarity, 3),
        "pitches": " ".join(map(midi_to_note_name, notes.midi.tolist())),
        "steps": notes.step.tolist(),
    }
