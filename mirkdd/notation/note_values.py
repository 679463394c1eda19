"""Split a span within a bar into the note values of tied notes or rests, so that the beats remain visible."""

from collections.abc import Collection
from itertools import pairwise

from mirkdd.notation.grid import TICKS_PER_QUARTER, get_beat_ticks, is_dotted
from mirkdd.rhythm import Metre

_UNDOTTED_VALUES = {TICKS_PER_QUARTER * 8 >> halvings for halvings in range(9)}
_DOTTED_VALUES = {ticks * 3 // 2 for ticks in _UNDOTTED_VALUES if ticks % 2 == 0}
_TRIPLET_VALUES = {ticks * 2 // 3 for ticks in _UNDOTTED_VALUES}
_MAX_RECURSIVE_TICKS = 16 * TICKS_PER_QUARTER


def split_into_note_values(
    start: int, end: int, metre: Metre, triplet_beats: Collection[int], *, is_rest: bool = False
) -> list[int]:
    """Split a span at the strongest metrical positions until each piece is one note value.

    Parameters
    ----------
    start, end
        In ticks from the start of a full bar.
    metre
        The bar's time signature.
    triplet_beats
        The start ticks of the beats that are divided into triplets.
    is_rest
        Whether to apply the stricter rules for rests.

    Returns
    -------
    list of int
        The lengths in ticks, which sum to ``end - start``.
    """
    beat, bar = get_beat_ticks(metre), round(metre.bar_quarters * TICKS_PER_QUARTER)
    if _is_single_value(start, end, beat, bar, triplet_beats, is_rest):
        return [end - start]
    edges = [start, *_choose_split_ticks(start, end, beat, bar, triplet_beats), end]
    if len(edges) == 2:
        return [end - start]
    return [
        ticks
        for span in pairwise(edges)
        for ticks in split_into_note_values(*span, metre, triplet_beats, is_rest=is_rest)
    ]


def _choose_split_ticks(start: int, end: int, beat: int, bar: int, triplet_beats: Collection[int]) -> list[int]:
    """Return the ticks at which to split a span, or [] if it is one tick long. `beat` and `bar` are lengths."""
    if end - start > _MAX_RECURSIVE_TICKS:  # split into bars of the metre or groups of beats, to bound the recursion
        step = bar if bar <= _MAX_RECURSIVE_TICKS and bar % beat == 0 else 4 * beat
        return list(range(start - start % step + step, end, step))
    is_ternary = is_dotted(beat) or start - start % beat in triplet_beats
    subdivision = beat // (3 if is_ternary else 2)
    half_bar = bar // 2 if bar == 4 * beat and not start % beat else 0
    for level in filter(None, (half_bar, beat, subdivision, subdivision // 2, subdivision // 4, 1)):
        if boundaries := range(start - start % level + level, end, level):
            return [boundaries[0] if start % level else boundaries[-1]]
    return []


def _is_single_value(start: int, end: int, beat: int, bar: int, triplet_beats: Collection[int], is_rest: bool) -> bool:
    """Return whether a span may be written as one symbol. `beat` and `bar` are lengths in ticks."""
    length, first_beat, last_beat = end - start, start - start % beat, end - 1 - (end - 1) % beat
    is_note_value = length in _UNDOTTED_VALUES or length in _DOTTED_VALUES
    if length < beat and first_beat == last_beat:
        if first_beat in triplet_beats:
            return length in _TRIPLET_VALUES
        if is_rest:
            return length in _UNDOTTED_VALUES and (start - first_beat) % length == 0
        if is_dotted(beat):
            return is_note_value and (start - first_beat) % min(_remove_dot(length), beat // 3) == 0
        return is_note_value
    if (start % beat and first_beat in triplet_beats) or (end % beat and last_beat in triplet_beats):
        return False
    if is_dotted(beat):
        return not start % beat and not end % beat and length in _DOTTED_VALUES
    if is_rest:
        return length in _UNDOTTED_VALUES and start % length == 0 and (length == beat or bar % length == 0)
    if start % beat:  # a syncopation, which must not cross the middle of a four-beat bar
        crosses_middle = bar == 4 * beat and start < bar // 2 < end
        return start % beat == beat // 2 and length in (beat, beat * 3 // 2) and not crosses_middle
    return is_note_value and not (end % beat and bar == 4 * beat and start == beat)


def _remove_dot(length: int) -> int:
    """Return the ticks of a note value without its dot, if it has one."""
    return length * 2 // 3 if length in _DOTTED_VALUES else length
