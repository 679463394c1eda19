import pytest

from mirkdd import InputError, KnownNote
from mirkdd.players.part_assignment import assign_players


def summarize_players(*rows, strict=True):
    """Return each player's (name, part, note count), for rows of (instrument, part, pitch, note count)."""
    notes = [KnownNote(i, i + 1, midi, name, part) for name, part, midi, count in rows for i in range(count)]
    assignment = assign_players(notes, strict=strict)
    return [
        (p.name, p.part, sum(note.player == i for note in assignment.notes)) for i, p in enumerate(assignment.lineup)
    ]


def test_note_without_part_is_not_assigned_to_bass_trombone():
    with pytest.raises(InputError, match=r"player of the trombone note .* is ambiguous"):
        summarize_players(("trombone", "Bass trombone", 40, 2), ("trombone", None, 55, 2))


def test_unnumbered_parts_are_numbered_by_descending_pitch():
    assert summarize_players(("oboe", "Anna", 60, 1), ("oboe", "Bo", 70, 1)) == [
        ("oboe_1", "Bo", 1),
        ("oboe_2", "Anna", 1),
    ]


def test_numeric_parts_keep_their_order():
    rows = ("violin", "0", 60, 1), ("violin", "1", 70, 1), ("cello", "2", 50, 1)
    assert summarize_players(*rows) == [("violin_1", None, 1), ("violin_2", None, 1), ("cello", None, 1)]
    rows = ("violin", "1", 60, 4), ("violin", "2", 70, 3), ("viola", "1", 50, 5)
    assert [name for name, *_ in summarize_players(*rows)] == ["viola", "violin_1", "violin_2"]


def test_part_spellings_are_merged():
    assert summarize_players(("violin", "Violin II", 60, 1), ("violin", "vln 2", 70, 1)) == [("violin", "Violin II", 2)]


def test_corrected_instrument_creates_no_extra_player():
    rows = ("oboe", "0", 70, 9), ("horn", "1", 60, 9), ("horn", "0", 62, 1), ("oboe", None, 71, 2)
    assert summarize_players(*rows) == [("oboe", None, 11), ("horn", None, 10)]


def test_ambiguous_note_raises_only_if_strict():
    rows = ("violin", "Anna", 70, 2), ("violin", "Bo", 60, 2), ("violin", None, 65, 1)
    with pytest.raises(InputError, match="player of the violin note at 0 s is ambiguous"):
        summarize_players(*rows)
    assert summarize_players(*rows, strict=False) == [("violin", None, 5)]
