"""The API function `audit`, which finds probable errors in a sample library."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mirkdd.errors import InputError
from mirkdd.library import copies
from mirkdd.library.label_errors import find_label_errors
from mirkdd.pitch import hz_to_midi, midi_to_note_name
from mirkdd.progress import Progress
from mirkdd.query import (
    PROFILE_COLUMNS,
    IngestedFile,
    build_result,
    compute_profiles,
    read_ingested_files,
    read_source_sounds,
    read_timbre_size,
)
from mirkdd.store import Store, column_to_strings, read_current, select_matching_ids
from mirkdd.upgrading import open_upgraded

_LABEL_COLUMNS = ("id", "file_id", "origin", "instrument", "label_source", "midi", "named_midi")
_SOUND_COLUMNS = (*_LABEL_COLUMNS, *PROFILE_COLUMNS, *copies.FINGERPRINT_COLUMNS)
_SCHEMA = pa.schema(
    {"finding": pa.string(), "score": pa.float64(), "id": pa.int64()}
    | dict.fromkeys(("path", "listed", "heard", "copy_of"), pa.string())
)
_SPECTRAL_PITCH_SCORE = 0.5
_UNPITCHED_SCORE = 0.3


class _Finding(NamedTuple):
    finding: str
    score: float
    id: int | None
    path: str | None
    listed: str | None = None
    heard: str | None = None
    copy_of: str | None = None


def audit(
    store: Store | str | Path | None = None, *, where: str | None = None, progress: Progress | None = None
) -> pa.Table:
    """List the copies, label errors and pitch errors among a store's ingested sounds, in descending order of score.

    Parameters
    ----------
    where
        An SQL condition on the view ``sounds``. Only those are reported, but they are compared with all.

    Returns
    -------
    pyarrow.Table
        A row for each ``finding``, which is ``copy``, ``label`` or ``pitch``, with a ``score`` from 0 to 1, the file's
        ``path``, and the sound's ``id`` if it concerns only one. ``listed`` is the stored label or named pitch,
        ``heard`` the detected one, and ``copy_of`` the original of a copy.

    Raises
    ------
    InputError
        If the store has no ingested sounds, or none meets `where`.
    """
    store = open_upgraded(store)
    with read_current(store, views=True) as connection:
        sounds, timbre_size = read_source_sounds(connection, _SOUND_COLUMNS), read_timbre_size(connection)
        files = read_ingested_files(connection)
        meets_condition = True if where is None else np.isin(sounds["id"], select_matching_ids(connection, where))
    is_ingested = column_to_strings(sounds["origin"]) == "recorded"
    if not is_ingested.any():
        raise InputError(f"{store.root} has no ingested sounds to audit; add some with `mirkdd ingest`")
    if not (is_selected := is_ingested & meets_condition).any():
        raise InputError(f"no ingested sound meets the condition {where!r}")
    findings = [
        *_find_copies(
            sounds.filter(is_ingested), set(sounds["file_id"].filter(is_selected).to_pylist()), files, progress
        ),
        *_find_label_errors(sounds, is_selected, timbre_size, files, progress),
        *_find_pitch_errors(sounds.filter(is_selected), files),
    ]
    table = pa.Table.from_pylist([finding._asdict() for finding in findings], _SCHEMA)
    return build_result(table.sort_by([("score", "descending"), ("path", "ascending"), ("id", "ascending")]), store)


def _find_copies(
    sounds: pa.Table, selected_file_ids: set[int], files: dict[int, IngestedFile], progress: Progress | None
) -> Iterator[_Finding]:
    for file in (files[id_] for id_ in selected_file_ids):
        yield from (_Finding("copy", 1.0, None, path, copy_of=file.path) for path in file.copies or ())
    pairs = {
        pair: distance
        for pair, distance in copies.find_candidate_pairs(sounds).items()
        if selected_file_ids.intersection(pair)
    }
    scores = copies.confirm_pairs(pairs, {id_: file[:4] for id_, file in files.items()}, progress)
    for id_, (original, score) in copies.assign_originals(scores, list(files)).items():
        yield _Finding("copy", score, files[id_].sound_id, files[id_].path, copy_of=files[original].path)


def _find_label_errors(
    sounds: pa.Table,
    is_selected: np.ndarray,
    timbre_size: int,
    files: dict[int, IngestedFile],
    progress: Progress | None,
) -> Iterator[_Finding]:
    """Yield probable label errors. Labels from `label` are not tested, and accepted predictions are not trained on."""
    labels, sources = column_to_strings(sounds["instrument"]), column_to_strings(sounds["label_source"])
    ids, file_ids = sounds["id"].to_numpy(), sounds["file_id"].to_numpy()
    is_tested = (labels != "") & (sources != "user") & (column_to_strings(sounds["origin"]) == "recorded")
    is_trainable = (labels != "") & (sources != "prediction")
    vectors = compute_profiles(sounds, timbre_size)
    for rows, predicted, score in find_label_errors(vectors, labels, file_ids, is_tested, is_trainable, progress):
        if is_selected[rows].any():
            id_ = int(ids[rows[0]]) if len(rows) == 1 else None
            yield _Finding("label", score, id_, files[file_ids[rows[0]]].path, str(labels[rows[0]]), predicted)


def _find_pitch_errors(sounds: pa.Table, files: dict[int, IngestedFile]) -> Iterator[_Finding]:
    """Yield pitch mismatches. The score grows with the strength of the periodicity at the measured pitch."""
    misnamed = sounds.filter(pc.not_equal(sounds["named_midi"], sounds["midi"].fill_null(-1)))
    for sound in misnamed.select([*_LABEL_COLUMNS, "fundamental_hz", "harmonic_ratio"]).to_pylist():
        midi, periodic_hz = sound["midi"], sound["fundamental_hz"]
        if midi is None:
            score, detected = _UNPITCHED_SCORE, "no pitch"
        else:
            is_periodic = periodic_hz and abs(hz_to_midi(periodic_hz) - midi) < 1
            score, detected = (
                (sound["harmonic_ratio"] or 0) ** 2 if is_periodic else _SPECTRAL_PITCH_SCORE,
                midi_to_note_name(midi),
            )
        yield _Finding(
            "pitch", score, sound["id"], files[sound["file_id"]].path, midi_to_note_name(sound["named_midi"]), detected
        )
