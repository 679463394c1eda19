"""The instrument table, ``data/instruments.csv``, which defines every instrument property that the code uses."""

import csv
from dataclasses import dataclass
from functools import cache

from mirkdd.resources import DATA_DIRECTORY

RESIDUAL, UNKNOWN = "residual", "unknown"
"""Reserved names: the unexplained part of a recording, and a sound of an unrecognised instrument."""
SECTION_FAMILIES = {"strings": "string", "brass": "brass"}
"""The instrument family of each orchestral section, which a file may name instead of an instrument."""


@dataclass(frozen=True)
class Instrument:
    """One row of the table. The defaults apply to a user-defined instrument that is not in the table."""

    name: str
    family: str = "other"
    lowest_midi: int = 21
    highest_midi: int = 108
    usual_midi: int | None = None
    """The central pitch of a typical ensemble part."""
    max_notes: int = 2
    """The maximum number of simultaneous notes of one player."""
    program: int = 0
    """General MIDI program, counted from 0."""
    other_programs: tuple[int, ...] = ()
    """Additional programs that map to this instrument when a MIDI file is read."""
    pitched: bool = True
    rarity: float = 0.0
    """The prior log-odds, in nats, against its presence in an ensemble."""
    vibrato: float = 0.0
    """The fraction of its players who use vibrato."""
    aliases: tuple[str, ...] = ()
    abbreviations: tuple[str, ...] = ()
    """Short forms and ambiguous words. In a path they match only if nothing else names an instrument."""
    part_names: tuple[str, ...] = ()
    """Names of its parts in scores. They match explicit names, but not paths: ``Tbn/tenor`` is not a voice."""

    @property
    def plays_chords(self) -> bool:
        """Whether it is polyphonic, like a piano. Other instruments play a line, with at most a double stop."""
        return self.max_notes > 2


@cache
def load_table() -> dict[str, Instrument]:
    """Return the instruments of the table by canonical name. The result is cached, so do not modify it."""
    with (DATA_DIRECTORY / "instruments.csv").open(newline="", encoding="utf-8") as file:
        return {
            row["instrument"]: Instrument(
                name=row["instrument"],
                family=row["family"],
                lowest_midi=int(row["lowest_midi"]),
                highest_midi=int(row["highest_midi"]),
                usual_midi=int(row["usual_midi"]) if row["usual_midi"] else None,
                max_notes=int(row["max_notes"]),
                program=int(row["program"]),
                other_programs=tuple(map(int, row["other_programs"].split())),
                pitched=row["pitched"] == "1",
                rarity=float(row["rarity"] or 0),
                vibrato=float(row["vibrato"] or 0),
                aliases=tuple(row["aliases"].split()),
                abbreviations=tuple(row["abbreviations"].split()),
                part_names=tuple(row["part_names"].split()),
            )
            for row in csv.DictReader(file)
        }


@cache
def load_aliases() -> dict[str, str]:
    """Return a cached mapping from each name, alias and abbreviation to the canonical instrument name."""
    return {alias: row.name for row in load_table().values() for alias in (row.name, *row.aliases, *row.abbreviations)}


def get_instrument(name: str) -> Instrument:
    """Return the table's row for the canonical name `name`, or an `Instrument` with defaults if it has none."""
    if name == UNKNOWN:  # it may be polyphonic, and is less probable than a known instrument
        return Instrument(name, max_notes=6, rarity=1.0)
    return load_table().get(name) or Instrument(name)
