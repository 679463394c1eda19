"""Motif mining by seed and extend: recurring n-grams are grown into phrases, which are ranked by compression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mirkdd.discovery.intervals import NgramIndex, describe_intervals
from mirkdd.discovery.phrase_tracking import SEED_INTERVALS, PhraseMatches, match_phrase
from mirkdd.discovery.voices import separate_voices
lazy from mirkdd.query import RunNotes

MIN_MOTIF_NOTES = 6
MAX_MOTIF_NOTES = 24
MIN_SIMILARITY = 0.55
"""The fraction of a motif's information that an occurrence must reproduce."""

_MIN_CANDIDATES = 60
_CANDIDATES_PER_MOTIF = 6
_MAX_GROWTH_MATCHES = 32
_MAX_RANKING_MATCHES = 128
_MAX_MATCHES = 5000
"""For each n-gram of a motif. It bounds the work on its commonest ones, while the rarer ones find every occurrence."""
_MISS_PENALTY = 0.7
_LOCATION_BITS = 0.8
_SEQUENCE_WEIGHT = 0.3
_THEMATIC_BITS_PER_INTERVAL = 1.4
_MAX_OVERLAP = 0.4
_MAX_SEED_OCCURRENCES = 2


@dataclass(frozen=True)
class Occurrence:
    """One occurrence of a motif."""

    run_index: int
    note_indices: np.ndarray
    """The positions of its notes in the run's arrays, in order of onset."""
    transposition: int
    """Semitones above the first occurrence."""
    similarity: float


@dataclass(frozen=True)
class Motif:
    """A recurring phrase, with its occurrences in order of run and onset."""

    midi: np.ndarray
    """The pitches of the occurrence with which the others were matched."""
    score: float
    """The bits that are saved by coding the other occurrences as copies, discounted for figuration."""
    occurrences: list[Occurrence]


@dataclass(frozen=True)
class _Candidate:
    phrase: range
    score: float
    notes: np.ndarray
    """Indices into `Voices`, shape (occurrences, phrase notes); -1 for a missing note."""
    similarity: np.ndarray


