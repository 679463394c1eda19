"""The single writer of an ingest, which separates new content from stored content and commits batches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mirkdd.ingestion.label_transfer import transfer_labels
from mirkdd.ingestion.pitch_estimation import is_same_pitch
from mirkdd.ingestion.results import Contradiction, Duplicate, Ingested
from mirkdd.ingestion.sources import Source, get_label_priority
from mirkdd.store import (
    Edit,
    FileOutcome,
    SourceFile,
    Store,
    StoredFile,
    add_files,
    compute_array_hash,
    compute_content_hash,
    find_missing_originals,
    find_stored_files,
    find_stored_hashes,
    list_separated_hashes,
    read_file_labels,
    read_sounds_by_file,
    relink_runs,
    update_sounds,
)
from mirkdd.text import is_utf8


class Entry(NamedTuple):
    """A source, and the file record that it becomes in the store."""

    source: Source
    file: SourceFile


class BatchWriter:
    """Writes batches of measured files to a store, and counts the outcome of each source."""

    def __init__(self, store: Store, failures: Iterable[str] = ()) -> None:
        self._store = store
        self._failures = list(failures)
        self._status_counts: Counter[str] = Counter()
        self._instrument_counts: Counter[str | None] = Counter()
        self._duplicates: list[Duplicate] = []
        self._contradictions: list[Contradiction] = []
        self._unpitched_count = self._relabeled_count = self._transferred_count = self._separated_count = 0
        self._edit = Edit("the new labels that `ingest` gave to stored sounds, and its replacement of changed files")
        self._replaced_sounds: dict[str | None, list[dict[str, Any]]] = {}
        """The stored sounds of each path whose content has changed."""
        self._stored_duplicates: dict[str, Entry] = {}

    @property
    def processed_count(self) -> int:
        """The number of sources that have an outcome."""
        return self._status_counts.total()

    def record_failure(self, cause: str) -> None:
        """Count a source as failed, with the message `cause`."""
        self._status_counts["failed"] += 1
        self._failures.append(cause)

    def select_unmeasured(self, sources: Sequence[Source]) -> list[Entry]:
        """Record the sources whose content is already stored, and return the others, which must be measured."""
        stored = find_stored_files(self._store, [path for source in sources if (path := source.path) and is_utf8(path)])
        entries, unchanged, edited = [], [], {}
        for source in sources:
            known = stored.get(source.path or "")
            if not is_utf8(source.path or ""):
                self.record_failure(f"{source.path!a}: its path is not UTF-8 text; rename it")
            elif not (file := self._identify_file(source, known)):
                continue
            elif known and file == SourceFile(known.path, known.content_hash, known.size_bytes, known.mtime_ns):
                self._status_counts["unchanged"] += 1
                if known.duplicate_of:
                    self._stored_duplicates.setdefault(file.content_hash, Entry(source, file))
                else:
                    unchanged.append((source, FileOutcome("unchanged", known.id)))
            else:
                entries.append(Entry(source, file))
                if known and known.content_hash != file.content_hash:
                    edited[file.path] = known.duplicate_of or known.id
        self._relabel_sounds(unchanged)
        previous_sounds = read_sounds_by_file(self._store, list(edited.values()))
        self._replaced_sounds |= {path: previous_sounds[id_] for path, id_ in edited.items() if id_ in previous_sounds}
        hashes = find_stored_hashes(self._store, [entry.file.content_hash for entry in entries]) if entries else set()
        unmeasured = self.commit_entries([entry for entry in entries if entry.file.content_hash in hashes])
        new_entries = [entry for entry in entries if entry.file.content_hash not in hashes]
        return unmeasured + self._skip_separated(new_entries, self._relink_runs(entries))

    def commit_entries(self, entries: Sequence[Entry]) -> list[Entry]:
        """Add `entries` in one transaction. Return unmeasured ones whose content another writer has just removed."""
        transferred = [self._transfer_labels(entry) for entry in entries]
        outcomes = add_files(self._store, [entry.file for entry, _ in transferred], self._edit)
        unmeasured, known = [], []
        for (entry, correction_count), outcome in zip(transferred, outcomes, strict=True):
            if outcome.status == "undescribed":
                unmeasured.append(entry)
                continue
            self._status_counts[outcome.status] += 1
            if outcome.status in ("added", "changed"):
                self._count_sounds(entry.file)
                self._transferred_count += correction_count
            else:
                known.append((entry.source, outcome))
            if outcome.status == "duplicate":
                self._duplicates.append(Duplicate(entry.file.path, outcome.other_path))
        self._relabel_sounds(known)
        return unmeasured

    def replace_missing_originals(self) -> None:
        """Promote stored duplicates whose originals are missing. Call it last, as an original may only have moved."""
        missing_hashes = (
            find_missing_originals(self._store, self._stored_duplicates) if self._stored_duplicates else set()
        )
        self._status_counts["unchanged"] -= len(missing_hashes)
        self.commit_entries([entry for hash_, entry in self._stored_duplicates.items() if hash_ in missing_hashes])

    def build_summary(self) -> Ingested:
        """Return the outcome of the whole ingest."""
        return Ingested(
            added=self._status_counts["added"],
            changed=self._status_counts["changed"],
            moved=self._status_counts["moved"],
            unchanged=self._status_counts["unchanged"],
            duplicates=tuple(self._duplicates),
            failures=tuple(self._failures),
            sounds=self._instrument_counts.total(),
            instruments=dict(self._instrument_counts.most_common()),
            unpitched=self._unpitched_count,
            contradictions=tuple(self._contradictions),
            relabelled=self._relabeled_count,
            carried=self._transferred_count,
            separated=self._separated_count,
        )

    def _relink_runs(self, entries: Sequence[Entry]) -> set[str]:
        """Update the paths of the runs whose recordings have moved to `entries`, and return their content hashes."""
        locations = defaultdict(list)
        for _, file in entries:
            if file.path:
                locations[file.content_hash].append(file.path)
        return relink_runs(self._store, locations) if locations else set()

    def _skip_separated(self, entries: list[Entry], moved_hashes: set[str]) -> list[Entry]:
        """Return `entries` without the separated recordings, unless an option or a manifest names their instrument."""
        separated = list_separated_hashes(self._store, [file.content_hash for _, file in entries]) if entries else set()
        remaining = []
        for entry in entries:
            if entry.file.content_hash in separated and entry.source.label_source not in ("option", "manifest"):
                self._status_counts["moved" if entry.file.content_hash in moved_hashes else "unchanged"] += 1
                self._separated_count += 1
            else:
                remaining.append(entry)
        return remaining

    def _transfer_labels(self, entry: Entry) -> tuple[Entry, int]:
        """Return `entry` with the labels of the sounds that it replaces, and how many sounds keep a correction."""
        if not (entry.file.sounds and (old := self._replaced_sounds.pop(entry.file.path, None))):
            return entry, 0
        sounds, corrections = transfer_labels(old, entry.file.sounds, entry.source)
        return Entry(entry.source, replace(entry.file, sounds=sounds)), corrections

    def _identify_file(self, source: Source, known: StoredFile | None) -> SourceFile | None:
        """Return the hash, size and mtime of `source`, or None on failure. An unmodified file is not hashed again."""
        if not isinstance(source.audio, Path):
            return SourceFile(None, compute_array_hash(source.audio, source.rate))
        try:
            file_stat = source.audio.stat()
            if not source.audio.is_file():
                self.record_failure(f"{source.path}: is not a regular file")
                return None
            is_unmodified = known and (known.size_bytes, known.mtime_ns) == (file_stat.st_size, file_stat.st_mtime_ns)
            hash_ = known.content_hash if known and is_unmodified else compute_content_hash(source.audio)
        except OSError as error:
            self.record_failure(f"{source.path}: cannot be read ({error.strerror})")
            return None
        return SourceFile(source.path, hash_, file_stat.st_size, file_stat.st_mtime_ns)

    def _count_sounds(self, file: SourceFile) -> None:
        for sound in file.sounds:
            self._instrument_counts[sound["instrument"]] += 1
            self._unpitched_count += "midi" not in sound
            if sound["named_midi"] not in (None, sound.get("midi")):
                self._contradictions.append(Contradiction(file.path, sound["named_midi"], sound.get("midi")))

    def _relabel_sounds(self, known: Sequence[tuple[Source, FileOutcome]]) -> None:
        """Update the stored sounds of `known` content with the current labels of its sources."""
        by_file = {outcome.file_id: (source, outcome.status) for source, outcome in known if outcome.file_id}
        if not by_file:
            return
        updates = []
        for sound in read_file_labels(self._store, list(by_file)):
            sound["extra"] = dict(sound["extra"] or ())
            overrides = _get_overriding_columns(sound, *by_file[sound["file_id"]])
            if changes := {column: value for column, value in overrides.items() if sound[column] != value}:
                updates.append({"id": sound["id"], **changes})
        if updates:
            self._relabeled_count += update_sounds(self._store, updates, self._edit)


def _get_overriding_columns(sound: Mapping[str, Any], source: Source, status: str) -> dict[str, Any]:
    """Return the column values that `source` has the priority to set on the stored `sound`."""
    priority_difference = get_label_priority(source.label_source) - get_label_priority(sound["label_source"])
    overrides: dict[str, Any] = {}
    if source.instrument and (priority_difference > 0 or (priority_difference == 0 and status != "duplicate")):
        overrides = {"instrument": source.instrument, "label_source": source.label_source}
    if status == "duplicate":
        return overrides
    if status == "moved" and len(source.pitches or ()) == 1:
        overrides["named_midi"] = min(source.pitches or ())
    overrides |= source.explicit
    if not sound["is_only_sound"]:
        overrides.pop("named_midi", None)
    if is_same_pitch(sound["f0_hz"], overrides.get("named_midi")):
        overrides["midi"] = overrides["named_midi"]
    return overrides
