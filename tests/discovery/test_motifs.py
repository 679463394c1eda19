import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mirkdd
from mirkdd.discovery.motif_mining import mine_motifs
from mirkdd.discovery.motifs import discover_motifs
from mirkdd.discovery.voices import separate_voices
from mirkdd.errors import InputError
from mirkdd.store import open_store
from tests.discovery.synthetic import (
    MAJOR_SCALE,
    THEME_BEATS,
    THEME_MIDI,
    build_line,
    build_notes,
    build_theme,
    store_piece,
)

ENTRIES = [(1, 0, 0), (7, -5, 1), (13, -24, 2), (25, 2, 0)]
"""Start in seconds, transposition and player."""
SCALE = 60 + np.concatenate([MAJOR_SCALE, MAJOR_SCALE + 12, [24], MAJOR_SCALE[::-1] + 12, MAJOR_SCALE[:0:-1]])
FIGURES = {
    "scale": SCALE,
    "repeated_note": [60] * 28,
    "arpeggio": [48, 52, 55, 60, 64, 67, 72, 67, 64, 60, 55, 52] * 2,
    "alberti_bass": [48, 55, 52, 55] * 7,
    "trill": [72, 74] * 14,
}


def build_figuration(figure, count, start_s):
    boundaries_s = 0.15 * np.arange(len(figure) + 1)
    return np.vstack(
        [build_line(np.add(figure, index % 5), start_s + 8 * index + boundaries_s) for index in range(count)]
    )


def get_start_times(motif, notes):
    return [notes.onset_s[occurrence.note_indices[0]] for occurrence in motif.occurrences]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = open_store(tmp_path_factory.mktemp("motifs") / "store", create=True, empty=True)
    store_piece(store, "/music/fugue.wav", np.vstack([build_theme(*entry) for entry in ENTRIES]))
    store_piece(store, "/music/quotation.wav", build_theme(3, 7, 1, beat_s=0.7), has_bars=False)
    return store


def test_separate_voices_follows_two_lines_of_one_player():
    upper, lower = build_theme(0), build_line([48, 50, 52, 47], np.linspace(0, 4.4, 5))
    voices = separate_voices([build_notes(np.vstack([upper, lower]))])
    lines = sorted(voices.midi[voices.voice == voice].tolist() for voice in set(voices.voice))
    assert lines == [[48, 50, 52, 47], THEME_MIDI.tolist()]


@settings(max_examples=10)
@given(transposition=st.integers(-24, 24), beat_s=st.floats(0.15, 1.2))
def test_discover_motifs_matches_across_runs_in_any_key_and_tempo(transposition, beat_s):
    runs = [build_notes(build_theme(0)), build_notes(build_theme(5, transposition, beat_s=beat_s))]
    [motif] = mine_motifs(runs, 10)
    first, second = motif.occurrences
    assert (first.run_index, second.run_index) == (0, 1)
    assert (first.transposition, second.transposition) == (0, transposition)
    assert second.note_indices.tolist() == list(range(len(THEME_MIDI)))


def test_occurrences_include_a_change_of_mode_and_a_missing_note():
    major, incomplete = build_theme(10), np.delete(build_theme(20, 5), 6, axis=0)
    major[major[:, 2] == 75, 2] = 76
    notes = build_notes(np.vstack([build_theme(0), major, incomplete, build_theme(30, -7)]))
    assert get_start_times(mine_motifs([notes], 1)[0], notes) == [0, 10, 20, 30]


def test_same_pitches_in_another_rhythm_are_no_occurrence():
    other_rhythm = build_line(THEME_MIDI, 20 + np.cumsum([0, *[0.9, 0.15] * 6]))
    notes = build_notes(np.vstack([build_theme(0), build_theme(10), other_rhythm]))
    assert get_start_times(mine_motifs([notes], 1)[0], notes) == [0, 10]


