"""Viterbi decoding with additive costs."""

from collections.abc import Iterable

import numpy as np


def decode_viterbi(state_costs: Iterable[np.ndarray], transition_costs: Iterable[np.ndarray]) -> list[int]:
    """Find the state sequence of minimum total cost.

    Parameters
    ----------
    state_costs
        For each of one or more steps, the cost of each state, shape (states,). The state count may vary by step.
    transition_costs
        For each pair of consecutive steps, a matrix of shape (previous states, next states). Extra ones are ignored.

    Returns
    -------
    list of int
        The state index at each step.
    """
    steps = iter(state_costs)
    totals = next(steps)
    backpointers = []
    for costs, transitions in zip(steps, transition_costs, strict=False):
        candidates = totals[:, None] + transitions
        backpointers.append(candidates.argmin(axis=0))
        totals = candidates.min(axis=0) + costs
    states = [int(totals.argmin())]
    for row in reversed(backpointers):
        states.append(int(row[states[-1]]))
    return states[::-1]
