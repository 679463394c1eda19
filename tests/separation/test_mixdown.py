import numpy as np
import pytest

import mirkdd
from mirkdd.separation.mixdown import EnergyMeter, mix_stems


def test_energy_fractions_of_orthogonal_sources_ignore_dc_offset():
    oboe, horn, hum = np.float32([[2, -2, 2, -2], [1, 1, -1, -1], [1, -1, -1, 1]])[:, :, None]
    blocks = [{"oboe": oboe, "horn": horn, "residual": residual} for residual in (hum + 9, 2 * hum)]
    meter = EnergyMeter()
    assert meter.unexplained_fraction is None
    first, _ = mix_stems(meter.measure(blocks), {"oboe": ["oboe"], "rest": ["horn", "residual"]})
    assert first["rest"].ravel().tolist() == [11, 9, 7, 9]
    assert meter.unexplained_fraction == pytest.approx(5 / 15)
    assert meter.energy_fractions == pytest.approx({"oboe": 8 / 15, "horn": 2 / 15})
    assert meter.loudest_residual_block[0] == 4


def test_down_db_mixes_attenuated_player_into_practice_track(clip):
    options = {"instruments": "flute,violin,clarinet,bassoon", "without": "violin"}
    muted, attenuated = mirkdd.separate(clip, **options).stems, mirkdd.separate(clip, down_db=20, **options).stems
    np.testing.assert_array_equal(attenuated["violin"], muted["violin"])
    np.testing.assert_allclose(attenuated["without_violin"], muted["without_violin"] + 0.1 * muted["violin"], atol=1e-6)