def mine_motifs(runs: Sequence[RunNotes], limit: int) -> list[Motif]:
    """Return up to `limit` distinct motifs of `runs`, the best first.

    Indexing takes O(n log n) time for n notes. The rest is proportional to `limit` and to the occurrences.
    """
    if not runs:
        return []
    miner = _Miner(runs)
    candidates = list(miner.generate_candidates(max(_MIN_CANDIDATES, _CANDIDATES_PER_MOTIF * limit)))
    is_covered = np.zeros(len(miner.voices.midi), bool)
    selected: list[_Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        if len(selected) == limit:
            break
        if is_covered[candidate.notes[candidate.notes >= 0]].mean() <= _MAX_OVERLAP:
            selected.append(miner.find_occurrences(candidate.phrase, _MAX_MATCHES))
            is_covered[selected[-1].notes[selected[-1].notes >= 0]] = True
    return [miner.build_motif(candidate) for candidate in sorted(selected, key=lambda candidate: -candidate.score)]


class _Miner:
    def __init__(self, runs: Sequence[RunNotes]) -> None:
        self.voices = separate_voices(runs)
        self.intervals = describe_intervals(self.voices)
        self.index = NgramIndex(self.voices, self.intervals, SEED_INTERVALS)
        self.seed_index = NgramIndex(self.voices, self.intervals, MIN_MOTIF_NOTES - 1)
        # The bits that locate an occurrence, within its run or within the collection. Chance matches save no more.
        self.run_bits = _LOCATION_BITS * np.log2([len(notes) for notes in runs])
        self.collection_bits = _LOCATION_BITS * np.log2(len(self.voices.midi))

    def generate_candidates(self, count: int) -> Iterator[_Candidate]:
        """Grow up to `count` seeds, and skip those that lie in the occurrences of earlier candidates."""
        cover_counts = np.zeros(len(self.voices.midi), np.int32)
        for seed in self._rank_seeds():
            if cover_counts[seed : seed + MIN_MOTIF_NOTES].min() >= _MAX_SEED_OCCURRENCES:
                continue
            phrase = self._grow_seed(seed)
            candidate = self.find_occurrences(phrase, _MAX_RANKING_MATCHES)
            cover_counts[candidate.notes[candidate.notes >= 0]] += 1
            cover_counts[min(seed, phrase.start) : max(seed + MIN_MOTIF_NOTES, phrase.stop)] += _MAX_SEED_OCCURRENCES
            if candidate.score > 0:
                yield candidate
            if not (count := count - 1):
                return

    def _rank_seeds(self) -> np.ndarray:
        """Return the first notes of the recurring n-grams, by information and number of matches, mainly in one run."""
        index = self.seed_index
        cumulative_bits = np.cumsum(self.intervals.bits, dtype=float)
        bits = cumulative_bits[index.starts + MIN_MOTIF_NOTES - 1] - cumulative_bits[index.starts]
        run_keys = index.key_ids * len(self.run_bits) + self.voices.run_index[index.starts]
        _, inverse, run_counts = np.unique(run_keys, return_inverse=True, return_counts=True)
        counts = index.key_counts[index.key_ids]
        # A frequent n-gram that is spread over many runs is a common formula, so matches elsewhere saturate.
        priority = np.zeros(len(self.voices.midi))
        priority[index.starts] = bits * np.log2(run_counts[inverse] + np.minimum(counts - run_counts[inverse], 1))
        context = np.convolve(priority, np.ones(MIN_MOTIF_NOTES))[MIN_MOTIF_NOTES // 2 :][: len(priority)]
        seeds = np.flatnonzero(priority)
        return seeds[np.argsort(-(priority + context / MIN_MOTIF_NOTES)[seeds], kind="stable")]

    def _grow_seed(self, seed: int) -> range:
        """Return the span of the seed's voice that its matches reproduce best."""
        voice = self.voices.voice
        start = max(seed - MAX_MOTIF_NOTES + MIN_MOTIF_NOTES, int(np.searchsorted(voice, voice[seed])))
        window = range(start, min(seed + MAX_MOTIF_NOTES, int(np.searchsorted(voice, voice[seed], side="right"))))
        matches = self._match_ngrams(window, range(seed, seed + MIN_MOTIF_NOTES), _MAX_GROWTH_MATCHES)
        gains = matches.bits - _MISS_PENALTY * (1 - matches.credit) * self.intervals.bits[window.start : window.stop]
        is_other = matches.notes[:, seed - start + 2] != seed + 2
        cumulative = np.cumsum(gains[is_other], axis=1)
        span_gains = cumulative[:, None, :] - cumulative[:, :, None] - self.run_bits[self.voices.run_index[seed]]
        first, last = np.indices(span_gains.shape[1:])
        is_valid = (last - first + 1 >= MIN_MOTIF_NOTES) & (last - first < MAX_MOTIF_NOTES)
        best = np.where(is_valid, np.maximum(span_gains, 0).sum(axis=0), -1).argmax()
        return range(start + first.flat[best], start + last.flat[best] + 1)

    def _match_ngrams(self, phrase: range, probe: range, max_matches: int) -> PhraseMatches:
        """Match `phrase` wherever an n-gram of its part `probe` recurs. No two matches share over half their notes."""
        starts = probe[:-SEED_INTERVALS]
        anchors = [self.index.find_matches(start, max_matches) for start in starts]
        sources = np.repeat(starts, list(map(len, anchors)))
        # Anchors on one diagonal of a voice lead to the same match.
        anchor_notes = np.concatenate(anchors)
        _, unique = np.unique(anchor_notes - sources, return_index=True)
        matches = match_phrase(self.voices, self.intervals, phrase, sources[unique], anchor_notes[unique])
        order = np.argsort(-matches.credit.sum(axis=1), kind="stable")
        notes = matches.notes[order]
        _, first_use = np.unique(notes, return_index=True)
        is_first_use = np.zeros(notes.shape, bool)
        is_first_use.flat[first_use] = True
        is_present = notes >= 0
        kept = order[(is_first_use & is_present).sum(axis=1) > 0.7 * is_present.sum(axis=1)]
        return PhraseMatches(matches.notes[kept], matches.credit[kept], matches.bits[kept])

    def find_occurrences(self, phrase: range, max_matches: int) -> _Candidate:
        """Find and score the occurrences of `phrase`, following up to `max_matches` of each of its n-grams."""
        matches = self._match_ngrams(phrase, phrase, max_matches)
        phrase_bits = self.intervals.bits[phrase.start + 1 : phrase.stop]
        similarity = np.average(matches.credit[:, 1:], axis=1, weights=phrase_bits + 1)
        bits = matches.bits.sum(axis=1)
        first_note = matches.notes[np.arange(len(bits)), (matches.notes >= 0).argmax(axis=1)]
        run_index = self.voices.run_index[first_note]
        is_home = run_index == self.voices.run_index[phrase.start]
        savings = bits - np.where(is_home, self.run_bits[run_index], self.collection_bits)
        kept = np.flatnonzero((similarity >= MIN_SIMILARITY) & (savings > 0))
        kept = kept[np.argsort(self.voices.time_s[first_note[kept]], kind="stable")]
        notes = matches.notes[kept]
        score = 0.0
        if len(kept) > 1:
            weights = self._weigh_occurrences(notes)
            weights[(savings[kept] * (weights > 0)).argmax()] = 0  # One occurrence must be coded in full.
            # Long figuration saves many bits too, but few for each note.
            density = min(phrase_bits.mean() / _THEMATIC_BITS_PER_INTERVAL, 1)
            score = float(weights @ (savings[kept] * similarity[kept]) * density**2)
        return _Candidate(phrase, score, notes, similarity[kept])

    def _weigh_occurrences(self, notes: np.ndarray) -> np.ndarray:
        """Return 0 for a doubling, less than 1 for a link in a chain in one register, as in figuration, and else 1."""
        time_s = np.where(notes >= 0, self.voices.time_s[notes], np.nan)
        start_s, end_s = np.nanmin(time_s, axis=1), np.nanmax(time_s, axis=1)
        register = np.nanmean(np.where(notes >= 0, self.voices.midi[notes], np.nan), axis=1)
        follows = (start_s[1:] - end_s[:-1] < 0.5 * (end_s - start_s)[1:]) & (np.abs(np.diff(register)) < 4.5)
        is_doubling = np.diff(start_s) < 0.15 * (end_s - start_s)[1:]
        follows &= ~is_doubling
        weights = np.where(np.append(follows, False) | np.append(False, follows), _SEQUENCE_WEIGHT, 1)
        return weights * np.append(True, ~is_doubling)

    def build_motif(self, candidate: _Candidate) -> Motif:
        voices, occurrences = self.voices, []
        midi = voices.midi[candidate.phrase.start : candidate.phrase.stop]
        offsets = [round(np.median((voices.midi[row] - midi)[row >= 0])) for row in candidate.notes]
        for row, offset, similarity in zip(candidate.notes, offsets, candidate.similarity.tolist(), strict=True):
            notes, transposition = row[row >= 0], offset - offsets[0]
            occurrences.append(
                Occurrence(int(voices.run_index[notes[0]]), voices.note_index[notes], transposition, similarity)
            )
        return Motif(midi, candidate.score, occurrences)
