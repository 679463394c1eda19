"""The queries of docs/performance.md, extracted from the page and run on two synthetic takes with known answers."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import mirkdd
from mirkdd.performance import ContourTracer, measure_performance
from mirkdd.players.lineup import assign_player_names
from mirkdd.rhythm import Bar, Key, Metre, Rhythm
from mirkdd.store import open_store
from mirkdd.store.runs import Run, add_run

PAGE = (Path(__file__).parents[2] / "docs" / "performance.md").read_text(encoding="utf-8")
# In G major and 4/4: the pitch and the beats of each note. The violin has the melody for two bars, and then the cello.
VIOLIN = [(67, 1), (69, 1), (71, 1), (69, 1), (67, 1), (66, 1), (67, 1), (None, 1), (74, 4), (71, 4)]
CELLO = [(43, 1), (50, 1), (43, 1), (50, 1), (43, 1), (50, 1), (43, 1), (None, 1)]
CELLO += [(52, 1), (54, 1), (55, 1), (57, 1), (59, 1), (57, 1), (54, 1), (55, 1)]
TEMPOS = {"take-1.wav": [100, 100, 100, 100], "take-2.wav": [100, 120, 90, 75]}


def perform_duo(create_recording, tempos):
    """Synthesize a duo. The violin leads by 30 ms, has wider vibrato, plays F# 20 cents high, and swells on D5."""
    beats_s = np.cumsum([0.5, *np.repeat(60 / np.array(tempos), 4)])
    duo = create_recording()
    for name, line, lead_s, depth, rate_hz in (("violin", VIOLIN, 0.03, 30, 6.5), ("cello", CELLO, 0, 12, 5)):
        edges_s = beats_s[np.cumsum([0, *(beats for _, beats in line)])] - lead_s
        for (midi, _), onset_s, length_s in zip(line, edges_s, np.diff(edges_s), strict=False):
            if midi:
                tone_options = {
                    "cents": 20 * (midi == 66),
                    "swell_db": 12 * (midi == 74),
                    "rate_hz": rate_hz,
                    "depth_cents": depth,
                }
                duo.add_tone(float(onset_s), float(length_s), midi, name, **tone_options)
    return duo.transcribe(), Rhythm(
        [Bar(number, 4, Metre(4, 4), Key(1)) for number in (1, 2, 3, 4)], beats_s, np.arange(17.0)
    )


def store_run(store, name, transcription, rhythm: Rhythm, contours):
    performance = measure_performance(ContourTracer(transcription), rhythm, contours=contours)
    run, measures = (
        Run("notes", name, name, key=name),
        {"expression": performance.expression, "contours": performance.contours},
    )
    measures["bar_positions"] = rhythm.locate_onsets([note.onset_s for note in transcription.notes])
    return add_run(
        store,
        run,
        lineup=assign_player_names(transcription.lineup),
        notes=transcription.notes,
        rhythm=rhythm,
        **measures,
    )


@pytest.fixture(scope="module")
def takes(create_recording):
    return {name: perform_duo(create_recording, tempos) for name, tempos in TEMPOS.items()}


@pytest.fixture(scope="module")
def store(takes, tmp_path_factory):
    store = open_store(tmp_path_factory.mktemp("takes") / "store", create=True, empty=True)
    for name, performed in takes.items():
        store_run(store, name, *performed, contours=name == "take-1.wav")
    return store


def run_cookbook_query(store, question):
    """Run the query that follows the paragraph of the page that starts with `question`."""
    return store.fetch_rows(re.search(rf"\n{question}.*?```sql\n(.*?)```", PAGE, re.DOTALL)[1])


def test_every_cookbook_query_is_tested():
    assert PAGE.count("```sql") == Path(__file__).read_text(encoding="utf-8").count('run_cookbook_query(store, "') - 1


def test_tempo_query_compares_bars(store):
    assert run_cookbook_query(store, "How do two") == [
        (bar, 1, 100, bpm, bpm / 100) for bar, bpm in enumerate(TEMPOS["take-2.wav"], 1)
    ]
    assert store.fetch_rows("SELECT list(tempo_bpm ORDER BY time_s) FROM beats WHERE run_id = 2") == [
        ([*np.repeat(TEMPOS["take-2.wav"], 4)[:-1], None],)
    ]


def test_entry_query_measures_lead(store):
    rows = run_cookbook_query(store, "Who leads")
    assert rows == [(name, *row) for name in TEMPOS for row in (("violin", 2, 30), ("cello", 2, -30))]
    query = "SELECT bar, beat, early_s FROM notes WHERE run_id = 2 AND midi = 74"
    assert store.fetch_rows(query) == [(3, 1, 0.03)]


def test_leading_note_query_measures_sharpness(store):
    rows = run_cookbook_query(store, "Are the leading")
    assert [row[:3] for row in rows] == [(name, *row) for name in TEMPOS for row in (("violin", 1), ("cello", 2))]
    assert [row[3] for row in rows] == pytest.approx([20, 0, 20, 0], abs=2)


def test_vibrato_query_ranks_by_depth(store):
    rows = run_cookbook_query(store, "Whose vibrato")
    assert [row[1] for row in rows] == ["violin", "violin", "cello", "cello"]
    assert np.array([row[2:4] for row in rows]) == pytest.approx(np.repeat([[30, 6.5], [12, 5]], 2, axis=0), rel=0.05)


def test_melody_query_selects_player_per_bar(store):
    melody = ["violin", "violin", "cello", "cello"]
    assert run_cookbook_query(store, "Who has the melody") == [
        (name, *row) for name in TEMPOS for row in enumerate(melody, 1)
    ]


def test_swell_query_ranks_by_level_change(store):
    crescendo, steady = run_cookbook_query(store, "Which long notes")
    assert crescendo == ("take-1.wav", 3, "violin", pytest.approx(6, abs=1))
    assert steady == ("take-1.wav", 4, "violin", pytest.approx(0, abs=1))


def test_contours_added_later_are_removed_and_restored_with_run(store, takes, tmp_path):
    store = open_store(shutil.copytree(store.root, tmp_path / "store"))

    def fetch_rows():
        return [
            store.fetch_rows(f"FROM {view} WHERE run_id = 2 ORDER BY ALL") for view in ("bars", "beats", "contours")
        ]

    assert fetch_rows()[2] == []
    assert [store_run(store, "take-2.wav", *takes["take-2.wav"], contours=True) for _ in range(2)] == [2, 2]
    before = fetch_rows()
    assert list(map(len, before)) == [4, 16, takes["take-2.wav"][0].sources.tracks.length.sum()]
    mirkdd.remove(runs=[2], store=store.root)
    assert fetch_rows() == [[], [], []]
    mirkdd.undo(store.root)
    assert fetch_rows() == before
