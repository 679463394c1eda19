"""Notes and players: the records that the engine, the file formats and the store exchange."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class KnownNote:
    """A note that the user provides. Its times are in seconds, and `midi` is its sounding pitch (C4 = 60)."""

    onset_s: float
    offset_s: float
    midi: int
    instrument: str
    part: str | None = None
    """The name of its part, such as ``Violin II``. Notes of different parts belong to different players."""
    player: int | None = field(default=None, kw_only=True)
    """The index of its player in the line-up. `engine.transcribe` reads it only if `lineup` is provided."""
    id: int | None = field(default=None, kw_only=True)
    """The `Note.id` of the resulting note. By default, that is the index of this note among the provided notes."""


@dataclass(frozen=True)
class LoopStep:
    """What the subtraction loop classified and retrieved for a note in its round, before players were assigned.

    For a note that was merged from several fragments, this is the step of the longest fragment.
    """

    instrument: str
    """The classifier's most probable instrument."""
    probabilities: Mapping[str, float]
    """The classifier's output for the note's partials, after the subtractions of earlier rounds."""
    match_id: int
    """The id of the stored sound that was retrieved for `instrument`."""
    match_instrument: str
    match_midi: int
    subtracted: bool
    """Whether the match's template was subtracted. A note of low presence is not, but may still be in the result."""


@dataclass(frozen=True)
class Note:
    """A note that the engine separated from a recording. Its times are in seconds, and `midi` is its pitch."""

    onset_s: float
    offset_s: float
    midi: int
    instrument: str
    family: str
    confidence: float
    """The probability of `instrument`, conditional on the player's other notes.

    For a note that was detected in another note's partials, it is multiplied by the probability that the note exists.
    """
    f0_hz: float
    """The mean fundamental frequency. For a stiff string, such as a piano's, it is that of the first partial."""
    level_db: float
    """The RMS level, relative to full scale."""
    player: int
    """An index into the line-up."""
    round: int
    """The round of the subtraction loop that processed the note, counted from 1."""
    probabilities: Mapping[str, float]
    """The classifier's probability of each instrument for this note, before the line-up was estimated."""
    match_id: int | None
    """The id of the closest stored sound for the final `instrument`, among those used to render the note's stem."""
    match_instrument: str | None
    match_midi: int | None
    exact: bool = False
    """Whether the recording contains that stored sound itself, so that its waveform was subtracted."""
    loop: LoopStep | None = None
    """What the subtraction loop classified and retrieved in the note's `round`."""
    id: int = field(default=0, kw_only=True)
    """Identifies the note within its result: the `KnownNote.id` of a provided note, else its index by onset."""


@dataclass(frozen=True)
class Player:
    """One member of the line-up."""

    instrument: str
    family: str
    confidence: float
    """The probability of `instrument`, from all the player's notes together; 1 if the user specified it."""
    notes: int
    """The number of the player's notes."""
    alternative: str | None = None
    """The second most probable instrument, if its probability is significant."""
    alternative_confidence: float = 0.0
    part: str | None = None
    """The name of the player's part, if the provided notes have one."""
    name: str = ""
    """The player's name in stems and options, such as ``violin_2`` or ``viola``. It is set by `separate`."""
