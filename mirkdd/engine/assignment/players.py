"""Estimates the line-up of a whole recording, and assigns its notes to the players."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mirkdd import instruments
from mirkdd.engine.assignment import lineup, prior
from mirkdd.engine.assignment.observations import Observations
from mirkdd.engine.assignment.streaming import UNASSIGNED, StreamingModel
from mirkdd.engine.settings import Settings
from mirkdd.nn import load_network, sigmoid, softmax
from mirkdd.notes import Player

_MAX_RESCORED_LINEUPS = 150  # the best by the network's score, to which the prior is applied
_REGISTER_STD_SEMITONES = 6.0  # the spread of a typical part around its instrument's usual pitch
_ALTERNATIVE_THRESHOLD = 0.15  # the probability above which another instrument, or a smaller line-up, is reported


@dataclass(frozen=True)
class Assignment:
    """A line-up, and the player of each note."""

    player: np.ndarray
    """For each note, an index into `lineup`, or UNASSIGNED."""
    confidence: np.ndarray
    """For each note, the probability of its player's instrument."""
    lineup: tuple[Player, ...]
    smaller_lineup: tuple[str, ...] = ()
    """The most probable line-up with fewer players, if the player count is uncertain."""

    @property
    def instrument_names(self) -> np.ndarray:
        """The instrument of each note. It is valid only if no note is UNASSIGNED."""
        return np.array([member.instrument for member in self.lineup])[self.player]

    def take(self, notes: np.ndarray) -> Assignment:
        """Select the notes with the indices `notes`, and update each player's note count."""
        counts = np.bincount(self.player[notes], minlength=len(self.lineup)).tolist()
        members = (replace(member, notes=count) for member, count in zip(self.lineup, counts, strict=True))
        return replace(self, player=self.player[notes], confidence=self.confidence[notes], lineup=tuple(members))

    def relabel_notes(self, notes: np.ndarray, names: np.ndarray) -> Assignment:
        """Assign the notes with the indices `notes` to the instruments `names`, with confidence 1.

        A player is added for an instrument that the line-up lacks, and a player who has no notes afterwards is removed.
        """
        player, confidence, members = self.player.copy(), self.confidence.copy(), list(self.lineup)
        confidence[notes] = 1
        for note, name in zip(notes.tolist(), names.tolist(), strict=True):
            current_names = [member.instrument for member in members]
            if name not in current_names:
                members.append(Player(name, instruments.get_instrument(name).family, 1.0, 0))
            if current_names[player[note]] != name:
                player[note] = [*current_names, name].index(name)
        active, player = np.unique(player, return_inverse=True)
        return Assignment(player, confidence, tuple(members[index] for index in active)).take(np.arange(len(player)))


