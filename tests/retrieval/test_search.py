import csv
import io
import shutil

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd.errors import AudioError, InputError
from mirkdd.notes import Note, Player
from mirkdd.pitch import midi_to_hz
from mirkdd.query.passage_search import search
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.retrieval import MATCH_CONFIDENCE, ranking
from mirkdd.store import open_store
from mirkdd.store.runs import Run, add_run
from mirkdd.store.search_index import index_missing_runs
from mirkdd.store.transaction import open_transaction

THEME = np.array([67, 62, 67, 71, 74, 72, 69, 72, 69, 66, 69, 62, 70, 65])
DEMO = DATA_DIRECTORY / "demo.flac"


def add_duet(store, name, year, *, seed, theme_player=None, note_s=0.4, semitones=0):
    """Store the notes, and no index row, of a random duet. The theme may begin at the 30th note of one player."""
    lines = np.random.default_rng(seed).integers([[70], [40]], [[84], [54]], (2, 80))
    if theme_player is not None:
        lines[theme_player, 30 : 30 + len(THEME)] = THEME + semitones
    lineup = [Player(instrument, "string", 1.0, 80, name=instrument) for instrument in ("violin", "cello")]
    notes = [
        Note(i * note_s, (i + 1) * note_s, midi, y.name, "string", 1, midi_to_hz(midi), -20, player, 1, {}, 1, "", 0)
        for player, y in enumerate(lineup)
        for i, midi in enumerate(lines[player].tolist())
    ]
    run = Run("blind", f"/music/{name}", name, duration_s=80 * note_s)
    return add_run(store, run, lineup=lineup, notes=notes, extra={"year": str(year)})


@pytest.fixture(scope="module")
def duets(tmp_path_factory):
    store = open_store(tmp_path_factory.mktemp("duets") / "store", create=True, empty=True)
    add_duet(store, "cello-1950", 1950, seed=1, theme_player=1, note_s=0.7, semitones=-21)
    add_duet(store, "cello-1990", 1990, seed=2, theme_player=1, note_s=0.2, semitones=-19)
    add_duet(store, "violin-1950", 1950, seed=3, theme_player=0, semitones=10)
    add_duet(store, "other", 1950, seed=4)
    return store


@pytest.fixture
def writable_duets(duets, tmp_path):
    return open_store(shutil.copytree(duets.root, tmp_path / "store"))


@pytest.fixture(scope="module")
def demo_store(tmp_path_factory):
    """The demo from 1 s on, as `separate` stores it, among other recordings."""
    store = open_store(tmp_path_factory.mktemp("demo") / "store", create=True)
    add_duet(store, "other", 1950, seed=4)
    mirkdd.separate(DEMO, store=store.root, notes_only=True, start_s=1)
    return store


@pytest.fixture(params=["exhaustive", "shortlisted"])
def _any_store_size(request, monkeypatch):
    if request.param == "shortlisted":
        monkeypatch.setattr(ranking, "_EXHAUSTIVE_S", 0)


def index_runs(store):
    with open_transaction(store) as changes:
        return index_missing_runs(changes)


def list_matches(table, *columns):
    rows = [row for row in table.to_pylist() if row["confidence"] >= MATCH_CONFIDENCE]
    return sorted(tuple(row[column] for column in columns) for row in rows)


def resample_demo(start_s, end_s, semitones):
    """Return keyword arguments for an excerpt that is higher and faster by `semitones`."""
    samples, rate = soundfile.read(DEMO)
    return {"audio": samples[round(start_s * rate) : round(end_s * rate)], "rate": round(rate * 2 ** (semitones / 12))}


@pytest.mark.usefixtures("_any_store_size")
def test_melody_matches_in_any_key_tempo_and_voice(duets):
    assert list_matches(search(melody=THEME, store=duets), "path", "start_s", "transposition", "player_name") == [
        ("/music/cello-1950", 21.0, -21, "cello"),
        ("/music/cello-1990", 6.0, -19, "cello"),
        ("/music/violin-1950", 12.0, 10, "violin"),
    ]


@pytest.mark.usefixtures("_any_store_size")
def test_where_selects_by_instrument_and_metadata(duets):
    table = search(melody=THEME, store=duets, where="instrument = 'cello' AND extra['year'] < '1960'")
    assert list_matches(table, "path") == [("/music/cello-1950",)]
    assert not len(search(melody=THEME, store=duets, where="instrument = 'tuba'"))


@pytest.mark.parametrize("melody", [np.delete(THEME, 6), np.insert(THEME, 3, 60), np.insert(THEME, 3, 67)])
def test_melody_tolerates_missing_extra_and_repeated_note(duets, melody):
    table = search(melody=melody, store=duets, limit=3, min_confidence=0)
    assert sorted(table["start_s"].to_pylist()) == [6, 12, 21]


