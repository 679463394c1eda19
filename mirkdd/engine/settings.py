"""The settings of the engine that an experiment may vary."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """The configuration of `transcribe`, which also applies to the rendering of its result.

    The commands use the defaults. The field names and values feed `engine_hash`. Constants that define a network's
    features or a stored vector are not here, since they cannot change without retraining.
    """

    subtract: bool = True
    """Whether the subtraction loop runs in rounds. If False, it encodes all notes at once and subtracts nothing."""
    min_presence: float = 0.12
    """A proposed note whose presence is at most this, after louder notes are subtracted, stays in the residual."""
    dynamic_range_db: float = 70.0
    """A proposed note whose level is at least this far below the loudest note's stays in the residual."""
    nobody_threshold: float = 0.5
    """A proposed note stays in the residual if the probability that no player plays it is at least this."""
    onset_threshold: float = 0.45
    """A proposed note whose onset probability is at most this continues its player's previous note of that pitch."""
    retrack: bool = True
    """Whether the notes of a single singer, and of a solo piano, are tracked again by specialised networks."""
    player_cost: float = 0.75
    """The log odds against each additional player. Real recordings mislead the networks more than training scenes."""
    prior_weight: float = 0.3
    """The exponent of the prior over line-ups; with 0, only the audio counts."""
    register_weight: float = 1.5
    """The exponent of the odds from an instrument's usual register, when notes are assigned to players."""
    hear_lines: bool = True
    """Whether the line of each wind and string player is tracked again in a last round."""
    sinusoid_iterations: int = 8
    """The number of conjugate-gradient steps that fit the sinusoidal model; with 0, the stems come from masks alone."""


DEFAULT_SETTINGS = Settings()