@dataclass(frozen=True)
class PlayerAssigner:
    """Estimates the line-up from the `observations`, and the player of each note."""

    observations: Observations
    classes: Sequence[instruments.Instrument]
    """The instrument of each column of ``observations.probabilities``."""
    settings: Settings

    def estimate_lineups(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the probable line-ups as player counts, shape (line-ups, classes), and their probabilities."""
        columns = lineup.select_shortlist(self.observations)
        shortlisted, counts = [self.classes[column] for column in columns], lineup.enumerate_lineups(len(columns))
        inputs = lineup.compute_lineup_features(self.observations, shortlisted, columns)
        logits = lineup.score_lineups(load_network("lineup"), inputs, shortlisted)
        logits = logits - counts @ [self.settings.player_cost + instrument.rarity for instrument in shortlisted]
        # Two players of a chordal instrument, such as two pianos, cannot be distinguished from one.
        logits[(counts > 1) @ [instrument.plays_chords for instrument in shortlisted]] = -np.inf
        best = np.argsort(-logits, kind="stable")[: min(_MAX_RESCORED_LINEUPS, np.isfinite(logits).sum())]

        # The network has learnt the distribution of the player count, so the prior only reweights within one count.
        network_probabilities, sizes = softmax(logits[best]), counts[best].sum(axis=1)
        names = [instrument.name for instrument in shortlisted]
        log_odds = np.array([prior.compute_log_odds(np.repeat(names, row).tolist()) for row in counts[best]])
        odds = network_probabilities * np.exp(self.settings.prior_weight * log_odds) + 1e-300
        lineups = np.zeros((len(best), len(self.classes)), int)
        lineups[:, columns] = counts[best]
        return lineups, odds / np.bincount(sizes, odds)[sizes] * np.bincount(sizes, network_probabilities)[sizes]

    def assign_notes(self, columns: np.ndarray | None) -> tuple[Assignment, np.ndarray, np.ndarray]:
        """Assign each note to a player, or to none.

        Parameters
        ----------
        columns
            For each player, an index into `classes`. If None, the line-up is estimated, and players without notes are
            omitted.

        Returns
        -------
        assignment : Assignment
        belief : np.ndarray
            Shape (notes, players + 1): the probability of each player, and in the last column that of no player.
        onset_probability : np.ndarray
            Shape (notes,): the probability that the note has an onset, and so does not continue an earlier one.
        """
        if columns is not None:
            return self._assign_to_lineup(columns, np.eye(len(self.classes))[columns])
        lineups, probabilities = self.estimate_lineups()
        counts = lineups[probabilities.argmax()]
        columns = np.arange(len(counts)).repeat(counts)
        # The n-th player of an instrument has the total probability of the line-ups with at least n such players. An
        # alternative instrument has that of the line-ups in which it replaces exactly this player.
        differences, rank = lineups - counts, np.arange(len(columns)) - columns.searchsorted(columns)
        is_single_swap = np.abs(differences).sum(axis=1) == 2
        replaces_player = is_single_swap & (lineups[:, columns] == rank).T & (differences[:, columns] < 0).T
        posterior = (replaces_player * probabilities) @ (differences > 0)
        posterior[np.arange(len(columns)), columns] = np.minimum(probabilities @ (lineups[:, columns] > rank), 1)
        assignment, belief, onset_probability = self._assign_to_lineup(columns, posterior)

        (active,) = np.nonzero([member.notes for member in assignment.lineup])
        player = np.where(assignment.player == UNASSIGNED, UNASSIGNED, active.searchsorted(assignment.player))
        smaller_probabilities = probabilities * (lineups.sum(axis=1) < len(active))
        is_uncertain = smaller_probabilities.sum() > _ALTERNATIVE_THRESHOLD
        smaller_counts = lineups[smaller_probabilities.argmax()] * is_uncertain
        smaller_lineup = tuple(np.repeat([instrument.name for instrument in self.classes], smaller_counts).tolist())
        members = tuple(assignment.lineup[index] for index in active)
        assignment = Assignment(player, assignment.confidence, members, smaller_lineup)
        return assignment, belief[:, [*active, -1]], onset_probability

    def _apply_register_prior(self, columns: np.ndarray) -> Observations:
        """Redistribute the probability among the non-chordal instruments in `columns`, by their usual registers."""
        line_columns = [
            column
            for column in np.unique(columns)
            if self.classes[column].usual_midi and not self.classes[column].plays_chords
        ]
        usual_midi = [self.classes[column].usual_midi or 0 for column in line_columns]
        distance = (self.observations.tracks.midi[:, None] - usual_midi) / _REGISTER_STD_SEMITONES
        probabilities = self.observations.probabilities.copy()
        original = probabilities[:, line_columns]
        odds = original * (0.1 + np.exp(-0.5 * distance**2)) ** self.settings.register_weight + 1e-12
        probabilities[:, line_columns] = odds / odds.sum(axis=1, keepdims=True) * original.sum(axis=1, keepdims=True)
        return replace(self.observations, probabilities=probabilities)

    def _assign_to_lineup(
        self, columns: np.ndarray, posterior: np.ndarray
    ) -> tuple[Assignment, np.ndarray, np.ndarray]:
        """Do `assign_notes` for fixed `columns`. `posterior` has shape (players, classes)."""
        model = StreamingModel(load_network("links"), load_network("streaming"))
        players, presence = [self.classes[column] for column in columns], self.observations.presence
        (*_, belief), onset_logits = model.infer_beliefs(self._apply_register_prior(columns), players, columns)
        for index, instrument in enumerate(players):
            if instrument.max_notes == 1:  # a monophonic player keeps only the stronger of two simultaneous notes
                strength = belief[:, index] * presence * (belief.argmax(axis=1) == index)
                belief[(strength > 0) & ~self.observations.tracks.mark_dominant_notes(strength), index] = 0
        if len(belief) == 1:  # the network relies on linked notes, so for a single note the loop's presence is better
            belief[:, :-1] *= presence / (belief[:, :-1].sum() + 1e-9)
            belief[:, -1] = 1 - presence
        belief[:, -1] += 0.02
        belief /= belief.sum(axis=1, keepdims=True)
        player = np.where(belief[:, -1] < self.settings.nobody_threshold, belief[:, :-1].argmax(axis=1), UNASSIGNED)
        members = tuple(
            self._build_player(column, posterior[index], int(np.count_nonzero(player == index)))
            for index, column in enumerate(columns)
        )
        player_probabilities = belief[:, :-1] / (belief[:, :-1].sum(axis=1, keepdims=True) + 1e-9)
        confidence = (player_probabilities @ posterior)[np.arange(len(player)), columns[player]]
        return Assignment(player, np.minimum(confidence, 1), members), belief, sigmoid(onset_logits)

    def _build_player(self, column: int, posterior: np.ndarray, note_count: int) -> Player:
        """Create the player of ``classes[column]``, with the runner-up in `posterior` as its alternative."""
        instrument = self.classes[column]
        player = Player(instrument.name, instrument.family, float(posterior[column]), note_count)
        runner_up = int(np.argmax(posterior * (np.arange(len(posterior)) != column)))
        if runner_up != column and posterior[runner_up] > _ALTERNATIVE_THRESHOLD:
            alternative = self.classes[runner_up].name
            return replace(player, alternative=alternative, alternative_confidence=float(posterior[runner_up]))
        return player
