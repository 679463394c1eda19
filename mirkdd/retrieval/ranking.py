"""Answer a query in three steps: shortlist passages by the index, match each in detail, and rank the matches."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Protocol

import numpy as np

from mirkdd.retrieval import confidence
from mirkdd.retrieval.audio_matching import align_candidates
from mirkdd.retrieval.events import NO_PLAYER, add_alternative_pitches, concatenate_events, select_layer
from mirkdd.retrieval.melody import Melody
from mirkdd.retrieval.melody_matching import MelodyMatcher
from mirkdd.retrieval.ngrams import Regions, find_regions
from mirkdd.retrieval.shingles import find_candidates
from mirkdd.retrieval.voice_leading import EventGraph, LeadLine, Texture

_CANDIDATE_COUNT = 400
_SHORTLIST_NOTE_COUNT = 4000  # the number of regions, times the number of notes in the melody
_EXHAUSTIVE_S = 2 * 3600  # up to this much music, a melody is traced through all of it
_PATH_COUNT = 500
_MIN_LAYER_HIT_COUNT = 20
_RUN_SPACING_S = 1e6


@dataclass(frozen=True)
class IndexedRun:
    """A run that is searched."""

    id: int
    recording: str
    """The same for all runs of one recording."""
    start_s: float
    duration_s: float
    players: Collection[int] | None = None
    """The players in whose notes a melody may lie; None for all."""


class ArrayLoader(Protocol):
    def __call__(self, column: str, runs: Sequence[IndexedRun]) -> list[np.ndarray]:
        """Return each run's array in a column of ``search_index``."""


@dataclass(frozen=True)
class Hit:
    """A passage that matches a query."""

    run: IndexedRun
    start_s: float
    end_s: float
    score: float
    confidence: float
    transposition: int
    player: int | None = None
    notes: tuple[tuple[float, float, int], ...] = ()
    """For a melody: the start, the end and the MIDI number of each pitch that was found."""


def rank_audio(
    query: np.ndarray, duration_s: float, runs: Sequence[IndexedRun], load_arrays: ArrayLoader, limit: int
) -> list[Hit]:
    """Return up to `limit` distinct passages that resemble the events of an audio query, best first."""
    shingles = load_arrays("shingles", runs)
    if not len(query) or not any(map(len, shingles)):
        return []
    candidates = find_candidates(query, duration_s, shingles, max(_CANDIDATE_COUNT, 2 * limit))
    indices, inverse = np.unique(candidates.run_index, return_inverse=True)
    events = [select_layer(array, is_lead=False) for array in load_arrays("events", [runs[index] for index in indices])]
    run_start_s, run_duration_s = np.array([(run.start_s, run.duration_s) for run in runs])[candidates.run_index].T
    alignments = align_candidates(
        query,
        duration_s,
        [events[index] for index in inverse],
        run_start_s + candidates.start_s,
        candidates.tempo_ratio,
        candidates.transposition,
    )
    start_s, end_s = np.clip([alignments.start_s, alignments.end_s], run_start_s, run_start_s + run_duration_s)
    confidences = confidence.estimate_for_audio(alignments.score, query, duration_s, _sum_durations(runs))
    hits = (
        Hit(
            runs[candidates.run_index[index]],
            float(start_s[index]),
            float(end_s[index]),
            float(alignments.score[index]),
            float(confidences[index]),
            int(candidates.transposition[index]),
        )
        for index in np.argsort(-alignments.score, kind="stable")
    )
    return _take_distinct(hits, limit)


