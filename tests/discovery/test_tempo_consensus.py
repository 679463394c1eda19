from dataclasses import replace

import numpy as np

from mirkdd.discovery.comparison import compare_performances
from mirkdd.discovery.tempo_consensus import combine_tempo_curves
from mirkdd.query import read_performance
from mirkdd.store import open_store
from tests.discovery.synthetic import compose_piece, store_piece, transform_piece


def test_combine_keeps_rubato_and_rejects_changes_of_metrical_level():
    expected = np.array([60, 66, 54, 60, 62, 58, 40, np.nan])
    factors = np.outer([1, 2, 0.5, np.nan], np.ones(8))
    factors[0, 5:] *= 2
    factors[1, 0] *= 2
    factors[2, 1] = np.nan
    np.testing.assert_allclose(combine_tempo_curves(expected * factors), expected)


def test_compare_corrects_stored_tempo_that_doubles(tmp_path):
    store, piece = open_store(tmp_path / "store", create=True, empty=True), compose_piece(0, 64)
    store_piece(store, "/a.wav", piece)
    store_piece(store, "/b.wav", transform_piece(piece, stretch=1.2))
    a, b = (read_performance(store, run_id, None) for run_id in (1, 2))
    bars = [bar | {"tempo_bpm": 240.0 if 20 < bar["start_s"] < 28 else 120.0} for bar in a.bars]
    table = compare_performances(replace(a, bars=bars), b)[1:-1]
    np.testing.assert_allclose(table["a_tempo_bpm"], 120, rtol=0.01)
    np.testing.assert_allclose(table["b_tempo_bpm"], 100, rtol=0.01)
