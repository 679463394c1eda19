"""Container features: declared sizes, tags and video timestamps."""

from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from mirkdd import audio
from mirkdd.errors import AudioError

RATE = 48_000
SWEEP = 0.5 * np.sin(np.linspace(20, 200, 3 * RATE) ** 2).astype(np.float32)
CODECS = {"webm": "libopus", "mka": "flac", "wma": "wmav2", "avi": "pcm_s16le"}


def encode_sweep(path, codec, starts_s=(0,), *, video_start_s=None, options=None):
    """Encode `SWEEP` at each of `starts_s`, with a video stream from `video_start_s` unless that is None."""
    with av.open(str(path), "w", options=options) as container:
        audio_stream = container.add_stream(codec, RATE, layout="mono")
        audio_stream.codec_context.bit_rate = 128_000
        if video_start_s is not None:
            video = container.add_stream("libvpx" if path.suffix == ".webm" else "mpeg4", 10, width=16, height=16)
            for index in range(40):
                video_frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
                video_frame.pts, video_frame.time_base = round(10 * video_start_s) + index, Fraction(1, 10)
                container.mux(video.encode(video_frame))
            container.mux(video.encode())
        for start_s in starts_s:
            frame = av.AudioFrame.from_ndarray(SWEEP[None], "flt", "mono")
            frame.rate, frame.pts, frame.time_base = RATE, round(start_s * RATE), Fraction(1, RATE)
            container.mux(audio_stream.encode(frame))
        container.mux(audio_stream.encode())
    return path


def write_sweep(path):
    if path.suffix[1:] in CODECS:
        return encode_sweep(path, CODECS[path.suffix[1:]])
    options = {"format": "WAV", "endian": "BIG"} if path.suffix == ".rifx" else {}
    soundfile.write(path, SWEEP, RATE, **options)
    return path


def find_sweep_start_s(samples):
    """Return the start time of `SWEEP` in `samples`, by cross-correlation."""
    fft_size = len(samples) + len(SWEEP)
    return np.fft.irfft(np.fft.rfft(samples, fft_size) * np.fft.rfft(SWEEP, fft_size).conj(), fft_size).argmax() / RATE


@pytest.mark.parametrize("remaining_fraction", [0.6, 0.9])
@pytest.mark.parametrize("suffix", ["wav", "rifx", "rf64", "w64", "aiff", "caf", "au", *CODECS])
def test_load_rejects_truncated_file_but_reads_range_before_truncation(tmp_path, suffix, remaining_fraction):
    path = write_sweep(tmp_path / f"a.{suffix}")
    assert audio.load(path).duration_s == pytest.approx(3, abs=0.1)
    path.write_bytes(path.read_bytes()[: int(remaining_fraction * path.stat().st_size)])
    with pytest.raises(AudioError, match="cut short"):
        audio.load(path)
    assert audio.load(path, end_s=1).duration_s == 1


@pytest.mark.parametrize("flags", ["", "faststart", "frag_keyframe+empty_moov"])
def test_load_rejects_truncated_mp4_for_any_index_position(tmp_path, flags):
    path = encode_sweep(tmp_path / "a.mp4", "aac", video_start_s=0, options={"movflags": flags} if flags else None)
    assert audio.load(path).duration_s == pytest.approx(3, abs=0.1)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(AudioError, match="cut short"):
        audio.load(path)


def test_load_rejects_truncated_wav_that_declares_3_gb(tmp_path):
    soundfile.write(tmp_path / "a.wav", SWEEP.reshape(-1, 2), RATE)
    content = bytearray((tmp_path / "a.wav").read_bytes())
    content[4:8], content[40:44] = (3 * 10**9 + 36).to_bytes(4, "little"), (3 * 10**9).to_bytes(4, "little")
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(AudioError, match="of 3000000044 bytes"):
        audio.load(tmp_path / "a.wav")


@pytest.mark.parametrize(("suffix", "marker", "field_offset", "width"), [("au", b".snd", 8, 4), ("caf", b"data", 4, 8)])
def test_load_reads_all_frames_when_size_is_undeclared(tmp_path, suffix, marker, field_offset, width):
    content = bytearray(write_sweep(tmp_path / f"a.{suffix}").read_bytes())
    offset = content.index(marker) + field_offset
    content[offset : offset + width] = b"\xff" * width
    (tmp_path / "live").write_bytes(content)
    assert audio.load(tmp_path / "live").frames == len(SWEEP)


def test_load_reads_all_frames_of_live_webm(tmp_path):
    assert audio.load(encode_sweep(tmp_path / "a.webm", "libopus", options={"live": "1"})).frames == len(SWEEP)


def test_load_accepts_non_utf8_tags(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", RATE, 1) as file:
        file.title = "cafe"
        file.write(SWEEP)
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes().replace(b"cafe", b"caf\xe9"))
    assert audio.load(tmp_path / "a.wav").frames == len(SWEEP)


@pytest.mark.parametrize("channels", [1, 3])
def test_load_scales_int64_samples(tmp_path, channels):
    samples = SWEEP.reshape(-1, channels)
    wavfile.write(tmp_path / "a.wav", RATE, (samples * 2.0**63).astype(np.int64))
    np.testing.assert_allclose(audio.load(tmp_path / "a.wav").read(), samples, atol=1e-9)


def test_load_reads_eight_channel_aac(tmp_path):
    with av.open(str(tmp_path / "a.m4a"), "w") as container:
        stream = container.add_stream("aac", RATE, layout="7.1")
        frame = av.AudioFrame.from_ndarray(SWEEP[None], "flt", "7.1")
        frame.rate, frame.pts = RATE, 0
        container.mux(stream.encode(frame) + stream.encode())
    assert audio.load(tmp_path / "a.m4a").channels == 8


VIDEO_FORMATS = [("mp4", "aac"), ("mov", "pcm_s16le"), ("mkv", "flac"), ("webm", "libopus")]


@pytest.mark.parametrize(("suffix", "codec"), VIDEO_FORMATS)
@pytest.mark.parametrize(
    ("audio_start_s", "video_start_s", "expected_s"), [(0, 0, 0), (0.5, 0, 0.5), (2.04, 2, 0.04), (0, 1, 0)]
)
def test_load_preserves_audio_delay_of_video(tmp_path, suffix, codec, audio_start_s, video_start_s, expected_s):
    loaded = audio.load(encode_sweep(tmp_path / f"a.{suffix}", codec, [audio_start_s], video_start_s=video_start_s))
    assert find_sweep_start_s(loaded.read_mono()) == pytest.approx(expected_s, abs=0.002)
    assert loaded.duration_s == pytest.approx(3 + expected_s, abs=0.03)


@pytest.mark.parametrize("video_start_s", [0, 1])
def test_load_fills_audio_gap_of_video_with_silence(tmp_path, video_start_s):
    loaded = audio.load(encode_sweep(tmp_path / "a.mkv", "pcm_f32le", [0, 3.5], video_start_s=video_start_s))
    np.testing.assert_array_equal(loaded.read_mono(), np.r_[SWEEP, np.zeros(RATE // 2), SWEEP])


def test_load_ignores_start_timestamp_without_video(tmp_path):
    assert audio.load(encode_sweep(tmp_path / "a.mka", "flac", [7])).frames == len(SWEEP)


def test_find_files_includes_videos(tmp_path):
    videos = [encode_sweep(tmp_path / f"a.{suffix}", "pcm_s16le", video_start_s=0) for suffix in ("avi", "mkv", "mov")]
    assert audio.find_files(tmp_path) == videos
    assert [audio.load(path).frames for path in videos] == [len(SWEEP)] * 3
