"""Writing an SFZ instrument from measured samples, with only SFZ 1 opcodes, which every player supports."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

_LAYER_STEP_DB = 3.0
"""Samples of one pitch whose `Region.intensity_db` differ by less than this form a round robin in one layer."""
_MAX_LAYER_COUNT = 16
_KEY_EXTENSION = 12
"""The number of keys that are mapped below the lowest sample and above the highest."""
PEAK_AMPLITUDE = 0.5
"""The peak amplitude of every written sample, which leaves headroom for chords."""

_BRIGHTNESS_DB_PER_OCTAVE = 6
_LEVEL_WINDOW_S = 0.2
_MAX_ROUND_ROBIN_LENGTH = 100  # the format's limit
_RELEASE_S = 0.3


@dataclass(frozen=True)
class Region:
    """A written sample, and the measurements that determine its keys, velocities and volume."""

    path: Path
    """Relative to the SFZ file, and made of letters, digits and underscores."""
    midi: int
    cents: float
    """The deviation from equal temperament; positive is sharp."""
    level_db: float
    """The RMS level of the loudest window of the original."""
    gain_db: float
    """The gain that normalised the sample to `PEAK_AMPLITUDE`."""
    centroid_hz: float

    @property
    def intensity_db(self) -> float:
        """The estimated playing intensity. It includes brightness, so that it works for normalised libraries too."""
        return self.level_db + _BRIGHTNESS_DB_PER_OCTAVE * math.log2(max(self.centroid_hz, 1))


def measure_max_level_db(samples: np.ndarray, rate: int) -> float:
    """Return the RMS level in dB of the loudest 200 ms of `samples`, shape (frames, channels).

    Unlike the overall level, it does not depend on how long a note decays.
    """
    size = round(_LEVEL_WINDOW_S * rate)
    power = np.mean([np.square(channel - channel.mean()) for channel in samples.T], axis=0)
    energy = np.cumsum(np.pad(power, size), dtype=float)
    return float(10 * np.log10((energy[size:] - energy[:-size]).max() / size + 1e-20))


def format_sfz(regions: Sequence[Region]) -> str:
    """Return an SFZ instrument in which each key plays its nearest sample, in tune and at equal level."""
    ordered = sorted(regions, key=lambda region: (region.midi, region.intensity_db))
    by_pitch = {midi: list(group) for midi, group in groupby(ordered, lambda region: region.midi)}
    pitches = list(by_pitch)
    midpoints = [(below + above + 1) // 2 for below, above in pairwise(pitches)]  # a tie goes to the sample above
    edges = [max(pitches[0] - _KEY_EXTENSION, 0), *midpoints, min(pitches[-1] + _KEY_EXTENSION, 127) + 1]
    # Levels are equalised, so velocity alone sets the loudness. The format allows 6 dB of gain at most.
    target_db = float(np.median([region.level_db + region.gain_db for region in regions]))
    lines = ["// Written by mirkdd", f"<global> ampeg_release={_RELEASE_S}"]
    for midi, (start_key, stop_key) in zip(pitches, pairwise(edges), strict=True):
        layers = _split_layers(by_pitch[midi])
        velocities = np.linspace(1, 128, len(layers) + 1).round().astype(int)
        for layer, (start_velocity, stop_velocity) in zip(layers, pairwise(velocities), strict=True):
            keys = f"lokey={start_key} hikey={stop_key - 1} pitch_keycenter={midi}"
            lines += [
                "",
                f"<group> {keys} lovel={start_velocity} hivel={stop_velocity - 1}",
                *_format_regions(layer, target_db),
            ]
    return "\n".join(lines) + "\n"


def _split_layers(regions: list[Region]) -> list[list[Region]]:
    """Split `regions`, which are sorted by intensity, into velocity layers."""
    step_db = max(_LAYER_STEP_DB, (regions[-1].intensity_db - regions[0].intensity_db) / (_MAX_LAYER_COUNT - 1))
    layers = [[regions[0]]]
    for region in regions[1:]:
        if region.intensity_db - layers[-1][0].intensity_db >= step_db:
            layers.append([])
        layers[-1].append(region)
    return layers


def _format_regions(layer: list[Region], target_db: float) -> Iterator[str]:
    """Yield the ``<region>`` lines of one layer, as a round robin if there are several."""
    layer = layer[:_MAX_ROUND_ROBIN_LENGTH]
    for position, region in enumerate(layer, 1):
        volume_db = min(target_db - region.level_db - region.gain_db, 6)
        sequence = f" seq_length={len(layer)} seq_position={position}" if len(layer) > 1 else ""
        yield f"<region> tune={-round(region.cents)} volume={volume_db:.1f}{sequence} sample={region.path.as_posix()}"
