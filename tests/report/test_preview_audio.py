"""The preview audio, decoded without a browser."""

import base64
import io
import re

import numpy as np
import pytest
import soundfile

from mirkdd.audio import Recording
from mirkdd.report import preview_audio


@pytest.mark.parametrize(("rate", "level"), [(8000, 1e-4), (44_100, 3.0), (24_000, 0.5)])
def test_chunks_concatenate_to_stems_at_any_rate_and_level(tmp_path, rate, level):
    def generate_stems(rate):
        times = np.arange(round(10.3 * rate)) / rate
        return level * np.sin(2 * np.pi * np.outer([440, 131], times))

    stereo = np.repeat(generate_stems(rate).astype(np.float32)[..., None], 2, axis=2)
    blocks = [dict(enumerate(stereo[:, start : start + 30_000])) for start in range(0, stereo.shape[1], 30_000)]
    output_blocks = preview_audio.write_stem_previews(blocks, Recording.from_array(stereo[0], rate), tmp_path)
    assert all(block is output for block, output in zip(blocks, list(output_blocks), strict=True))

    chunks = []
    for path in sorted((tmp_path / preview_audio.PREVIEW_DIRECTORY).iterdir()):
        gain, flac = re.search(r'gain: (.*), flac: "(.*)"', path.read_text()).groups()
        chunks.append(float(gain) * soundfile.read(io.BytesIO(base64.b64decode(flac)))[0].reshape(2, -1))
    error = np.hstack(chunks) - generate_stems(22_050 if rate == 44_100 else 24_000)
    assert np.abs(error[:, 500:-500]).max() < level / 1000
