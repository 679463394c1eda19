import os
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from mirkdd import audio
from mirkdd.audio import limits, recording
from mirkdd.errors import AudioError, InputError

RATE = 44_100
FUZZED_SUFFIXES = "wav", "aiff", "flac", "ogg", "mp3", "caf", "au", "w64", "rf64"


def make_noise(frames, channels=1):
    return np.random.default_rng(0).uniform(-0.5, 0.5, (frames, channels)).astype(np.float32)


def write_audio(path, samples, rate=RATE, **options):
    soundfile.write(path, samples, rate, **options)
    return path


def encode_audio(path, samples, codec, layout="mono", rate=RATE):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.mark.parametrize("channels", [1, 2, 8])
@pytest.mark.parametrize(
    ("suffix", "subtype"),
    [
        *(("wav", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        *(("aiff", subtype) for subtype in ("PCM_S8", "PCM_24", "FLOAT")),
        *((suffix, "PCM_24") for suffix in ("flac", "caf", "w64", "rf64", "au")),
    ],
)
def test_load_matches_libsndfile(tmp_path, suffix, subtype, channels):
    path = write_audio(tmp_path / f"a.{suffix}", make_noise(70_001, channels), 48_000, subtype=subtype)
    loaded = audio.load(path)
    assert (loaded.rate, loaded.channels) == (48_000, channels)
    np.testing.assert_allclose(loaded.read(), soundfile.read(path, always_2d=True)[0], atol=1e-7)


@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "mp3"), ("m4a", "aac"), ("m4a", "alac"), ("opus", "libopus")])
def test_load_preserves_length_and_timing_of_compressed_audio(tmp_path, suffix, codec):
    sweep = 0.5 * np.sin(np.linspace(20, 100, 48_000) ** 2).astype(np.float32)
    loaded = audio.load(encode_audio(tmp_path / f"a.{suffix}", sweep, codec, rate=48_000))
    assert loaded.frames == len(sweep)
    assert np.corrcoef(loaded.read_mono(), sweep)[0, 1] > 0.99


def test_load_reads_eight_planar_channels(tmp_path):
    samples = make_noise(9000, 8)
    loaded = audio.load(encode_audio(tmp_path / "a.wv", samples, "wavpack", "7.1"))
    np.testing.assert_allclose(loaded.read(), samples, atol=2**-7)


def test_load_detects_format_from_content(tmp_path):
    assert audio.load(write_audio(tmp_path / "a.mp3", make_noise(5000), format="FLAC")).frames == 5000


