import json

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd import AudioError

RATE = 22_050
TIMES_S = np.arange(RATE) / RATE
NOISE = np.random.default_rng(0).normal(size=RATE)
NON_INSTRUMENT_SOUNDS = {
    "hiss": NOISE,
    "rumble": np.cumsum(NOISE),
    "snare": np.exp(-12 * TIMES_S)
    * (np.sin(2 * np.pi * 180 * TIMES_S) + np.sin(2 * np.pi * 330 * TIMES_S) + 1.5 * NOISE),
    "siren": np.sin(2 * np.pi * (200 + 400 * TIMES_S) * TIMES_S),
}


@pytest.mark.parametrize("name", NON_INSTRUMENT_SOUNDS)
def test_identify_returns_unknown_for_non_instruments(name):
    result = mirkdd.identify(0.5 * NON_INSTRUMENT_SOUNDS[name] / np.abs(NON_INSTRUMENT_SOUNDS[name]).max(), rate=RATE)
    assert result == mirkdd.Identification(None, "unknown")


def test_identify_raises_on_silence():
    with pytest.raises(AudioError, match="is silent"):
        mirkdd.identify(np.zeros(RATE), rate=RATE)


def test_identify_pools_notes_of_excerpt(clip, cli, tmp_path):
    stem = mirkdd.separate(clip, instruments="flute,violin,clarinet,bassoon").stems["bassoon"]
    soundfile.write(tmp_path / "solo.wav", stem, 44_100, "FLOAT")
    result = mirkdd.identify(stem, rate=44_100)
    assert (result.instrument, result.family) == ("bassoon", "woodwind")
    assert [midi for midi in result.pitches if midi < 60] == [53, 48, 50, 45, 46]  # the upper parts leak a little
    assert result.probability == max(result.probabilities.values())
    assert sum(result.probabilities.values()) == pytest.approx(1)
    [row] = json.loads(cli("identify", tmp_path, "--format", "json").stdout)
    assert row == {name: vars(result)[name] for name in row} | {"path": str(tmp_path / "solo.wav")}
