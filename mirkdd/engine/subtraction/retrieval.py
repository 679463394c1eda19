"""Retrieves the closest stored matches of a note: by pitch, then by family and instrument, then by timbre."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mirkdd.engine.datatypes import Matches
from mirkdd.instruments import get_instrument
from mirkdd.nn import softmax

_PITCH_RADIUS_SEMITONES = 2  # within which stored notes are candidates
# The following are in the unit of a match's cost: squared distance between timbre vectors.
_COST_PER_SEMITONE = 20
_USER_NOTE_BONUS = 60  # the user's notes are probably of the same player and room
_BLEND_TEMPERATURE = 30  # the cost that lowers a template's weight in a blend by a factor of e
_BLEND_COST_PER_SEMITONE = 40  # additional, since a player's neighbouring pitches differ in their partials


def _get_candidates(matches: Matches, pitch: int, instrument: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the cached candidate rows for a note, and the part of their costs that is independent of its timbre."""
    if (pitch, instrument) not in matches.candidate_cache:
        interval = np.abs(matches.midi - pitch)
        (rows,) = np.nonzero(interval <= max(interval.min(), _PITCH_RADIUS_SEMITONES))
        is_same_instrument = matches.instrument[rows] == instrument
        is_same_family = matches.family[rows] == get_instrument(instrument).family
        priority = np.add(is_same_instrument, is_same_family, dtype=int)
        rows = rows[priority == priority.max()]
        stored_timbre = matches.timbre[rows]
        squared_norm = np.vecdot(stored_timbre, stored_timbre)
        base_cost = squared_norm + _COST_PER_SEMITONE * interval[rows] - _USER_NOTE_BONUS * matches.is_user_note[rows]
        matches.candidate_cache[pitch, instrument] = rows, base_cost.astype(np.float32)
    return matches.candidate_cache[pitch, instrument]


def _compute_costs(
    matches: Matches, midi: np.ndarray, instruments: np.ndarray, timbre: np.ndarray
) -> Iterator[tuple[list[int], np.ndarray, np.ndarray]]:
    """For each pitch of each instrument, yield its notes, the candidate rows, and the costs, shape (notes, rows)."""
    note_groups, doubled_timbre = defaultdict(list), 2 * timbre
    for note, key in enumerate(zip(midi.tolist(), instruments.tolist(), strict=True)):
        note_groups[key].append(note)
    for key, notes in note_groups.items():
        rows, base_cost = _get_candidates(matches, *key)
        # The squared distance omits the note's squared norm, which is equal for all candidates.
        yield notes, rows, base_cost - doubled_timbre.take(notes, axis=0) @ matches.timbre.take(rows, axis=0).T


def retrieve_matches(matches: Matches, midi: np.ndarray, instruments: np.ndarray, timbre: np.ndarray) -> np.ndarray:
    """Return the row in `matches` of each note's best match, shape (notes,).

    Of the stored notes near the pitch, those of the same instrument have priority, then those of its family. Among
    them, the nearest in timbre and pitch is selected, with a bonus for the user's notes.

    Parameters
    ----------
    matches
        The stored notes; at least one.
    midi, instruments
        Shape (notes,): the pitch and the instrument name of each note.
    timbre
        Shape (notes, values): the timbre vectors.
    """
    best_rows = np.empty(len(midi), int)
    for notes, rows, cost in _compute_costs(matches, midi, instruments, timbre):
        best_rows[notes] = rows[cost.argmin(axis=1)]
    return best_rows


def blend_templates(
    matches: Matches, midi: np.ndarray, instruments: np.ndarray, timbre: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a template for each note, blended from its matches. The parameters are those of `retrieve_matches`.

    One stored note includes the random variation of its attack and bowing, whereas the mean of several characterises
    the player. The user's nearest notes are therefore averaged. The starter's notes are of many players, so only the
    closest is used.

    Returns
    -------
    templates
        Shape (notes, stages * harmonics), in dB.
    user_fraction
        Shape (notes,): the total weight of the user's notes in each template, from 0 to 1.
    """
    templates = np.empty((len(midi), matches.shape.shape[1]), np.float32)
    user_fraction = np.zeros(len(midi), np.float32)
    for notes, rows, cost in _compute_costs(matches, midi, instruments, timbre):
        templates[notes], is_user_note = matches.shape[rows[cost.argmin(axis=1)]], matches.is_user_note[rows]
        if is_user_note.any():
            interval = np.abs(matches.midi[rows] - midi[notes[0]])
            weights = softmax(-(cost + _BLEND_COST_PER_SEMITONE * interval) / _BLEND_TEMPERATURE)[:, is_user_note]
            user_fraction[notes] = weights.sum(axis=1)
            weighted_user_templates = weights @ matches.shape[rows[is_user_note]]
            templates[notes] = weighted_user_templates + (1 - user_fraction[notes, None]) * templates[notes]
    return templates, user_fraction
