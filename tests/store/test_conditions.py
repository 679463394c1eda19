"""The validation of a user's SQL condition."""

import pytest

from mirkdd.errors import InputError
from mirkdd.store import select_ids


def test_condition_cannot_close_its_enclosing_parenthesis(store, factory):
    factory.add_sounds(store, factory.make_sound("oboe"))
    assert select_ids(store, "(instrument = 'oboe' OR instrument = ')') -- )") == [1]
    with pytest.raises(InputError, match="unbalanced parentheses"):
        select_ids(store, "false) OR (true")
