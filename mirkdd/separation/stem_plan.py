"""Decide which stems a separation writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mirkdd.instruments import RESIDUAL
from mirkdd.notes import Player
from mirkdd.players import resolve_selection


@dataclass(frozen=True)
class StemPlan:
    """Which sources the engine renders, and how they are summed into stems."""

    sources: tuple[str, ...]
    """For each player, the name of the source that contains it: the player's name or the instrument's."""
    stems: dict[str, list[str]]
    """For each stem to write, the sources that it sums. The last stem has all remaining sources."""


def plan_stems(lineup: Sequence[Player], selection: Iterable[str], *, without: bool, per_player: bool) -> StemPlan:
    """Plan one stem for each selected instrument or player, and one for the remainder.

    Parameters
    ----------
    lineup
        The named players.
    selection
        Names of instruments or players. If it is empty, all are selected.
    without
        Whether the remainder is named ``without_<names>`` instead of ``residual``.
    per_player
        Whether each player of an instrument is a separate source.

    Raises
    ------
    InputError
        If a name matches no player, or is ambiguous.
    """
    names = resolve_selection(selection, lineup)
    split_instruments = {player.instrument for player in lineup if per_player or player.name in names}
    sources = tuple(player.name if player.instrument in split_instruments else player.instrument for player in lineup)
    selected_sources = [
        source
        for name in names
        for source, player in zip(sources, lineup, strict=True)
        if name in (player.name, player.instrument)
    ]
    stems = {source: [source] for source in selected_sources or sources}
    remainder_name = "_".join(("without", *names)) if without else RESIDUAL
    return StemPlan(
        sources,
        stems | {remainder_name: [source for source in dict.fromkeys((*sources, RESIDUAL)) if source not in stems]},
    )
