"""Grouping runs by work: candidates from an index are verified by alignment, and merged."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.cluster.hierarchy import DisjointSet

from mirkdd.discovery.chroma_alignment import ChromaAlignment, align_chroma
from mirkdd.discovery.version_candidates import ShingleIndex, VersionCandidate
lazy from mirkdd.progress import Progress
lazy from mirkdd.query import RunNotes

MIN_COVERAGE = 0.55
"""The fraction of each of two runs that must match for them to be merged. With less, one is an excerpt."""

_MAX_FAILED_ALIGNMENTS = 3
_MAX_CONTAINERS = 32


@dataclass(frozen=True)
class Version:
    """A run, or a passage of it, in a group of performances of one work."""

    run_index: int
    start_s: float
    end_s: float
    score: float
    """The `ChromaAlignment.score` of its best verified match in the group."""
    transposition: int
    """Semitones above the group's first version, from -5 to 6."""


@dataclass(frozen=True)
class _Match:
    source: int
    target: int
    transposition: int
    alignment: ChromaAlignment


def group_versions(runs: Sequence[RunNotes], progress: Progress | None = None) -> list[list[Version]]:
    """Return the groups of two or more versions, each in order of run index.

    The number of alignments is linear in the number of runs. An excerpt is grouped with the matching passages of
    longer runs, which are not merged through it: a whole album does not make its songs versions of one another.
    """
    if len(runs) < 2:
        return []
    index, works = ShingleIndex(runs), DisjointSet(range(len(runs)))
    merges: list[_Match] = []
    excerpts: list[_Match] = []
    aligned: set[tuple[int, int, int]] = set()
    for run_index in range(len(runs)):
        failure_count, first_excerpt = 0, len(excerpts)
        for candidate in index.find_candidates(run_index):
            if works.connected(run_index, candidate.run_index):
                continue
            source, target = _orient_pair(runs, run_index, candidate)
            key = source, target.run_index, target.transposition
            if key in aligned:
                failure_count += 1
            else:
                aligned.add(key)
                alignment = align_chroma(runs[source], runs[target.run_index], *target[1:])
                match = _Match(*key, alignment)
                if not alignment.is_match:
                    failure_count += 1
                elif _is_mutual(runs, match, target.tempo_ratio):
                    works.merge(source, target.run_index)
                    merges.append(match)
                else:
                    excerpts.append(match)
            if failure_count >= _MAX_FAILED_ALIGNMENTS or len(excerpts) - first_excerpt >= _MAX_CONTAINERS:
                break
        if progress:
            progress("aligning versions", run_index + 1, len(runs))

    matches_by_work = defaultdict(list)
    for match in merges + excerpts:
        matches_by_work[works[match.source]].append(match)
    return [_build_group(runs, works.subset(work), matches) for work, matches in matches_by_work.items()]


def wrap_transposition(semitones: int) -> int:
    """Return the transposition from -5 to 6 that equals `semitones` modulo 12."""
    return (semitones + 5) % 12 - 5


def _orient_pair(runs: Sequence[RunNotes], run_index: int, other: VersionCandidate) -> tuple[int, VersionCandidate]:
    """Return the run with less music, which must match as a whole, and the other one relative to it."""
    if runs[run_index].duration_s <= runs[other.run_index].duration_s * other.tempo_ratio:
        return run_index, other
    return other.run_index, VersionCandidate(run_index, -other.transposition % 12, 1 / other.tempo_ratio)


def _is_mutual(runs: Sequence[RunNotes], match: _Match, tempo_ratio: float) -> bool:
    """Return whether the target consists mostly of the source's music, be it repeated."""
    source, target = runs[match.source], runs[match.target]
    if match.alignment.coverage < MIN_COVERAGE:
        return False
    return align_chroma(target, source, -match.transposition, 1 / tempo_ratio).coverage >= MIN_COVERAGE


def _build_group(runs: Sequence[RunNotes], members: set[int], matches: list[_Match]) -> list[Version]:
    """Return `members` as whole runs, and the other targets of `matches` as passages."""
    scores: dict[int, float] = defaultdict(float)
    spans_s = {member: (runs[member].start_s, runs[member].end_s) for member in members}
    for match in matches:
        for run_index in (match.source, match.target):
            scores[run_index] = max(scores[run_index], match.alignment.score)
        times_s = np.concatenate(match.alignment.segments)[:, 1]
        spans_s.setdefault(match.target, (float(times_s.min()), min(float(times_s.max()), runs[match.target].end_s)))
    transpositions = dict(_propagate_transpositions(min(spans_s), matches))
    return [
        Version(run_index, *spans_s[run_index], scores[run_index], wrap_transposition(transpositions[run_index]))
        for run_index in sorted(spans_s)
    ]


def _propagate_transpositions(root: int, matches: list[_Match]) -> Iterator[tuple[int, int]]:
    """Yield each run that `matches` connect to `root`, with its transposition from `root`."""
    edges = defaultdict(list)
    for match in matches:
        edges[match.source].append((match.target, match.transposition))
        edges[match.target].append((match.source, -match.transposition))
    pending = [(root, 0)]
    while pending:
        run_index, transposition = pending.pop()
        if run_index in edges:
            yield run_index, transposition
            pending += [(other, transposition + step) for other, step in edges.pop(run_index)]
