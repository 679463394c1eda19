import struct

import av
import numpy as np
import pytest
import soundfile

from mirkdd import AudioError
from mirkdd.audio import read_tags

TAGS = {"title": "Ständchen – 小夜曲", "artist": "Dvořák Trio", "album": "Live; 'B' side", "date": "1959"}
SAMPLES = np.sin(np.arange(48_000, dtype=np.float32) / 9) / 2


def write_with_ffmpeg(path, codec, container_tags, stream_tags=()):
    with av.open(path, "w") as container:
        container.metadata.update(container_tags)
        stream = container.add_stream(codec, rate=48_000, layout="mono")
        stream.metadata.update(stream_tags)
        frame = av.AudioFrame.from_ndarray(SAMPLES[None], format="fltp", layout="mono")
        frame.sample_rate = 48_000
        container.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.mark.parametrize("suffix", ["flac", "ogg", "wav"])
def test_read_tags_reads_libsndfile_tags(tmp_path, suffix):
    with soundfile.SoundFile(tmp_path / f"a.{suffix}", "w", 48_000, 1) as file:
        for name, value in TAGS.items():
            setattr(file, name, value)
        file.write(SAMPLES)
    assert read_tags(tmp_path / f"a.{suffix}") == TAGS


@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "mp3"), ("m4a", "aac"), ("opus", "libopus")])
def test_read_tags_reads_ffmpeg_tags(tmp_path, suffix, codec):
    write_with_ffmpeg(tmp_path / f"a.{suffix}", codec, TAGS | {"comment": "not a stored tag"})
    assert read_tags(tmp_path / f"a.{suffix}") == TAGS


def test_read_tags_ignores_blank_tags_and_stream_title(tmp_path):
    write_with_ffmpeg(tmp_path / "a.mka", "aac", {"ARTIST": " Anna ", "album": " "}, {"title": "Stereo"})
    assert read_tags(tmp_path / "a.mka") == {"artist": "Anna"}


def test_read_tags_decodes_windows_1252(tmp_path):
    soundfile.write(tmp_path / "a.wav", SAMPLES, 48_000)
    text = "Ständchen\0".encode("cp1252")
    info = b"INFOINAM" + struct.pack("<I", len(text)) + text
    body = (tmp_path / "a.wav").read_bytes()[8:] + b"LIST" + struct.pack("<I", len(info)) + info
    (tmp_path / "a.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    assert read_tags(tmp_path / "a.wav") == {"title": "Ständchen"}


def test_read_tags_raises_on_non_audio_file(tmp_path):
    (tmp_path / "a.mp3").write_text("<html>")
    with pytest.raises(AudioError, match="not audio"):
        read_tags(tmp_path / "a.mp3")
