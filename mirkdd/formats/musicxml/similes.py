"""Fill in bar repeats and beat repeats, for files that store only rests under these signs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from mirkdd.formats.musicxml.document import get_note_value, get_number
from mirkdd.formats.musicxml.model import Measure, MeasureNote

_EPSILON = 1e-6
_MIN_BEAT_QUARTERS = 0.125


@dataclass
class _BeatRepeat:
    beat_quarters: float
    start: float
    stop: float | None = None


class SimileExpander:
    """The ``<measure-repeat>`` and ``<beat-repeat>`` regions of one part, by staff number (None for all staves)."""

    def __init__(self) -> None:
        self._bar_periods: dict[str | None, int] = {}
        self._beat_repeats: list[tuple[str | None, _BeatRepeat]] = []

    def read_style(self, style: Element, position: float, beat_quarters: float) -> None:
        """Open or close a region for a ``<measure-style>`` at `position`; `beat_quarters` is the metre's beat."""
        staff = style.get("number")
        if (sign := style.find("measure-repeat")) is not None:
            if sign.get("type") == "start":
                self._bar_periods[staff] = max(int(get_number(style, "measure-repeat", 1)), 1)
            elif staff is None:
                self._bar_periods.clear()
            else:
                self._bar_periods.pop(staff, None)
        if (sign := style.find("beat-repeat")) is not None:
            for region_staff, region in self._beat_repeats:
                if region.stop is None and staff in (None, region_staff):
                    region.stop = position
            if sign.get("type") == "start":
                beat_quarters = get_note_value(sign, "slash-type", "slash-dot") or beat_quarters
                self._beat_repeats.append((staff, _BeatRepeat(max(beat_quarters, _MIN_BEAT_QUARTERS), position)))

    def copy_notes(self, measures: Sequence[Measure]) -> Iterator[MeasureNote]:
        """Yield the notes that the signs add to the last of `measures`, on staves that have none of their own there."""
        measure = measures[-1]
        written_notes = list(measure.notes)
        filled_staves = {note.staff for note in written_notes}
        for staff, period in list(self._bar_periods.items()):
            source = measures[-1 - period].notes if period < len(measures) else []
            copies = [note for note in source if staff in (None, note.staff) and note.staff not in filled_staves]
            if written_notes and not copies and staff in (None, *filled_staves):
                del self._bar_periods[staff]  # the file writes the repeated music out, or omits the stop
            yield from copies
        for staff, region in self._beat_repeats:
            stop = measure.quarters if region.stop is None else region.stop
            notes = [note for note in measure.notes if staff in (None, note.staff)]
            filled_staves = {note.staff for note in notes if region.start - _EPSILON < note.start < stop - _EPSILON}
            if len(measures) > 1:
                notes += [note._replace(start=note.start - measures[-2].quarters) for note in measures[-2].notes]
            pattern = [
                note
                for note in notes
                if -_EPSILON < note.start - region.start + region.beat_quarters < region.beat_quarters - _EPSILON
                and staff in (None, note.staff)
                and note.staff not in filled_staves
            ]
            for count in range(1, round((stop - region.start) / region.beat_quarters) + 1):
                yield from (note._replace(start=note.start + count * region.beat_quarters) for note in pattern)
        open_regions = {staff: region for staff, region in self._beat_repeats if region.stop is None}
        self._beat_repeats = [(staff, _BeatRepeat(region.beat_quarters, 0.0)) for staff, region in open_regions.items()]
