"""Trace a melody through a graph of events by dynamic programming, in every key at once.

The score of a path is a weighted sum of features, with the weights of `melody_weights`. A path may omit pitches of
the melody, merge or split repeated notes, and change octave.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mirkdd.retrieval.melody import Melody
from mirkdd.retrieval.voice_leading import EventGraph, Features, compute_weighted_sum

MAX_SKIPPED = 2
"""Maximum number of consecutive pitches that a path may omit."""
_MAX_GROUP_SIZE = 12
_TEMPO_MEMORY = 0.65
_TEMPO_TOLERANCE = 0.5
_TEMPO_PENALTY = 0.5
_MIN_LINK_SCORE = -3.5


@dataclass(frozen=True)
class Paths:
    """Occurrences of a melody. `first` and `last` have shape (paths, pitches), and are -1 for an omitted pitch."""

    score: np.ndarray
    first: np.ndarray
    """Index of the first event of each pitch of the melody."""
    last: np.ndarray
    """Index of its last event, which differs where the pitch is repeated."""


class _Links(NamedTuple):
    """The links of one interval class. `score` and `skip_score` include the score of the later event."""

    earlier: np.ndarray
    later: np.ndarray
    interval: np.ndarray
    score: np.ndarray
    skip_score: np.ndarray


class _Layer(NamedTuple):
    """For one pitch of the melody, the best path that ends on each event."""

    score: np.ndarray
    first: np.ndarray
    log_tempo: np.ndarray
    previous_pitch: np.ndarray
    """Indexed by the first event of the pitch, like `previous_event`."""
    previous_event: np.ndarray


class MelodyMatcher:
    """The scored links of a graph, through which any number of melodies can be traced.

    `is_eligible`, of shape (events,), masks the events that paths may link.
    """

    def __init__(self, graph: EventGraph, is_eligible: np.ndarray | None = None) -> None:
        self.graph, self._weights = graph, graph.weights
        features = graph.compute_event_features()
        self._event_score = compute_weighted_sum(features, self._weights["event"])
        self._merge_score = compute_weighted_sum(features, self._weights["merge"])
        earlier, later = graph.find_links(is_eligible)
        features = graph.compute_link_features(earlier, later)
        score, skip_score = (
            compute_weighted_sum(features, table) for table in (self._weights["link"], self._weights["skip"])
        )
        interval = graph.midi[later] - graph.midi[earlier]
        interval_class = np.where(np.maximum(score, skip_score) > _MIN_LINK_SCORE, interval % 12, 12).astype(np.uint8)
        columns = [earlier, later, interval, score + self._event_score[later], skip_score + self._event_score[later]]
        order = interval_class.argsort(kind="stable")
        groups = np.split(order, np.bincount(interval_class, minlength=13).cumsum()[:12])[:12]
        self._links = [_Links(*(column[group] for column in columns)) for group in groups]

        self.repeats = graph.find_repeats()
        features = compute_repeat_features(graph, *self.repeats)
        self._repeat_score, self._split_score = (
            compute_weighted_sum(features, table) for table in (self._weights["repeat"], self._weights["split"])
        )
        # Omitting the middle of a turn, such as the D of C D C, leaves a link between events of one pitch.
        earlier, later = self.repeats
        turn_score = compute_weighted_sum(features, self._weights["skip"]) + self._event_score[later]
        self._unisons = _Links(earlier, later, np.zeros(len(later), np.int16), turn_score, turn_score)

    def find_paths(self, melody: Melody, count: int, allowed: np.ndarray | None = None) -> Paths:
        """Return up to `count` paths with different last events, best first.

        `allowed`, of shape (events,), masks the events on which a path may end.
        """
        omission = compute_weighted_sum(compute_omission_features(melody), self._weights["omission"])
        layers: list[_Layer] = []
        for pitch_index in range(len(melody)):
            layers.append(self._add_repeats(self._enter_pitch(melody, omission, layers), melody.counts[pitch_index]))
        endings = range(max(len(melody) - 1 - MAX_SKIPPED, 0), len(melody))
        totals = np.array([layers[index].score + omission[index + 1 :].sum() for index in endings])
        best = totals.max(axis=0) if allowed is None else np.where(allowed, totals.max(axis=0), -np.inf)
        event = np.argsort(-best)[:count]
        event = event[np.isfinite(best[event])]
        score, pitch = best[event], endings.start + totals[:, event].argmax(axis=0)

        first, last = np.full((2, len(event), len(melody)), -1)
        for index, layer in reversed(list(enumerate(layers))):
            rows = pitch == index
            last[rows, index], first[rows, index] = event[rows], layer.first[event[rows]]
            pitch[rows], event[rows] = (
                layer.previous_pitch[first[rows, index]],
                layer.previous_event[first[rows, index]],
            )
        score = score + compute_weighted_sum(compute_path_features(self.graph, melody, first), self._weights["path"])
        order = np.argsort(-score, kind="stable")
        return Paths(score[order], first[order], last[order])

    def _enter_pitch(self, melody: Melody, omission: np.ndarray, layers: list[_Layer]) -> _Layer:
        """Extend the paths of the preceding layers to the first event of the next pitch."""
        index, size, onset_s = len(layers), len(self.graph), self.graph.onset_s
        score = self._event_score + np.float32(omission[:index].sum() if index <= MAX_SKIPPED else -np.inf)
        log_tempo = np.full(size, np.nan, np.float32)
        previous_pitch, previous_event = np.full(size, -1, np.int16), np.zeros(size, np.int32)
        for source in range(index - 1, max(index - 2 - MAX_SKIPPED, -1), -1):
            layer, interval = layers[source], melody.midi[index] - melody.midi[source]
            links = self._links[interval % 12] if interval else self._unisons
            duration_s = (onset_s[links.later] - onset_s[layer.first[links.earlier]]).astype(np.float32)
            tempo = np.log(duration_s.clip(0.02) / np.float32(melody.durations[source:index].sum()))
            deviation = tempo - layer.log_tempo[links.earlier]
            deviation[np.isnan(deviation)] = 0
            candidate = layer.score[links.earlier] + (links.score if source == index - 1 else links.skip_score)
            candidate += np.float32(self._weights["octave"]["change"]) * (links.interval != interval)
            candidate -= _TEMPO_PENALTY * (np.abs(deviation) - _TEMPO_TOLERANCE).clip(0)
            candidate += omission[source + 1 : index].sum()
            np.maximum.at(score, links.later, candidate)
            (best,) = np.nonzero(candidate == score[links.later])
            later = links.later[best]
            previous_pitch[later], previous_event[later] = source, links.earlier[best]
            log_tempo[later] = tempo[best] - _TEMPO_MEMORY * deviation[best]
        return _Layer(score, np.arange(size, dtype=np.int32), log_tempo, previous_pitch, previous_event)

    def _add_repeats(self, layer: _Layer, note_count: int) -> _Layer:
        """Let the paths continue on later events of the same pitch, which the melody has `note_count` times."""
        earlier, later = self.repeats
        best_score, best_first = layer.score + np.float32(note_count - 1) * self._merge_score, layer.first.copy()
        score, first = layer.score, layer.first
        for repeat_count in range(1, min(note_count + 2, _MAX_GROUP_SIZE)):
            gain = self._repeat_score if repeat_count < note_count else self._split_score
            extended, origin = score[earlier] + gain, first[earlier]
            score, first = np.full_like(score, -np.inf), first.copy()
            score[later], first[later] = extended, origin
            total = score + np.float32(max(note_count - 1 - repeat_count, 0)) * self._merge_score
            np.copyto(best_first, first, where=total > best_score)
            np.maximum(best_score, total, out=best_score)
        return layer._replace(score=best_score, first=best_first, log_tempo=layer.log_tempo[best_first])


def compute_repeat_features(graph: EventGraph, earlier: np.ndarray, later: np.ndarray) -> Features:
    """Return the features of pairs of consecutive events of one pitch, each of shape (pairs,)."""
    attack = graph.events["attack"][later] / np.float32(100)
    return {**graph.compute_link_features(earlier, later), "event": np.ones_like(attack), "attack": attack}


def compute_omission_features(melody: Melody) -> Features:
    """Return the features of omitting each pitch of a melody, each of shape (pitches,)."""
    steps = np.abs(np.diff(melody.midi))
    nearest = np.minimum(np.r_[steps, 12], np.r_[12, steps])
    position = np.arange(len(melody))
    return {
        "is_semitone": nearest == 1,
        "is_leap": nearest > 2,
        "is_outer": (position == 0) | (position == len(melody) - 1),
        "pitch": np.ones(len(melody)),
    }


def compute_path_features(graph: EventGraph, melody: Melody, first: np.ndarray) -> Features:
    """Return the features of whole paths, each of shape (paths,). `first` is as in `Paths`."""
    is_present = first >= 0
    previous = np.maximum.accumulate(np.where(is_present, np.arange(len(melody)), -1), axis=1)[:, :-1]
    has_duration = is_present[:, 1:] & (previous >= 0)
    onset_s, position = graph.onset_s[first], melody.durations.cumsum() - melody.durations
    duration_s = onset_s[:, 1:] - np.take_along_axis(onset_s, previous, axis=1)
    log_duration = np.log(duration_s.clip(0.02) / (position[1:] - position[previous]).clip(1e-6))
    note_s = (duration_s * has_duration).sum(axis=1).clip(0.02) / melody.counts[:-1].sum()

    def sum_deviations(values: np.ndarray, mask: np.ndarray, power: int = 1) -> np.ndarray:
        mean = (values * mask).sum(axis=1, keepdims=True) / mask.sum(axis=1, keepdims=True).clip(1)
        return (np.abs(values - mean) ** power * mask).sum(axis=1)

    irregularity = sum_deviations(log_duration, has_duration)
    transposition = graph.midi[first] - melody.midi
    return {
        "irregularity": irregularity * (not melody.has_rhythm),
        "squared_irregularity": sum_deviations(log_duration, has_duration, power=2),
        "haste": np.log(0.3 / note_s).clip(0) * 4,
        "line_length": np.square((graph.is_monophonic[first] & is_present).sum(axis=1)) / len(melody),
        "rhythm_error": irregularity * melody.has_rhythm,
        "vibrato_spread": sum_deviations(graph.vibrato[first], is_present),
        "octave_spread": sum_deviations(transposition / 12, is_present),
    }
