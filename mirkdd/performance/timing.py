"""Measure how early or late notes start, relative to the beat and to the other players."""

from collections.abc import Sequence

import numpy as np

from mirkdd.rhythm import Rhythm, interpolate_linearly

_SIMPLE_COSTS_S = {1: 0.0, 2: 0.01, 4: 0.025, 3: 0.04}
_COMPOUND_COSTS_S = {1: 0.0, 3: 0.01, 6: 0.025, 2: 0.04}
"""By the number of subdivisions: how much closer to an onset a subdivision must be than the beat itself."""
_MAX_ASYNCHRONY_S = 0.1
"""Onsets of two players that are further apart than this are not meant to coincide."""
_CHORD_SPREAD_S = 0.05
"""Onsets of one player that are closer than this form a chord."""


def measure_lead_over_beat(onsets_s: np.ndarray, rhythm: Rhythm, quarters: Sequence[float] | None = None) -> np.ndarray:
    """Measure by how many seconds each onset precedes its nominal position in an evenly divided beat.

    Parameters
    ----------
    onsets_s
        Shape (notes,).
    rhythm
        Provides the beats.
    quarters
        The written score position of each onset. Without it, the nearest simple subdivision of the beat is used.

    Returns
    -------
    np.ndarray
        Shape (notes,), negative for a late onset. All NaN if there are fewer than two beats.
    """
    beats_s = np.array([beat.time_s for beat in rhythm.beats])
    if len(beats_s) < 2:
        return np.full(len(onsets_s), np.nan)
    if quarters is not None:
        return interpolate_linearly(quarters, rhythm.quarters(beats_s), beats_s) - onsets_s
    beat_index = np.searchsorted(beats_s[1:-1], onsets_s, side="right")
    elapsed_s, beat_length_s = onsets_s - beats_s[beat_index], np.diff(beats_s)[beat_index]

    def measure_subdivision_lead(costs_s: dict[int, float]) -> np.ndarray:
        step_s = beat_length_s[:, None] / list(costs_s)
        leads_s = np.rint(elapsed_s[:, None] / step_s) * step_s - elapsed_s[:, None]
        best_subdivision = (np.abs(leads_s) + list(costs_s.values())).argmin(axis=1)
        return leads_s[np.arange(len(onsets_s)), best_subdivision]

    bar_index = rhythm.find_bar_indices(rhythm.quarters(onsets_s))
    is_compound = np.array([bar.metre.is_compound for bar in rhythm.bars])[bar_index]
    return np.where(is_compound, measure_subdivision_lead(_COMPOUND_COSTS_S), measure_subdivision_lead(_SIMPLE_COSTS_S))


def measure_lead_over_players(onsets_s: np.ndarray, player_index: np.ndarray) -> np.ndarray:
    """Measure by how many seconds each onset precedes the mean of the other players' matching onsets.

    Two onsets match if each is the other's nearest neighbour, so a long note matches only one note of a fast run.

    Parameters
    ----------
    onsets_s, player_index
        Shape (notes,).

    Returns
    -------
    np.ndarray
        Shape (notes,), NaN for an onset without a match.
    """
    sorted_onsets_s = {player: np.sort(onsets_s[player_index == player]) for player in set(player_index.tolist())}
    lead_sums_s, match_counts = np.zeros((2, len(onsets_s)))
    for player, player_onsets_s in sorted_onsets_s.items():
        (indices,) = np.nonzero(player_index == player)
        for other_player in sorted_onsets_s.keys() - {player}:
            nearest_s = _find_nearest(sorted_onsets_s[other_player], onsets_s[indices])
            leads_s = nearest_s - onsets_s[indices]
            is_mutual = np.abs(_find_nearest(player_onsets_s, nearest_s) - onsets_s[indices]) < _CHORD_SPREAD_S
            is_match = is_mutual & (np.abs(leads_s) < _MAX_ASYNCHRONY_S + 1e-6)
            lead_sums_s[indices] += leads_s * is_match
            match_counts[indices] += is_match
    return lead_sums_s / np.where(match_counts > 0, match_counts, np.nan)


def _find_nearest(sorted_values: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return sorted_values[np.searchsorted((sorted_values[:-1] + sorted_values[1:]) / 2, queries)]
