import av
import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from mirkdd import InputError
from mirkdd.audio import Recording, load
from mirkdd.audio.writing import build_wav_header, convert_to_flac, validate_flac_format, write_wavs
from tests.file_system import limit_file_size


def write_stems(directory, stems):
    recording = Recording.from_array(sum(stems.values()), 48_000)
    paths = {name: directory / f"{name}.wav" for name in stems}
    blocks = [{name: samples[start : start + 700] for name, samples in stems.items()} for start in (0, 700)]
    write_wavs(paths, blocks, recording)
    return list(paths.values()), recording


def generate_noise(channels, peak):
    return np.random.default_rng(channels).uniform(-peak, peak, (1000, channels)).astype(np.float32)


@pytest.mark.parametrize("channels", [1, 2, 6])
def test_wav_samples_are_exact_in_other_readers(tmp_path, channels):
    samples = generate_noise(channels, 3)
    [path], _ = write_stems(tmp_path, {"a": samples})
    for decoded, rate in (soundfile.read(path, dtype="float32"), wavfile.read(path)[::-1]):
        assert rate == 48_000
        np.testing.assert_array_equal(decoded.reshape(1000, -1), samples)


def test_wav_header_supports_over_four_gigabytes(tmp_path):
    frames = 2**29 + 5
    with (tmp_path / "a.wav").open("wb") as file:
        file.write(build_wav_header(96_000, 2, frames))
        file.seek(8 * (frames - 1), 1)  # a sparse region, which uses no disk space
        file.write(np.float32([0.25, -0.5]).tobytes())
    assert soundfile.info(tmp_path / "a.wav").frames == frames
    assert soundfile.read(tmp_path / "a.wav", start=frames - 1)[0].tolist() == [[0.25, -0.5]]


@pytest.mark.parametrize(("channels", "peak"), [(1, 0.9), (2, 4), (3, 1.5), (6, 0.5), (8, 0.5)])
def test_flac_avoids_clipping_with_common_gain(tmp_path, channels, peak):
    stems = {"loud": generate_noise(channels, peak), "soft": generate_noise(channels, 0.1)}
    gain = convert_to_flac(*write_stems(tmp_path, stems))
    assert gain == pytest.approx(1 if peak < 1 else 0.99 / peak, rel=0.01)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["loud.flac", "soft.flac"]
    for name, samples in stems.items():
        decoded, rate = soundfile.read(tmp_path / f"{name}.flac", always_2d=True)
        assert rate == 48_000
        np.testing.assert_allclose(decoded, gain * samples, atol=2**-22)


def read_layout(path):
    with av.open(str(path)) as container:
        return container.streams.audio[0].codec_context.layout.name


@pytest.mark.parametrize("layout", ["3.0", "2.1", "4.0", "quad", "5.0", "5.1", "5.1(side)", "7.1"])
def test_wav_and_flac_preserve_channel_layout(tmp_path, layout):
    samples = np.tile(generate_noise(av.AudioLayout(layout).nb_channels, 0.5), (2, 1))
    with av.open(str(tmp_path / "in.wav"), "w") as container:
        stream = container.add_stream("pcm_f32le", 48_000, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.rate = 48_000
        container.mux(stream.encode(frame))
    recording = load(tmp_path / "in.wav")
    write_wavs({"a": tmp_path / "a.wav"}, [{"a": samples}], recording)
    assert read_layout(tmp_path / "a.wav") == layout
    np.testing.assert_array_equal(soundfile.read(tmp_path / "a.wav")[0], samples)
    convert_to_flac([tmp_path / "a.wav"], recording)
    assert read_layout(tmp_path / "a.flac") == layout
    np.testing.assert_allclose(load(tmp_path / "a.flac").read(), samples, atol=2**-22)


def test_flac_uses_default_layout_for_three_channels(tmp_path):
    convert_to_flac(*write_stems(tmp_path, {"a": generate_noise(3, 0.5)}))
    assert read_layout(tmp_path / "a.flac") == "3.0"


def test_flac_raises_os_error_on_full_disk(tmp_path):
    written = write_stems(tmp_path, {"a": generate_noise(8, 1)})
    with pytest.raises(OSError, match="too large"), limit_file_size(12_000):
        convert_to_flac(*written)


def test_validate_flac_format_rejects_nine_channels():
    with pytest.raises(InputError, match="up to 8 channels"):
        validate_flac_format(Recording.from_array(generate_noise(9, 1), 48_000))
