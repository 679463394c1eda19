"""Approximate matching of monophonic phrases in polyphonic notes, many at a time."""

from dataclasses import dataclass

import numpy as np

from mirkdd.discovery.intervals import Intervals, count_diatonic_steps
from mirkdd.discovery.voices import MIN_ONSET_INTERVAL_S, Voices

SEED_INTERVALS = 3
"""The number of intervals that a phrase and its match share at the anchor. They give the initial tempo ratio."""

_NEIGHBORS = np.arange(-6, 6)
_TIME_TOLERANCE_S = 0.04
_TIME_TOLERANCE_RATIO = 0.22
_PITCH_COSTS = np.array([0.0, 0.5, 1.5, np.inf])
_VOICE_CHANGE_COST = 0.7
_MAX_COST = 2.4
_MAX_CONSECUTIVE_MISSES = 3
_ALTERED_CREDIT = 0.85
_INEXACT_CREDIT = 0.35
_VOICE_CHANGE_CREDIT = 0.65


@dataclass(frozen=True)
class PhraseMatches:
    """The counterpart of each note of a phrase in each match. Each array has shape (matches, phrase notes)."""

    notes: np.ndarray
    """Indices into `Voices`, or -1 where the note is missing."""
    credit: np.ndarray
    """How well the interval into the note is reproduced, from 0 to 1."""
    bits: np.ndarray
    """The information of that interval that the match reproduces."""


def match_phrase(
    voices: Voices, intervals: Intervals, phrase: range, sources: np.ndarray, anchors: np.ndarray
) -> PhraseMatches:
    """Track a phrase in both directions from each anchor, through any voice, in any key and tempo.

    Parameters
    ----------
    phrase
        Consecutive notes of one voice.
    sources, anchors
        Shape (matches,). The note ``anchors[i]`` corresponds to the note ``sources[i]`` of `phrase`. Both are followed
        by `SEED_INTERVALS` notes in their voices.
    """
    notes = np.full((len(anchors), len(phrase)), -1)
    notes[np.arange(len(anchors)), sources - phrase.start] = anchors
    _track_notes(voices, phrase, sources, anchors, notes)

    is_pair = (notes[:, 1:] >= 0) & (notes[:, :-1] >= 0)
    expected, actual = np.diff(voices.midi[phrase.start : phrase.stop]), np.diff(voices.midi[notes], axis=1)
    is_altered = (count_diatonic_steps(actual) == count_diatonic_steps(expected)) & (np.abs(actual - expected) == 1)
    is_inexact = np.sign(actual) == np.sign(expected)
    credit = is_pair * np.select([actual == expected, is_altered, is_inexact], [1, _ALTERED_CREDIT, _INEXACT_CREDIT])
    is_linked = (np.diff(notes, axis=1) == 1) & (np.diff(voices.voice[notes], axis=1) == 0)
    credit *= np.where(is_linked, 1, _VOICE_CHANGE_CREDIT)
    # An interval counts only as far as it is informative in the context of the match too.
    phrase_bits = intervals.bits[phrase.start + 1 : phrase.stop]
    bits = credit * np.where(is_linked, np.minimum(phrase_bits, intervals.bits[notes[:, 1:]]), phrase_bits)
    return PhraseMatches(notes, np.pad(credit, ((0, 0), (1, 0))), np.pad(bits, ((0, 0), (1, 0))))


def _track_notes(voices: Voices, phrase: range, sources: np.ndarray, anchors: np.ndarray, notes: np.ndarray) -> None:
    """Fill `notes`, predicting each onset and pitch from the last matched note and the running tempo ratio."""
    time_s, midi = voices.time_s, voices.midi
    rows = np.tile(np.arange(len(anchors)), 2)
    direction = np.repeat([1, -1], len(anchors))
    last_source, last_match = sources[rows], anchors[rows]
    source_span_s = time_s[last_source + SEED_INTERVALS] - time_s[last_source]
    match_span_s = time_s[last_match + SEED_INTERVALS] - time_s[last_match]
    source = last_source.copy()
    active = np.arange(len(rows))
    while True:
        source += direction
        is_alive = np.abs(source[active] - last_source[active]) <= _MAX_CONSECUTIVE_MISSES
        active = active[is_alive & (source[active] >= phrase.start) & (source[active] < phrase.stop)]
        if not len(active):
            return
        current, previous, previous_match = source[active], last_source[active], last_match[active]
        elapsed_s = (time_s[current] - time_s[previous]) * match_span_s[active] / source_span_s[active]
        expected_s = time_s[previous_match] + elapsed_s
        ranks = np.searchsorted(voices.sorted_time_s, expected_s)[:, None] + _NEIGHBORS
        candidates = voices.time_order.take(ranks, mode="clip")
        candidates[:, 0] = np.clip(previous_match + direction[active], 0, len(midi) - 1)
        expected_midi = midi[previous_match] + midi[current] - midi[previous]
        tolerance_s = _TIME_TOLERANCE_S + _TIME_TOLERANCE_RATIO * np.abs(elapsed_s)
        costs = ((time_s[candidates] - expected_s[:, None]) / tolerance_s[:, None]) ** 2
        costs += _PITCH_COSTS.take(np.abs(midi[candidates] - expected_midi[:, None]), mode="clip")
        costs += _VOICE_CHANGE_COST * (candidates != candidates[:, :1])
        advance_s = (time_s[candidates] - time_s[previous_match, None]) * direction[active, None]
        costs[advance_s < MIN_ONSET_INTERVAL_S] = np.inf
        is_matched = costs.min(axis=1) < _MAX_COST
        matched, best = active[is_matched], candidates[is_matched, costs[is_matched].argmin(axis=1)]
        notes[rows[matched], source[matched] - phrase.start] = best
        source_span_s[matched] += np.abs(time_s[source[matched]] - time_s[last_source[matched]])
        match_span_s[matched] += np.abs(time_s[best] - time_s[last_match[matched]])
        last_source[matched], last_match[matched] = source[matched], best
