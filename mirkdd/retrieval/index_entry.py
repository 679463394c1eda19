"""A run's row of the table ``search_index``. It depends on that run alone, so any worker can compute it."""

from collections.abc import Sequence

import numpy as np

from mirkdd.engine import Cells, Passages
from mirkdd.nn import load_network
from mirkdd.notes import Note
from mirkdd.pitch import hz_to_midi
from mirkdd.retrieval.events import (
    EVENT,
    NO_PLAYER,
    POLYPHONIC_FAMILIES,
    assign_players,
    convert_notes,
    detect_events,
    merge_events,
    select_layer,
    sort_events,
)
from mirkdd.retrieval.lead_line import detect_lead_events, estimate_lead_cells
from mirkdd.retrieval.ngrams import POSTING, compute_postings
from mirkdd.retrieval.shingles import SHINGLE, compute_shingles

VERSION = 3
"""Increase this when the meaning or the layout of an array changes."""
DTYPES = {"events": EVENT, "shingles": SHINGLE, "ngrams": POSTING}
"""The type of the array in each column."""

type IndexEntry = dict[str, int | bytes]


def build_index_entry(passages: Passages, cells: Cells, notes: Sequence[Note], *, start_s: float) -> IndexEntry:
    """Return the columns of ``search_index``, other than ``run_id``, for a separated recording.

    Parameters
    ----------
    passages, cells
        The recording and its multi-pitch activations.
    notes
        Its notes, timed from the start of the file.
    start_s
        Where the recording begins in its file.
    """
    rows = [(n.onset_s, n.offset_s, n.midi, n.player, n.level_db, n.family not in POLYPHONIC_FAMILIES) for n in notes]
    if not rows:
        return encode_events(np.zeros(0, EVENT), start_s)
    detected = detect_events(passages, cells, start_s)
    lead = detect_lead_events(
        estimate_lead_cells(passages, cells, load_network("search/lead")), passages.tuning, start_s
    )
    # At a tuning such as 415 Hz, the notes are named a semitone higher than the activations.
    shift = round(np.median([note.midi - hz_to_midi(note.f0_hz) for note in notes]) + passages.tuning)
    for events in (detected, lead):
        events["midi"] = events["midi"].astype(int) + shift
    note_events = convert_notes(*np.array(rows).T)
    layers = [merge_events(detected, note_events), _assign_lead_players(lead, note_events)]
    return encode_events(sort_events(np.concatenate(layers)), start_s)


def encode_events(events: np.ndarray, start_s: float) -> IndexEntry:
    """Return the columns of ``search_index``, other than ``run_id``, for the events of a run."""
    return {"version": VERSION} | {column: compute_column(column, events, start_s).tobytes() for column in DTYPES}


def compute_column(column: str, events: np.ndarray, start_s: float) -> np.ndarray:
    """Return the array of one of the columns in `DTYPES`, for the events of a run that begins at `start_s`."""
    if column == "events":
        return events
    if column == "shingles":
        return compute_shingles(select_layer(events, is_lead=False), start_s)
    return compute_postings(events, start_s)


def _assign_lead_players(lead: np.ndarray, notes: np.ndarray) -> np.ndarray:
    """Give each lead event the player of its note, or else that of the closest lead event that has a note."""
    lead, _ = assign_players(lead, notes)
    if len(assigned := lead[lead["player"] != NO_PLAYER]):
        closest = np.rint(np.interp(lead["onset_s"], assigned["onset_s"], np.arange(len(assigned)))).astype(int)
        lead["player"] = np.where(lead["player"] == NO_PLAYER, assigned["player"][closest], lead["player"])
    return lead
