"""Assign players to the parts of a score. Unnamed parts are identified by ``--instruments`` and by their timbre."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from mirkdd import engine, instruments
from mirkdd.engine import Passages
from mirkdd.errors import InputError
from mirkdd.notes import Player
from mirkdd.players import part_names
from mirkdd.players.lineup import assign_player_names, create_player
from mirkdd.score import Part, PlayedNote, Score
from mirkdd.text import format_count

_MAX_CLASSIFIED_NOTES = 80  # per part
_MAX_INDEPENDENT_NOTES = 6  # a part's notes count as at most this many independent observations
_RANGE_PENALTY, _POLYPHONY_PENALTY, _FAMILY_PENALTY = 30.0, 20.0, 10.0  # log odds, if all notes violate it
_DEFAULT_PROGRAM_BONUS, _SCORE_ORDER_BONUS = 4.0, 1.0  # log odds
_REGISTER_STD_SEMITONES = 6.0


def match_lineup_to_parts(score: Score, players: Sequence[Player]) -> tuple[Score, tuple[Player, ...]]:
    """Match the players of ``--instruments`` to the parts of `score` that have the same instrument.

    Parameters
    ----------
    players
        Either one for each unnamed part, or one for each part. In the second case they override the score.

    Returns
    -------
    score : Score
        With `Part.instrument` None for the parts that still need a player.
    unassigned : tuple of Player
        The players that still need a part.

    Raises
    ------
    InputError
        If the numbers of players and parts are incompatible.
    """
    parts, unnamed_count = list(score.parts), sum(part.instrument is None for part in score.parts)
    unassigned = list(players)
    if len(players) != unnamed_count or unnamed_count == len(parts):
        for index, part in enumerate(parts):
            if player := next((player for player in unassigned if player.instrument == part.instrument), None):
                unassigned.remove(player)
                parts[index] = replace(part, name=part.name or player.part)
            elif part.instrument:
                parts[index] = Part(part.name)
    open_count = sum(part.instrument is None for part in parts)
    may_share_player = any(
        instruments.get_instrument(player.instrument).plays_chords for player in unassigned
    )  # a piano on several tracks
    if len(unassigned) > open_count or (
        len(unassigned) < open_count and not (may_share_player and open_count == unnamed_count)
    ):
        part_list = ", ".join(part.name or part.instrument or "no name" for part in score.parts)
        raise InputError(
            f"{score.name} has {format_count(len(parts), 'part')} ({part_list}), "
            f"but --instruments names {len(players)}; "
            "give one name for each part, or omit the option"
        )
    return replace(score, parts=tuple(parts)), tuple(unassigned)


def build_lineup(parts: Sequence[Part]) -> tuple[Player, ...]:
    """Return a named player for each of `parts`, in the same order. All their instruments must be known."""
    return assign_player_names(create_player(str(part.instrument), part.name) for part in parts)


def assign_parts(
    parts: Sequence[Part],
    notes: Sequence[PlayedNote],
    unassigned: Sequence[Player],
    passages: Passages,
    knowledge: engine.Knowledge,
) -> tuple[tuple[Player, ...], list[int]]:
    """Assign a player to each part, classifying the notes of the parts that have no instrument.

    Parameters
    ----------
    parts, notes
        The score's parts, and its aligned notes.
    unassigned
        The players for the parts without an instrument, from `match_lineup_to_parts`. If it is empty, any class of the
        classifier may be chosen.
    passages
        The recording.

    Returns
    -------
    lineup : tuple of Player
        A player whose instrument was predicted has a confidence below 1.
    player_indices : list of int
        For each part, the index of its player in `lineup`.
    """
    open_indices = [index for index, part in enumerate(parts) if part.instrument is None]
    classes = knowledge.classifier.classes_.tolist()
    resolved_parts, confidences = list(parts), [1.0] * len(parts)
    player_keys: list[object] = list(range(len(parts)))  # parts with equal keys share a player
    if open_indices:
        log_odds = _compute_log_odds(parts, open_indices, notes, passages, knowledge)
        if unassigned:
            for index, choice in zip(open_indices, _match_players(log_odds, unassigned, classes), strict=True):
                player = player_keys[index] = unassigned[choice]
                part_name = player.part or _filter_part_name(parts[index].name, player.instrument)
                resolved_parts[index] = Part(part_name, player.instrument)
        else:
            log_odds -= [instruments.get_instrument(name).rarity for name in classes]
            for index, row in zip(open_indices, log_odds, strict=True):
                instrument = classes[row.argmax()]
                resolved_parts[index] = Part(_filter_part_name(parts[index].name, instrument), instrument)
                confidences[index] = min(float(1 / np.exp(row - row.max()).sum()), 0.99)
                player_keys[index] = instrument if instruments.get_instrument(instrument).plays_chords else index
    part_counts = Counter(player_keys)
    distinct_keys = list(part_counts)
    first_indices = [player_keys.index(key) for key in distinct_keys]
    player_parts = [
        resolved_parts[index] if part_counts[player_keys[index]] == 1 else replace(resolved_parts[index], name=None)
        for index in first_indices
    ]
    players = tuple(
        replace(player, confidence=confidences[index])
        for player, index in zip(build_lineup(player_parts), first_indices, strict=True)
    )
    return players, [distinct_keys.index(key) for key in player_keys]


def _filter_part_name(name: str | None, instrument: str) -> str | None:
    """Return the part's `name`, or None if it names an instrument other than `instrument`."""
    return name if name and part_names.find_instrument(name) in (None, instrument) else None


