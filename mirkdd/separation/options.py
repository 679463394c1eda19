"""The options of `separate` and `separate_all`.

This is their only definition. The functions' signatures and docstrings, the `Job`, the receipt and the flags that the
report repeats are all derived from these fields. A new option needs a field here and a flag in `cli.separation`,
and, if it changes the notes, an entry in the run hash of `Job.build_receipt`.
"""

import math
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from mirkdd.engine import Classifier
from mirkdd.errors import InputError
from mirkdd.players import Names
from mirkdd.separation.provided_notes import Notes

MIN_TUNING_HZ, MAX_TUNING_HZ = 380, 480
MIN_SPEED, MAX_SPEED = 0.25, 2.0

_UNIT_SUFFIX = re.compile(r"_(s|hz|db)$")


@dataclass(frozen=True, kw_only=True)
class ScalarOptions:
    """The options that reach the pipeline, and the receipt, as plain values."""

    start_s: float = field(default=0.0, doc="Separate from this time on.")
    end_s: float | None = field(default=None, doc="Separate up to this time.")
    tuning_hz: float | None = field(
        default=None,
        doc="The approximate frequency of A4. It matters only if over a quarter tone from 440 Hz, as 415 Hz is.",
    )
    speed: float = field(
        default=1.0,
        doc="The stems' playback speed, from 0.25 to 2, at the same pitch. The notes keep the recording's times.",
    )
    down_db: float | None = field(
        default=None, doc="Attenuate the players of `without` by this much in the practice track, instead of muting."
    )
    per_player: bool = field(
        default=False, doc="Give each player a stem and a MIDI track: ``violin_1`` and ``violin_2``, not ``violin``."
    )
    flac: bool = field(default=False, doc="Write 24-bit FLAC instead of float WAV.")
    notes_only: bool = field(default=False, doc="Render no stems.")
    musicxml: bool = field(default=False, doc="Also write the notes as a score, ``notes.musicxml``.")
    contours: bool = field(
        default=False,
        doc="Also keep each note's pitch and loudness every 20 ms: in the result, ``contours.csv`` and the store.",
    )
    jams: bool = field(
        default=False, doc="Also write the notes, contours, beats and key as ``notes.jams``. It implies `contours`."
    )
    salience: bool = field(
        default=False,
        doc="Also return the probability of each pitch in each frame, as `Separation.salience` and ``salience.npz``.",
    )

    def get_scalars(self) -> dict[str, Any]:
        """Return the value of each scalar option.

        Options of type float are returned as floats, so that ``1`` and ``1.0`` give the same receipt.
        """
        scalars = {}
        for option in fields(ScalarOptions):
            value = getattr(self, option.name)
            is_float = value is not None and option.type in (float, float | None)
            scalars[option.name] = float(value) if is_float else value
        return scalars

    def format_flags(self) -> list[str]:
        """Return the command-line arguments that reproduce the scalar options which differ from their defaults."""
        defaults, arguments = ScalarOptions().get_scalars(), []
        for name, value in self.get_scalars().items():
            if value != defaults[name]:
                flag = "--" + _UNIT_SUFFIX.sub("", name).replace("_", "-")
                arguments += [flag] if isinstance(defaults[name], bool) else [flag, str(value)]
        return arguments


@dataclass(frozen=True, kw_only=True)
class SeparationOptions(ScalarOptions):
    """All options. `make_job` resolves the ones declared here into players, notes, a score and a model."""

    instruments: Names | None = field(
        default=None, doc="One name for each player. Without it, `notes` and `score`, the line-up is estimated."
    )
    notes: Notes | None = field(
        default=None,
        doc="""The notes, if known: a CSV file, an aligned MIDI file, or `KnownNote` objects. Each part is a player.
        The bars and beats in a CSV file are kept.""",
    )
    score: str | Path | None = field(
        default=None,
        doc="""The score, as MusicXML or MIDI. It is aligned with the recording, and gives the line-up, notes and bars.
        `instruments` then names the parts that it leaves unnamed.""",
    )
    stems: Names | None = field(
        default=None,
        doc="""Only these get a stem; the others remain in the residual. Each is an instrument, or one player:
        ``violin_2``, ``Violin II``, or the name of a part in the `notes` or the `score`.""",
    )
    without: Names | None = field(
        default=None, doc="Like `stems`, but the remainder is named ``without_<names>``: a practice track."
    )
    manifest: str | Path | None = field(
        default=None,
        doc="""A CSV file with a row for each recording: ``path``, optionally ``instruments`` and ``score``, which
        override those options, and any other columns, which the store records in ``runs.extra``.""",
    )
    store: str | Path | None = field(
        default=None,
        doc="""The store whose model and matches are used, and which records the run. A missing store is created.
        Without it and ``MIRKDD_STORE``, the starter is used and nothing is recorded.""",
    )
    read_only: bool = field(
        default=False, doc="Use the model and matches of `store`, which must exist, and write nothing to it."
    )
    classifier: Classifier | None = field(
        default=None,
        doc="""A scikit-learn classifier with probabilities, to use instead of the store's model. If it is unfitted, a
        copy is first fitted to the store's `training_set`.""",
    )

    def validate(self) -> None:
        """Raise `InputError` if a value is out of range, or if two options exclude each other."""
        if self.instruments is not None and self.notes is not None:
            raise InputError("give either --instruments or --notes: the notes name their own instruments")
        if self.score is not None and self.notes is not None:
            raise InputError(
                "give either --score or --notes: a score is aligned with the recording, and notes already are"
            )
        self._validate_practice_options()
        if self.stems is not None and self.without is not None:
            raise InputError("give either --stems or --without")
        if self.notes_only and (self.flac or self.stems is not None or self.without is not None):
            raise InputError("--notes-only writes no audio, so it cannot be combined with --flac, --stems or --without")
        if self.tuning_hz is not None and not MIN_TUNING_HZ <= self.tuning_hz <= MAX_TUNING_HZ:
            raise InputError(
                f"tuning_hz (--tuning), the frequency of A4, must be between {MIN_TUNING_HZ} and {MAX_TUNING_HZ} Hz, "
                f"got {self.tuning_hz:g}"
            )

    def _validate_practice_options(self) -> None:
        if not MIN_SPEED <= self.speed <= MAX_SPEED:
            raise InputError(
                f"speed (--speed) must be a factor from {MIN_SPEED:g} to {MAX_SPEED:g}, such as 0.75, "
                f"got {self.speed:g}"
            )
        if self.speed != 1 and self.notes_only:
            raise InputError("--notes-only writes no audio, so it cannot be combined with --speed")
        if self.down_db is None:
            return
        if self.without is None:
            raise InputError("down_db (--down) attenuates the players of --without; name them with that option")
        if not (math.isfinite(self.down_db) and abs(self.down_db) >= 1):
            raise InputError(
                f"down_db (--down) must be an attenuation of at least 1 dB, such as 12, got {self.down_db:g}"
            )
