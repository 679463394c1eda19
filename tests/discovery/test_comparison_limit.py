import mirkdd
from mirkdd.store import open_store
from tests.discovery.synthetic import compose_piece, store_piece


def test_limit_beyond_int64_lists_all_bars(tmp_path):
    store = open_store(tmp_path / "store", create=True, empty=True)
    store_piece(store, "/a.wav", compose_piece(0, 48), from_score=True)
    assert mirkdd.compare(1, 1, store, limit=10**30).equals(mirkdd.compare(1, 1, store))
