"""Tests of the context network, and of its ensemble with the classifier."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mirkdd.engine import LEARNED_COLUMNS
from mirkdd.engine.timbre import vector
from mirkdd.engine.timbre.context import (
    ENSEMBLE_MODEL_NAMES,
    RELATION_COUNT,
    VOICE_LAYOUT,
    NoteBatch,
    compute_context_logits,
)
from mirkdd.nn import Features, load_network

LAYOUT = load_network(ENSEMBLE_MODEL_NAMES[0]).inputs[: -len(VOICE_LAYOUT)]
NOTE_LISTS = st.lists(st.tuples(st.integers(0, 300), st.integers(1, 90), st.integers(21, 108)), min_size=2, max_size=12)


def make_batch(notes, group=0, activation=1.0):
    start, length, midi = np.array(notes).T[:, None]
    return NoteBatch(start, length, midi, activation + np.zeros(start.shape), group + np.zeros(start.shape))


def compute_logits(values, batch):
    return compute_context_logits(Features(values, LAYOUT), batch)


def make_random_features(note_count):
    shape = note_count, sum(dict(LAYOUT).values())
    return np.random.default_rng(note_count).normal(size=shape).astype(np.float32)


@given(NOTE_LISTS)
def test_voice_counts_match_frame_by_frame_counts(notes):
    def count_voices(start, length, midi, direction):
        is_in_direction = [
            (other_midi - midi) * direction > 0
            for frame in range(start, start + length)
            for other_start, other_length, other_midi in notes
            if other_start <= frame < other_start + other_length
        ]
        return min(sum(is_in_direction) / length, 4) - 1

    expected = [[count_voices(*note, direction) for direction in (1, -1)] for note in notes]
    np.testing.assert_allclose(make_batch(notes).voice_counts[0], expected, atol=1e-5)


@given(NOTE_LISTS, st.integers(0, 10**6), st.integers(-5, 5))
def test_relations_are_invariant_to_delay_and_transposition(notes, delay_frames, interval):
    relations = make_batch(notes).relations
    assert 0 <= relations.min() <= relations.max() < RELATION_COUNT
    shifted_notes = [(start + delay_frames, length, midi + interval) for start, length, midi in notes]
    assert (make_batch(shifted_notes).relations == relations).all()


@given(NOTE_LISTS)
def test_context_logits_are_invariant_to_note_order(notes):
    values = make_random_features(len(notes))
    reversed_logits = compute_logits(values[::-1], make_batch(notes[::-1]))
    np.testing.assert_allclose(reversed_logits[::-1], compute_logits(values, make_batch(notes)), atol=1e-3)


@given(NOTE_LISTS, st.booleans())
def test_context_logits_ignore_other_groups_and_inactive_notes(notes, use_inactive_notes):
    values = make_random_features(len(notes))
    is_first = np.arange(len(notes)) == 0
    if use_inactive_notes:
        masked_batch = make_batch(notes, activation=0.1 + 0.9 * is_first)
    else:
        masked_batch = make_batch(notes, group=is_first)
    isolated_logits = compute_logits(values[:1], make_batch(notes[:1]))[0]
    np.testing.assert_allclose(compute_logits(values, masked_batch)[0], isolated_logits, atol=1e-3)
    assert np.abs(compute_logits(values, make_batch(notes))[0] - isolated_logits).max() > 1e-2


@pytest.mark.parametrize(
    ("user_instruments", "blend_networks", "expected"),
    [((), True, [0.6, 0.2, 0.2]), (("oboe",), True, [0.4, 0.4, 0.2]), ((), False, [0.4, 0.4, 0.2])],
)
def test_predict_probabilities_blends_networks_only_for_untaught_instruments(
    knowledge, user_instruments, blend_networks, expected
):
    """The networks favour the flute by 9 to 1, so the geometric mean does by 3 to 1. They have no class for a shawm."""
    classifier = SimpleNamespace(
        classes_=np.array(["flute", "oboe", "shawm"]), predict_proba=lambda _: np.array([[0.4, 0.4, 0.2]])
    )
    logits = np.log(9) * (np.array(load_network("timbre").classes[1:]) == "flute")
    vectors = vector.build_timbre_vectors(np.zeros((1, LEARNED_COLUMNS.start)), logits[None])
    matches = replace(knowledge.matches, user_instruments=frozenset(user_instruments))
    mock_knowledge = replace(knowledge, classifier=classifier, matches=matches, blend_networks=blend_networks)
    np.testing.assert_allclose(vector.predict_probabilities(mock_knowledge, vectors)[0], expected, atol=1e-4)
