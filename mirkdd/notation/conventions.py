"""The notation conventions of each instrument: its staves, clefs and transposition."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from mirkdd import instruments
from mirkdd.rhythm import decode_viterbi

_CLEF_RANGES = {"treble": (57, 88), "treble8vb": (40, 76), "alto": (48, 76), "tenor": (50, 72), "bass": (33, 64)}
"""The range of MIDI numbers that needs few ledger lines, by music21 clef name."""
_CLEF_CHANGE_COST, _SECONDARY_CLEF_COST = 12.0, 2.0


class Convention(NamedTuple):
    """How an instrument is notated."""

    staves: tuple[tuple[str, ...], ...] = (("treble",),)
    """The clefs of each staff, the default first."""
    semitones: int = 0
    """How much higher it is written than it sounds."""
    title: str | None = None
    """The part name, if it differs from the instrument's name."""

    @property
    def fifths(self) -> int:
        """How many sharps the transposition adds to the key."""
        return (7 * self.semitones + 5) % 12 - 5


_BASS, _BASS_AND_TENOR = (("bass",),), (("bass", "tenor"),)
_GRAND_STAFF = ("treble", "bass"), ("bass", "treble")
_CONVENTIONS = {
    "viola": Convention((("alto", "treble"),)),
    "cello": Convention((("bass", "tenor", "treble"),)),
    "double_bass": Convention((("bass", "tenor", "treble"),), 12),
    "viola_da_gamba": Convention((("bass", "alto"),)),
    "piccolo": Convention(semitones=-12),
    "alto_flute": Convention(semitones=5, title="Alto Flute in G"),
    "bass_flute": Convention(semitones=12),
    "cor_anglais": Convention(semitones=7, title="Cor Anglais in F"),
    "clarinet": Convention(semitones=2, title="Clarinet in B♭"),
    "bass_clarinet": Convention(semitones=14, title="Bass Clarinet in B♭"),
    "bassoon": Convention(_BASS_AND_TENOR),
    "contrabassoon": Convention(_BASS, 12),
    "horn": Convention((("treble", "bass"),), 7, "Horn in F"),
    "trumpet": Convention(semitones=2, title="Trumpet in B♭"),
    "cornet": Convention(semitones=2, title="Cornet in B♭"),
    "flugelhorn": Convention(semitones=2, title="Flugelhorn in B♭"),
    "trombone": Convention(_BASS_AND_TENOR),
    "euphonium": Convention(_BASS_AND_TENOR),
    "tuba": Convention(_BASS),
    "timpani": Convention(_BASS),
    "guitar": Convention((("treble8vb",),)),
    "electric_guitar": Convention((("treble8vb",),)),
    "bass_guitar": Convention(_BASS, 12),
    "harp": Convention(_GRAND_STAFF),
    "marimba": Convention(_GRAND_STAFF),
    "celesta": Convention(_GRAND_STAFF, -12),
    "xylophone": Convention(semitones=-12),
    "glockenspiel": Convention(semitones=-24),
    "crotales": Convention(semitones=-24),
}
_SAXOPHONE_TRANSPOSITIONS = {"Alto": 9, "Tenor": 14, "Soprano": 2, "Baritone": 21}
_SAXOPHONE_RANGE = 58, 89
"""The written range, which is the same for all four sizes."""


def choose_convention(instrument: str, midi: Sequence[int]) -> Convention:
    """Return the convention for `instrument`.

    The sounding pitches `midi` select the size of a saxophone, and the clef of a singer or an unlisted instrument.
    """
    if instrument in _CONVENTIONS:
        return _CONVENTIONS[instrument]
    if instruments.get_instrument(instrument).family == "keyboard":
        return Convention(_GRAND_STAFF)
    pitches = np.array(midi or [71])
    if instrument == "saxophone":
        by_size = {size: pitches + semitones for size, semitones in _SAXOPHONE_TRANSPOSITIONS.items()}
        size = min(by_size, key=lambda size: np.sum(by_size[size] != by_size[size].clip(*_SAXOPHONE_RANGE)))
        return Convention(semitones=_SAXOPHONE_TRANSPOSITIONS[size], title=f"{size} Saxophone")
    median_midi = np.median(pitches)
    return Convention((("treble" if median_midi >= 62 else "treble8vb" if median_midi >= 56 else "bass",),))


def choose_clefs(clefs: Sequence[str], midi_by_bar: Sequence[Sequence[int]]) -> list[str]:
    """Return one of `clefs` for each bar of written pitches, changing clef only to avoid many ledger lines."""
    min_midi, max_midi = np.array([_CLEF_RANGES[clef] for clef in clefs]).T
    clef_costs = _SECONDARY_CLEF_COST * (np.arange(len(clefs)) > 0)
    columns = (np.array(pitches)[:, None] for pitches in midi_by_bar)
    excesses = (np.abs(column - column.clip(min_midi, max_midi)) for column in columns)  # semitones out of range
    costs = (clef_costs + 4 * excess.mean(axis=0) if len(excess) else 0.1 * clef_costs for excess in excesses)
    return [clefs[index] for index in decode_viterbi(costs, repeat(_CLEF_CHANGE_COST * (1 - np.eye(len(clefs)))))]
