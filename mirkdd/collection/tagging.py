"""The API function `tag`: setting the metadata of stored recordings and ingested files."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from mirkdd.collection.manifest import match_manifest_rows
from mirkdd.errors import InputError
from mirkdd.paths import validate_paths
from mirkdd.store import Edit, Metadata, Store, list_stored_paths, open_store, update_metadata
from mirkdd.text import format_count, is_utf8, to_snake_case


@dataclass(frozen=True)
class Tagged:
    """What `tag` changed."""

    recording_count: int
    """Separated recordings whose ``runs.extra`` changed."""
    sound_count: int
    """Ingested sounds whose ``sounds.extra`` changed."""
    failures: tuple[str, ...]
    """A message about the manifest's rows that match nothing in the store. The other rows were applied."""


def tag(
    paths: str | Path | Iterable[str | Path] = (),
    *,
    set: Mapping[str, object] | None = None,
    manifest: str | Path | None = None,
    store: Store | str | Path | None = None,
) -> Tagged:
    """Set metadata in ``runs.extra`` of separated recordings, and in ``sounds.extra`` of ingested files.

    Keys that are not mentioned keep their values. `undo` reverts the call.

    Parameters
    ----------
    paths
        Files and directories, as the store lists them; they need not exist any more. With `manifest`, they restrict it.
    set
        Values by key. Keys are converted to lower snake case and values to text. None or an empty value deletes a key.
    manifest
        A table with the column ``path``. Every other column is a key, except ``instruments`` and ``score``. An empty
        cell changes nothing, and `set` overrides a cell.

    Raises
    ------
    InputError
        If there is nothing to set, a key is invalid, or the store has nothing at one of `paths`. Nothing has changed.
    """
    roots, values = validate_paths(paths), _normalize_metadata(set or {})
    if manifest is None and not (roots and values):
        raise InputError("give either paths and --set KEY=VALUE, or --manifest FILE")
    store = open_store(store).require_writable()
    stored = [(Path(path), content_hash, file_id) for path, content_hash, file_id in list_stored_paths(store)]
    stored_paths = [path for path, *_ in stored]
    updates: dict[Path, Metadata] = dict.fromkeys(_select_paths(stored_paths, roots) if roots else stored_paths, values)
    failures: list[str] = []
    if manifest is not None:
        entries, failures = match_manifest_rows(
            manifest,
            updates,
            [root.resolve() for root in roots],
            unmatched_message=None if roots else "the store has no recording",
        )
        updates = {entry.path: {**entry.extra, **values} for entry in entries}

    run_updates: dict[str, dict[str, str]] = defaultdict(dict)
    file_updates: dict[int, dict[str, str]] = defaultdict(dict)
    for path, content_hash, file_id in stored:
        if path in updates:
            (run_updates[str(content_hash)] if file_id is None else file_updates[file_id]).update(updates[path])
    edit = Edit(f"the tagging of {format_count(len(updates), 'file')}")
    return Tagged(*update_metadata(store, run_updates, file_updates, edit), tuple(failures))


def _normalize_metadata(metadata: Mapping[str, object]) -> dict[str, str]:
    """Return `metadata` with lower snake case keys and text values, as a manifest's are."""
    normalized = {}
    for key, value in metadata.items():
        text = "" if value is None else str(value).strip()
        if not is_utf8(key + text):
            raise InputError(f"the key and value of --set must be UTF-8, got {key!a}={text!a}")
        if not to_snake_case(key):
            raise InputError(f"a key of --set must contain a letter or a digit, got {key!r}")
        normalized[to_snake_case(key)] = text
    return normalized


def _select_paths(stored_paths: Collection[Path], roots: Iterable[Path]) -> list[Path]:
    """Return the `stored_paths` at or under any of `roots`. A root that has none raises `InputError`."""
    paths_by_ancestor = defaultdict(list)
    for path in stored_paths:
        for ancestor in (path, *path.parents):
            paths_by_ancestor[ancestor].append(path)
    selected = []
    for root in roots:
        # A link to a file is stored as the link by `ingest`, and as its target by `separate`.
        matches = paths_by_ancestor[root.resolve()] + paths_by_ancestor[root.parent.resolve() / root.name]
        if not matches:
            raise InputError(f"{root}: the store has no file there; if the audio has moved, run `mirkdd relink` first")
        selected += matches
    return selected
