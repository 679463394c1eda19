"""Group beats into bars, by Viterbi decoding. A state is a metre and the index of a beat in its bar."""

from typing import NamedTuple

import numpy as np

from mirkdd.rhythm.features import Chords
from mirkdd.rhythm.model import Metre
from mirkdd.rhythm.network import BAR_POSITIONS, RhythmPredictions
from mirkdd.rhythm.repetition import score_triple_repetition
from mirkdd.rhythm.viterbi import decode_viterbi

_BEATS_PER_BAR = {
    Metre(4, 4): 4,
    Metre(3, 4): 3,
    Metre(2, 4): 2,
    Metre(6, 8): 2,
    Metre(9, 8): 3,
    Metre(12, 8): 4,
    Metre(3, 8): 1,
}
"""The tracked beats in a bar of each metre. A fast triple metre is tracked at one beat per bar."""
_STATES = [(metre, position) for metre, beat_count in _BEATS_PER_BAR.items() for position in range(beat_count)]
_METRE_CHANGE_COST = 25.0
_IRREGULAR_BAR_COST = 7.0
_PICKUP_COST = 1.0
"""Multiplied by the square of the pickup's beat count."""
_FERMATA_COST = 1.5
"""Of treating a beat without onsets as part of a fermata, which drops it."""
_DIVISION_WEIGHT, _REPETITION_WEIGHT = 0.5, 60.0
_DUPLE_CROSS_WEIGHT = 0.3
"""The weight of a prediction of two beats per bar as evidence for four, and the reverse."""
_COMMON_TIME_CROSS_WEIGHT = 0.8
"""The same, for 4/4. The training labels have two beats per bar unless the accents clearly recur in fours."""
_ONSET_TOLERANCE_S = 0.12
"""A chord up to this long before a beat belongs to that beat."""


class TrackedBar(NamedTuple):
    """A bar as a group of tracked beats, each `beat_quarters` quarter notes long."""

    metre: Metre
    beat_quarters: float
    beats: list[int]
    """Indices of the tracked beats."""


def track_bars(beats_s: np.ndarray, chords: Chords, predictions: RhythmPredictions) -> list[TrackedBar]:
    """Group the beats that start at the times `beats_s` into bars. Beats within a fermata are in no bar."""
    beat_index = np.maximum(np.searchsorted(beats_s, chords.time_s + _ONSET_TOLERANCE_S) - 1, 0)
    chord_counts = np.bincount(beat_index, minlength=len(beats_s))
    scores = np.zeros((len(beats_s), len(_STATES)))
    np.add.at(scores, beat_index, _score_states(predictions) / chord_counts[beat_index, None])

    is_triple = [_BEATS_PER_BAR[metre] == 3 for metre, _ in _STATES]
    repetition = score_triple_repetition(chords, beat_index, len(beats_s)) * (chord_counts > 0)
    scores[:, is_triple] += _REPETITION_WEIGHT * repetition[:, None]
    scores[0] -= [
        _PICKUP_COST * (_BEATS_PER_BAR[metre] - position) ** 2 if position else 0 for metre, position in _STATES
    ]

    transitions = _build_transition_costs()
    empty_beat_transitions = np.where(np.eye(len(transitions)), np.minimum(transitions, _FERMATA_COST), transitions)
    states = decode_viterbi(-scores, (transitions if count else empty_beat_transitions for count in chord_counts[1:]))

    bars: list[TrackedBar] = []
    for beat, state in enumerate(states):
        metre, position = _STATES[state]
        if beat and not chord_counts[beat] and state == states[beat - 1] and _BEATS_PER_BAR[metre] > 1:
            continue
        if not bars or not position:
            bars.append(TrackedBar(metre, metre.bar_quarters / _BEATS_PER_BAR[metre], []))
        bars[-1].beats.append(beat)
    return bars


def _score_states(predictions: RhythmPredictions) -> np.ndarray:
    """Return the log likelihood of each state, shape (chords, states)."""
    class_weights = np.zeros((len(BAR_POSITIONS), len(_STATES)))
    for row, (beat_count, beat) in enumerate(BAR_POSITIONS):
        for column, (metre, position) in enumerate(_STATES):
            if (beat_count, beat) == (_BEATS_PER_BAR[metre], position):
                class_weights[row, column] = 1
            elif {beat_count, _BEATS_PER_BAR[metre]} == {2, 4} and beat % 2 == position % 2:
                class_weights[row, column] = _COMMON_TIME_CROSS_WEIGHT if metre == (4, 4) else _DUPLE_CROSS_WEIGHT
    division_classes = [int(metre.denominator == 8) for metre, _ in _STATES]
    position_scores = np.log(predictions.bar_position @ class_weights + 0.02)
    return position_scores + _DIVISION_WEIGHT * np.log(predictions.division[:, division_classes] + 0.02)


def _build_transition_costs() -> np.ndarray:
    """Return the costs, shape (states, next states). A bar may end early, or repeat its last beat."""
    costs = np.full((len(_STATES), len(_STATES)), np.inf)
    for row, (metre, position) in enumerate(_STATES):
        is_last_beat = position == _BEATS_PER_BAR[metre] - 1
        for column, (next_metre, next_position) in enumerate(_STATES):
            if next_metre != metre:
                costs[row, column] = np.inf if next_position or not is_last_beat else _METRE_CHANGE_COST
            elif next_position == (0 if is_last_beat else position + 1):
                costs[row, column] = 0
            elif not next_position or (is_last_beat and next_position == position):
                costs[row, column] = _IRREGULAR_BAR_COST
    return costs
