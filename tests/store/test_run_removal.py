"""The labels and metadata of a recording's other runs, when one of its runs is removed or restored."""

import pytest

import mirkdd
from mirkdd.errors import InputError
from mirkdd.notes import Player
from mirkdd.store import Run, add_run


@pytest.fixture
def add_labeled_run(store, factory):
    """A function that stores a run of one recording with one note of `instrument`."""

    def add_one_note(instrument, *, from_score=False, **options):
        return add_run(
            store,
            Run("notes", "/r.wav", "h", duration_s=3, from_score=from_score),
            lineup=[Player(instrument, "strings", 1, 1, name=instrument)],
            notes=[factory.make_note(0, 72, instrument)],
            residuals=[factory.make_sound(midi=72, note=0)],
            **options,
        )

    return add_one_note


def read_labels(store):
    return store.fetch_rows("SELECT run_id, instrument, family, label_source FROM sounds ORDER BY ALL")


def test_remove_run_restores_labels_that_it_outranked(store, add_labeled_run):
    add_labeled_run("viola")
    add_labeled_run("violin", from_score=True)
    before = read_labels(store)
    assert before == [(1, "viola", "string", "notes"), (2, None, None, None)]
    mirkdd.remove(runs=[1], store=store)
    assert read_labels(store) == [(2, "violin", "string", "notes")]
    assert mirkdd.check(store).ok
    mirkdd.undo(store)
    assert read_labels(store) == before


def test_remove_run_keeps_note_unlabeled_while_another_run_outranks_it(store, add_labeled_run):
    add_labeled_run("viola")
    add_labeled_run("violin", from_score=True)
    blind_run_id = add_run(store, Run("blind", "/r.wav", "h", duration_s=3))
    before = read_labels(store)
    mirkdd.remove(runs=[blind_run_id], store=store)
    assert read_labels(store) == before
    mirkdd.undo(store)
    assert read_labels(store) == before


def test_undo_of_removal_gives_restored_metadata_to_newer_run(store, add_labeled_run):
    add_labeled_run("violin", extra={"performer": "Busch", "title": "Op. 59"})
    mirkdd.remove(runs=[1], store=store)
    add_run(store, Run("blind", "/r.wav", "h", duration_s=3), file_tags={"title": "Track 1", "album": "Quartets"})
    mirkdd.undo(store)
    expected = {"performer": "Busch", "title": "Op. 59", "album": "Quartets"}
    assert store.fetch_rows("SELECT extra FROM runs") == [(expected,), (expected,)]


def test_label_refuses_pitch_of_separated_note(store, add_labeled_run):
    add_labeled_run("violin")
    with pytest.raises(InputError, match=r"comes from a separation.*separate --notes"):
        mirkdd.label(where="run_id = 1", midi=60, store=store)
