"""Merging the notes and examples of this release's starter into a store. The store's ids never change."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mirkdd.store import FORMER_STARTERS, StarterRows, Transaction, append_starter_rows, relabel_examples


def load_former_notes(timbre_hash: str | None, stored_notes: pa.Table) -> pa.Table:
    """Return all notes of the released starter with `timbre_hash`, or `stored_notes` if there is no such starter."""
    paths_by_hash = {path.stem: path for path in FORMER_STARTERS.glob("*.parquet")}
    return pq.read_table(paths_by_hash[timbre_hash]) if timbre_hash in paths_by_hash else stored_notes


def match_notes(old_notes: pa.Table, new_notes: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Return the rows that two results of `read_starter_notes` have in common, as two tables in the same order.

    A note is identified by the content hash of its file and by its start time, rounded to 0.1 s.
    """
    old_rows, new_rows = _index_notes(old_notes), _index_notes(new_notes)
    pairs = np.array([(row, new_rows[key]) for key, row in old_rows.items() if key in new_rows], int).reshape(-1, 2)
    return old_notes.take(pairs[:, 0]), new_notes.take(pairs[:, 1])


def _index_notes(notes: pa.Table) -> dict[tuple[str, float], int]:
    locations = zip(notes["content_hash"].to_pylist(), notes["start_s"].to_pylist(), strict=True)
    return {(content_hash, round(start_s or 0, 1)): row for row, (content_hash, start_s) in enumerate(locations)}


@dataclass(frozen=True)
class StarterMerge:
    """The plan for merging the starter into one store."""

    starter: StarterRows
    shared_ids: dict[int, int]
    """For each note that the store already has, its id in the store by its id in the starter."""
    new_sounds: pa.Table
    """The starter's sounds that are added to the store."""

    @classmethod
    def from_notes(cls, starter: StarterRows, stored_notes: pa.Table, former_notes: pa.Table) -> StarterMerge:
        """Plan the merge into a store that has `stored_notes` of a starter that was released with `former_notes`.

        What the user has removed is not added again: a note of the former starter, or any note of a removed instrument.
        """
        store_matches, starter_matches = match_notes(stored_notes, starter.notes)
        known_hashes = {*stored_notes["content_hash"].to_pylist(), *former_notes["content_hash"].to_pylist()}
        removed_instruments = set(former_notes["instrument"].to_pylist()) - set(stored_notes["instrument"].to_pylist())
        is_new = [
            note["content_hash"] not in known_hashes and note["instrument"] not in removed_instruments
            for note in starter.notes.select(["content_hash", "instrument"]).to_pylist()
        ]
        shared_ids = dict(zip(starter_matches["id"].to_pylist(), store_matches["id"].to_pylist(), strict=True))
        return cls(starter, shared_ids, starter.sounds.filter(is_new))

    def select_shared_sounds(self) -> pa.Table:
        """Return the starter's rows for the shared notes, under the store's ids."""
        sounds = self.starter.sounds
        is_shared = pc.is_in(sounds["id"], pa.array(self.shared_ids, pa.int64()))
        return _remap_ids(sounds.filter(is_shared), id=self.shared_ids)

    def add_rows(self, changes: Transaction) -> None:
        """Add the new sounds with their files, and the examples of all notes under the store's labels."""
        is_new_file = pc.is_in(self.starter.files["id"], self.new_sounds["file_id"].combine_chunks())
        files = self.starter.files.filter(is_new_file)
        file_ids = _assign_ids(changes, "file", files)
        sound_ids = _assign_ids(changes, "sound", self.new_sounds)
        changes.insert("files", _remap_ids(files, id=file_ids).to_pylist())
        append_starter_rows(changes, "sounds", _remap_ids(self.new_sounds, id=sound_ids, file_id=file_ids))

        examples = relabel_examples(changes, _remap_ids(self.starter.examples, source_id=self.shared_ids | sound_ids))
        append_starter_rows(changes, "examples", _remap_ids(examples, id=_assign_ids(changes, "example", examples)))


def _assign_ids(changes: Transaction, entity: str, table: pa.Table) -> dict[int, int]:
    """Reserve an id in the store for each row of `table`, and return those by the row's ``id``."""
    return dict(zip(table["id"].to_pylist(), changes.reserve_ids(entity, len(table)), strict=True))


def _remap_ids(table: pa.Table, **id_maps: dict[int, int]) -> pa.Table:
    """Return `table` with the ids of each named column replaced. An id that is not in its map becomes NULL."""
    for name, id_map in id_maps.items():
        ids = pa.array([id_map.get(id_) for id_ in table[name].to_pylist()], pa.int64())
        table = table.set_column(table.schema.get_field_index(name), name, ids)
    return table
