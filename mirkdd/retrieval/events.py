"""Pitch events: the representation of a recording that queries are matched against.

An event is a stretch of one pitch. The events of a run are its notes, plus the stretches of multi-pitch activation
that did not become notes. Those recover what note tracking merges or drops. The candidate notes of the lead line are
further events, which only melody queries use.
"""

from collections.abc import Sequence

import numpy as np

from mirkdd.engine import BIN_COUNT, BIN_HZ, FRAME_RATE, Cells, Passage, Passages
from mirkdd.pitch import hz_to_midi

EVENT = np.dtype(
    [
        ("onset_s", "<f4"),
        ("duration_s", "<f2"),
        ("midi", "u1"),
        ("player", "u1"),
        ("activation", "u1"),
        ("attack", "u1"),
        ("modulation_cents", "u1"),
        ("cents", "i1"),
        ("level_db", "i1"),
        ("is_note", "?"),
        ("is_monophonic", "?"),
        ("is_lead", "?"),
    ]
)
"""`onset_s` counts from the start of the file. `activation` (mean) and `attack` (onset activation) are percentages.
`modulation_cents` is the mean change of f0 between frames, and `cents` the mean distance of f0 above `midi`.
`is_monophonic` is true if the player plays one line. If `is_lead` is true, the activations are the lead network's."""

NO_PLAYER = 255
POLYPHONIC_FAMILIES = ("keyboard", "plucked", "percussion")

_MIN_ACTIVATION = 0.15
_MIN_ATTACK = 0.3
_MIN_FRAME_COUNT = 3
_HARMONICS = np.arange(1, 7)
_ONSET_TOLERANCE_S = 0.1
_PLAYER_RADIUS_S = 0.1
_AMBIGUOUS_CENTS = 12


def convert_notes(
    onset_s: np.ndarray,
    offset_s: np.ndarray,
    midi: np.ndarray,
    player: np.ndarray,
    level_db: np.ndarray,
    is_monophonic: np.ndarray,
) -> np.ndarray:
    """Return one `EVENT` per note, sorted by onset, with typical values in the fields that need the audio."""
    events = np.zeros(len(onset_s), EVENT)
    events["onset_s"], events["duration_s"], events["midi"] = onset_s, np.clip(offset_s - onset_s, 0.02, 6e4), midi
    events["player"], events["level_db"], events["is_monophonic"] = player, np.clip(level_db, -127, 127), is_monophonic
    events["activation"], events["attack"], events["is_note"] = 80, 60, True
    events["modulation_cents"] = np.where(is_monophonic, 6, 2)
    return sort_events(events)


