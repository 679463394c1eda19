"""The engine's inputs from a store, and its intermediate results. Notes and players are in `mirkdd.notes`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from mirkdd.instruments import get_instrument


class Classifier(Protocol):
    """Predicts instruments from timbre vectors. Any fitted probabilistic scikit-learn classifier satisfies it."""

    @property
    def classes_(self) -> np.ndarray:
        """The instrument names, shape (classes,)."""

    def predict_proba(self, timbre: np.ndarray, /) -> np.ndarray:
        """Return probabilities of shape (notes, classes) for `timbre` vectors of shape (notes, values)."""


@dataclass(frozen=True)
class Matches:
    """The stored notes that the engine may retrieve and subtract, one row each. They have labels, not predictions."""

    id: np.ndarray
    """The id of each row's sound in the store."""
    instrument: np.ndarray
    midi: np.ndarray
    timbre: np.ndarray
    """The timbre vectors, shape (rows, values)."""
    shape: np.ndarray
    """The templates in dB, shape (rows, stages * harmonics). The field is named after the store's column."""
    audio: Callable[[int, float], tuple[np.ndarray, int] | None] = lambda row, max_duration_s: None
    """Maps a row and a maximum duration in seconds to mono samples and their rate.

    The result is None if the row's file is missing or has changed.
    """
    user_instruments: frozenset[str] = frozenset()
    """The instruments of which the user has stored notes. Their rarity penalty does not apply."""
    user_ids: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The ids of the user's notes, as opposed to the starter's."""

    @cached_property
    def is_user_note(self) -> np.ndarray:
        """Whether each row is one of the user's notes. Only those can have `audio`."""
        return np.isin(self.id, self.user_ids)

    @cached_property
    def candidate_cache(self) -> dict[tuple[int, str], tuple[np.ndarray, np.ndarray]]:
        """The cache of `subtraction.retrieval`: candidate rows and their fixed costs, by pitch and instrument."""
        return {}

    @cached_property
    def family(self) -> np.ndarray:
        """The family of each row's instrument."""
        names, name_index = np.unique(self.instrument, return_inverse=True)
        return np.array([get_instrument(name).family for name in names.tolist()])[name_index]


@dataclass(frozen=True)
class Knowledge:
    """All that the engine reads from a store."""

    classifier: Classifier
    matches: Matches
    blend_networks: bool = field(default=True, kw_only=True)
    """Whether the timbre networks' probabilities are blended with the classifier's. False for a custom classifier."""


@dataclass(frozen=True)
class ExactMatch:
    """A stored sound whose waveform was detected, sample for sample, in the analysed recording."""

    note: int
    """The index of the note that it matches."""
    start: int
    """Its offset in the recording, in samples. It is negative if the sound begins before the recording."""
    samples: np.ndarray
    """The mono waveform, shape (samples,)."""
    gains: np.ndarray
    """The gain in each channel, shape (channels,)."""


@dataclass(frozen=True)
class SoloNote:
    """A note of a recording with one player."""

    onset_s: float
    offset_s: float
    f0_hz: float
    strength: float
    """The mean activation, 0 to 1: the probability that a note sounds at this pitch."""
