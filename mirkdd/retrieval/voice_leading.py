"""Which events may follow one another in a melody, and the features that say how likely that is.

No voices are separated in advance. Each event is linked to several later ones, so a melody can be traced through any
voice of the `Texture`, and from one player to another. The `LeadLine` is a second, sparser graph of the same kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import pairwise
from typing import ClassVar

import numpy as np

from mirkdd.retrieval import melody_weights
from mirkdd.retrieval.events import NO_PLAYER

type Features = Mapping[str, np.ndarray]

_CHORD_SPREAD_S = 0.05  # events with closer onsets are simultaneous
_MAX_ONSET_INTERVAL_S = 6.0
_MAX_LEAP = 19
_SUCCESSOR_COUNT = 16
_LATE_SUCCESSOR_COUNT = 10
_PLAYER_SUCCESSOR_COUNT = 6
_LEAD_SUCCESSOR_COUNT = 14
_PITCH_MARGIN = 2
_LEVEL_RADIUS = 6
_FULL_WEIGHT = 8


def compute_weighted_sum(features: Features, weights: Mapping[str, float]) -> np.ndarray:
    """Return the sum of the features that `weights` names, each times its weight."""
    return np.asarray(sum(np.float32(weight) * features[name] for name, weight in weights.items()), np.float32)


class EventGraph(ABC):
    """Events of one or more passages, sorted by onset, and the links between them.

    Parameters
    ----------
    events
        Array of `EVENT`, shape (events,).
    onset_s
        Their onsets on a common time axis, on which different passages are far apart.
    """

    is_lead: ClassVar[bool]
    """The layer of a run's events that the graph is made for."""
    weights: ClassVar[melody_weights.Weights]

    def __init__(self, events: np.ndarray, onset_s: np.ndarray) -> None:
        self.events, self.onset_s = events, onset_s
        self.duration_s = events["duration_s"].astype(np.float32)
        self.midi = events["midi"].astype(np.int16)
        self.is_monophonic = events["is_monophonic"].copy()
        self.vibrato = np.clip((events["modulation_cents"] - np.float32(4)) / 12, 0, 1)
        self._chord_start = onset_s.searchsorted(onset_s - _CHORD_SPREAD_S)
        self._chord_stop = onset_s.searchsorted(onset_s + _CHORD_SPREAD_S)

    def __len__(self) -> int:
        return len(self.events)

    @abstractmethod
    def find_links(self, is_eligible: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the earlier and the later event of each pair of different pitches that may be linked.

        `is_eligible`, of shape (events,), masks the events that may be linked.
        """

    @abstractmethod
    def compute_event_features(self) -> Features:
        """Return the features of each event, each of shape (events,)."""

    @abstractmethod
    def compute_link_features(self, earlier: np.ndarray, later: np.ndarray) -> Features:
        """Return the features of pairs of events, each of shape (pairs,)."""

    def find_repeats(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the earlier and the later event of each pair of consecutive events of one pitch."""
        order = self.midi.argsort(kind="stable")
        earlier, later = order[:-1], order[1:]
        keep = (self.midi[earlier] == self.midi[later]) & (self._measure_gap(earlier, later) < 2)
        return earlier[keep], later[keep]

    def _measure_gap(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return (self.onset_s[later] - self.onset_s[earlier]).astype(np.float32) - self.duration_s[earlier]

    def _compute_timing_features(self, earlier: np.ndarray, later: np.ndarray) -> dict[str, np.ndarray]:
        gap_s = self._measure_gap(earlier, later)
        rest_s, interval_s = gap_s.clip(0), np.maximum(gap_s + self.duration_s[earlier], _CHORD_SPREAD_S)
        return {
            "short_rest": rest_s / (rest_s + 0.15),
            "long_rest": np.log1p(rest_s),
            "overlap": (rest_s - gap_s) / (rest_s - gap_s + 0.15),
            "haste": np.exp(-interval_s / 0.1),
        }

    def _filter_links(
        self, earlier: np.ndarray, later: np.ndarray, is_eligible: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        keep = (later < len(self)) & is_eligible[earlier] & is_eligible.take(later, mode="clip")
        earlier, later = earlier[keep], later[keep]
        leap = np.abs(self.midi[later] - self.midi[earlier])
        keep = (leap > 0) & (leap <= _MAX_LEAP) & (self.onset_s[later] - self.onset_s[earlier] < _MAX_ONSET_INTERVAL_S)
        return earlier[keep], later[keep]


class LeadLine(EventGraph):
    """The candidate notes of the lead line. A link is unlikely if it passes over likely notes."""

    is_lead = True
    weights = melody_weights.LEAD

    def __init__(self, events: np.ndarray, onset_s: np.ndarray) -> None:
        super().__init__(events, onset_s)
        self._probability, self._attack = (events[name] / np.float32(100) for name in ("activation", "attack"))
        self._expected_s = np.minimum(self._probability * self.duration_s, 0.4)
        self._cumulative_s = np.cumulative_sum(self._expected_s, dtype=float, include_initial=True)
        self._cumulative_attack = np.cumulative_sum(self._probability * self._attack, dtype=float, include_initial=True)

    def find_links(self, is_eligible: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        is_eligible = np.ones(len(self), bool) if is_eligible is None else is_eligible
        (sources,) = np.nonzero(is_eligible)
        later = self._chord_stop[sources, None] + np.arange(_LEAD_SUCCESSOR_COUNT)
        return self._filter_links(sources.repeat(_LEAD_SUCCESSOR_COUNT), later.ravel(), is_eligible)

    def compute_event_features(self) -> Features:
        return {
            "event": np.ones(len(self), np.float32),
            "probability": np.log(self._probability + 0.03),
            "attack": np.log(self._attack + 0.05),
            "expected_length": np.log(self._expected_s + 0.01) + 1,
            "length": np.log1p(np.minimum(self.duration_s, 3) * 2),
            "detuning": np.square(self.events["cents"] / np.float32(50)),
        }

    def compute_link_features(self, earlier: np.ndarray, later: np.ndarray) -> Features:
        start = self._chord_stop[earlier]
        stop = np.maximum(self._chord_start[later], start)
        passed_s, passed_attacks = (
            (sums[stop] - sums[start]).astype(np.float32) for sums in (self._cumulative_s, self._cumulative_attack)
        )
        return self._compute_timing_features(earlier, later) | {
            "link": np.ones(len(earlier), np.float32),
            "between": np.log1p(3 * passed_s),
            "time_between": 3 * passed_s,
            "attacks_between": np.log1p(2 * passed_attacks),
        }


class Texture(EventGraph):
    """The events of all voices."""

    is_lead = False
    weights = melody_weights.TEXTURE

    def __init__(self, events: np.ndarray, onset_s: np.ndarray) -> None:
        super().__init__(events, onset_s)
        self.player = events["player"].copy()
        self.level_db = events["level_db"].astype(np.float32)

        # A summed-area table over pitch and event index. It overflows, but its differences are exact.
        self._lowest = int(self.midi.min()) - _PITCH_MARGIN
        self._width = int(self.midi.max()) + _PITCH_MARGIN + 2 - self._lowest
        weight = np.rint(np.minimum(self.duration_s * 4, 1) * events["activation"] * (_FULL_WEIGHT / 100))
        self._table = np.zeros((self._width, len(events) + 1), np.uint16)
        self._table[self.midi - self._lowest + 1, np.arange(1, len(events) + 1)] = weight
        for lower, row in pairwise(self._table):
            row += lower
        np.cumsum(self._table, axis=1, dtype=np.uint16, out=self._table)

        # The same count for each monophonic player. Row 0 stays empty, and stands for all other players.
        self._line = np.unique(np.r_[0, (self.player + np.int16(1)) * self.is_monophonic], return_inverse=True)[1][1:]
        self._line_table = np.zeros((self._line.max() + 1, len(events) + 1), np.uint16)
        self._line_table[self._line, np.arange(1, len(events) + 1)] = weight * self.is_monophonic
        np.cumsum(self._line_table, axis=1, dtype=np.uint16, out=self._line_table)

    def find_links(self, is_eligible: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Link each event to the next to start, to those around its offset, and to the next notes of its player."""
        count = len(self)
        is_eligible = np.ones(count, bool) if is_eligible is None else is_eligible
        (sources,) = np.nonzero(is_eligible)
        late = self.onset_s.searchsorted(self.onset_s + self.duration_s - 0.15)
        late = np.maximum(late, self._chord_stop + _SUCCESSOR_COUNT)
        (held,) = np.nonzero(self.onset_s[late.clip(max=count - 1)] < self.onset_s + self.duration_s + 0.4)
        line = np.flatnonzero(self.is_monophonic)
        line = line[self.player[line].argsort(kind="stable")]
        pairs = [
            (sources.repeat(_SUCCESSOR_COUNT), self._chord_stop[sources, None] + np.arange(_SUCCESSOR_COUNT)),
            (held.repeat(_LATE_SUCCESSOR_COUNT), late[held, None] + np.arange(_LATE_SUCCESSOR_COUNT)),
        ]
        for lag in range(1, _PLAYER_SUCCESSOR_COUNT + 1):
            is_new = line[lag:] >= self._chord_stop[line[:-lag]] + _SUCCESSOR_COUNT
            pairs.append((line[:-lag][is_new], line[lag:][is_new]))
        earlier, later = (np.concatenate(indices, axis=None) for indices in zip(*pairs, strict=True))
        return self._filter_links(earlier, later, is_eligible)

    def compute_event_features(self) -> Features:
        events, start, stop = self.events, self._chord_start, self._chord_stop
        padded = np.pad(self.level_db, _LEVEL_RADIUS, "edge")
        loudest_db = np.maximum.reduce([padded[lag : lag + len(self)] for lag in range(2 * _LEVEL_RADIUS + 1)])
        below, through = (self._sum_weights(start, stop, self.midi + step) for step in (0, 1))
        octave_below = [self._sum_weights(start, stop, np.maximum(self.midi - n, self._lowest)) for n in (11, 12)]
        return {
            "event": np.ones(len(self), np.float32),
            "attack": events["attack"] / np.float32(100),
            "length": np.log1p(np.minimum(self.duration_s, 3) * 2),
            "brevity": np.exp(-self.duration_s / 0.12),
            "vibrato": self.vibrato,
            "is_unassigned": self.player == NO_PLAYER,
            "softness": np.minimum(loudest_db - self.level_db, 30) / 10,
            "is_raised": (events["activation"] == 0) & (events["cents"] < 0),
            "is_lowered": (events["activation"] == 0) & (events["cents"] > 0),
            "detuning": np.square(events["cents"] / np.float32(70)),
            "is_note": events["is_note"],
            "is_monophonic": self.is_monophonic,
            "chord_above": np.minimum(self._sum_weights(start, stop) - through, 1),
            "chord_below": np.minimum(below, 1),
            "octave_below": np.minimum(octave_below[0] - octave_below[1], 1),
        }

    def compute_link_features(self, earlier: np.ndarray, later: np.ndarray) -> Features:
        start = self._chord_stop[earlier]
        stop = np.maximum(self._chord_start[later], start)
        first_midi, second_midi = self.midi[earlier], self.midi[later]
        below = self._sum_weights(start, stop, np.minimum(first_midi, second_midi) - _PITCH_MARGIN)
        through = self._sum_weights(start, stop, np.maximum(first_midi, second_midi) + _PITCH_MARGIN + 1)
        first_player, second_player = self.player[earlier], self.player[later]
        first_vibrato, second_vibrato = self.vibrato[earlier], self.vibrato[later]
        is_line = self.is_monophonic[earlier] & (first_player == second_player)
        passed = np.maximum(*(_sum_range(self._line_table, self._line[end], start, stop) for end in (earlier, later)))
        return self._compute_timing_features(earlier, later) | {
            "between": np.log1p(through - below) * ~is_line,
            "line_between": np.log1p(passed),
            "is_line": is_line,
            "player_change": (first_player != second_player) & (np.maximum(first_player, second_player) != NO_PLAYER),
            "level_change": np.abs(self.level_db[earlier] - self.level_db[later]) / 10,
            "vibrato_change": np.abs(first_vibrato - second_vibrato),
        }

    def _sum_weights(self, start: np.ndarray, stop: np.ndarray, below_midi: np.ndarray | None = None) -> np.ndarray:
        """Count the events from index `start` to `stop` that are lower than `below_midi`; weak ones count less."""
        return _sum_range(
            self._table, self._width - 1 if below_midi is None else below_midi - self._lowest, start, stop
        )


def _sum_range(table: np.ndarray, row: np.ndarray | int, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Return the weight of the events from index `start` to `stop`, in rows of a table of cumulative sums."""
    offset = np.multiply(row, table.shape[1], dtype=np.intp)
    return (table.take(offset + stop) - table.take(offset + start)) * np.float32(1 / _FULL_WEIGHT)
