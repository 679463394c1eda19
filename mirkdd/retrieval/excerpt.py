"""An audio query."""

import math
from pathlib import Path

import numpy as np

from mirkdd import audio
from mirkdd.engine import Passages, estimate_cells
from mirkdd.errors import InputError
from mirkdd.retrieval import MAX_QUERY_S
from mirkdd.retrieval.events import detect_events

_MIN_QUERY_S = 2


def read_excerpt(
    source: str | Path | np.ndarray, rate: int | None, start_s: float, end_s: float | None
) -> tuple[np.ndarray, float]:
    """Return the events of an excerpt and their duration in seconds. Silence at either end is cut off.

    The arguments are those of `audio.load`. An excerpt without pitched sound has no events.

    Raises
    ------
    InputError
        If the excerpt is too short or too long.
    AudioError
        If it cannot be read, or is silent.
    """
    end_s = min(math.inf if end_s is None else end_s, start_s + MAX_QUERY_S + 1)
    recording = audio.load(source, rate, start_s=start_s, end_s=end_s)
    if recording.duration_s > MAX_QUERY_S:
        raise InputError(
            f"{recording.name}: an excerpt must be at most {MAX_QUERY_S} s long; choose one with --start and --end, "
            "or compare whole recordings with `mirkdd discover versions`"
        )
    if recording.duration_s < _MIN_QUERY_S:
        raise InputError(
            f"{recording.name}: an excerpt must be at least {_MIN_QUERY_S} s long, got {recording.duration_s:.2f} s; "
            "to find single sounds, use `mirkdd similar`"
        )
    audio.require_sound(recording)
    passages = Passages(recording)
    events = detect_events(passages, estimate_cells(passages))
    if len(events):
        events["onset_s"] -= events["onset_s"][0]
    return events, float((events["onset_s"] + events["duration_s"]).max(initial=_MIN_QUERY_S))
