"""Write JAMS, the JSON format for music annotations (Humphrey et al., 2014).

The file is plain JSON with few fields, so it is written directly, and users need neither `jams` nor its dependency
pandas. The tests validate it with `jams`.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from mirkdd.notes import Note, Player
from mirkdd.performance import Contour
from mirkdd.rhythm import Rhythm
from mirkdd.version import __version__

_JAMS_VERSION = "0.3.5"

type Json = dict[str, Any]


def write_jams(
    path: Path,
    notes: Sequence[Note],
    lineup: Sequence[Player],
    contours: Sequence[Contour],
    rhythm: Rhythm,
    *,
    title: str,
    start_s: float,
    duration_s: float,
    tuning_hz: float,
) -> None:
    """Write each player's notes and pitch contours, followed by the beats and the keys.

    Parameters
    ----------
    notes, lineup
        `Note.player` indexes `lineup`.
    contours
        One for each note.
    start_s, duration_s
        The annotated range of the recording.
    tuning_hz
        The frequency of A4.
    """
    end_s = start_s + duration_s
    common = {
        "annotation_metadata": {"annotation_tools": f"mirkdd {__version__}", "data_source": "program"},
        "time": start_s,
        "duration": duration_s,
    }
    annotations = (
        *_build_player_annotations(notes, lineup, contours),
        *_build_rhythm_annotations(rhythm, start_s, end_s),
    )
    document = {
        "file_metadata": {"title": title, "duration": end_s, "jams_version": _JAMS_VERSION},
        "annotations": [annotation | common for annotation in annotations],
        "sandbox": {"tuning_hz": tuning_hz},
    }
    path.write_text(json.dumps(document) + "\n", encoding="utf-8")


def _build_player_annotations(
    notes: Sequence[Note], lineup: Sequence[Player], contours: Sequence[Contour]
) -> Iterator[Json]:
    for index, player in enumerate(lineup):
        sandbox = {"player": player.name, "instrument": player.instrument, "part": player.part}
        data = [
            _build_observation(note.onset_s, note.offset_s, note.midi, round(note.confidence, 3))
            for note in notes
            if note.player == index
        ]
        yield {"namespace": "note_midi", "data": data, "sandbox": sandbox}
        player_contours = [contour for note, contour in zip(notes, contours, strict=True) if note.player == index]
        yield {"namespace": "pitch_contour", "data": _build_contour_columns(player_contours), "sandbox": sandbox}


def _build_contour_columns(contours: Sequence[Contour]) -> Json:
    """Return the frames as columns, as JAMS stores dense annotations. A frame's ``index`` is that of its note."""
    times_s = [round(time_s, 3) for contour in contours for time_s in contour.time_s.tolist()]
    values = [
        {"index": index, "frequency": round(f0_hz, 2), "voiced": True}
        for index, contour in enumerate(contours)
        for f0_hz in contour.f0_hz.tolist()
    ]
    return {"time": times_s, "duration": [0] * len(values), "value": values, "confidence": [None] * len(values)}


def _build_rhythm_annotations(rhythm: Rhythm, start_s: float, end_s: float) -> Iterator[Json]:
    if not rhythm.beats:
        return
    bars = [rhythm.bars[index] for index in rhythm.find_bar_indices(rhythm.quarters([b.time_s for b in rhythm.beats]))]
    yield {"namespace": "beat", "data": [_build_observation(b.time_s, b.time_s, b.beat) for b in rhythm.beats]}

    positions = []
    for beat, bar in zip(rhythm.beats, bars, strict=True):
        # JAMS counts in the units of the signature, so the second beat of 6/8 is at position 4.
        units_per_beat = 3 if bar.metre.is_compound else 1
        value = {"position": 1 + (beat.beat - 1) * units_per_beat, "measure": beat.bar}
        value |= {"num_beats": bar.metre.numerator, "beat_units": bar.metre.denominator}
        positions.append(_build_observation(beat.time_s, beat.time_s, value))
    yield {"namespace": "beat_position", "data": positions}

    changes = [next(run) for _, run in groupby(zip(rhythm.beats, bars, strict=True), lambda pair: pair[1].key)]
    edges_s = [start_s, *(beat.time_s for beat, _ in changes[1:])]
    edges_s.append(max(end_s, edges_s[-1]))
    names = [str(bar.key).replace(" ", ":") for _, bar in changes]
    yield {
        "namespace": "key_mode",
        "data": list(map(_build_observation, edges_s[:-1], edges_s[1:], names, strict=True)),
    }


def _build_observation(start_s: float, end_s: float, value: object, confidence: float | None = None) -> Json:
    time_s = round(start_s, 3)
    return {"time": time_s, "duration": round(round(end_s, 3) - time_s, 3), "value": value, "confidence": confidence}
