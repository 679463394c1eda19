"""Multi-pitch streaming: which player of a line-up plays each note, if any does.

This is a graph network. Each note has a belief, which is a probability distribution over the players and "nobody".
The beliefs pass along the links between notes, with weights from the network ``links``, and the network ``streaming``
updates each belief from the messages. Neither sees an instrument's name, only its kind and its likelihood, so both
apply to the instruments that a user teaches as well as to the starter's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mirkdd.engine.assignment.observations import Observations
from mirkdd.instruments import Instrument
from mirkdd.nn import Features, SparseConvNet, Tensor

UNASSIGNED = -1
"""The player index of a note that no player plays."""
MESSAGE_CHANNELS = 8
"""The number of messages that pass along each link."""
BELIEF_INPUTS = (
    ("belief", 2),
    ("messages", 3 * MESSAGE_CHANNELS),
    ("resemblance", 1),
    ("activity", 1),
    ("deviation", 4),
)
"""The layout of the belief-dependent inputs of ``streaming``. They follow those of `compute_pair_features`."""
OUTPUTS = ("player", "nobody", "onset")

_ITERATION_COUNT = 6
_BLOCK_SIZE = 1024  # notes whose link weights are computed at once


def get_kind_flags(instruments: Sequence[Instrument]) -> np.ndarray:
    """Return flags of shape (instruments, 4): plays one note at a time, plays two, plays chords, and is a voice."""
    return np.array(
        [(row.max_notes == 1, row.max_notes == 2, row.plays_chords, row.family == "voice") for row in instruments]
    )


def _estimate_pitch_order(
    observations: Observations, players: Sequence[Instrument], columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each player's central pitch, and a matrix that is 1 at [i, j] if line i lies above line j."""
    weight = observations.probabilities[:, columns] * observations.weight[:, None] + 1e-9
    observed_midi = observations.tracks.midi @ weight / weight.sum(axis=0)
    center_midi = np.array(
        [(midi + (player.usual_midi or midi)) / 2 for player, midi in zip(players, observed_midi, strict=True)]
    )
    height = center_midi - 1e-3 * np.arange(len(players))  # among equal instruments, the first player is the highest
    is_line = ~get_kind_flags(players)[:, 2]
    return center_midi, ((height[:, None] > height) & is_line[:, None] & is_line).astype(np.float32)


def compute_pair_features(observations: Observations, players: Sequence[Instrument], columns: np.ndarray) -> Features:
    """Compute the inputs of the network ``streaming`` that do not depend on the beliefs.

    Parameters
    ----------
    players, columns
        The instrument of each player, and its column in ``observations.probabilities``.

    Returns
    -------
    Features
        A row for each pair of a note and a player, ordered by note.
    """
    tracks, kind = observations.tracks, get_kind_flags(players)
    center_midi, is_above = _estimate_pitch_order(observations, players, columns)
    lowest_midi, highest_midi = np.array([(player.lowest_midi, player.highest_midi) for player in players]).T
    log_likelihood, is_same_instrument = observations.log_likelihood[:, columns], columns[:, None] == columns
    midi, reference_db = tracks.midi[:, None], np.quantile(observations.level_db, 0.8)
    blocks = {
        "log_likelihood": log_likelihood / 1.5 + 1.5,
        "against_best": (log_likelihood - log_likelihood.max(axis=1, keepdims=True)) / 1.5 + 1,
        "from_middle": (midi - center_midi) / 8,
        "out_of_range": np.clip(np.maximum(lowest_midi - midi, midi - highest_midi), -2, 3) + 2,
        "pitch": (midi - 60) / 12,
        "lines_above": is_above.sum(axis=0) - 1,
        "lines_below": is_above.sum(axis=1) - 1,
        "desk": np.tril(is_same_instrument).sum(axis=1) - np.triu(is_same_instrument).sum(axis=1),
        "voices_above": np.minimum(observations.voice_counts[:, :1], 5) - 1,
        "voices_below": np.minimum(observations.voice_counts[:, 1:], 5) - 1,
        "presence": np.log((observations.presence[:, None] + 0.02) / (1.02 - observations.presence[:, None])),
        "activation": tracks.average_by_note(tracks.activation)[:, None] * 5 - 3,
        "attack": tracks.onset_strength[:, None] * 3 - 1.5,
        "length": np.log(tracks.length[:, None]) - 2.5,
        "level": np.maximum(observations.level_db[:, None] - reference_db, -30) / 8 + 1,
        "chordal_players": kind[:, 2].sum(),
        **{f"kind_{index}": 2.0 * flags for index, flags in enumerate(kind.T)},
    }
    return Features.from_blocks(
        {name: np.broadcast_to(block, log_likelihood.shape).ravel() for name, block in blocks.items()}, limit=5
    )


