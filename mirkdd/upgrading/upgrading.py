"""The API function `upgrade`. It measures without the lock; one commit then replaces the format, vectors and model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from mirkdd import engine
from mirkdd.errors import StoreError
from mirkdd.progress import Progress
from mirkdd.store import (
    Store,
    count_mapped_sounds,
    find_outdated_timbre_hash,
    index_missing_runs,
    list_starter_sound_ids,
    open_store,
    open_transaction,
    read_starter_notes,
    read_starter_rows,
    read_timbre_hash,
    read_vectors,
    refresh_matches,
    require_versions,
    reset_shared_notes,
    rewrite_vectors,
)
from mirkdd.text import format_count
from mirkdd.upgrading.mapping import (
    MIN_PAIR_COUNT,
    NO_VECTORS,
    VECTOR_COLUMNS,
    VectorConverter,
    VectorMap,
    Vectors,
    fit_map,
)
from mirkdd.upgrading.merging import StarterMerge, load_former_notes, match_notes
from mirkdd.upgrading.refitting import has_starter_model, replace_default_model
from mirkdd.upgrading.remeasuring import remeasure_sounds


@dataclass(frozen=True)
class Upgraded:
    """The changes that `upgrade` made."""

    measured: int
    """Sounds that were measured again from their audio."""
    mapped: int
    """The user's sounds whose vectors are estimates, since their audio was not found, now or in an earlier upgrade."""
    added: int
    """Notes of the new starter that were added to the store."""
    model_id: int | None
    """The new default model; None if it is unchanged, or the store has none."""
    indexed: int = 0
    """Runs that were added to the search index."""

    def summary(self) -> str:
        """Return these counts as a message for the user."""
        actions = [f"measured {format_count(self.measured, 'sound')} again"] if self.measured else []
        actions += [f"added {format_count(self.added, 'note')} of the new starter"] if self.added else []
        actions += [f"made model {self.model_id} the default"] if self.model_id else []
        actions += [f"indexed {format_count(self.indexed, 'run')} for search"] if self.indexed else []
        text = f"The store is up to date{': ' if actions else ''}{', '.join(actions)}."
        if self.mapped:
            text += f" The vectors of {format_count(self.mapped, 'sound')} are estimates, since the audio is missing."
            text += " If you recover it, ingest it and run `mirkdd upgrade`."
        return text


def upgrade(
    store: Store | str | Path | None = None, *, workers: int | None = None, progress: Progress | None = None
) -> Upgraded:
    """Convert a store to this release's networks and starter. All its rows, labels, corrections and runs are kept.

    Sounds are measured again where their audio is available. The vectors of the others are estimated by a map from old
    vectors to new ones, which is fitted to the notes that have both. The default model is refitted to the same sounds.
    A failed or killed upgrade leaves the store unchanged. Every function that needs the vectors calls this
    automatically.

    Parameters
    ----------
    workers
        The number of local processes that measure.
    progress
        Called with the name of a stage, the number of completed items, and their total.

    Raises
    ------
    StoreError
        If the store is read-only or has another descriptor version, or if too few notes have both vectors.
    """
    store = open_store(store).require_writable()
    progress = progress or (lambda *_: None)
    with store.read(views=False) as con:
        require_versions(con, store.root, "descriptors_version")
        is_outdated = find_outdated_timbre_hash(con) is not None
        has_starter = has_starter_model(con)
        stored_hash = read_timbre_hash(con)
    stored_notes = read_starter_notes(store)
    lacks_starter = bool(len(stored_notes)) and not has_starter
    is_converted = stored_hash in (None, engine.timbre_hash())
    is_partly_upgraded = is_converted and is_outdated  # release 0.2.0 committed the vectors before the model
    starter = read_starter_rows() if (lacks_starter and not is_partly_upgraded) or not is_converted else None

    measured = remeasure_sounds(store, mapped_only=is_converted, workers=workers, progress=progress)
    converter, merge = None, None
    if starter or len(measured.id):
        former_notes = load_former_notes(stored_hash, stored_notes)
        merge = StarterMerge.from_notes(starter, stored_notes, former_notes) if starter and len(stored_notes) else None
        shared = Vectors.from_table(merge.select_shared_sounds()) if merge else NO_VECTORS
        known = Vectors.concatenate([measured, shared])
        old = Vectors.from_table(read_vectors(store, known.id))
        maps: dict[str, VectorMap] = dict.fromkeys(VECTOR_COLUMNS, np.copy)
        if starter and not is_converted:
            maps = _fit_maps(store, *match_notes(former_notes, starter.notes), old, measured)
        converter = VectorConverter(maps, old, known)
    added_count, model_id = 0, None
    with open_transaction(store) as changes:
        # Another process may have upgraded the store meanwhile.
        if read_timbre_hash(changes.con) != stored_hash or len(list_starter_sound_ids(changes)) > len(stored_notes):
            converter = None
        if converter:
            if merge:
                reset_shared_notes(changes, merge.select_shared_sounds())
            rewrite_vectors(
                changes, converter.convert, converter.known.id, mark_mapped=not is_converted, progress=progress
            )
            if merge:
                merge.add_rows(changes)
                added_count = len(merge.new_sounds)
            refresh_matches(changes, stale=True)
        if converter or find_outdated_timbre_hash(changes.con):
            progress("fitting", 0, 1)
            model_id = replace_default_model(changes)
        indexed_count = index_missing_runs(changes, progress)
    return Upgraded(len(measured.id), count_mapped_sounds(store), added_count, model_id, indexed_count)


def _fit_maps(
    store: Store, former_notes: pa.Table, current_notes: pa.Table, old: Vectors, measured: Vectors
) -> dict[str, VectorMap]:
    """Fit a map for each vector column, to the notes that both starters have and to the `measured` sounds."""
    pair_ids = pa.array(-1 - np.arange(len(former_notes)))  # negative, so that they differ from the ids of sounds
    before, after = (
        Vectors.from_table(notes.drop_columns("id").append_column("id", pair_ids))
        for notes in (former_notes, current_notes)
    )
    before, after = Vectors.concatenate([before, old]), Vectors.concatenate([after, measured])
    is_paired, after = after.look_up(before.id)
    if is_paired.sum() < MIN_PAIR_COUNT:
        raise StoreError(
            f"{store.root} cannot be upgraded: its networks are from no release, and the audio of only "
            f"{is_paired.sum()} of its sounds was found, where {MIN_PAIR_COUNT} are needed; run `mirkdd relink` first"
        )
    return {name: fit_map(vars(before)[name][is_paired], vars(after)[name]) for name in VECTOR_COLUMNS}
