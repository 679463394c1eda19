"""The bars and beats of a performance as table rows, each with its tempo."""

from collections import Counter

import numpy as np

from mirkdd.rhythm import Rhythm


def build_bar_rows(rhythm: Rhythm) -> list[dict]:
    """Build the rows of the store's table ``bars``.

    Returns
    -------
    list of dict
        For each played bar: ``bar``, ``pass``, ``start_s``, ``end_s``, ``tempo_bpm``, ``metre``, ``key`` and
        ``tonic``, a pitch class with C as 0. The tempo covers only the part of the bar between the first and the last
        anchor of `rhythm`, and is None if that is empty.
    """
    bar_lines_s = rhythm.seconds(rhythm.bar_lines).clip(0).round(3).tolist()
    tempos = _compute_tempos(rhythm, rhythm.bar_lines.clip(*rhythm.anchors_quarters[[0, -1]]))
    return [
        {"bar": bar.number, "pass": pass_number, "start_s": start_s, "end_s": end_s, "tempo_bpm": tempo}
        | {"metre": str(bar.metre), "key": str(bar.key), "tonic": 7 * (bar.key.fifths + 3 * bar.key.minor) % 12}
        for bar, pass_number, start_s, end_s, tempo in zip(
            rhythm.bars, _number_passes(rhythm), bar_lines_s[:-1], bar_lines_s[1:], tempos, strict=True
        )
    ]


def build_beat_rows(rhythm: Rhythm) -> list[dict]:
    """Build the rows of the store's table ``beats``.

    Returns
    -------
    list of dict
        For each beat: ``time_s``, ``bar``, ``beat``, ``pass`` and ``tempo_bpm``, which is None for the last beat.
    """
    quarters, pass_numbers = rhythm.quarters([beat.time_s for beat in rhythm.beats]), _number_passes(rhythm)
    tempos = _compute_tempos(rhythm, np.append(quarters, quarters[-1:]))
    return [
        beat._asdict() | {"time_s": round(beat.time_s, 3), "pass": pass_numbers[bar_index], "tempo_bpm": tempo}
        for beat, bar_index, tempo in zip(rhythm.beats, rhythm.find_bar_indices(quarters), tempos, strict=True)
    ]


def _compute_tempos(rhythm: Rhythm, quarters: np.ndarray) -> list[float | None]:
    """Return the beats per minute between consecutive score positions, or None where they coincide."""
    spans = zip(
        rhythm.find_bar_indices(quarters[:-1]), np.diff(quarters), np.diff(rhythm.seconds(quarters)), strict=True
    )
    return [
        round(float(60 * length / rhythm.bars[index].metre.beat_quarters / length_s), 2) if length > 1e-6 else None
        for index, length, length_s in spans
    ]


def _number_passes(rhythm: Rhythm) -> list[int]:
    """Return which occurrence of its bar number each bar is, from 1."""
    counts: Counter[int] = Counter()
    pass_numbers = []
    for bar in rhythm.bars:
        counts[bar.number] += 1
        pass_numbers.append(counts[bar.number])
    return pass_numbers
