import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mirkdd import InputError
from mirkdd.pitch import parse_midi
from mirkdd.tables import read_table, write_table

COLUMNS = {"path": ("file",), "onset_s": (), "midi": ("pitch",)}


def read_rows(directory, content):
    (directory / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = read_table(directory / "t.csv", COLUMNS, ["path"])
    return [
        (row.get_text("path"), row.parse_number("onset_s"), row.parse_cell("midi", parse_midi), row.extra)
        for row in rows
    ]


@pytest.mark.parametrize(
    "content",
    [
        "path,onset_s,midi,dynamic\né.wav,0.5,61,f\n",
        "\ufeffpath,onset_s,midi,dynamic\r\né.wav,0.5,61,f\r\n\r\n",
        "path,onset_s,midi,dynamic\ré.wav,0.5,61,f",
        "sep=;\nFile;Onset (s);Pitch;Dynamic;\né.wav;0,5;C#4;f;\n;;;;\n",
        "My samples\nmade by,me\n\ndynamic\tmidi\tonset_s\tpath\nf\t61.0\t5e-1\té.wav\n",
        "path;onset_s;midi;dynamic\r\né.wav;0,5;61;f\r\n".encode("cp1252"),
        "path\tonset_s\tmidi\tdynamic\r\né.wav\t0.5\t61\tf\r\n".encode("utf-16"),
        '"path", "onset_s", "midi", "dynamic"\n" é.wav ", "0.5", "Db4", "f"\n',
    ],
)
def test_read_table_accepts_spreadsheet_dialects(tmp_path, content):
    assert read_rows(tmp_path, content) == [("é.wav", 0.5, 61, {"dynamic": "f"})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,midi\na,60\n", "no column 'path'"),
        ("path,midi,MIDI\na,60,61\n", "line 1: two columns are called 'midi'"),
        ("title\n\npath,midi\na,60\nb,H4\n", "line 5: 'H4' is not a pitch"),
        ("path,midi\na,60.5\n", "line 2: '60.5' is not a pitch"),
        ("path,onset_s\na,500 ms\n", "line 2: onset_s is '500 ms'"),
        ("path,onset_s\na,inf\n", "line 2: onset_s is 'inf'"),
        ("path,onset_s\na,0,5\n", "line 2: more cells than the header"),
        ('path,midi\n"a,60\nb,61\nc,62\n', "closing quote"),
        ('path,remark\na,"flat\nb,\nc,\n', "line 2: .*closing quote"),
        ('path,remark\na,ok\nb,"flat\nc,"sharp\nd,\n', "line 3: .*closing quote"),
        ('path,remark\na,"flat\nb,12"\nc,\n', "line 2: .*closing quote"),
        pytest.param('path,remark\na,"flat\n' + "b,\n" * 50_000, "line 2: .*closing quote", id="long"),
        (b"PK\x03\x04\x14\0", "save it as CSV"),
    ],
)
def test_read_table_reports_line_and_value_of_error(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_rows(tmp_path, content)


@pytest.mark.parametrize("cell", ["1000.5", "1,000.5", "1.000,5", "1\xa0000,5", "1000,500 s", "１０００．５"])
def test_parse_number_accepts_locale_formats(tmp_path, cell):
    assert read_rows(tmp_path, f"path;onset_s\na;{cell}\nb;1,250\n") == [("a", 1000.5, None, {}), ("b", 1.25, None, {})]


def test_read_table_accepts_multiline_extra_cell(tmp_path):
    rows = read_rows(tmp_path, 'path,midi,remark\na,60,"flat,\nand ""late"", too"\nb,61,\n')
    assert rows == [("a", None, 60, {"remark": 'flat,\nand "late", too'}), ("b", None, 61, {})]


def test_write_table_escapes_formulas_but_not_numbers():
    file = io.StringIO()
    write_table(file, ["=a", "b"], [["=1+1", -3.5], ["@x", None], ["-take.wav", "+1"]])
    assert file.getvalue() == "'=a,b\n'=1+1,-3.5\n'@x,\n'-take.wav,'+1\n"


@given(st.text("='+-@,;\"aé", min_size=1))
def test_table_text_round_trips(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "round trip.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        write_table(file, ["path", "midi"], [[text, 60]])
    assert [row.cells["path"] for row in read_table(path, COLUMNS, ["path"])] == [text]
