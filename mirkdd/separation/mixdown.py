"""Sum the engine's rendered sources into stems, and measure their energy, in one pass over the blocks."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

import numpy as np

from mirkdd.audio import Blocks
from mirkdd.instruments import RESIDUAL


class EnergyMeter:
    """Accumulates the energy of each source that passes through `measure`, and keeps the loudest residual block."""

    def __init__(self) -> None:
        self.loudest_residual_block: tuple[int, np.ndarray] | None = None
        """The index of its first frame, and its samples of shape (frames, channels)."""
        self._energies: dict[str, float] = defaultdict(float)
        self._mixture_energy = 0.0

    def measure(self, blocks: Blocks) -> Blocks:
        """Yield `blocks` unchanged while accumulating their energy."""
        position, max_energy = 0, 0.0
        for block in blocks:
            energies = {name: _compute_energy(samples) for name, samples in block.items()}
            for name, energy in energies.items():
                self._energies[name] += energy
            self._mixture_energy += _compute_energy(_sum_arrays(list(block.values())))
            if energies[RESIDUAL] > max_energy:
                max_energy, self.loudest_residual_block = energies[RESIDUAL], (position, block[RESIDUAL].copy())
            position += len(block[RESIDUAL])
            yield block

    def consume(self, blocks: Blocks) -> None:
        """Measure `blocks` and discard them."""
        deque(self.measure(blocks), maxlen=0)

    @property
    def unexplained_fraction(self) -> float | None:
        """The residual's energy over the input's: 0 for silence, None before any block."""
        return min(self._energies[RESIDUAL] / (self._mixture_energy or 1), 1.0) if self._energies else None

    @property
    def energy_fractions(self) -> dict[str, float]:
        """Each source's fraction of the input's energy.

        The sources are correlated, so their energies do not sum to the input's. The explained fraction is therefore
        divided in proportion to them.
        """
        source_energies = {name: energy for name, energy in self._energies.items() if name != RESIDUAL}
        scale = (1 - (self.unexplained_fraction or 0)) / (sum(source_energies.values()) or 1)
        return {name: energy * scale for name, energy in source_energies.items()}


def mix_stems(blocks: Blocks, sources_by_stem: Mapping[str, Sequence[str]]) -> Blocks:
    """Yield blocks of stems, each the sum of its sources in `blocks`."""
    for block in blocks:
        yield {stem: _sum_arrays([block[source] for source in sources]) for stem, sources in sources_by_stem.items()}


def mix_in_attenuated_stems(blocks: Blocks, down_db: float) -> Blocks:
    """Yield `blocks` with all other stems added to the last one, attenuated by `down_db` decibels."""
    gain = np.float32(10 ** (-abs(down_db) / 20))
    for block in blocks:
        *others, last = block
        yield {**block, last: sum((gain * block[name] for name in others), block[last])}


def _sum_arrays(arrays: list[np.ndarray]) -> np.ndarray:
    return sum(arrays[1:], arrays[0])


def _compute_energy(samples: np.ndarray) -> float:
    """Return the sum of squares of `samples`, of shape (frames, channels), without each channel's DC offset."""
    channel_sums = np.ones(len(samples), np.float32) @ samples
    return max(float(np.vdot(samples, samples) - channel_sums @ channel_sums / len(samples)), 0.0)
