"""The prior over line-ups, from ``data/lineups.csv``, which counts the line-ups of the scores used in training.

The prior is a mixture with a uniformly random component. Its odds are therefore bounded, and clear evidence in the
audio overrides them.
"""

import csv
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from mirkdd.resources import DATA_DIRECTORY

type Lineup = tuple[str, ...]
"""The instrument of each player, sorted."""

# The mixture weights among line-ups of one size: random; listed; listed with one player swapped; or with one missing.
_RANDOM_WEIGHT, _LISTED_WEIGHT, _SWAPPED_WEIGHT, _MISSING_WEIGHT = 0.3, 0.4, 0.2, 0.1
_COMMON_INSTRUMENT_COUNT = 18  # from which a random player is drawn


def _omit_each_player(lineup: Lineup) -> Iterator[Lineup]:
    return (lineup[:index] + lineup[index + 1 :] for index in range(len(lineup)))


@cache
def _load_tables() -> tuple[dict[Lineup, float], dict[Lineup, float]]:
    """Return the probability of each listed line-up among those of its size, and of each with one player omitted."""
    with (DATA_DIRECTORY / "lineups.csv").open(newline="", encoding="utf-8") as file:
        weights = {tuple(sorted(row["players"].split())): float(row["pieces"]) ** 0.7 for row in csv.DictReader(file)}
    total_by_size: dict[int, float] = defaultdict(lambda: 2.0)  # a pseudo-count, reserved for unlisted line-ups
    for lineup, weight in weights.items():
        total_by_size[len(lineup)] += weight
    listed = {lineup: weight / total_by_size[len(lineup)] for lineup, weight in weights.items()}
    reduced: dict[Lineup, float] = defaultdict(float)
    for lineup, probability in listed.items():
        for subset in _omit_each_player(lineup):
            reduced[subset] += probability / len(lineup)
    return listed, dict(reduced)


def compute_log_odds(players: Iterable[str]) -> float:
    """Return the log ratio of a line-up's prior probability, among those of its size, to its probability by chance.

    `players` has the instrument name of each player, in any order. The result is 0 for fewer than two players.
    """
    lineup, (listed, reduced) = tuple(sorted(players)), _load_tables()
    if len(lineup) < 2:
        return 0.0
    permutation_count = math.factorial(len(lineup)) / math.prod(map(math.factorial, Counter(lineup).values()))
    swapped = sum(reduced.get(subset, 0) for subset in set(_omit_each_player(lineup))) / _COMMON_INSTRUMENT_COUNT
    probability = (
        _LISTED_WEIGHT * listed.get(lineup, 0) + _SWAPPED_WEIGHT * swapped + _MISSING_WEIGHT * reduced.get(lineup, 0)
    )
    return math.log(_RANDOM_WEIGHT + probability * _COMMON_INSTRUMENT_COUNT ** len(lineup) / permutation_count)