def rank_melody(melody: Melody, runs: Sequence[IndexedRun], load_arrays: ArrayLoader, limit: int) -> list[Hit]:
    """Return up to `limit` distinct occurrences of a melody, best first."""
    searched_s = _sum_durations(runs)
    postings = load_arrays("ngrams", runs) if searched_s > _EXHAUSTIVE_S else None
    all_events = load_arrays("events", runs) if postings is None else []
    hits_by_layer = []
    for graph_type in (LeadLine, Texture):
        if postings is None:
            layer_runs, parts, pitch_classes = runs, _select_events(runs, all_events, graph_type.is_lead), None
        else:
            count = max(_SHORTLIST_NOTE_COUNT // max(melody.counts.sum(), 10), 2 * limit)
            regions = find_regions(melody, postings, [run.players for run in runs], count, is_lead=graph_type.is_lead)
            layer_runs, parts, pitch_classes = _load_regions(melody, regions, runs, load_arrays, graph_type.is_lead)
        hits = _trace_melody(melody, graph_type, layer_runs, parts, pitch_classes, max(_PATH_COUNT, 20 * limit))
        hits_by_layer.append(_take_distinct(hits, max(limit, _MIN_LAYER_HIT_COUNT)))
    return _take_distinct(iter(_fuse_hits(melody, *hits_by_layer, searched_s=searched_s)), limit)


def _fuse_hits(melody: Melody, lead_hits: list[Hit], texture_hits: list[Hit], *, searched_s: float) -> list[Hit]:
    """Merge the hits of both layers, whose scores are path scores, and return them with final scores, best first."""
    lead_margin, texture_margin = (
        confidence.compute_melody_margin(np.array([hit.score for hit in hits]), melody, searched_s, is_lead=is_lead)
        for hits, is_lead in ((lead_hits, True), (texture_hits, False))
    )
    agrees = np.zeros((len(lead_hits), len(texture_hits)), bool)
    for (row, first), (column, second) in product(enumerate(lead_hits), enumerate(texture_hits)):
        if first.run.id == second.run.id and (first.transposition - second.transposition) % 12 == 0:
            agrees[row, column] = _is_same_passage(first, second)
    margin = np.r_[lead_margin, texture_margin]
    other_margin = np.r_[
        np.where(agrees, texture_margin, -np.inf).max(axis=1, initial=-np.inf),
        np.where(agrees.T, lead_margin, -np.inf).max(axis=1, initial=-np.inf),
    ]
    score, hits = confidence.combine_margins(margin, other_margin), lead_hits + texture_hits
    confidences = confidence.estimate_for_melody(score)
    return [
        replace(hits[index], score=float(score[index]), confidence=float(confidences[index]))
        for index in np.lexsort((-margin, -score))
    ]


def _trace_melody(
    melody: Melody,
    graph_type: type[EventGraph],
    runs: Sequence[IndexedRun],
    parts: Sequence[np.ndarray],
    pitch_classes: np.ndarray | None,
    count: int,
) -> Iterator[Hit]:
    """Return the `count` best paths through `parts`, the events of each run, with path scores and no confidence."""
    events, origin = add_alternative_pitches(concatenate_events(parts))
    if not len(events):
        return iter(())
    run_index = np.arange(len(parts)).repeat([len(part) for part in parts])[origin]
    is_eligible = None if pitch_classes is None else pitch_classes[origin] >> events["midi"] % 12 & 1 == 1
    graph = graph_type(events, events["onset_s"] + run_index * _RUN_SPACING_S)
    paths = MelodyMatcher(graph, is_eligible).find_paths(melody, count)

    def build_hit(index: int) -> Hit:
        is_present = paths.first[index] >= 0
        first, last = events[paths.first[index, is_present]], events[paths.last[index, is_present]]
        end_s = last["onset_s"] + last["duration_s"]
        players = first["player"][first["player"] != NO_PLAYER]
        intervals, counts = np.unique(first["midi"] - melody.midi[is_present], return_counts=True)
        return Hit(
            runs[run_index[paths.first[index].max()]],
            float(first["onset_s"][0]),
            float(end_s[-1]),
            float(paths.score[index]),
            0.0,
            int(intervals[counts.argmax()]),
            int(np.bincount(players).argmax()) if len(players) else None,
            tuple(zip(first["onset_s"].tolist(), end_s.tolist(), first["midi"].tolist(), strict=True)),
        )

    return map(build_hit, range(len(paths.score)))


def _load_regions(
    melody: Melody, regions: Regions, runs: Sequence[IndexedRun], load_arrays: ArrayLoader, is_lead: bool
) -> tuple[list[IndexedRun], list[np.ndarray], np.ndarray]:
    """Return the runs that have a shortlisted region, and the events in the regions of each.

    The third result has, for each of those events, a bit for each pitch class that the melody may have there.
    """
    indices, inverse = np.unique(regions.run_index, return_inverse=True)
    runs = [runs[index] for index in indices]
    events = _select_events(runs, load_arrays("events", runs), is_lead)
    masks = [np.zeros(len(array), np.int16) for array in events]
    bits = np.bitwise_or.reduce(1 << (melody.midi + regions.transposition[:, None]) % 12, axis=1)
    for index, start_s, end_s, value in zip(inverse, regions.start_s, regions.end_s, bits.tolist(), strict=True):
        bounds_s = np.array([start_s, end_s], np.float32) + runs[index].start_s
        masks[index][slice(*events[index]["onset_s"].searchsorted(bounds_s))] |= value
    parts = [array.compress(mask) for array, mask in zip(events, masks, strict=True)]
    return runs, parts, np.concatenate([np.zeros(0, np.int16), *(mask[mask > 0] for mask in masks)])


def _select_events(runs: Sequence[IndexedRun], arrays: Sequence[np.ndarray], is_lead: bool) -> list[np.ndarray]:
    """Return, from the events of each run, those of one layer and of the run's selected players."""
    layers = (select_layer(events, is_lead=is_lead) for events in arrays)
    return [
        events if run.players is None else events.compress(np.isin(events["player"], list(run.players)))
        for run, events in zip(runs, layers, strict=True)
    ]


def _sum_durations(runs: Sequence[IndexedRun]) -> float:
    return sum(run.duration_s for run in runs)


def _take_distinct(hits: Iterator[Hit], limit: int) -> list[Hit]:
    """Keep each hit unless half of it, or of a better one, is the same passage."""
    kept: list[Hit] = []
    kept_by_recording: dict[str, list[Hit]] = {}
    for hit in hits:
        others = kept_by_recording.setdefault(hit.run.recording, [])
        if hit.end_s > hit.start_s and not any(_is_same_passage(hit, other) for other in others):
            others.append(hit)
            kept.append(hit)
            if len(kept) == limit:
                break
    return kept


def _is_same_passage(first: Hit, second: Hit) -> bool:
    # In a canon, another player has the melody in another key or octave while the first still has it.
    if first.player != second.player and first.transposition != second.transposition:
        return False
    overlap_s = min(first.end_s, second.end_s) - max(first.start_s, second.start_s)
    return 2 * overlap_s > min(first.end_s - first.start_s, second.end_s - second.start_s)
