import numpy as np
import pytest

from mirkdd.audio import Recording, time_stretching
from mirkdd.audio.time_stretching import stretch_blocks

RATE = 8000


def stretch_array(samples, speed, block_frames=7001):
    blocks = ({"a": samples[start : start + block_frames]} for start in range(0, len(samples), block_frames))
    return np.concatenate(
        [output_block["a"] for output_block in stretch_blocks(blocks, Recording.from_array(samples, RATE), speed)]
    )


@pytest.mark.parametrize("speed", [0.4, 0.75, 1.5])
def test_stretch_preserves_pitch_and_level_across_segments(speed):
    times = np.arange(65 * RATE) / RATE
    stretched = stretch_array(np.sin(2 * np.pi * 440 * times).astype(np.float32)[:, None], speed)[:, 0]
    assert len(stretched) == round(len(times) / speed)
    assert np.abs(np.fft.rfft(stretched)).argmax() * RATE / len(stretched) == pytest.approx(440, abs=0.5)
    levels = stretched[RATE : RATE + RATE * 40].reshape(-1, RATE // 10).std(axis=1)
    np.testing.assert_allclose(levels, 0.5**0.5, rtol=0.15)


def test_stretch_scales_onset_times():
    clicks = np.zeros((70 * RATE, 1), np.float32)
    clicks[RATE // 2 :: RATE] = 1
    peaks = np.abs(stretch_array(clicks, 0.8)).reshape(70, -1).argmax(axis=1)
    np.testing.assert_allclose(peaks, RATE / 2 / 0.8, atol=0.01 * RATE)


@pytest.mark.parametrize(
    ("frames", "channels"), [(100, 1), (30 * RATE, 2), (30 * RATE + 5, 1), (31 * RATE, 1), (RATE, 5)]
)
def test_stretch_is_independent_of_block_size(frames, channels):
    noise = np.random.default_rng(0).normal(size=(frames, channels)).astype(np.float32)
    stretched = stretch_array(noise, 0.45)
    assert stretched.shape == (round(frames / 0.45), channels)
    np.testing.assert_array_equal(stretched, stretch_array(noise, 0.45, block_frames=frames))


def test_stretch_is_equal_in_serial_and_parallel(monkeypatch):
    stems = dict(zip("abc", np.random.default_rng(0).standard_normal((3, 35 * RATE, 1), np.float32), strict=True))
    results = []
    for cores in 1, 2:
        monkeypatch.setattr(time_stretching, "count_usable_cores", lambda cores=cores: cores)
        blocks = stretch_blocks([stems], Recording.from_array(stems["a"], RATE), 0.8)
        results.append([{name: samples.tobytes() for name, samples in block.items()} for block in blocks])
    assert results[0] == results[1]
    assert [list(block) for block in results[1]] == [["a", "b", "c"]] * 2
