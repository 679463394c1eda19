"""Annotated melodic lines. A line has shape (notes, 3): the onset in s, the offset in s and the MIDI number."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

_CHORD_SPREAD_S = 0.05
_MAX_OVERLAP_S = 0.15
_MAX_GAP_S = 0.5  # a pianist's pedal may hold a note for this long after its key is released
_TICKS_PER_S = 960
_MATCH_LINE = re.compile(r"snote\(.*,(-?[\d.]+),-?[\d.]+,\[v(\d)[^\]]*\]\)-note\(\w+,(\d+),(\d+),(\d+)")


def extract_top_line(notes: np.ndarray) -> np.ndarray:
    """Return the highest note of each chord in `notes`, shape (notes, 3), unless a higher note is still held."""
    notes = notes[notes[:, 0].argsort(kind="stable")]
    chord = (np.diff(notes[:, 0], prepend=-np.inf) > _CHORD_SPREAD_S).cumsum()
    line: list[list[float]] = []
    for onset_s, offset_s, midi in notes[np.lexsort((-notes[:, 2], chord))][np.diff(chord, prepend=0) > 0]:
        if line:
            if midi < line[-1][2] and min((onset_s + offset_s) / 2, onset_s + _MAX_OVERLAP_S) < line[-1][1]:
                continue
            line[-1][1] = min(line[-1][1], onset_s)
        line.append([onset_s, offset_s, midi])
    return np.array(line).reshape(-1, 3)


def read_lead_line(path: Path) -> np.ndarray:
    """Read a CSV file of notes, and return the top line of the instruments other than the piano, if there are any."""
    notes = pd.read_csv(path)
    if "instrument" in notes and (notes["instrument"] != "piano").any():
        notes = notes[notes["instrument"] != "piano"]
    return extract_top_line(notes[["onset_s", "offset_s", "midi"]].to_numpy(float))


def read_first_voice(path: Path, first_onset_s: float) -> np.ndarray:
    """Read the top notes of voice 1 from a match file of Vienna 4x22, whose first note sounds at `first_onset_s`."""
    beat, voice, midi, onset, offset = np.array(_MATCH_LINE.findall(path.read_text(encoding="utf-8")), float).T
    notes = np.column_stack([(np.column_stack([onset, offset]) - onset.min()) / _TICKS_PER_S + first_onset_s, midi])
    order = np.lexsort((-midi, beat))
    order = order[voice[order] == 1]
    line = notes[order[np.diff(beat[order], prepend=-np.inf) > 0]]
    line = line[line[:, 0].argsort()]
    line[:-1, 1] = np.minimum(line[1:, 0], line[:-1, 1] + _MAX_GAP_S)
    return line
