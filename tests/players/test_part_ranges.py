import pytest

from mirkdd import instruments
from mirkdd.notes import KnownNote, Player
from mirkdd.players.part_ranges import check_ranges


def check_part(instrument, pitches):
    lineup = [Player("piano", "keyboard", 1.0, 0, name="piano"), Player(instrument, "other", 1.0, 0, name=instrument)]
    notes = [KnownNote(0, 1, midi, instrument, player=1) for midi in pitches]
    return check_ranges([*notes, KnownNote(0, 1, 60, "piano", player=0)], lineup)


@pytest.mark.parametrize("name", instruments.load_table())
def test_check_ranges_accepts_range_and_rejects_part_beyond_either_end(name):
    lowest, highest = instruments.get_instrument(name).lowest_midi, instruments.get_instrument(name).highest_midi
    assert check_part(name, [lowest - 2, highest + 2]) == ([True] * 3, [])
    for outside in (lowest - 3, highest + 3):
        is_playable, remarks = check_part(name, [outside, lowest, highest])
        assert (is_playable, len(remarks)) == ([False, False, False, True], 1)


def test_check_ranges_rejects_only_outlier_notes():
    assert check_part("violin", [48, 60, 62, 64, 65, 67]) == ([False] + [True] * 6, [])
