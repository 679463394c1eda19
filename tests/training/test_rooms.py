import numpy as np
import pytest

from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.synthesis.rooms import Room
from training.sources.rooms import measure_decay


@pytest.mark.parametrize("seed", range(3))
def test_room_from_measured_decay_keeps_decay_rate_and_wet_level(seed):
    """The measured response decays by 60 dB a second. A random room's duration is 0.75 to 1.35 times that one's."""
    rng = np.random.default_rng(seed)
    measured = rng.standard_normal(2 * RATE) * 10 ** (-3 * np.arange(2 * RATE) / RATE)
    response = Room.from_random_decay(rng, 6, measure_decay(measured)[None]).draw_response(rng)
    early, late = (response[start : start + 1600].std() for start in (2000, 10_000))
    assert 30 / 1.35 - 2 < 20 * np.log10(early / late) < 30 / 0.75 + 2
    assert 10 * np.log10(response[1:] @ response[1:] / response[0] ** 2) == pytest.approx(6, abs=4)