def _match_players(log_odds: np.ndarray, players: Sequence[Player], classes: list[str]) -> list[int]:
    """Return a player index for each row. Every player gets a part, and only a chordal instrument may get several."""
    part_count, player_count = len(log_odds), len(players)
    class_indices = [classes.index(player.instrument) for player in players]
    scores = log_odds[:, class_indices] + _SCORE_ORDER_BONUS * np.eye(part_count, player_count)
    chordal = [
        index for index, player in enumerate(players) if instruments.get_instrument(player.instrument).plays_chords
    ]
    columns = [*range(player_count), *chordal * (part_count - player_count)]
    first_part_bonus = 1e6 * (np.arange(len(columns)) < player_count)
    _, assigned_columns = linear_sum_assignment(scores[:, columns] + first_part_bonus, maximize=True)
    choices = [columns[column] for column in assigned_columns]
    # Timbre cannot distinguish the players of one instrument, so they are assigned in score order.
    queues = defaultdict(list)
    for choice in sorted(choices, key=lambda choice: players[choice].name):
        queues[players[choice].instrument].append(choice)
    return [queues[players[choice].instrument].pop(0) for choice in choices]


def _compute_log_odds(
    parts: Sequence[Part],
    open_indices: list[int],
    notes: Sequence[PlayedNote],
    passages: Passages,
    knowledge: engine.Knowledge,
) -> np.ndarray:
    """Return each instrument's log odds by timbre, register and polyphony, of shape (open parts, classes)."""
    notes_by_part = [[note for note in notes if note.part == part_index] for part_index in open_indices]
    excerpt_end_s = max(
        (part_notes[:_MAX_CLASSIFIED_NOTES][-1].offset_s for part_notes in notes_by_part if part_notes), default=0
    )
    excerpt = [note for note in notes if note.onset_s < excerpt_end_s]
    onsets_s, offsets_s = np.reshape([(note.onset_s, note.offset_s) for note in excerpt], (-1, 2)).T
    probabilities = engine.classify_notes(passages, knowledge, onsets_s, offsets_s, [note.midi for note in excerpt])
    weights = np.clip(offsets_s - onsets_s, 1e-3, 0.5)
    candidates = [instruments.get_instrument(name) for name in knowledge.classifier.classes_.tolist()]
    log_odds = np.zeros((len(open_indices), len(candidates)))
    for row, part_index, part_notes in zip(log_odds, open_indices, notes_by_part, strict=True):
        if indices := [index for index, note in enumerate(excerpt) if note.part == part_index]:
            mean_log_probability = np.average(np.log(probabilities[indices] + 1e-3), axis=0, weights=weights[indices])
            row += mean_log_probability * min(len(indices), _MAX_INDEPENDENT_NOTES)
            row += [_compute_log_prior(instrument, parts[part_index], part_notes) for instrument in candidates]
    return log_odds


def _compute_log_prior(instrument: instruments.Instrument, part: Part, notes: Sequence[PlayedNote]) -> float:
    """Return the log odds that `instrument` plays `part`, from the score alone."""
    midi = np.array([note.midi for note in notes])
    _, chord_indices, chord_sizes = np.unique(
        [note.quarters for note in notes], return_inverse=True, return_counts=True
    )
    center_midi = instrument.usual_midi or (instrument.lowest_midi + instrument.highest_midi) / 2
    register_z_score = (midi.mean() - center_midi) / _REGISTER_STD_SEMITONES
    return float(
        _DEFAULT_PROGRAM_BONUS * (instrument.name == part.likely_instrument)
        - _RANGE_PENALTY * np.sqrt(np.mean((midi < instrument.lowest_midi) | (midi > instrument.highest_midi)))
        - _POLYPHONY_PENALTY * np.mean(chord_sizes[chord_indices] > instrument.max_notes)
        - _FAMILY_PENALTY * (part.family not in (None, instrument.family))
        - (1.0 if instrument.plays_chords else register_z_score**2 / 2)
    )
