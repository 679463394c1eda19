"""List the jumps that repeats, endings, D.C., D.S., Fine and coda signs allow. The alignment selects among them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mirkdd.formats.musicxml.marks import BarMarks
from mirkdd.score import Movement

_MAX_TEXT_BARS = 4
"""A long instruction such as "Menuetto da capo" may be anchored in any of the last so many bars of its section."""
_MAX_TARGETS = 4
"""How many of the preceding segno or Fine signs are candidates for one instruction."""


def list_jumps(bars: Sequence[BarMarks], movements: Sequence[Movement]) -> tuple[tuple[int, int], ...]:
    """Return the sorted pairs of bar indices (source, target): after the source, the players may go to the target.

    Parameters
    ----------
    bars
        The marks of each bar of the file.
    movements
        Its movements. A jump stays in its movement, or leads from a Fine to the start of the next one.
    """
    jumps = set()
    for start, stop in pairwise([*(movement.first_bar_index for movement in movements), len(bars)]):
        indices = defaultdict(list)
        for index, bar in enumerate(bars[start:stop]):
            for sign in bar.signs:
                indices[sign].append(index)
        for source, target in (*_list_repeats(bars[start:stop], indices), *_list_returns(bars[start:stop], indices)):
            if source >= 0 and source + 1 != target and start + target < len(bars):
                jumps.add((start + source, start + target))
    return tuple(sorted(jumps))


def _list_endings(bars: Sequence[BarMarks], starts: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield the first and last bar of each ending, from the `starts` of their brackets."""
    for first, following in pairwise([*starts, len(bars)]):
        span = range(first, following)
        repeat = next((index for index in span if "backward-repeat" in bars[index].signs), None)
        stop = next((index for index in span if "ending-stop" in bars[index].signs), repeat or first)
        # A bracket may be drawn shorter than its ending, which then lasts until the repeat sign before the next one.
        has_forward_repeat = any("forward-repeat" in bars[index].signs for index in span)
        is_shortened = repeat == following - 1 and following < len(bars) and not has_forward_repeat
        yield first, following - 1 if is_shortened else stop


def _list_repeats(bars: Sequence[BarMarks], indices: dict[str, list[int]]) -> Iterator[tuple[int, int]]:
    endings = list(_list_endings(bars, indices["ending-start"]))
    starts = [0, *indices["forward-repeat"]]
    implied_starts = sorted(
        {
            0,
            *(last + 1 for _, last in endings),
            *(end + 1 for end in indices["backward-repeat"]),
            *indices["subsection"],
        }
    )
    for end in indices["backward-repeat"]:
        # A section with no forward repeat sign restarts at the previous one, or where the previous section ended.
        start = starts[bisect_right(starts, end) - 1]
        yield end, start
        yield end, max(start, implied_starts[bisect_right(implied_starts, end) - 1])
    branch, previous_last = -1, -2
    for first, last in endings:
        branch = branch if first == previous_last + 1 else first - 1
        yield branch, first
        if "backward-repeat" in bars[last].signs:
            yield branch, last + 1
        previous_last = last


def _list_returns(bars: Sequence[BarMarks], indices: dict[str, list[int]]) -> Iterator[tuple[int, int]]:
    """Yield the jumps of D.C. and D.S., and those that leave the replayed music at a Fine or for the coda."""
    segnos, codas = indices["segno"], indices["coda"]
    # Without a Fine, the replay of a minuet ends where its trio starts.
    fines = indices["fine"] or [index - 1 for index in indices["subsection"]]
    for sign in ("dacapo", "dalsegno"):
        for anchor in indices[sign]:
            targets = [0] if sign == "dacapo" else []
            if sign == "dalsegno" or not indices["dalsegno"]:
                targets += _get_preceding(segnos, anchor)
            for source in {anchor, _find_section_end(bars, anchor)}:
                yield from ((source, target) for target in targets)
                for fine in _get_preceding(fines, anchor):
                    yield from ((end, source + 1) for end in {fine, _find_section_end(bars, fine)})
    if not indices["dacapo"] and not indices["dalsegno"]:
        yield from ((source, target) for target, source in pairwise(segnos))  # a second segno stands for "D.S."
    for source in indices["tocoda"]:
        position = bisect_right(codas, source)
        yield from ((source, target) for target in codas[position : position + _MAX_TARGETS])
    if not indices["tocoda"]:
        for source, target in pairwise(codas):
            yield from ((source, target), (source - 1, target))  # the sign may stand on either side of the barline


def _get_preceding(indices: list[int], anchor: int) -> list[int]:
    position = bisect_left(indices, anchor)
    return indices[max(position - _MAX_TARGETS, 0) : position]


def _find_section_end(bars: Sequence[BarMarks], anchor: int) -> int:
    candidates = range(anchor, min(anchor + _MAX_TEXT_BARS, len(bars)))
    return next((index for index in candidates if bars[index].ends_section), anchor)