def concatenate_events(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join arrays of `EVENT`. For many small arrays, this is far quicker than `numpy.concatenate`."""
    return np.frombuffer(b"".join(part.tobytes() for part in parts), EVENT)


def sort_events(events: np.ndarray) -> np.ndarray:
    """Return `events` in order of onset."""
    return events[events["onset_s"].argsort(kind="stable")]


def detect_events(passages: Passages, cells: Cells, start_s: float = 0.0) -> np.ndarray:
    """Segment the multi-pitch activations of a recording into events, which have no player.

    Parameters
    ----------
    passages, cells
        The recording and its activations.
    start_s
        Where the recording begins in its file.

    Returns
    -------
    Array of `EVENT`, sorted by onset.
    """
    if len(cells.midi) < _MIN_FRAME_COUNT:
        return np.zeros(0, EVENT)
    is_active = np.convolve(cells.activation, [0.25, 0.5, 0.25], "same") > _MIN_ACTIVATION
    attack = np.pad(cells.onset_activation, 1)
    is_attack = (attack[1:-1] > _MIN_ATTACK) & (attack[1:-1] > attack[:-2]) & (attack[1:-1] >= attack[2:])
    continues = np.r_[False, (np.diff(cells.keys) == 1) & is_active[:-1]] & is_active & ~is_attack
    boundaries = np.flatnonzero(np.r_[~continues, True])
    first, length = boundaries[:-1], np.diff(boundaries)
    first, length = first[length >= _MIN_FRAME_COUNT], length[length >= _MIN_FRAME_COUNT]

    def average(values: np.ndarray) -> np.ndarray:
        sums = np.r_[0, values.cumsum(dtype=float)]
        return (sums[first + length] - sums[first]) / length

    cents = 100 * (hz_to_midi(cells.f0_hz.clip(1)) - passages.tuning - cells.midi)
    change_cents = np.abs(np.diff(cents, prepend=0)).clip(max=40) * continues
    events = np.zeros(len(first), EVENT)
    events["onset_s"], events["duration_s"] = start_s + cells.frame[first] / FRAME_RATE, length / FRAME_RATE
    events["midi"], events["player"] = cells.midi[first], NO_PLAYER
    events["activation"] = np.rint(100 * average(cells.activation))
    events["attack"] = np.rint(100 * attack[first[:, None] + np.arange(3)].max(axis=1))
    events["modulation_cents"] = np.rint(average(change_cents))
    events["cents"] = np.rint(average(cents)).clip(-99, 99)
    events["level_db"] = np.rint(10 * np.log10(average(_measure_power(passages, cells)).clip(1e-12, 1e12)))
    return sort_events(events)


def merge_events(detected: np.ndarray, notes: np.ndarray) -> np.ndarray:
    """Give each detected event the player of the closest note, and add the notes that were not detected.

    Both arguments and the result are arrays of `EVENT`, sorted by onset.
    """
    if not len(detected) or not len(notes):
        return sort_events(np.concatenate([detected, notes]))
    events, is_detected = assign_players(detected, notes)
    missing = notes[~is_detected]
    missing["activation"], missing["attack"] = 40, 20
    return sort_events(np.concatenate([events, missing]))


def assign_players(events: np.ndarray, notes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `events` with the player of the closest of `notes`, and for each note whether an event starts with it."""
    events, is_detected = events.copy(), np.zeros(len(notes), bool)
    onset_s = events["onset_s"].astype(float)
    middle_s, best_cost = onset_s + events["duration_s"] / 2, np.full(len(events), np.inf)
    for player in np.unique(notes["player"]):
        (indices,) = np.nonzero(notes["player"] == player)
        is_monophonic = notes["is_monophonic"][indices[0]]
        # A monophonic player also claims nearby pitches, since its tracking absorbs short neighboring notes.
        for interval in range(-2, 3) if is_monophonic else (0,):
            index = indices[_find_preceding(notes[indices], events["midi"].astype(int) + interval, middle_s)]
            note = notes[index]
            overlaps = (note["midi"] == events["midi"].astype(int) + interval) & (note["onset_s"] <= middle_s)
            overlaps &= middle_s < note["onset_s"] + note["duration_s"] + _PLAYER_RADIUS_S
            same_onset = overlaps & (interval == 0) & (np.abs(note["onset_s"] - onset_s) < _ONSET_TOLERANCE_S)
            cost = np.where(overlaps, abs(interval) - 0.5 * same_onset - 0.75 * is_monophonic, np.inf)
            is_better = cost < best_cost
            events["player"][is_better], events["is_monophonic"][is_better] = player, is_monophonic
            events["is_note"] |= same_onset
            is_detected[index[same_onset]] = True
            np.minimum(best_cost, cost, out=best_cost)
    return events, is_detected


def select_layer(events: np.ndarray, *, is_lead: bool) -> np.ndarray:
    """Return the events of the lead line, or those of the whole texture."""
    return events.compress(events["is_lead"] == is_lead)


def add_alternative_pitches(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follow each out-of-tune event of a monophonic player by a copy at the semitone toward which it deviates.

    A copy has an activation of 0. Returns the events, and for each the index of its original in `events`.
    """
    is_ambiguous = events["is_monophonic"] & ~events["is_lead"] & (np.abs(events["cents"]) >= _AMBIGUOUS_CENTS)
    origin = np.arange(len(events)).repeat(1 + is_ambiguous)
    events, is_copy = events.take(origin), np.diff(origin, prepend=-1) == 0
    step = np.sign(events["cents"]) * is_copy
    events["midi"], events["cents"] = events["midi"] + step, events["cents"] - 100 * step
    events["activation"][is_copy] = 0
    return events, origin


def _find_preceding(notes: np.ndarray, midi: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Return the index of the last note of each pitch that starts by each time; arbitrary where there is none."""
    keys = notes["midi"] * 1e6 + notes["onset_s"]
    order = keys.argsort()
    return order[keys[order].searchsorted(midi * 1e6 + time_s, side="right") - 1]


def _measure_power(passages: Passages, cells: Cells) -> np.ndarray:
    """Return the power of the first harmonics of each cell, shape (cells,)."""
    power = np.zeros(len(cells.midi))
    order = cells.frame.argsort(kind="stable")
    frames = cells.frame[order]

    def measure_passage(passage: Passage) -> None:
        indices = order[slice(*frames.searchsorted([passage.start, passage.stop]))]
        bins = np.rint(cells.f0_hz[indices, None] * _HARMONICS / BIN_HZ).astype(int).clip(0, BIN_COUNT - 1)
        level_db = passage.spectrum.level_db[cells.frame[indices, None] - passage.spectrum.start, bins]
        power[indices] = (10 ** (level_db / 10)).sum(axis=1) / 2

    list(passages.map(measure_passage))
    return power
