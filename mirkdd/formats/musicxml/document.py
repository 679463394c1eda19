"""Open a MusicXML file, plain or compressed, within size limits, and read the values of its elements."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import IO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from mirkdd.errors import InputError
from mirkdd.score import validate_score_size

SUFFIXES = (".musicxml", ".xml", ".mxl")

_MAX_SIZE_MB = 100
_MAX_TAG_COUNT = 8_000_000
_CONTAINER = "META-INF/container.xml"
_NOTE_TYPES = "maxima long breve whole half quarter eighth 16th 32nd 64th 128th 256th 512th 1024th"
_TYPE_QUARTERS = {name: 32 / 2**index for index, name in enumerate(_NOTE_TYPES.split())}


def open_musicxml(path: Path) -> Element:
    """Parse a MusicXML file.

    Parameters
    ----------
    path
        A partwise or timewise score, plain or in a ZIP container.

    Returns
    -------
    Element
        The root, with one ``<part>`` child for each part, which holds its ``<measure>`` elements.

    Raises
    ------
    InputError
        If the file is not well-formed MusicXML, or exceeds a size limit.
    """
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                file.seek(0)
                root = _parse_xml(path, file)
            else:
                with zipfile.ZipFile(file) as archive:
                    with archive.open(_CONTAINER) as container:
                        name = _parse_xml(path, container).findall(".//{*}rootfile")[0].attrib["full-path"]
                    with archive.open(name) as member:
                        root = _parse_xml(path, member)
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not MusicXML, or is damaged: {error}") from None
    except zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, ValueError:
        raise InputError(f"{path} is not MusicXML, or is damaged; export it again as MusicXML") from None
    if root.tag == "score-timewise":
        _convert_to_partwise(root)
    elif root.tag != "score-partwise":
        raise InputError(f"{path} holds <{root.tag}>, not a MusicXML score; export it again as MusicXML")
    bar_count = max((len(part) for part in root.iterfind("part")), default=0)
    validate_score_size(str(path), sum(1 for _ in root.iter("pitch")), bar_count)
    return root


def get_text(parent: Element, path: str) -> str:
    """Return the text of the first element at `path`, with normalized whitespace; empty if there is none."""
    return " ".join(parent.findtext(path, "").split())


def get_number(parent: Element, tag: str, default: float | None = None) -> float:
    """Return the finite number in the child `tag`, or `default` if it is missing or empty. Else raise `ValueError`."""
    text = parent.findtext(tag, "").strip()
    if not text and default is not None:
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"<{tag}> must be a number, got {text[:40]!r}")
    return value


def get_note_value(parent: Element, type_tag: str, dot_tag: str | None = None) -> float | None:
    """Return the length in quarter notes of the note type in the child `type_tag`, with its dots; None if unknown."""
    quarters = _TYPE_QUARTERS.get(get_text(parent, type_tag))
    return quarters * (2 - 0.5 ** len(parent.findall(dot_tag))) if quarters and dot_tag else quarters


def _parse_xml(path: Path, file: IO[bytes]) -> Element:
    """Apply the limits to the bytes that are read, because an archive's header may understate its size."""
    data = file.read(_MAX_SIZE_MB * 10**6 + 1)
    if len(data) > _MAX_SIZE_MB * 10**6 or data.count(b"<") > _MAX_TAG_COUNT:
        raise InputError(
            f"{path} is too large for a score: the limit is {_MAX_SIZE_MB} MB and {_MAX_TAG_COUNT:,} tags, unpacked"
        )
    return ElementTree.fromstring(data)


def _convert_to_partwise(root: Element) -> None:
    """Invert the nesting of ``<measure>`` and ``<part>`` in place."""
    parts: dict[str, Element] = {}
    for measure in root.findall("measure"):
        for content in measure.iterfind("part"):
            part = parts.setdefault(content.get("id", ""), Element("part", content.attrib))
            ElementTree.SubElement(part, "measure", measure.attrib).extend(content)
    root[:] = [*(child for child in root if child.tag != "measure"), *parts.values()]
