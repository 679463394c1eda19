"""How sure it is that a score comes from the query's music, and is not the best of many chance resemblances.

The best score of unrelated music is predicted by a linear model, fitted to searches of other pieces. The confidence
is a logistic function of the score, and is 0.5 where about 5 % of those searches exceeded it.
"""

import numpy as np

from mirkdd.retrieval.melody import Melody

_AUDIO_MARGIN = 0.085
_AUDIO_SLOPE = 27
_MELODY_MARGIN = 1.05  # in units of the spread of chance scores
_MELODY_SLOPE = 1.25
_MELODY_OFFSET = 0.9  # since the better of two layers exceeds its margin by chance more often
_AGREEMENT_WEIGHT = 0.3
_MIN_AGREEING_MARGIN = -2.5
_TEXTURE_CHANCE_WEIGHTS = (5.4, 0.256, -0.86, 1.24, -0.737, -0.081)
_LEAD_CHANCE_WEIGHTS = (7.88, 0.479, -1.27, 1.26, -1.49, -0.411)
_MIN_SCORE_PER_NOTE = 0.4  # decides for long melodies, where the linear model falls too low


def estimate_for_audio(score: np.ndarray, query: np.ndarray, duration_s: float, searched_s: float) -> np.ndarray:
    """Return the confidence of alignment scores, given the query's events and duration and the time searched."""
    chance = 0.197 + 0.0126 * _log_hours(searched_s) + 0.287 / np.sqrt(duration_s)
    chance += 0.0346 * np.log(max(len(query) / duration_s, 1))
    margin = _AUDIO_MARGIN * max(np.sqrt(6 / duration_s), 1)  # chance scores of short queries vary more
    return _apply_logistic(_AUDIO_SLOPE * (score - chance - margin))


def compute_melody_margin(score: np.ndarray, melody: Melody, searched_s: float, *, is_lead: bool) -> np.ndarray:
    """Return how far path scores in one layer lie above those that chance rarely reaches in the time searched."""
    note_count = melody.counts.sum()
    scale, leap_size = np.sqrt(note_count), (np.abs(np.diff(melody.midi)) - 2).clip(0, 4).sum()
    terms = [
        scale,
        scale * _log_hours(searched_s),
        scale * melody.has_rhythm,
        note_count - len(melody),
        note_count,
        leap_size,
    ]
    chance = np.dot(terms, _LEAD_CHANCE_WEIGHTS if is_lead else _TEXTURE_CHANCE_WEIGHTS)
    spread = scale * np.sqrt(max(note_count / 10, 1)) if is_lead else scale
    return (score - max(chance + _MELODY_MARGIN * spread, _MIN_SCORE_PER_NOTE * note_count)) / spread


def combine_margins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the score of passages from their margins in both layers. A margin is -inf where a layer has no path."""
    agreement = (np.minimum(first, second) - _MIN_AGREEING_MARGIN).clip(0)
    return np.maximum(first, second) + _AGREEMENT_WEIGHT * agreement - _MELODY_OFFSET


def estimate_for_melody(score: np.ndarray) -> np.ndarray:
    """Return the confidence of scores from `combine_margins`."""
    return _apply_logistic(_MELODY_SLOPE * score)


def _log_hours(searched_s: float) -> float:
    return np.log(max(searched_s / 3600, 0.01))


def _apply_logistic(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(values / 2)
