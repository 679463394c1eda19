from dataclasses import replace

import pytest

import mirkdd
from mirkdd.notes import Player
from mirkdd.store.files import add_files
from mirkdd.store.runs import Run, add_run
from mirkdd.store.transaction import Edit

VIOLIN, CELLO = ("violin", "Violin", [72, 74, 76]), ("cello", "Cello", [48, 50, 76])
RUNS = {
    "blind": Run("blind", "/r.wav", "h", duration_s=3),
    "score": Run("notes", "/r.wav", "h", duration_s=3, from_score=True),
    "notes": Run("notes", "/r.wav", "h", duration_s=3),
}


@pytest.fixture
def add_separation(store, factory):
    """A function that stores a run with a remainder. Each part is (instrument, part name, one pitch per second)."""

    def add_parts(mode, *parts, delay_s=0.0):
        lineup = [Player(instrument, "strings", 1, 3, part=part, name=instrument) for instrument, part, _ in parts]
        notes = [
            replace(factory.make_note(second + delay_s, midi, instrument, match_id=1), player=player)
            for player, (instrument, _, pitches) in enumerate(parts)
            for second, midi in enumerate(pitches)
        ]
        residuals = [factory.make_sound(midi=note.midi, note=index) for index, note in enumerate(notes)]
        return add_run(
            store, RUNS[mode], lineup=lineup, notes=notes, residuals=[*residuals, factory.make_sound(midi=None)]
        )

    return add_parts


def read_labels(store):
    return store.fetch_rows("SELECT run_id, instrument, midi FROM sounds WHERE instrument IS NOT NULL ORDER BY ALL")


def read_state(store):
    return [
        store.fetch_rows(f"FROM {view} ORDER BY ALL")
        for view in ("sounds", "files", "runs", "players", "notes", "steps")
    ]


@pytest.mark.parametrize(("first", "second"), [("blind", "score"), ("score", "score"), ("notes", "notes")])
def test_correction_outranks_later_run_and_undo_restores_each_state(store, add_separation, first, second):
    add_separation(first, VIOLIN)
    uncorrected = read_state(store)
    mirkdd.label(where="midi = 74", instrument="viola", store=store)
    corrected = read_state(store)
    add_separation(second, VIOLIN, delay_s=0.1)
    assert read_labels(store) == [(1, "viola", 74), (2, "violin", 72), (2, "violin", 76)]
    assert mirkdd.check(store).ok
    assert mirkdd.undo(store).startswith("run 2 of /r.wav")
    assert read_state(store) == corrected
    mirkdd.undo(store)
    assert read_state(store) == uncorrected


def test_correction_survives_repeated_runs(store, add_separation):
    add_separation("blind", VIOLIN)
    mirkdd.label(where="midi = 74", instrument="viola", store=store)
    for mode in ("score", "blind", "score", "notes"):
        add_separation(mode, VIOLIN)
    assert read_labels(store) == [(1, "viola", 74), (5, "violin", 72), (5, "violin", 76)]


def test_correction_of_earlier_run_unlabels_same_note_of_later_run(store, add_separation):
    add_separation("blind", VIOLIN)
    add_separation("score", VIOLIN)
    before = read_state(store)
    mirkdd.label(where="run_id = 1 AND midi = 74", instrument="viola", store=store)
    assert read_labels(store) == [(1, "viola", 74), (2, "violin", 72), (2, "violin", 76)]
    mirkdd.undo(store)
    assert read_state(store) == before


def test_score_keeps_labels_of_part_that_it_lacks_even_in_unison(store, add_separation, caplog):
    add_separation("score", CELLO, VIOLIN)
    add_separation("score", VIOLIN)
    assert read_labels(store) == [(1, "cello", midi) for midi in CELLO[2]] + [(2, "violin", midi) for midi in VIOLIN[2]]
    assert caplog.messages == ["Run 2 replaced 4 sounds of earlier runs. `mirkdd undo` takes the run back."]


def test_score_of_second_violin_keeps_labels_of_first(store, add_separation):
    add_separation("score", ("violin", "Violin I", [79, 81, 83]))
    add_separation("score", ("violin", "Violin II", [72, 74, 76]))
    assert [run_id for run_id, *_ in read_labels(store)] == [1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("part", [("violin", "Violin", [60, 62, 64]), ("viola", "Viola", [72, 74, 60])])
def test_notes_replace_all_labels_of_part_whose_pitches_or_instrument_changed(store, add_separation, part):
    add_separation("notes", VIOLIN)
    add_separation("notes", part)
    assert read_labels(store) == sorted((2, part[0], midi) for midi in part[2])


def test_provided_notes_outrank_later_score(store, add_separation):
    add_separation("notes", ("viola", "Violin", [72, 74, 77]))
    add_separation("score", VIOLIN, CELLO)
    assert read_labels(store) == [(1, "viola", midi) for midi in (72, 74, 77)] + [
        (2, "cello", midi) for midi in CELLO[2]
    ]
    assert store.fetch_rows("SELECT id FROM runs WHERE is_latest") == [(1,)]


def test_undo_restores_sounds_that_changed_file_replaced(store, factory, tmp_path):
    path = tmp_path / "take.wav"
    add_files(
        store, [factory.make_file(path, factory.make_sound(midi=60), factory.make_sound(midi=62), content="two notes")]
    )
    mirkdd.label(where="midi = 62", instrument="horn", store=store)
    before = read_state(store)
    add_files(store, [factory.make_file(path, factory.make_sound(midi=60), content="trimmed")], Edit("an ingest"))
    assert read_labels(store) == [(None, "oboe", 60)]
    assert mirkdd.undo(store) == "an ingest"
    assert read_state(store) == before


def test_kind_distinguishes_separated_notes_from_remainder(store, factory, add_separation):
    factory.add_sounds(store, factory.make_sound(), factory.make_sound(midi=None))
    add_run(store, Run("grow"), residuals=[factory.make_sound(source_id=1)])
    add_separation("blind", ("oboe", None, [60]))
    expected = ["note", "unpitched", "practice_note", "separated_note", "remainder"]
    assert store.query("SELECT kind FROM sounds ORDER BY id")["kind"].to_pylist() == expected
