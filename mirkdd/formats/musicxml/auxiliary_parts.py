"""Detect the ``<part>`` elements that are no players, but an ossia or a footnote to another part."""

import re
from collections.abc import Collection, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from mirkdd.formats.musicxml.model import Measure
from mirkdd.players import find_title_instrument
from mirkdd.score import Part

_OSSIA_TITLE = re.compile(r"\b(ossia|facilit[éeà])\b", re.IGNORECASE)
_MAX_BAR_FRACTION = 0.02


def find_auxiliary_parts(
    parts: Sequence[Part],
    entries: Sequence[Element],
    measure_lists: Sequence[list[Measure]],
    known_instruments: Collection[str],
) -> set[int]:
    """Return the indices of the auxiliary parts.

    A part is auxiliary if its title calls it an ossia. It is also auxiliary if it has notes in at most 2 % of the bars,
    has the instrument of a part with more, and has no printed title that names an instrument. So a third trombone that
    plays one chord remains a player, as does any singer, whose title may be a role.

    Parameters
    ----------
    parts, entries, measure_lists
        For each part: its identification, its ``<score-part>`` and its measures.
    known_instruments
        The instruments that the store has learnt, which part names may refer to.
    """
    is_sparse = [
        sum(bool(measure.notes) for measure in measures) <= _MAX_BAR_FRACTION * len(measures)
        for measures in measure_lists
    ]
    instruments = {_get_instrument(part) for part, sparse in zip(parts, is_sparse, strict=True) if not sparse}
    indices = set()
    for index, (part, entry) in enumerate(zip(parts, entries, strict=True)):
        title = part.name or ""
        is_title_printed = entry.find("part-name[@print-object='no']") is None
        if _OSSIA_TITLE.search(title) or (
            is_sparse[index]
            and _get_instrument(part) in instruments - {None, "voice"}
            and not (is_title_printed and find_title_instrument(title, None, known_instruments))
        ):
            indices.add(index)
    return indices


def merge_auxiliary_parts(notes: np.ndarray, parts: Sequence[Part], auxiliary_indices: set[int]) -> np.ndarray:
    """Move the notes of each auxiliary part to the nearest regular part, preferably of its instrument, as optional."""
    regular_indices = sorted(set(range(len(parts))) - auxiliary_indices, reverse=True)  # an ossia is above its staff
    for source in auxiliary_indices if regular_indices else ():
        instrument = _get_instrument(parts[source])
        target = min(
            regular_indices, key=lambda index: (_get_instrument(parts[index]) != instrument, abs(index - source))
        )
        notes["optional"] |= notes["part"] == source
        notes["part"][notes["part"] == source] = target
    return np.sort(notes, order=["start", "part", "midi"])


def _get_instrument(part: Part) -> str | None:
    return part.instrument or part.likely_instrument
