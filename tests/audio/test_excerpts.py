"""Loading a time range of a file by seeking."""

import numpy as np
import pytest
import soundfile

from mirkdd import audio
from mirkdd.audio import decoding
from mirkdd.errors import AudioError


@pytest.fixture(scope="module", params=["wav", "flac", "aiff", "ogg", "mp3"])
def long_file(request, tmp_path_factory):
    path, time_s = tmp_path_factory.mktemp("long") / f"sweep.{request.param}", np.arange(30 * 16_000) / 16_000
    noise = np.random.default_rng(0).normal(0, 0.05, len(time_s))
    soundfile.write(path, np.sin(2 * np.pi * (200 + 20 * time_s) * time_s) / 2 + noise, 16_000)
    return path


@pytest.mark.parametrize(("start_s", "end_s"), [(0, 0.5), (0.1, 0.6), (17.123, 17.9), (29.5, None)])
def test_load_excerpt_matches_load(long_file, start_s, end_s):
    expected = audio.load(long_file, start_s=start_s, end_s=end_s).read()
    np.testing.assert_allclose(audio.load_excerpt(long_file, start_s, end_s).read(), expected, atol=1e-4)


def test_load_excerpt_skips_decoding_before_start(long_file, monkeypatch):
    frame_sizes, decode_frames = [], decoding._decode_frames

    def record_frame_sizes(*args):
        for frame in decode_frames(*args):
            frame_sizes.append(frame.samples)
            yield frame

    monkeypatch.setattr(decoding, "_decode_frames", record_frame_sizes)
    audio.load_excerpt(long_file, 20, 20.5)
    assert 8_000 <= sum(frame_sizes) < 8 * 16_000


def test_load_excerpt_rejects_start_past_end(long_file):
    with pytest.raises(AudioError, match="before the start of the range"):
        audio.load_excerpt(long_file, 40, 41)
