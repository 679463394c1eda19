from collections import Counter

from benchmarks.score_readers import compare_midi, compare_musicxml
from mirkdd.resources import DATA_DIRECTORY


def test_demo_score_equals_music21_reading():
    counts = Counter()
    assert compare_musicxml(DATA_DIRECTORY / "demo.musicxml", None, counts) == []
    assert (counts["notes"], counts["part bars with equal notes"]) == (53, 16)


def test_real_midi_scores_equal_mido_reading(corpus):
    counts = Counter()
    paths = sorted(corpus.glob("ensembles/*/score.mid"))
    assert [difference for path in paths for difference in compare_midi(path, counts)] == []
    assert counts["MIDI files with equal note events"] == len(paths) > 0
