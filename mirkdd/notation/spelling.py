"""Pitch spelling. A spelling is an index on the line of fifths: C is 0, G is 1, F sharp is 6 and B flat is -2."""

from collections.abc import Sequence

import numpy as np

from mirkdd.rhythm import Key

_CONTEXT_RADIUS_NOTES = 12
_KEY_WEIGHT = 0.5
"""The weight of the key signature, against that of the nearby notes, in the centre on the line of fifths."""
_DIATONIC_STEP_BONUS = 2.5
"""For a semitone that is written as a step to the next letter, as a leading note is."""
_DOUBLE_ACCIDENTAL_COST = 1.5


def spell_pitches(midi: Sequence[int], keys: Sequence[Key]) -> list[int]:
    """Choose for each note the spelling that is closest to its key and to the nearby notes.

    Parameters
    ----------
    midi
        One or more written pitches of a player, in order of time.
    keys
        The written key at each note.

    Returns
    -------
    list of int
        The index of each note on the line of fifths.
    """
    pitches = np.array(midi)
    candidates = (7 * pitches % 12)[:, None] + np.array([-24, -12, 0, 12])
    key_centers = np.array([key.fifths + (3.4 if key.minor else 2.4) for key in keys])
    window = np.hanning(2 * _CONTEXT_RADIUS_NOTES + 1)
    rows = np.arange(len(pitches))
    initial = candidates[rows, np.abs(candidates - key_centers[:, None]).argmin(axis=1)]
    local_means = np.convolve(np.pad(initial, _CONTEXT_RADIUS_NOTES, mode="reflect"), window / window.sum(), "valid")
    centers = _KEY_WEIGHT * key_centers + (1 - _KEY_WEIGHT) * (local_means + 0.5)
    costs = np.abs(candidates - centers[:, None])
    distance_from_d = np.abs(candidates - 2)  # D is the middle of the natural notes
    costs += _DOUBLE_ACCIDENTAL_COST * (distance_from_d > 10) + 100 * (distance_from_d > 17)
    steps = np.diff(pitches)[:, None]
    is_diatonic_semitone = (np.abs(steps) == 1) & (initial[1:, None] - candidates[:-1] == -5 * steps)
    costs[:-1] -= _DIATONIC_STEP_BONUS * is_diatonic_semitone
    return candidates[rows, costs.argmin(axis=1)].tolist()


def get_alteration(fifth: int) -> int:
    """Return the number of sharps, or of flats if negative, of the spelling `fifth`."""
    return (fifth + 1) // 7


def get_written_octave(midi: int, fifth: int) -> int:
    """Return the octave number of the pitch `midi` in the spelling `fifth`: MIDI 60 is C4, but B sharp 3."""
    return (midi - get_alteration(fifth)) // 12 - 1
