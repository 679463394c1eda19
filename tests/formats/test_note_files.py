import pytest

from mirkdd import InputError, KnownNote
from mirkdd.formats.note_files import read_notes, write_labels, write_notes_csv
from mirkdd.performance import Expression
from mirkdd.rhythm import estimate_rhythm
from mirkdd.rhythm.note_positions import locate_notes
from tests.note_factories import make_lineup, make_note

HEADER = "onset_s,offset_s,midi,instrument\n"


def read_csv_text(tmp_path, text, known_instruments=()):
    (tmp_path / "notes.csv").write_text(text, encoding="utf-8")
    return read_notes(tmp_path / "notes.csv", known_instruments)


def test_notes_csv_round_trips(tmp_path):
    notes = [make_note(0.1234, 1.0, 61, "double_bass")]
    write_notes_csv(
        tmp_path / "a.csv",
        notes,
        make_lineup(("double_bass", "=Bo, solo")),
        locate_notes(notes, estimate_rhythm(notes), None),
        [Expression(cents=-3.5)],
    )
    header, row = (tmp_path / "a.csv").read_text().splitlines()
    assert header.startswith("onset_s,offset_s,midi,instrument,note,family,confidence,match_id,")
    assert row.startswith("0.123,1.0,61,double_bass,C#4,string,0.9,7,")
    assert read_notes(tmp_path / "a.csv") == [KnownNote(0.123, 1.0, 61, "double_bass", "=Bo, solo", player=0)]


def test_write_labels_uses_audacity_format(tmp_path):
    write_labels(tmp_path / "a.txt", [make_note(0.5, 1.25, 60, "horn")], ["horn"])
    assert (tmp_path / "a.txt").read_text() == "0.500\t1.250\thorn C4\n"


def test_read_notes_accepts_spreadsheet_dialect(tmp_path):
    text = "\ufeffQuartet\nInstrument;Start (s);End (s);Pitch\nViolin II;0,5;1,25;C#4\n;;;\n"
    assert read_csv_text(tmp_path, text) == [KnownNote(0.5, 1.25, 61, "violin", "Violin II")]


def test_read_notes_accepts_new_instruments_and_rejects_typos(tmp_path):
    assert read_csv_text(tmp_path, HEADER + "0,1,60,Nyckelharpa\n")[0].instrument == "nyckelharpa"
    assert read_csv_text(tmp_path, HEADER + "0,1,60,violn\n", known_instruments=["violn"])[0].instrument == "violn"
    with pytest.raises(InputError, match="line 2: unknown instrument 'violn'; did you mean 'violin'"):
        read_csv_text(tmp_path, HEADER + "0,1,60,violn\n")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0,1,60,", "line 2: instrument is missing"),
        ("0,,60,oboe", "line 2: offset_s is missing"),
        ("2,1,60,oboe", "line 2: expected 0 <= onset_s < offset_s, got 2 and 1"),
        ("-1,1,60,oboe", "line 2: expected 0 <= onset_s < offset_s, got -1 and 1"),
        ("0,1,440,oboe", "line 2: '440' is not a pitch"),
        ("0,1,60,residual", "line 2: 'residual' cannot be"),
    ],
)
def test_read_notes_error_names_invalid_line(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(tmp_path, f"{HEADER}{row}\n")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        *((typo, "did you mean 'oboe'") for typo in ("obeo", "obow", "oboee")),
        *((cell, "does not look like an instrument") for cell in ("0.93", "C#4", "#REF!", "TRUE", "xx", "Track 2")),
        ("violin/viola", "names several instruments"),
        ("check this", "on only 1 note"),
    ],
)
def test_read_notes_rejects_implausible_instrument(tmp_path, cell, message):
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read_csv_text(tmp_path, f"{HEADER}0,1,60,oboe\n1,2,60,{cell}\n")


def test_new_prefix_forces_new_instrument(tmp_path):
    notes = read_csv_text(tmp_path, f"{HEADER}0,1,60,oboe\n1,2,40,new:Violone\n2,3,40,violone\n")
    assert [note.instrument for note in notes] == ["oboe", "violone", "violone"]


def test_part_column_overrides_player_column(tmp_path):
    rows = "0,1,60,oboe,3,Anna\n0,1,60,oboe,3.0,\n0,1,60,Oboe 2,,\n0,1,60,Oboe,,\n0,1,60,alto,,\n"
    notes = read_csv_text(tmp_path, HEADER.replace("\n", ",Player,Part\n") + rows)
    assert [note.part for note in notes] == ["Anna", None, "Oboe 2", None, "alto"]
    assert [note.player for note in notes] == [3, 3, None, None, None]


def test_read_notes_raises_on_unclosed_quote(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .*closing quote"):
        read_csv_text(tmp_path, HEADER.replace("\n", ",comment\n") + '0,1,60,oboe,"flat\n1,2,60,oboe,\n')
