"""Note tracking for a solo piano: a second pass by a copy of the multi-pitch network that is fine-tuned on pianos.

In its output, a note starts with a hammer stroke and ends when its key, or the pedal, is released.
"""

from dataclasses import replace
from functools import partial

from mirkdd.engine.dsp.passages import Passages
from mirkdd.engine.multipitch.proposals import estimate_cells
from mirkdd.engine.multipitch.salience import Cells, find_cells
from mirkdd.engine.multipitch.tracks import Tracks, segment_notes

_ONSET_THRESHOLD = 0.5
_FIRST_PASS_WEIGHT = 0.25  # in the onset activation; blending helps because the two networks make different errors


def track_piano_notes(passages: Passages, first_pass: Cells) -> Tracks:
    """Return the notes, sorted by onset, that the piano network detects around the active cells of `first_pass`."""
    cells = estimate_cells(passages, detector=partial(find_cells, network="piano", first_pass=first_pass))
    index = first_pass.keys.searchsorted(cells.keys).clip(max=len(first_pass.keys) - 1)
    is_in_first_pass = first_pass.keys[index] == cells.keys
    onset_difference = (first_pass.onset_activation[index] - cells.onset_activation) * is_in_first_pass
    cells = replace(cells, onset_activation=cells.onset_activation + _FIRST_PASS_WEIGHT * onset_difference)
    return segment_notes(cells, _ONSET_THRESHOLD, is_struck=True)
