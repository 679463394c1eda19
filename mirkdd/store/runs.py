"""Storing a separation: the run, its line-up, notes, steps and bars, and its residual objects."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

import pyarrow as pa

from mirkdd import engine
from mirkdd.notes import Note, Player
from mirkdd.performance import Contour, Expression
from mirkdd.rhythm import Rhythm
from mirkdd.store.edits import Removed, modify_index_rows, remove_where
from mirkdd.store.label_conflicts import ResolvedLabels, resolve_label_conflicts, restore_outranked_labels
from mirkdd.store.metadata import Metadata, apply_run_metadata, merge_metadata, read_run_metadata
from mirkdd.store.opening import Store
from mirkdd.store.performances import add_contours, add_rhythm
from mirkdd.store.relinking import relink_runs
from mirkdd.store.sounds import Sound, add_sounds
from mirkdd.store.transaction import Edit, Transaction, open_transaction
from mirkdd.text import format_count

RUN_TABLES = ("players", "notes", "steps", "bars", "beats", "contours", "search_index")
"""The tables of the index whose rows belong to one run, by ``run_id``."""

_log = logging.getLogger("mirkdd")


@dataclass(frozen=True)
class Run:
    """A row of ``runs``. ``schema/`` describes the columns; `key` is the run hash."""

    mode: Literal["blind", "named", "notes", "grow"]
    path: str | None = None
    content_hash: str | None = None
    start_s: float = 0.0
    duration_s: float | None = None
    tuning_hz: float | None = None
    unexplained: float | None = None
    model_id: int | None = None
    key: str | None = None
    from_score: bool = False


def add_run(
    store: Store,
    run: Run,
    *,
    lineup: Sequence[Player] = (),
    notes: Sequence[Note] = (),
    residuals: Sequence[Sound] = (),
    rhythm: Rhythm | None = None,
    bar_positions: Sequence[tuple[int, float]] = (),
    expression: Sequence[Expression] = (),
    contours: Sequence[Contour] = (),
    extra: Metadata | None = None,
    file_tags: Metadata | None = None,
    search_index: Mapping[str, object] | None = None,
) -> int:
    """Store a run in one commit, and return its id.

    If the latest run of the same time range has the same run hash and model, no run is added: that one receives the new
    path, metadata, contours and search index, and its id is returned. If an earlier run has labelled the same notes,
    `resolve_label_conflicts` decides between the two, as an undoable edit.

    Parameters
    ----------
    residuals
        The residual objects. One may have the key ``note``, an index into `notes`, which links it to that note's step.
        Its label is assigned here, so that a prediction is never stored as a known label: with a ``source_id`` it
        inherits that sound's label; in a run of mode ``notes`` it gets the note's instrument; otherwise that instrument
        is stored as ``predicted_instrument``.
    places, expression, contours
        Each is empty, or has an entry for each note. `bar_positions` holds (bar, beat).
    extra, file_tags
        ``runs.extra`` is the recording's stored metadata, or else `file_tags`, updated with `extra`.
    search_index
        The run's row of that table, without ``run_id``.
    """
    step_order = sorted(range(len(notes)), key=lambda index: (notes[index].round, notes[index].onset_s))
    steps = {index: step for step, index in enumerate(step_order, 1)}
    contours_by_step = {steps[index]: contour for index, contour in enumerate(contours)}
    edit = Edit(f"the new metadata that `separate` gave to {run.path or 'an array'}")
    with open_transaction(store) as changes:
        earlier_runs = changes.execute(
            """SELECT id, mode, key, model_id FROM idx.runs WHERE content_hash IS NOT DISTINCT FROM ? AND start_s = ?
            AND duration_s IS NOT DISTINCT FROM ? ORDER BY id""",
            [run.content_hash, run.start_s, run.duration_s],
        )
        metadata = _merge_recording_metadata(changes, run, extra or {}, file_tags or {}, edit)
        if run.key and earlier_runs and earlier_runs[-1][2:] == (run.key, run.model_id):
            changes.execute("UPDATE idx.runs SET path = ? WHERE id = ?", [run.path, earlier_runs[-1][0]])
            add_contours(changes, earlier_runs[-1][0], contours_by_step)
            _replace_search_index(changes, earlier_runs[-1][0], search_index)
            return earlier_runs[-1][0]
        has_other_path = changes.execute(
            "SELECT 1 FROM idx.runs WHERE content_hash = ? AND path <> ? LIMIT 1", [run.content_hash, run.path]
        )
        [run_id] = changes.reserve_ids("run", 1)
        generated_columns = {"id": run_id, "created_at": datetime.now(UTC), "engine_hash": engine.engine_hash()}
        changes.insert("runs", [vars(run) | generated_columns | {"extra": metadata}])
        changes.insert(
            "players", [vars(player) | {"run_id": run_id, "player": position} for position, player in enumerate(lineup)]
        )
        note_keys = [{"run_id": run_id, "step": steps[index]} for index in range(len(notes))]
        rows = [vars(note) | key for note, key in zip(notes, note_keys, strict=True)]
        for row, (bar, beat) in zip(rows, bar_positions, strict=False):
            row |= {"bar": bar, "beat": beat}
        for row, measures in zip(rows, expression, strict=False):
            row |= measures._asdict()
        changes.insert("notes", rows)
        add_rhythm(changes, run_id, rhythm or Rhythm())
        add_contours(changes, run_id, contours_by_step)
        _replace_search_index(changes, run_id, search_index)
        changes.insert("steps", [_build_step_row(notes[index]) | note_keys[index] for index in step_order])
        labels_by_source = read_source_labels(
            changes, [sound["source_id"] for sound in residuals if sound.get("source_id")]
        )
        sounds: list[Sound] = []
        for residual in residuals:
            sound: dict = {**residual, "origin": "residual", "run_id": run_id, "instrument": None, "label_source": None}
            if (index := sound.pop("note", None)) is not None:
                sound = _build_sound_columns(notes[index], run) | sound | {"step": steps[index]}
                if run.mode == "notes":
                    sound |= {"instrument": notes[index].instrument, "label_source": "notes"}
            if sound.get("source_id"):
                if sound["source_id"] not in labels_by_source:
                    continue
                sound |= {**labels_by_source[sound["source_id"]], "label_source": "source"}
            sounds.append(sound)
        add_sounds(changes, sounds)
        description = f"run {run_id} of {run.path or 'an array'}, with its effect on earlier labels"
        resolved = _resolve_labels(changes, run_id, replace(edit, description=description))
    _warn_of_conflicts(run_id, resolved)
    if run.path and run.content_hash and has_other_path:
        relink_runs(store, {run.content_hash: [run.path]})
    return run_id


def _replace_search_index(changes: Transaction, run_id: int, row: Mapping[str, object] | None) -> None:
    if row:
        changes.execute("DELETE FROM idx.search_index WHERE run_id = ?", [run_id])
        changes.insert("search_index", [{**row, "run_id": run_id}])


def _merge_recording_metadata(
    changes: Transaction, run: Run, extra: Metadata, file_tags: Metadata, edit: Edit
) -> Metadata | None:
    """Update the metadata of the recording's stored runs, and return that of `run`; None if it has none."""
    stored = read_run_metadata(changes, [run.content_hash or ""]).get(run.content_hash or "")
    if stored is None:
        metadata = merge_metadata(file_tags, extra)
        apply_run_metadata(changes, {run.content_hash or "": metadata})
        return metadata or None
    with changes.record_undo(edit):
        apply_run_metadata(changes, {run.content_hash or "": extra})
    return merge_metadata(stored, extra)


