"""`purge` leaves no text of removed rows in the index file, not even in DuckDB's column statistics."""

import pytest

import mirkdd
from mirkdd.store import INDEX_FILENAME
from mirkdd.store.models import add_model


@pytest.mark.parametrize("kept_file_count", [1, 2, 3])
def test_purge_erases_removed_instrument_from_index_statistics(store, factory, kept_file_count):
    factory.add_sounds(store, factory.make_sound("flute"), name="removed")
    for index in range(kept_file_count):
        factory.add_sounds(store, factory.make_sound("oboe"), name=f"kept{index}")
    add_model(store, factory.make_model(), trained_on=[1, 2])
    mirkdd.remove(where="instrument = 'flute'", store=store)
    mirkdd.purge(store)
    data = (store.root / INDEX_FILENAME).read_bytes()
    assert b"flute\0" not in data
    assert b"removed\0" not in data
