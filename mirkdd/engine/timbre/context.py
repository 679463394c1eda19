"""Classifies notes in the context of one another, by self-attention.

A room gives each partial of each note a gain of its own, and other players mask many partials, so one note carries
little evidence. But a player's notes share an instrument, and all notes share a room response. The networks pool both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd.nn import Features, Tensor, Transformer, TransformerOutput, load_network

ENSEMBLE_MODEL_NAMES = ("context_1", "context_2", "context_3")
"""Networks that differ only by their seed. They agree on familiar players, and err differently on others."""
MIN_ATTENDED_ACTIVATION = 0.25
"""A note's mean activation must exceed this for other notes to attend to it."""

_OVERLAP_EDGES = np.array([-0.9, -0.4, 0], np.float32)  # negated, as a fraction of the query note's length
_GAP_EDGES = np.array([1.5, 5, 15, 50, 150], np.float32)  # in frames
_LEGATO_OVERLAP_FRAMES = 3  # by which two consecutive notes of one line may overlap
_INTERVAL_CLASSES = np.digitize(np.arange(256).astype(np.int8), [-19, -12, -11, -7, -4, -2, 0, 1, 3, 5, 8, 12, 13, 20])
"""The class of each interval in semitones. A descending interval is a negative index."""
_INTERVAL_CLASS_COUNT = _INTERVAL_CLASSES.max() + 1
RELATION_COUNT = 2 * (len(_OVERLAP_EDGES) + len(_GAP_EDGES) + 1) * _INTERVAL_CLASS_COUNT
"""The number of classes of relation in time and pitch between two notes."""
VOICE_LAYOUT = (("voices", 2),)
"""The inputs that `NoteBatch.voice_counts` appends to the features of the notes themselves."""


@dataclass(frozen=True)
class NoteBatch:
    """The notes that attend to one another. Every field has shape (batch, notes), and times are in frames."""

    start: np.ndarray
    length: np.ndarray
    midi: np.ndarray
    activation: np.ndarray
    group: np.ndarray
    """Notes attend only to those of the same group."""

    @cached_property
    def _overlap_frames(self) -> np.ndarray:
        """The overlap of each pair of notes, or the negated gap between them."""
        start, stop = self.start.astype(np.float32), (self.start + self.length).astype(np.float32)
        return np.minimum(stop[:, None], stop[..., None]) - np.maximum(start[:, None], start[..., None])

    @cached_property
    def _intervals(self) -> np.ndarray:
        return self.midi[:, None] - self.midi[..., None]

    @cached_property
    def attention_mask(self) -> np.ndarray:
        """Whether each note may attend to each other note, shape (batch, notes, notes)."""
        same_group = self.group[:, None] == self.group[..., None]
        is_active = (self.activation > MIN_ATTENDED_ACTIVATION)[:, None]
        return (same_group & is_active) | np.eye(self.group.shape[1], dtype=bool)

    @cached_property
    def relations(self) -> np.ndarray:
        """The relation class of each pair, below `RELATION_COUNT`, shape (batch, notes, notes)."""
        negated_overlap = -self._overlap_frames / self.length[..., None].astype(np.float32)
        gap = _LEGATO_OVERLAP_FRAMES - self._overlap_frames
        overlap_class = sum((negated_overlap > edge).view(np.int8) for edge in _OVERLAP_EDGES[:-1])
        gap_class = sum((gap > edge).view(np.int8) for edge in _GAP_EDGES) + len(_OVERLAP_EDGES)
        time_class = np.where(gap < 0, overlap_class, gap_class)
        starts_later = self.start[:, None] > self.start[..., None] + 2
        return (2 * time_class + starts_later) * _INTERVAL_CLASS_COUNT + _INTERVAL_CLASSES[self._intervals]

    @cached_property
    def voice_counts(self) -> np.ndarray:
        """The mean number of notes above and below each note, clipped to 4, minus 1; shape (batch, notes, 2)."""
        weight = np.maximum(self._overlap_frames, 0) * self.attention_mask * self.activation[:, None].astype(np.float32)
        counts = np.stack([(weight * side).sum(-1) for side in (self._intervals > 0, self._intervals < 0)], axis=-1)
        return np.minimum(counts / self.length[..., None], 4, dtype=np.float32) - 1


def run_context_network(network: Transformer, values: Tensor, notes: NoteBatch) -> TransformerOutput:
    """Run `network` on the feature `values` of `notes`, shape (batch, notes, features), and their voice counts."""
    values = network.backend.concatenate([values, network.backend.from_numpy(notes.voice_counts)])
    return network(values, notes.relations, notes.attention_mask)


def compute_context_logits(features: Features, notes: NoteBatch, networks: Sequence[Transformer] = ()) -> np.ndarray:
    """Return the mean instrument logits of an ensemble of networks, shape (notes, classes).

    Parameters
    ----------
    features
        One row per note.
    notes
        A batch of size 1.
    networks
        By default, the built-in `ENSEMBLE_MODEL_NAMES`.
    """
    networks = networks or [load_network(name) for name in ENSEMBLE_MODEL_NAMES]
    networks[0].check_layout(features.layout + VOICE_LAYOUT)
    logits = [run_context_network(network, features.values[None], notes).logits[0] for network in networks]
    return np.mean(logits, axis=0)
