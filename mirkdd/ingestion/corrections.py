"""The API functions that edit stored sounds: `label`, `accept`, `remove`, `undo` and `purge`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from mirkdd import instruments
from mirkdd.errors import InputError, StoreError
from mirkdd.ingestion import DEFAULT_ACCEPT_THRESHOLD
from mirkdd.paths import validate_paths
from mirkdd.pitch import parse_midi
from mirkdd.store import (
    Edit,
    Removed,
    Store,
    apply_sound_updates,
    column_to_matrix,
    find_files_by_prefix,
    find_missing_run_ids,
    find_runs_by_prefix,
    find_sound_ids,
    list_runs_of_sounds,
    load_model,
    open_store,
    open_transaction,
    purge_edits,
    read_unlabeled_sounds,
    remove_files,
    remove_runs,
    remove_sounds,
    resolve_label_conflicts,
    select_ids,
    undo_edit,
    update_sounds,
)
from mirkdd.text import format_count
from mirkdd.upgrading import open_upgraded
lazy from mirkdd.ingestion.measurement import add_predictions, measure_at_pitch
lazy from mirkdd.store import load_source_audio
lazy from mirkdd.upgrading import refit_model

type Paths = str | Path | Iterable[str | Path]

_MAX_DESCRIBED_ITEMS = 3
_ACCEPTED_SCHEMA = pa.schema(
    {"id": pa.int64(), "path": pa.string(), "instrument": pa.string(), "probability": pa.float32()}
)


def label(
    paths: Paths = (),
    *,
    where: str | None = None,
    instrument: str | None = None,
    midi: int | str | None = None,
    store: Store | str | Path | None = None,
) -> int:
    """Correct the instrument or the pitch of stored sounds, and return the number of sounds.

    The correction persists when the files are ingested or separated again, and `undo` reverts it. The classifier
    uses it from the next `train`.

    Parameters
    ----------
    paths, where
        Select the sounds of these files and directories, which need not exist any more, that meet this SQL condition
        on the view ``sounds``. At least one of the two is required.
    instrument
        The new label. It propagates to every row that was derived from the sounds.
    midi
        A MIDI number or a note name. The sounds are measured again at that pitch, which requires their audio.

    Raises
    ------
    InputError
        If the selection is empty or invalid, neither `instrument` nor `midi` is provided, or `midi` is provided for a
        separated note.
    StoreError
        If `midi` is provided and the audio of a sound is missing.
    """
    if instrument is None and midi is None:
        raise InputError("nothing to correct: pass instrument (--instrument), midi (--midi) or both")
    new_label = (
        {} if instrument is None else {"instrument": instruments.validate_label(instrument), "label_source": "user"}
    )
    pitch = None if midi is None else parse_midi(str(midi))
    store = open_store(store).require_writable()
    selection = _resolve_selection(store, paths, where)
    if selection.runs and not selection.files and where is None:
        raise InputError(f"{selection.description} was separated, not ingested: select its notes with where (--where)")
    ids = _select_sound_ids(store, replace(selection, runs=set()) if selection.files else selection)
    updates = [{"id": id_} for id_ in ids] if pitch is None else _remeasure_sounds(store, ids, pitch)
    with open_transaction(store, Edit(f"the correction of {selection.description}")) as changes:
        sound_count = apply_sound_updates(changes, [update | new_label for update in updates])
        resolve_label_conflicts(changes, list_runs_of_sounds(changes, ids))
    return sound_count


def accept(
    paths: Paths = (),
    *,
    above: float = DEFAULT_ACCEPT_THRESHOLD,
    where: str | None = None,
    dry_run: bool = False,
    store: Store | str | Path | None = None,
) -> pa.Table:
    """Label unlabelled ingested sounds with the classifier's prediction, where its probability exceeds `above`.

    The store's default model makes the predictions at the time of the call. The labels get the ``label_source``
    ``prediction``, which has the lowest priority, and `undo` reverts them.

    Parameters
    ----------
    paths, where
        Restrict the selection, as in `label`.
    above
        The probability that a prediction must exceed.
    dry_run
        Only return what would be accepted. Nothing is written to the store, not even an upgrade.

    Returns
    -------
    pyarrow.Table
        ``id``, ``path``, ``instrument`` and ``probability``, in ascending order of probability.
    """
    if not 0 <= above < 1:
        raise InputError(f"above (--above) must be a probability of at least 0 and below 1, got {above:g}")
    paths, store = validate_paths(paths), open_store(store)
    store = open_upgraded(store if dry_run else store.require_writable(), read_only=dry_run)
    if (model := load_model(store)) is None:
        raise StoreError(f"{store.root} has no model yet: label some sounds, and run `mirkdd train`")
    selected_ids = (
        set(_select_sound_ids(store, _resolve_selection(store, paths, where))) if paths or where is not None else None
    )
    unlabeled = read_unlabeled_sounds(store)
    sounds = [
        sound | {"timbre": timbre}
        for sound, timbre in zip(
            unlabeled.drop_columns("timbre").to_pylist(), column_to_matrix(unlabeled["timbre"]), strict=True
        )
        if selected_ids is None or sound["id"] in selected_ids
    ]
    add_predictions(sounds, model)
    accepted = [
        sound | {"instrument": sound["predicted_instrument"], "probability": sound["predicted_probability"]}
        for sound in sounds
        if sound.get("predicted_probability", 0) > above
    ]
    if accepted and not dry_run:
        columns = ("id", "instrument", "predicted_instrument", "predicted_probability")
        updates = [{name: sound[name] for name in columns} | {"label_source": "prediction"} for sound in accepted]
        update_sounds(
            store, updates, Edit(f"the acceptance of {format_count(len(accepted), 'prediction')} above {above:g}")
        )
    return pa.Table.from_pylist(accepted, _ACCEPTED_SCHEMA).sort_by("probability")


def remove(
    paths: Paths = (),
    *,
    where: str | None = None,
    runs: Iterable[int] = (),
    store: Store | str | Path | None = None,
) -> Removed:
    """Remove sounds from a store, with the residual objects and examples derived from them. No audio file changes.

    `undo` restores them, and `purge` erases them permanently. The next `train` excludes them.

    Parameters
    ----------
    paths, where
        Select the sounds, as in `label`. Without `where`, a file that has a listed copy elsewhere is only unlisted
        and the copy takes over its sounds, and a separated recording loses its stored runs.
    runs
        The ids of stored runs. Each is removed with its line-up, notes, steps and residual objects.

    Returns
    -------
    Removed
        The counts of the removed rows.
    """
    store = open_store(store).require_writable()
    selection = _resolve_selection(store, paths, where, runs)
    edit = Edit(f"the removal of {selection.description}")
    if where is not None:
        return remove_sounds(store, _select_sound_ids(store, selection), edit)
    with open_transaction(store, edit) as changes:
        return remove_runs(changes, selection.runs) + remove_files(changes, selection.files)


def undo(store: Store | str | Path | None = None) -> str:
    """Revert the latest edit, and return its description. Each further call reverts the preceding edit.

    An edit is a `label`, `accept`, `remove` or `tag`, or an `ingest` or `separate` that replaced labels or metadata. It
    can be undone for 30 days, whatever else has been stored since.
    """
    return undo_edit(open_store(store))


def purge(store: Store | str | Path | None = None) -> int:
    """Erase all removed or corrected data from the store's files, and return the number of edits that become final.

    Every model that was fitted to any of it is deleted. If the default model is one of them, a new one is fitted to the
    rest of its sounds, in the same commit.
    """
    return purge_edits(open_upgraded(open_store(store).require_writable()), refit_model)


@dataclass(frozen=True)
class _Selection:
    """The files, runs and SQL condition that a user selected, with a description for messages."""

    files: dict[str, int]
    """The path of each file, with the ``file_id`` of its sounds."""
    runs: set[int]
    where: str | None
    description: str


def _resolve_selection(store: Store, paths: Paths, where: str | None, runs: Iterable[int] = ()) -> _Selection:
    """Find the files and runs under `paths`. A path that has neither is probably mistyped, and raises `InputError`."""
    input_paths, run_ids = validate_paths(paths), {int(run) for run in runs}
    if not (input_paths or run_ids or where is not None):
        raise InputError("no sounds are selected: pass files or directories, an SQL condition (--where), or both")
    resolved_files = {
        str(path.parent.resolve() / path.name if path.is_file() else path.resolve()): path for path in input_paths
    }
    resolved_recordings = {str(path.resolve()): path for path in input_paths}
    files = find_files_by_prefix(store, list(resolved_files))
    recordings = find_runs_by_prefix(store, list(resolved_recordings))
    matched_paths = {resolved_files[path].resolve() for path, *_ in files} | {Path(path) for path, _ in recordings}
    if unknown := [path for path in input_paths if path.resolve() not in matched_paths]:
        raise InputError(f"{unknown[0]}: the store has no file there")
    if run_ids and (missing_ids := find_missing_run_ids(store, run_ids)):
        raise InputError(f"the store has no run {min(missing_ids)}")
    names = [*resolved_files, *(f"run {run_id}" for run_id in sorted(run_ids))]
    description = ", ".join(names[:_MAX_DESCRIBED_ITEMS]) + (" and others" if names[_MAX_DESCRIBED_ITEMS:] else "")
    if where is not None:
        description = f"the sounds {f'of {description} ' if description else ''}where {where}"
    return _Selection(
        {path: id_ for _, path, id_ in files}, run_ids | {id_ for _, id_ in recordings}, where, description
    )


def _select_sound_ids(store: Store, selection: _Selection) -> list[int]:
    """Return the ids of the sounds that are in the selected files and runs, if any, and meet the condition, if any."""
    id_lists = [] if selection.where is None else [select_ids(store, selection.where)]
    if selection.files or selection.runs:
        id_lists.append(find_sound_ids(store, selection.files.values(), selection.runs))
    ids = sorted(set(id_lists[0]).intersection(id_lists[-1]))
    if not ids and selection.where:
        raise InputError(f"no stored sound meets the condition {selection.where!r}")
    return ids


def _remeasure_sounds(store: Store, ids: list[int], midi: int) -> list[dict[str, Any]]:
    if residual_ids := set(ids).intersection(select_ids(store, "origin = 'residual'")):
        raise InputError(
            f"midi (--midi) applies to ingested sounds, but sound {min(residual_ids)} comes from a separation: "
            "correct the note in report.html or notes.csv, and run `mirkdd separate --notes`"
        )
    open_upgraded(store)
    updates = []
    for id_, audio in load_source_audio(store, ids):
        if audio is None:
            raise StoreError(f"the audio of sound {id_} is gone, so its pitch cannot be corrected; remove it instead")
        updates.append({"id": id_, **measure_at_pitch(*audio, midi)})
    return updates
