"""The result types of the performance measures."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Expression(NamedTuple):
    """How one note was played. A value that could not be measured is None."""

    cents: float | None = None
    """Its pitch above equal temperament, at the recording's measured tuning."""
    vibrato_rate_hz: float | None = None
    vibrato_depth_cents: float | None = None
    """The vibrato's amplitude. It is 0 for a note without vibrato, and None for one too short to measure."""
    early_s: float | None = None
    """How long before its nominal position in the beat it starts; negative if it is late."""
    lead_s: float | None = None
    """How long before the other players it starts; None if none of them starts with it."""


class Contour(NamedTuple):
    """The pitch and loudness of one note, as arrays with a value for every 20 ms."""

    time_s: np.ndarray
    f0_hz: np.ndarray
    cents: np.ndarray
    """Relative to the note's pitch in equal temperament, at the recording's measured tuning."""
    level_db: np.ndarray
    """The RMS level, relative to full scale."""


@dataclass(frozen=True)
class Performance:
    """The measures of a recording's notes, in their order."""

    tuning_hz: float
    """The frequency of A4 at which the duration-weighted median of the notes' `Expression.cents` is 0."""
    expression: tuple[Expression, ...] = field(default=(), repr=False)
    contours: tuple[Contour, ...] = field(default=(), repr=False)
    """Empty unless contours were requested."""
