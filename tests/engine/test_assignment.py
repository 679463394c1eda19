"""The merging of fragments, the scheduling of rounds, and the assignment of notes to players."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mirkdd import instruments
from mirkdd.engine import Matches, Settings
from mirkdd.engine.assignment import prior
from mirkdd.engine.assignment.observations import Observations
from mirkdd.engine.assignment.players import PlayerAssigner
from mirkdd.engine.assignment.streaming import UNASSIGNED
from mirkdd.engine.multipitch.tracks import merge_fragments
from mirkdd.engine.subtraction import loop
from mirkdd.engine.subtraction.retrieval import retrieve_matches

NOTE_SPANS = st.lists(st.tuples(st.integers(0, 200), st.integers(1, 60), st.integers(40, 80)), min_size=1, max_size=30)


def build_assigner(tracks, probabilities, names, presence=0.98) -> PlayerAssigner:
    """Build an assigner for notes that differ only in their `probabilities` of the instruments `names`."""
    count = len(tracks)
    classes = [instruments.get_instrument(name) if isinstance(name, str) else name for name in names]
    presence, probabilities = np.broadcast_to(presence, count), np.broadcast_to(probabilities, (count, len(names)))
    observations = Observations(
        tracks, presence, np.zeros(count), np.zeros((count, 120)), np.zeros(count), probabilities
    )
    return PlayerAssigner(observations, classes, Settings())


def estimate_instruments(assigner: PlayerAssigner):
    return sorted(player.instrument for player in assigner.assign_notes(None)[0].lineup)


def build_chorale(make_tracks, pitches, chord_count=20):
    return make_tracks([(20 * i, 20 * i + 20, midi + i % 3) for i in range(chord_count) for midi in pitches])


@given(NOTE_SPANS)
def test_rounds_cover_each_note_once_without_overlaps(make_tracks, notes):
    tracks = make_tracks([(start, start + length, midi) for start, length, midi in notes])
    dominance = np.arange(len(notes))
    batches = list(loop.schedule_rounds(tracks, dominance))
    assert sorted(np.concatenate(batches)) == list(range(len(notes)))
    assert dominance.argmax() in batches[0]
    for batch in batches:
        for first, second in itertools.combinations(batch, 2):
            assert min(tracks.stop[[first, second]]) - max(tracks.start[[first, second]]) <= 6


def test_round_count_depends_on_polyphony_not_duration(make_tracks):
    tracks = make_tracks([(20 * i, 20 * i + 20, midi) for i in range(200) for midi in (48, 60, 64)])
    assert len(list(loop.schedule_rounds(tracks, np.random.default_rng(0).random(600)))) == 3


def test_assign_notes_corrects_misclassified_note_within_line(make_tracks):
    probabilities = np.tile([[0.88, 0.12], [0.12, 0.88]], (8, 1))
    probabilities[6:8] = probabilities[6:8, ::-1]
    assignment = build_assigner(
        build_chorale(make_tracks, (60, 72), 8), probabilities, ["clarinet", "oboe"]
    ).assign_notes(np.arange(2))[0]
    assert assignment.player.tolist() == [0, 1] * 8


def test_assign_notes_limits_only_monophonic_player_to_one_note(make_tracks):
    chord = make_tracks([(0, 40, 60), (0, 40, 72)])
    for name, expected in (("flute", [0, UNASSIGNED]), ("piano", [0, 0])):
        assert (
            build_assigner(chord, 1.0, [name], [0.98, 0.8]).assign_notes(np.zeros(1, int))[0].player.tolist()
            == expected
        )


@pytest.mark.parametrize("chord_count", [10, 100, 1000])
def test_lineup_player_count_is_independent_of_duration(make_tracks, chord_count):
    probabilities = np.tile([[0.02, 0.02, 0.96], [0.96, 0.02, 0.02], [0.96, 0.02, 0.02]], (chord_count, 1))
    assigner = build_assigner(
        build_chorale(make_tracks, (43, 64, 72), chord_count), probabilities, ["trumpet", "flute", "tuba"]
    )
    assert estimate_instruments(assigner) == ["trumpet", "trumpet", "tuba"]


@pytest.mark.parametrize(("viola_probability", "expected"), [(0.4, "viola"), (0.005, "clarinet")])
def test_lineup_prior_decides_only_ambiguous_instruments(make_tracks, viola_probability, expected):
    chord = [
        [0, 0.02, 0.98, 0],
        [0, viola_probability, 0, 1 - viola_probability],
        [0.98, 0.02, 0, 0],
        [0.98, 0.02, 0, 0],
    ]
    assigner = build_assigner(
        build_chorale(make_tracks, (45, 60, 67, 76)), np.tile(chord, (20, 1)), ["violin", "viola", "cello", "clarinet"]
    )
    assert estimate_instruments(assigner) == sorted(["cello", expected, "violin", "violin"])


def test_lineup_prior_over_duos_sums_to_one_or_less():
    names = [row.name for row in instruments.load_table().values() if row.usual_midi][:18]
    probabilities = [
        np.exp(prior.compute_log_odds(duo)) / len(names) ** 2 for duo in itertools.product(names, repeat=2)
    ]
    assert 0.3 < sum(probabilities) <= 1


def test_merge_fragments_splits_only_at_onsets(make_tracks):
    tracks = make_tracks([(0, 10, 60), (5, 20, 64), (12, 40, 60, 0), (40, 50, 60, 1), (50, 60, 60, 0)])
    merged, longest = merge_fragments(tracks, np.array([0, 1, 0, 0, 1]))
    assert list(zip(merged.start, merged.stop, strict=True)) == [(0, 40), (5, 20), (40, 50), (50, 60)]
    assert longest.tolist() == [2, 1, 3, 4]


def test_lineup_penalizes_rare_instrument(make_tracks):
    tracks, rare = build_chorale(make_tracks, [65], 10), instruments.get_instrument("cor_anglais")
    for candidate, expected in ((rare, "oboe"), (replace(rare, rarity=0), "cor_anglais")):
        [player] = build_assigner(tracks, [0.55, 0.45], [candidate, "oboe"]).assign_notes(None)[0].lineup
        assert player.instrument == expected
        assert player.alternative is not None


def test_retrieval_ranks_by_pitch_then_family_then_timbre():
    stored = [("oboe", 72, 0.0), ("violin", 60, 0.0), ("flute", 60, 3.0), ("flute", 60, 1.0)]
    names, midi, timbre = (np.array(column) for column in zip(*stored, strict=True))
    matches = Matches(np.arange(4), names, midi, timbre[:, None], np.empty((4, 0)))
    query = np.array([60, 60, 60, 71]), np.array(["oboe", "violin", "horn", "violin"]), np.array([[0], [3], [2.5], [0]])
    assert retrieve_matches(matches, *query).tolist() == [3, 1, 2, 0]