@pytest.mark.parametrize("suffix", ["mp3", "flac"])
def test_load_accepts_trailing_id3_tag(tmp_path, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", make_noise(RATE))
    path.write_bytes(path.read_bytes() + b"TAG" + b"title".ljust(125))
    assert audio.load(path).frames == RATE


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "mp3"])
def test_load_rejects_truncated_file(tmp_path, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", make_noise(RATE))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(AudioError, match="cut short"):
        audio.load(path)


def test_load_rejects_corrupt_flac(tmp_path):
    path = write_audio(tmp_path / "a.flac", make_noise(RATE))
    content = bytearray(path.read_bytes())
    content[40_000] ^= 0x10
    path.write_bytes(content)
    with pytest.raises(AudioError, match="damaged"):
        audio.load(path)


@pytest.mark.parametrize("size", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_load_accepts_wav_with_placeholder_sizes(tmp_path, size):
    path = write_audio(tmp_path / "a.wav", make_noise(RATE))
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = size.to_bytes(4, "little")
    path.write_bytes(content)
    assert audio.load(path).frames == RATE


def test_load_rejects_mid_stream_rate_change(tmp_path):
    parts = [write_audio(tmp_path / f"{rate}.mp3", make_noise(rate), rate).read_bytes() for rate in (RATE, 32_000)]
    (tmp_path / "joined.mp3").write_bytes(b"".join(parts))
    with pytest.raises(AudioError, match="changes its sample rate"):
        audio.load(tmp_path / "joined.mp3")


@pytest.mark.parametrize("name", ["concat:a.wav", "pipe:0", "take %d.wav", "-x.wav", os.fsdecode(b"caf\xe9.wav")])
def test_load_treats_name_as_local_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AudioError, match="no such file"):
        audio.load(name)
    write_audio(tmp_path / "a.wav", make_noise(3000))
    write_audio(tmp_path / "b.wav", make_noise(5000)).rename(name)
    assert audio.load(name).frames == 5000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.wav", "ffconcat version 1.0\nfile a.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_load_rejects_playlist(tmp_path, name, text):
    write_audio(tmp_path / "a.mp3", make_noise(RATE))
    (tmp_path / name).write_text(text)
    with pytest.raises(AudioError, match="not audio"):
        audio.load(tmp_path / name)


def test_load_rejects_directory(tmp_path):
    with pytest.raises(AudioError, match="not a regular file"):
        audio.load(tmp_path)


@given(st.binary(max_size=40), st.integers(0, 120), st.sampled_from(FUZZED_SUFFIXES))
def test_load_succeeds_or_raises_audio_error_on_corrupt_header(tmp_path_factory, random_bytes, offset, suffix):
    path = write_audio(tmp_path_factory.mktemp("corrupt") / f"a.{suffix}", make_noise(6000))
    content = path.read_bytes()
    path.write_bytes(content[:offset] + random_bytes + content[offset + len(random_bytes) :])
    try:
        assert np.isfinite(audio.load(path).read()).all()
    except AudioError as error:
        assert str(error).startswith(str(path))


@given(st.integers(0, 140_000), st.integers(1400, 200_000))
def test_load_time_range_is_sample_accurate(tmp_path_factory, start, length):
    samples = make_noise(150_000, 2)
    path = write_audio(tmp_path_factory.mktemp("range") / "a.wav", samples, subtype="FLOAT")
    time_range = {"start_s": start / RATE, "end_s": (start + length) / RATE}
    for loaded in audio.load(path, **time_range), audio.load(samples, RATE, **time_range):
        np.testing.assert_array_equal(loaded.read(), samples[start : start + length])


@pytest.mark.parametrize(("start_s", "end_s"), [(-1, None), (2, 1), (1, 1), (float("nan"), None)])
def test_load_rejects_invalid_time_range(start_s, end_s):
    with pytest.raises(InputError, match="time range"):
        audio.load(make_noise(RATE), RATE, start_s=start_s, end_s=end_s)


def test_load_rejects_start_past_end():
    with pytest.raises(AudioError, match=r"ends at 1\.00 s"):
        audio.load(make_noise(RATE), RATE, start_s=5)


@pytest.mark.parametrize(
    ("dtype", "half_scale"), [("int16", 2**14), ("int32", 2**30), ("uint8", 192), ("float16", 0.5)]
)
def test_load_scales_arrays_to_full_scale(dtype, half_scale):
    assert (audio.load(np.full(2000, half_scale, dtype), RATE).read() == 0.5).all()


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.zeros(5000), None, "needs its sample rate"),
        (np.zeros((2, 5000)), RATE, "channels first"),
        (np.zeros((5000, 2, 2)), RATE, "shape"),
        (np.zeros(5000, np.int64), RATE, "int64"),
        (np.zeros(5000, complex), RATE, "complex"),
        (np.zeros(5000), 44.1, "sample rate"),
        (np.zeros(50_000), 1_000_000, "sample rate"),
        (np.zeros((5000, 65)), RATE, "65 channels"),
        (np.zeros(0), RATE, "too short"),
        (np.r_[np.zeros(RATE), np.inf], RATE, r"inf at 1\.00 s"),
        (np.full(5000, 1e300), RATE, r"1e\+300"),
        (np.broadcast_to(np.float32(0), (RATE * (limits.MAX_DURATION_S + 1),)), RATE, "longer than"),
    ],
)
def test_load_reports_cause_for_invalid_array(samples, rate, cause):
    with pytest.raises(AudioError, match=cause):
        audio.load(samples, rate)


def test_load_rejects_rate_for_file(tmp_path):
    with pytest.raises(InputError, match="own sample rate"):
        audio.load(write_audio(tmp_path / "a.wav", make_noise(5000)), 22_050)


@pytest.mark.parametrize("suffix", ["wav", "mp3"])
def test_load_applies_duration_limit_to_selected_range(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(limits, "MAX_DURATION_S", 2)
    path = write_audio(tmp_path / f"a.{suffix}", make_noise(3 * RATE))
    with pytest.raises(AudioError, match="longer than"):
        audio.load(path)
    assert audio.load(path, start_s=2).duration_s == 1


def test_load_spools_long_file_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "_MAX_IN_MEMORY_BYTES", 2**20)
    samples = make_noise(100 * RATE, 2)
    path = write_audio(tmp_path / "a.wav", samples)
    tracemalloc.start()
    loaded = audio.load(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < samples.nbytes / 5
    np.testing.assert_allclose(loaded.read(99 * RATE), samples[99 * RATE :], atol=1e-4)


@pytest.mark.parametrize("level", [0.0, 0.25])
def test_require_sound_rejects_constant_signal(level):
    samples = np.full((200_000, 2), level)
    with pytest.raises(AudioError, match="is silent"):
        audio.require_sound(audio.load(samples, RATE))
    samples[-1, 1] += 1e-6
    audio.require_sound(audio.load(samples, RATE))


def test_load_recovers_clean_signal_from_file_variants(corpus, clarinet):
    clean = audio.load(corpus / "awkward" / "clean.wav").read_mono()
    loaded = audio.load(corpus / "awkward" / clarinet)
    mono = audio.resample(loaded.read_mono() - loaded.read_mono().mean(), loaded.rate, RATE)
    fft_size = len(mono) + len(clean)
    correlation = np.fft.irfft(np.fft.rfft(mono, fft_size) * np.fft.rfft(clean, fft_size).conj(), fft_size)
    assert np.abs(correlation).max() > 0.99 * np.linalg.norm(mono) * np.linalg.norm(clean)


def test_load_reports_name_and_cause_for_invalid_files(corpus, bad_files):
    for name, cause in bad_files.items():
        with pytest.raises(AudioError, match=f"{name}: .*{cause}"):
            audio.require_sound(audio.load(corpus / "awkward" / name))
