import pytest

from mirkdd.notation.grid import TICKS_PER_QUARTER
from mirkdd.notation.note_values import split_into_note_values
from mirkdd.rhythm import Metre


@pytest.mark.parametrize(
    ("metre", "start", "end", "is_rest", "expected_quarters"),
    [
        ((4, 4), 0, 3, False, [3]),
        ((4, 4), 1.5, 2.5, False, [0.5, 0.5]),
        ((4, 4), 0.5, 1.5, False, [1]),
        ((4, 4), 1, 4, True, [1, 2]),
        ((3, 4), 1, 3, True, [1, 1]),
        ((6, 8), 0, 2, False, [1.5, 0.5]),
    ],
)
def test_split_into_note_values_keeps_beats_visible(metre, start, end, is_rest, expected_quarters):
    actual = split_into_note_values(
        int(TICKS_PER_QUARTER * start), int(TICKS_PER_QUARTER * end), Metre(*metre), (), is_rest=is_rest
    )
    assert actual == [TICKS_PER_QUARTER * quarters for quarters in expected_quarters]


@pytest.mark.parametrize("metre", [Metre(4, 4), Metre(3, 32), Metre(3, 128), Metre(255, 4)], ids=str)
def test_split_into_note_values_fills_longest_accepted_bar(metre):
    assert sum(split_into_note_values(0, 1000 * TICKS_PER_QUARTER, metre, (), is_rest=True)) == 1000 * TICKS_PER_QUARTER