@dataclass(frozen=True)
class StreamingModel:
    """The two networks of the streaming stage. They must use the same backend."""

    links: SparseConvNet
    streaming: SparseConvNet

    def _compute_link_weights(self, observations: Observations) -> Tensor:
        """Return the weight of each link in each message channel, shape (notes, channels, links)."""
        blocks = (slice(first, first + _BLOCK_SIZE) for first in range(0, len(observations.tracks), _BLOCK_SIZE))
        weights = self.links.backend.concatenate(
            [self.links.compute_logits(observations.compute_link_features(block)).T for block in blocks]
        )
        return weights.T.reshape(*observations.link_indices.shape, MESSAGE_CHANNELS).swapaxes(1, 2)

    def infer_beliefs(
        self, observations: Observations, players: Sequence[Instrument], columns: np.ndarray
    ) -> tuple[list[Tensor], Tensor]:
        """Run the message passing.

        Parameters
        ----------
        players, columns
            The instrument of each player, and its column in ``observations.probabilities``.

        Returns
        -------
        beliefs : list of Tensor
            The beliefs after each iteration, shape (notes, players + 1). The last column is for nobody.
        onset_logits : Tensor
            Shape (notes,): the logit that a note has an onset, and so does not continue an earlier one.
        """
        backend, tracks = self.streaming.backend, observations.tracks
        static_features = compute_pair_features(observations, players, columns)
        link_weights = self._compute_link_weights(observations)
        self.streaming.check_layout(static_features.layout + BELIEF_INPUTS)

        def to_tensor(values: np.ndarray) -> Tensor:
            return backend.from_numpy(values.astype(np.float32, copy=False))

        static_inputs = to_tensor(static_features.values.reshape(len(tracks), len(players), -1))
        is_above = to_tensor(_estimate_pitch_order(observations, players, columns)[1])
        left, right, diagonal = map(to_tensor, observations.regression_factors)
        cue_columns = [tracks.midi / 6, np.minimum(observations.voice_counts, 4), np.log(tracks.length)]
        cues = to_tensor(np.column_stack(cue_columns))
        note_weight = to_tensor(observations.weight / observations.weight.sum())
        odds = np.sqrt(observations.probabilities[:, columns] + 0.004)
        presence = observations.presence[:, None]
        history = [to_tensor(np.hstack([presence * odds / odds.sum(axis=1, keepdims=True), 1 - presence]))]
        for _ in range(_ITERATION_COUNT):
            # Without damping by the previous belief, two notes could swap one player in every iteration.
            belief = 0.7 * history[-1] + 0.3 * history[-2] if len(history) > 1 else history[0]
            player_belief, nobody_belief = belief[:, :-1], belief[:, -1:]
            messages = link_weights @ backend.gather_rows(player_belief, observations.link_indices)
            activity = note_weight @ player_belief
            centered = player_belief - activity
            mean_cues = (player_belief.T * note_weight) @ cues / (activity[:, None] + 1e-3)
            blocks = [  # adding 0 * player_belief broadcasts on either backend
                static_inputs,
                3 * player_belief[..., None],
                (3 * nobody_belief + 0 * player_belief)[..., None],
                *(block.swapaxes(1, 2) for block in (messages, messages @ is_above, messages @ is_above.T)),
                3 * (left @ (right @ centered) - diagonal * centered)[..., None],
                (3 * activity + 0 * player_belief)[..., None],
                (cues[:, None] - mean_cues).clip(-4, 4),
            ]
            inputs = backend.concatenate(blocks)
            logits = self.streaming(inputs.reshape(-1, inputs.shape[2])).reshape(len(tracks), len(players), -1)
            history.append(backend.softmax(backend.concatenate([logits[..., 0], logits[..., 1].mean(1)[:, None]])))
        player_belief = history[-1][:, :-1] + 1e-6
        return history[1:], (logits[..., 2] * player_belief).sum(1) / player_belief.sum(1)