@pytest.mark.parametrize("figure", FIGURES)
def test_frequent_figuration_ranks_below_a_theme(figure):
    themes = [build_theme(*entry) for entry in ENTRIES]
    notes = build_notes(np.vstack([*themes, build_figuration(FIGURES[figure], 16, 40)]))
    assert get_start_times(mine_motifs([notes], 3)[0], notes) == [start_s for start_s, *_ in ENTRIES]


def test_doubling_is_listed_but_is_no_recurrence():
    doubled = np.vstack([build_theme(0), build_theme(0, -24, player=1)])
    assert mine_motifs([build_notes(doubled)], 10) == []
    [motif] = mine_motifs([build_notes(np.vstack([doubled, build_theme(10)]))], 10)
    assert len(motif.occurrences) == 3


def test_fragments_of_one_motif_are_not_listed_again():
    second_theme = [build_line(THEME_MIDI[::-1], start_s + 0.3 * THEME_BEATS) for start_s in (100, 110)]
    notes = build_notes(np.vstack([*(build_theme(8 * index, index) for index in range(10)), *second_theme]))
    assert [len(motif.occurrences) for motif in mine_motifs([notes], 10)] == [10, 2]


@pytest.mark.parametrize("note_count", [1, 2, 5, 600])
def test_random_notes_have_no_motif(note_count):
    generator = np.random.default_rng(0)
    boundaries_s = np.cumsum(generator.choice([0.2, 0.4, 0.8], note_count + 1))
    assert mine_motifs([build_notes(build_line(generator.integers(60, 76, note_count), boundaries_s))], 10) == []


def test_rows_name_each_player_and_join_the_notes_view(store):
    motifs = discover_motifs(store)
    assert motifs["motif"].to_pylist() == [1] * 5
    assert motifs["player_name"].to_pylist() == ["violin", "viola", "cello", "violin", "viola"]
    assert motifs["start_s"].to_pylist() == [1, 7, 13, 25, 3]
    row = motifs.to_pylist()[2]
    notes = mirkdd.sql(
        "SELECT midi FROM notes WHERE run_id = ? AND step IN ? ORDER BY onset_s",
        store,
        parameters=[row["run_id"], row["steps"]],
    )
    assert notes["midi"].to_pylist() == (THEME_MIDI - 24).tolist()
    assert row["pitches"].startswith("C3 G3 D#3 C3 B2")


def test_where_selects_players(store):
    motifs = discover_motifs(store, where="instrument = 'viola'")
    assert motifs["path"].to_pylist() == ["/music/fugue.wav", "/music/quotation.wav"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": 0}, "must be at least 1, got 0"),
        ({"where": "instrument = 'tuba'"}, "no separated recording in .* meets the condition"),
        ({"where": "run_id"}, "neither true nor false"),
    ],
)
def test_invalid_options_raise(store, options, message):
    with pytest.raises(InputError, match=message):
        discover_motifs(store, **options)


def test_store_without_recordings_raises(tmp_path):
    with pytest.raises(InputError, match="has no separated recordings"):
        discover_motifs(open_store(tmp_path / "store", create=True, empty=True))


def test_command_prints_occurrences_or_a_remark(store, cli):
    result = cli("discover", "motifs", "--store", store.root, "--format", "csv", "--limit", 1)
    assert [row["motif"] for row in csv.DictReader(io.StringIO(result.stdout))] == ["1"] * 5
    result = cli("discover", "motifs", "--store", store.root, "--where", "instrument = 'cello'")
    assert (result.returncode, "no phrase recurs" in result.stderr) == (0, True)


def test_subject_of_a_separated_fugue_is_among_the_first_three(corpus, tmp_path):
    """The fugue in G minor of BWV 861, whose subject opens the recording with D4 Eb4 G3 F#3 G3."""
    mirkdd.separate(corpus / "recordings/fugue-wtc2200/mix.flac", store=tmp_path / "store", notes_only=True)
    rows = discover_motifs(tmp_path / "store", limit=3).to_pylist()
    [subject] = {row["motif"] for row in rows if row["start_s"] < 1.5 and "D#4 G3 F#3 G3" in row["pitches"]}
    assert sum(row["motif"] == subject for row in rows) >= 8
