"""The tags of an audio file: ID3, Vorbis comments, MP4 atoms and RIFF INFO, as FFmpeg reads them."""

from pathlib import Path

from mirkdd.tables import decode_text
lazy from mirkdd.audio.decoding import open_container

_SOURCE_KEYS = {"title": ("title",), "artist": ("artist",), "album": ("album",), "date": ("date", "year", "wm/year")}
"""For each tag, the lower-case keys under which FFmpeg may report it, in order of preference."""


def read_tags(path: Path) -> dict[str, str]:
    """Return those of ``title``, ``artist``, ``album`` and ``date`` that the file has, verbatim.

    Raises
    ------
    AudioError
        If the file is not audio in a supported format.
    """
    with open_container(path) as (container, stream):
        # Ogg stores its comments with the stream. In other containers, a stream's title is a label such as "Stereo".
        metadata = stream.metadata if container.format.name == "ogg" else container.metadata
        values = {key.lower(): _repair_text(value) for key, value in metadata.items()}
    tags = {tag: next(filter(None, map(values.get, keys)), None) for tag, keys in _SOURCE_KEYS.items()}
    return {tag: value for tag, value in tags.items() if value}


def _repair_text(value: str) -> str:
    """Decode a tag that is not UTF-8, as RIFF INFO and ID3v1 tags often are not. PyAV escapes its bytes."""
    return decode_text(value.encode(errors="surrogateescape")).strip()
