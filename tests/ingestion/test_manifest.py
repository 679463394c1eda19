import unicodedata

import pytest

from mirkdd import InputError

TINYSOL = """\
Path,Fold,Family,Instrument (abbr.),Instrument (in full),Technique (abbr.),Technique (in full),Pitch,Pitch ID,Dynamics
Brass/Bass_Tuba/ordinario/BTb-ord-A2-ff-N-N.wav,2,Brass,BTb,Bass Tuba,ord,ordinario,A2,45,ff
Brass/Trumpet_C/ordinario/TpC-ord-C5-f-N-N.wav,0,Brass,TpC,Trumpet in C,ord,ordinario,C5,72,f
Winds/Sax_Alto/ordinario/ASax-ord-C4-pp-N-N.wav,1,Winds,ASax,Alto Saxophone,ord,ordinario,C4,60,pp
"""


@pytest.fixture
def write_manifest(tmp_path):
    def write_text(text):
        (tmp_path / "lists").mkdir(exist_ok=True)
        (tmp_path / "lists/m.csv").write_text(text, encoding="utf-8", newline="")
        return tmp_path / "lists/m.csv"

    return write_text


def test_tinysol_manifest_applies_only_under_input_directory(write, samples, write_manifest, ingest, query_sounds):
    for line in TINYSOL.splitlines()[1:]:
        write(line.split(",")[0], int(line.split(",")[-2]))
    write("Brass/not listed.wav", 50)
    result = ingest(samples / "Brass", manifest=write_manifest(TINYSOL))
    assert result.failures == ()
    assert query_sounds("instrument, label_source, named_midi, technique, extra['fold'], extra['dynamics']") == [
        ("tuba", "manifest", 45, "ordinary", "2", "ff"),
        ("trumpet", "manifest", 72, "ordinary", "0", "f"),
    ]


def test_manifest_accepts_windows_csv_and_nfd_paths(write, samples, write_manifest, ingest, query_sounds):
    write(unicodedata.normalize("NFD", "été/a.wav"), 60)
    write("deep/down/oboe.wav", 62)
    write("c.wav", 64)
    text = "\ufeffFile;Instrument;Library\r\nété\\a.wav;French Horn;mine\r\noboe.wav;;\r\nc.wav;unknown;\r\n"
    ingest(samples, manifest=write_manifest(text))
    assert query_sounds("instrument, label_source, library") == [
        ("horn", "manifest", "mine"),
        ("oboe", "name", "samples"),
        (None, None, "samples"),
    ]


def test_edited_manifest_updates_stored_labels(write, samples, write_manifest, ingest, query_sounds):
    write("a.wav", 60)
    ingest(samples, manifest=write_manifest("path,instrument,player\na.wav,viola,Ann\n"))
    result = ingest(samples, manifest=write_manifest("path,instrument,player\na.wav,violin,=Bo\n"), instrument="oboe")
    assert (result.unchanged, result.relabelled) == (1, 1)
    assert query_sounds("id, instrument, extra['player']") == [(1, "violin", "=Bo")]


@pytest.mark.parametrize("name", ["a.wav", "deep/a.wav"])
def test_row_ignores_same_name_beside_manifest(write, samples, write_manifest, ingest, query_sounds, name):
    write(name, 60)
    write("b.wav", 62)
    path = write_manifest("path,instrument\na.wav,viola\nb.wav,oboe\n")
    path.with_name("a.wav").write_bytes(b"")
    assert ingest(samples, manifest=path).failures == ()
    assert sorted(query_sounds("instrument, midi")) == [("oboe", 62), ("viola", 60)]


def test_listed_file_ignores_row_of_same_name(write, samples, ingest, query_sounds):
    write("a.wav", 60)
    write("x/a.wav", 62)
    (samples / "m.csv").write_text("path,instrument\na.wav,viola\nx/a.wav,oboe\n")
    ingest(samples / "x", manifest=samples / "m.csv")
    assert query_sounds("instrument, midi") == [("oboe", 62)]


def test_rows_without_file_are_reported(write, samples, write_manifest, ingest):
    write("a.wav", 60)
    result = ingest(samples, manifest=write_manifest("path\na.wav\nb.wav\nc.wav\n"))
    assert result.added == 1
    assert [failure.split("m.csv, ")[1] for failure in result.failures] == [
        "line 3: there is no audio file 'b.wav' (nor for 1 more)"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path\na.wav\n", "line 2: 'a.wav' could be .* add its directory"),
        ("path,instrument\nx/a.wav,oboe\nx/a.wav,horn\n", "line 3: .* listed twice"),
        ("path,midi\nx/a.wav,60\ny/a.wav,high\n", "line 3: 'high' is not a pitch"),
        ("path,instrument\nx/a.wav,residual\n", "line 2: 'residual' cannot be"),
        ("path,instrument\n", "lists none of the files"),
    ],
)
def test_invalid_manifest_stores_nothing(write, samples, write_manifest, ingest, query_sounds, text, message):
    write("x/a.wav", 60)
    write("y/a.wav", 62)
    with pytest.raises(InputError, match=message):
        ingest(samples, manifest=write_manifest(text))
    assert query_sounds("id") == []
