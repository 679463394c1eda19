import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mirkdd.classify.tuning import Hyperparameters
from mirkdd.learning.validation import validate_model
from mirkdd.store import sampling
from mirkdd.store.training import TrainingData


def make_training_data(*players):
    """Return rows for players, each given as (instrument, origin, note count, examples per note)."""
    rows, source = [], 0
    for instrument, origin, notes, examples in players:
        for _ in range(notes):
            source += 1
            for kind in ["sound"] + ["example"] * examples:
                rows.append((len(rows), kind, source, source, instrument, 60, origin, origin, [0.0]))
    return TrainingData(*map(np.array, zip(*rows, strict=True)))


PLAYERS = st.tuples(
    st.sampled_from("abc"), st.sampled_from(["starter", "recorded"]), st.integers(1, 30), st.integers(0, 3)
)


@given(st.lists(PLAYERS, min_size=1, max_size=5))
def test_derived_rows_stay_with_source_and_do_not_change_split(players):
    data = make_training_data(*players)
    is_held_out = sampling.mark_held_out(data)
    assert not set(data.source_id[is_held_out]) & set(data.source_id[~is_held_out])
    assert set(data.instrument[~is_held_out]) == set(data.instrument)
    is_source = data.kind == "sound"
    assert (sampling.mark_held_out(sampling.select_rows(data, is_source)) == is_held_out[is_source]).all()


def test_user_copy_of_starter_note_is_in_same_split():
    data = make_training_data(("oboe", "starter", 20, 0), ("oboe", "recorded", 20, 0))
    data.file_id[20:] = data.file_id[:20][::-1]
    is_held_out = sampling.mark_held_out(data)
    assert is_held_out.sum() == 8
    assert (is_held_out[20:] == is_held_out[:20][::-1]).all()


def test_12_user_notes_weigh_as_much_as_192_starter_notes():
    data = make_training_data(("oboe", "starter", 192, 10), ("oboe", "recorded", 12, 1), ("erhu", "recorded", 1, 0))
    fractions = np.bincount(sampling.group_by_player(data), sampling.compute_row_weights(data)) / len(data.id)
    assert fractions == pytest.approx([4 / 6, 1 / 6, 1 / 6])


def test_subsampling_keeps_all_rows_of_small_players():
    data = make_training_data(("oboe", "starter", 100, 9), ("erhu", "recorded", 5, 3))
    is_selected = sampling.mark_subsample(data, 100)
    assert (is_selected[data.instrument == "erhu"].sum(), is_selected.sum()) == (20, 100)
    assert sampling.mark_subsample(data, 5000).all()


@pytest.mark.parametrize(("swap", "passes"), [(0, True), (1, False)])
def test_validation_rejects_swapped_labels_despite_higher_accuracy(swap, passes):
    data = make_training_data(*[(name, origin, 200, 0) for origin in ("starter", "recorded") for name in "ab"])
    is_user = data.origin == "recorded"
    centers = 4 * ((data.instrument == "a") ^ (is_user * swap))
    data.timbre[:, 0] = np.random.default_rng(0).normal(centers)
    result = validate_model(data, sampling.mark_held_out(data), Hyperparameters(), ~is_user, Hyperparameters())
    assert result.passed == passes
    assert passes or result.accuracy > result.previous_accuracy + 0.3
