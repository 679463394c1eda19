import pytest
import soundfile

from mirkdd.resources import DATA_DIRECTORY


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """The first three seconds of the demo, in which all four play, as a 16-bit stereo WAV."""
    path = tmp_path_factory.mktemp("clip") / "clip.wav"
    samples, rate = soundfile.read(DATA_DIRECTORY / "demo.flac", frames=3 * 44_100)
    soundfile.write(path, samples, rate)
    return path