def _resolve_labels(changes: Transaction, run_id: int, edit: Edit) -> ResolvedLabels:
    """Resolve the label conflicts of a new run. If there are any, the run is part of `edit`, and undo removes it."""
    with changes.record_undo(edit):
        resolved = resolve_label_conflicts(changes, [run_id])
        if resolved != ResolvedLabels():
            changes.save_added_ids("added_runs", [run_id])
    return resolved


def _warn_of_conflicts(run_id: int, resolved: ResolvedLabels) -> None:
    effects = []
    if resolved.removed_count:
        effects.append(f"replaced {format_count(resolved.removed_count, 'sound')} of earlier runs")
    if resolved.unlabeled_count:
        effects.append(
            f"gave no label to {format_count(resolved.unlabeled_count, 'note')} that you had labelled before"
        )
    if effects:
        _log.warning("Run %d %s. `mirkdd undo` takes the run back.", run_id, " and ".join(effects))


def list_run_hashes(store: Store) -> set[str]:
    """Return the run hash (``runs.key``) of each stored run, or its content hash if an edit has cleared the former."""
    rows = store.fetch_rows("SELECT coalesce(key, content_hash) FROM runs")
    return {run_hash for (run_hash,) in rows if run_hash}


def remove_runs(changes: Transaction, ids: Collection[int]) -> Removed:
    """Remove runs with their line-ups, notes, steps, bars, beats, contours and residual objects.

    The sounds of later runs that they outranked get their own labels back.
    """
    if not ids:
        return Removed(0, 0, 0)
    in_ids = f"IN (SELECT unnest({[int(id_) for id_ in ids]}))"
    removed = remove_where(changes, f"run_id {in_ids}")
    for table in RUN_TABLES:
        modify_index_rows(changes, table, f"run_id {in_ids}")
    recordings = changes.execute(f"SELECT DISTINCT content_hash FROM idx.runs WHERE id {in_ids}")
    modify_index_rows(changes, "runs", f"id {in_ids}")
    restore_outranked_labels(changes, [content_hash for (content_hash,) in recordings])
    return replace(removed, runs=len(ids))


def read_source_labels(changes: Transaction, ids: Sequence[int]) -> dict[int, Sound]:
    """Return, by id, the labels of the `ids` that are valid sources. Another writer may have removed or changed one."""
    if not len(ids):
        return {}
    changes.con.register("sources", pa.table({"id": pa.array(ids, pa.int64())}))
    labels = changes.fetch_table(
        f"""SELECT id, instrument, library, technique FROM {changes.scan("sounds")}
        WHERE id IN (FROM sources) AND instrument IS NOT NULL AND source_id IS NULL"""
    )
    return {row.pop("id"): row for row in labels.to_pylist()}


def _build_step_row(note: Note) -> dict:
    """Return the loop's decisions in the note's round. The note's own match was retrieved later, for its stem."""
    loop = vars(note.loop) if note.loop else {}
    columns = {"round": note.round, "exact": note.exact, "stem_match_id": note.match_id}
    return (
        loop | columns | {"classified_as": loop.get("instrument"), "probabilities": dict(loop.get("probabilities", {}))}
    )


def _build_sound_columns(note: Note, run: Run) -> dict:
    """Return the columns of ``sounds`` that a separated note takes from `note`."""
    sound: dict = {"midi": note.midi, "f0_hz": note.f0_hz, "start_s": note.onset_s, "end_s": note.offset_s}
    if run.mode != "notes":
        sound |= {"predicted_instrument": note.instrument, "predicted_probability": note.confidence}
    return sound
