import unicodedata

import pytest

from mirkdd import InputError
from mirkdd.collection.manifest import RecordingEntry, read_recordings_manifest

CLEAN = (
    'path,instruments,score,Performer,Year\naudio/été.wav,"violin, cello",scores/a.mid,Müller,1955\naudio/b.wav,,,,\n'
)
SEMICOLONS = (
    "My collection;;;;\r\n;;;;\r\nPath;Instruments;Score;Performer;Year\r\n"
    "audio\\été.wav;violin, cello;scores\\a.mid;Müller;1955\r\n;;;;\r\naudio\\b.wav;;;;\r\n"
)


@pytest.fixture
def collection(tmp_path):
    for name in ("audio/été.wav", "audio/b.wav", "scores/a.mid"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def write_manifest(directory, text, encoding="utf-8"):
    (directory / "list.csv").write_bytes(text.encode(encoding))
    return directory / "list.csv"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("été", unicodedata.normalize("NFD", "été")), "utf-8-sig"),
        (SEMICOLONS, "cp1252"),
        (SEMICOLONS.replace(";", "\t"), "utf-16"),
    ],
    ids=["clean", "decomposed", "semicolons", "tabs"],
)
def test_read_returns_same_entries_for_every_encoding_and_separator(collection, text, encoding):
    extra = {"performer": "Müller", "year": "1955"}
    expected = [
        RecordingEntry(collection / "audio/été.wav", "violin, cello", collection / "scores/a.mid", extra),
        RecordingEntry(collection / "audio/b.wav", None, None, {}),
    ]
    assert read_recordings_manifest(write_manifest(collection, text, encoding)) == (expected, [])


def test_read_matches_file_names_under_paths_and_reports_missing_files(collection):
    manifest = write_manifest(collection, "file,year\nb.wav,1981\nabsent.wav,1982\n")
    entries, [problem] = read_recordings_manifest(manifest, collection / "audio")
    assert [(entry.path, entry.extra) for entry in entries] == [(collection / "audio/b.wav", {"year": "1981"})]
    assert "line 3: there is no audio file 'absent.wav'" in problem


def test_read_matches_path_typed_with_no_break_space(collection):
    (collection / "take 2.wav").touch()
    [entry], _ = read_recordings_manifest(write_manifest(collection, "path\ntake\N{NO-BREAK SPACE}2.wav\n"))
    assert entry.path == collection / "take 2.wav"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,year\na,1\n", "no column 'path'"),
        ("path\nabsent.wav\n", "no audio file 'absent.wav'"),
        ("path,year\naudio/b.wav,1\n./audio/b.wav,2\n", "listed twice"),
    ],
)
def test_read_raises_on_unusable_manifest(collection, text, message):
    with pytest.raises(InputError, match=message):
        read_recordings_manifest(write_manifest(collection, text))
