"""Templates: the levels in dB of a note's 40 partials at three *stages*, which are times after its onset.

The engine subtracts the template of a stored note. It is stored as one flat row, in stage-major order, in the store's
column ``shape``.
"""

import numpy as np

from mirkdd.engine.dsp.spectrum import FRAME_RATE
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.engine.timbre.partials import HARMONIC_COUNT
from mirkdd.engine.timbre.view import NoteView

STAGE_TIMES_S = np.array([0.04, 0.25, 0.8])
"""The times after the onset at which a template holds the partial levels."""
_FRAME_TIMES_S = np.arange(STAGE_TIMES_S[-1] * FRAME_RATE + 1) / FRAME_RATE
_STAGE_WEIGHTS = np.stack(
    [np.interp(_FRAME_TIMES_S, STAGE_TIMES_S, row) for row in np.eye(3)], axis=1, dtype=np.float32
)


def get_stage_weights(frames_since_onset: np.ndarray) -> np.ndarray:
    """Return the weights, shape (cells, stages), that interpolate a template linearly at `frames_since_onset`."""
    return _STAGE_WEIGHTS.take(frames_since_onset, axis=0, mode="clip")


def measure_templates(view: NoteView) -> np.ndarray:
    """Return the template of each note of `view`, in dB relative to its loudness; shape (notes, stages * harmonics)."""
    weights = get_stage_weights(view.frames_since_onset)
    return np.hstack([view.pool_cells(view.relative_db, view.reliability * weight[:, None]) for weight in weights.T])


def interpolate_templates(templates: np.ndarray, tracks: Tracks, frames_since_onset: np.ndarray) -> np.ndarray:
    """Interpolate each note's template at its cells.

    Parameters
    ----------
    templates
        Shape (notes, stages * harmonics): one template per note of `tracks`.
    frames_since_onset
        Shape (cells,): the number of frames from the note's onset to each cell.

    Returns
    -------
    np.ndarray
        Shape (cells, harmonics), in dB.
    """
    cell_templates = templates.reshape(len(templates), -1, HARMONIC_COUNT)[tracks.note]
    return np.einsum("cs,csh->ch", get_stage_weights(frames_since_onset), cell_templates)
