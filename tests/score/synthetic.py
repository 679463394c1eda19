"""Synthetic scores, performances of them, and the evidence that an ideal detector would give."""

import numpy as np

from mirkdd.engine.multipitch.salience import Cells
from mirkdd.rhythm import Bar, Key, Metre, Rhythm
from mirkdd.score.evidence import Evidence
from mirkdd.score.model import Part, Score, build_note_array

SCALE = np.array([60 + 12 * octave + step for octave in range(-3, 4) for step in (0, 2, 4, 5, 7, 9, 11)])


def generate_trio(bar_count, seed=0, jumps=()) -> Score:
    """Return a random trio in 4/4 and C major, whose parts have disjoint ranges."""
    rng, rows = np.random.default_rng(seed), []
    for part, (lowest_degree, lengths) in enumerate([(27, [0.5, 1]), (19, [1, 2]), (10, [1, 2])]):
        for start in range(0, 4 * bar_count, 2):
            length = rng.choice(lengths)
            degrees = lowest_degree + rng.choice(7, round(2 / length), replace=False)
            rows += [(start + index * length, length, midi, part) for index, midi in enumerate(SCALE[degrees])]
    parts = (Part("Flute", "flute"), Part("Clarinet", "clarinet"), Part("Cello", "cello"))
    rhythm = Rhythm(tuple(Bar(index + 1, 4.0, Metre(4, 4), Key()) for index in range(bar_count)))
    return Score("trio", parts, build_note_array(rows), rhythm, jumps)


def perform_score(score: Score, spans=None, *, lead_s=0.5, quarter_s=0.6, fermatas=(), seed=0):
    """Return (onset_s, offset_s, midi, part) of the notes in each span of quarter notes, with rubato.

    `fermatas` are pairs of a beat index and its extra seconds.
    """
    spans = spans or [(0, score.written_rhythm.bar_lines[-1])]
    rng, beat_count = np.random.default_rng(seed), int(sum(stop - start for start, stop in spans)) + 1
    lengths_s = quarter_s * (1 + 0.25 * np.sin(np.arange(beat_count) / 3))
    for beat, extra_s in fermatas:
        lengths_s[beat] += extra_s
    beats_s, played, elapsed_quarters = lead_s + np.append(0, lengths_s.cumsum()), [], 0
    for span_start, span_stop in spans:
        is_in_span = (score.notes["start"] >= span_start) & (score.notes["start"] < span_stop)
        for start, length, midi, part, *_ in score.notes[is_in_span]:
            positions = np.array([start, start + length]) - span_start + elapsed_quarters
            onset_s, offset_s = np.interp(positions, range(beat_count + 1), beats_s)
            played.append((max(onset_s + rng.uniform(-0.03, 0.03), 0), offset_s - 0.03, int(midi), int(part)))
        elapsed_quarters += span_stop - span_start
    return sorted(played)


def simulate_evidence(played, tail_s=1.0):
    """Return noise-free evidence for (onset_s, offset_s, midi, part) tuples, followed by `tail_s` of silence."""
    frame_count = round((max(offset_s for _, offset_s, *_ in played) + tail_s) * 50)
    activation, onset_activation = np.zeros((2, 128, frame_count), np.float32)
    for onset_s, offset_s, midi, _ in played:
        activation[midi, round(onset_s * 50) : round(offset_s * 50)] = 0.9
        onset_frames = np.arange(max(round(onset_s * 50) - 2, 0), round(onset_s * 50) + 3)
        onset_activation[midi, onset_frames] = 0.85 * np.exp(-0.5 * (onset_frames - onset_s * 50) ** 2)
    midi, frame = np.nonzero(activation + onset_activation)
    cells = Cells(midi, frame, np.zeros(len(midi)), activation[midi, frame], onset_activation[midi, frame])
    return Evidence(cells, frame_count)


def assert_notes_match(alignment, played):
    """Assert that `alignment` has exactly the `played` notes, with onsets within 30 ms."""
    actual, expected = (
        np.array(sorted((part, midi, onset_s) for onset_s, _, midi, part, *_ in notes))
        for notes in (alignment.notes, played)
    )
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, atol=0.03)