def test_steps_join_the_notes_of_the_melody(duets):
    [hit] = search(melody=THEME, store=duets, limit=1).to_pylist()
    sql = "SELECT midi FROM notes WHERE run_id = ? AND list_contains(?, step) ORDER BY onset_s"
    assert [
        midi - hit["transposition"] for (midi,) in duets.fetch_rows(sql, [hit["run_id"], hit["steps"]])
    ] == THEME.tolist()


def test_upgrade_indexes_old_runs_without_changing_results(writable_duets):
    expected = search(melody=THEME, store=writable_duets)
    assert (index_runs(writable_duets), index_runs(writable_duets)) == (4, 0)
    assert search(melody=THEME, store=writable_duets) == expected


def test_search_follows_remove_and_undo(writable_duets):
    index_runs(writable_duets)
    mirkdd.remove(runs=[1, 2], store=writable_duets)
    assert list_matches(search(melody=THEME, store=writable_duets), "run_id") == [(3,)]
    mirkdd.undo(writable_duets)
    assert list_matches(search(melody=THEME, store=writable_duets), "run_id") == [(1,), (2,), (3,)]
    assert index_runs(writable_duets) == 0


def test_search_skips_superseded_runs(writable_duets):
    add_duet(writable_duets, "cello-1990", 1990, seed=2, note_s=0.2)
    assert list_matches(search(melody=THEME, store=writable_duets), "run_id") == [(1,), (3,)]


def test_search_does_not_write_to_store(duets):
    before = (duets.root / "index.duckdb").read_bytes()
    search(melody=THEME, store=duets)
    assert (duets.root / "index.duckdb").read_bytes() == before


@pytest.mark.parametrize("semitones", [-4, 0, 5])
def test_excerpt_matches_in_other_key_and_tempo(demo_store, semitones):
    hit = search(store=demo_store, **resample_demo(3, 9, semitones)).to_pylist()[0]
    assert (hit["run_id"], hit["transposition"]) == (2, -semitones)
    assert (hit["start_s"], hit["end_s"]) == pytest.approx((3, 9), abs=0.3)
    assert hit["confidence"] > 0.9
    assert hit["bar"] is not None


def test_excerpt_matches_by_notes_alone(tmp_path):
    store = open_store(tmp_path / "store", create=True, empty=True)
    separation = mirkdd.separate(DEMO, notes_only=True)
    add_run(store, Run("blind", duration_s=separation.duration_s), lineup=separation.lineup, notes=separation.notes)
    [(start_s,)] = list_matches(search(store=store, limit=1, **resample_demo(3, 9, 2)), "start_s")
    assert start_s == pytest.approx(3, abs=0.3)


def test_unrelated_excerpt_and_noise_have_no_match(duets):
    assert not list_matches(search(DEMO, duets, end_s=8))
    assert not list_matches(search(np.random.default_rng(0).normal(0, 0.1, 80_000), duets, rate=16_000))


def test_command_prints_csv(cli, demo_store):
    done = cli("search", DEMO, "--start", 4, "--end", "0:09", "--store", demo_store.root, "--format", "csv")
    row = next(csv.DictReader(io.StringIO(done.stdout)))
    assert list(row) == ["path", "start_s", "end_s", "score", "confidence", "transposition", "bar", "run_id"]
    assert (float(row["start_s"]), done.stderr) == (pytest.approx(4, abs=0.2), "")


def test_command_reports_no_match(cli, duets):
    done = cli("search", "--melody", "C4 B4 C#4 A#4 D4 A4 D#4 G#4 E4 G4 F4 F#4 C5 F4", "--store", duets.root)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "no match\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either an audio excerpt or a melody"),
        ({"audio": DEMO, "melody": THEME}, "not both"),
        ({"melody": THEME, "limit": 0}, "limit .* got 0"),
        ({"melody": THEME, "min_confidence": 2}, "min_confidence .* got 2"),
        ({"melody": THEME, "start_s": 3}, "not to a melody"),
        ({"melody": THEME, "where": "id = 1 OR 2"}, "neither true nor false"),
        ({"melody": THEME, "where": "year < 1960"}, "year"),
        ({"audio": DEMO, "end_s": 1}, "at least 2 s"),
        ({"audio": np.ones(200 * 4000), "rate": 4000}, "at most 120 s"),
    ],
)
def test_search_raises_on_invalid_input(duets, options, message):
    with pytest.raises(InputError, match=message):
        search(store=duets, **options)


def test_search_raises_on_silence(duets):
    with pytest.raises(AudioError, match="is silent"):
        search(np.zeros(48_000), duets, rate=16_000)


def test_search_raises_without_recordings():
    with pytest.raises(InputError, match="starter has no recordings"):
        search(melody=THEME)
