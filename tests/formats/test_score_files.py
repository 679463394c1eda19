import json
import re
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mirkdd.errors import InputError
from mirkdd.formats.score_files import read_score
from mirkdd.resources import DATA_DIRECTORY
from tests.formats.musicxml_builder import build_document, build_note, build_part, build_rest, get_rows

BAR = build_note("C5")
ENTITIES = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))
BAR_REPEAT = '<attributes><measure-style><measure-repeat type="start">1</measure-repeat></measure-style></attributes>'


def write_mxl(path, text, member="in/score.xml"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        container = '<container><rootfiles><rootfile full-path="in/score.xml"/></rootfiles></container>'
        archive.writestr("META-INF/container.xml", container)
        archive.writestr(member, text)
    return path


def build_flute_score(*bars, attributes=""):
    return build_document(build_part("Flute", *bars, attributes=attributes))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_compressed_file_is_read_in_declared_encoding(tmp_path, encoding):
    declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\r\n'
    text = declaration + build_document(build_part("Flûte", BAR))
    [flute] = read_score(write_mxl(tmp_path / "a.MXL", text.encode(encoding)), ()).parts
    assert (flute.name, flute.instrument) == ("Flûte", "flute")


def test_timewise_score_is_read(tmp_path):
    measure = f'<measure><part id="A">{build_note("C5", 4)}</part><part id="B">{build_note("C3", 4)}</part></measure>'
    (tmp_path / "a.xml").write_text(f"<score-timewise>{measure * 2}</score-timewise>")
    expected = [(0, 72, 0), (0, 48, 1), (4, 72, 0), (4, 48, 1)]
    assert get_rows(read_score(tmp_path / "a.xml", ()), "start", "midi", "part") == expected


@pytest.mark.parametrize(
    ("build_text", "cause"),
    [
        (lambda: " " * 101_000_000, "too large for a score"),
        (lambda: f"<score-partwise>{'<pitch/>' * 200_001}</score-partwise>", "200,001 notes, and the limit"),
        (lambda: f"<score-partwise><part>{'<measure/>' * 20_001}</part></score-partwise>", "20,001 bars"),
        (lambda: build_document(*[build_part("Flute", BAR)] * 101), "101 parts"),
        (lambda: f'<!DOCTYPE a [<!ENTITY e0 "ha">{ENTITIES}]><a>&e10;</a>', "is not MusicXML, or is damaged"),
        (lambda: build_flute_score(BAR)[:-30], "is not MusicXML, or is damaged"),
        (lambda: "<html/>", "holds <html>"),
        (lambda: build_flute_score(BAR, build_note("H5")), "part Flute, bar 2 .*<step> .* got 'H'"),
        (lambda: build_flute_score(build_note("B9")), "B9 .* is outside MIDI's"),
        (lambda: build_flute_score(build_note("C5", "nan")), "<duration> must be a number, got 'nan'"),
        (lambda: build_flute_score(build_note("C5", -4)), "<duration> -4 at <divisions> 4"),
        (lambda: build_flute_score("<attributes><divisions>0</divisions></attributes>" + BAR), "<divisions> .* got 0"),
        (
            lambda: build_flute_score(build_note("C5", 800, suffix="<type>quarter</type>") * 2),
            "200 times their printed",
        ),
        (lambda: build_flute_score(build_note("C5", 4000) * 2), "lasts 2,000 quarter notes"),
        (lambda: build_flute_score(*[build_note("C5", 4000)] * 101), "lasts 101,000 quarter notes"),
        (lambda: build_flute_score(BAR * 400, BAR_REPEAT, *[""] * 600), "limit of 200,000 notes"),
        (lambda: build_flute_score(build_rest()), "holds no notes"),
        (build_document, "holds no notes"),
    ],
)
def test_invalid_musicxml_is_refused(tmp_path, build_text, cause):
    with pytest.raises(InputError, match=cause):
        read_score(write_mxl(tmp_path / "a.mxl", build_text()), ())


def test_other_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="damaged"):
        read_score(write_mxl(tmp_path / "a.mxl", "", "elsewhere.xml"), ())
    with pytest.raises(InputError, match="export it as one of those"):
        read_score(tmp_path / "a.mscz", ())
    with pytest.raises(InputError, match="there is no score"):
        read_score(tmp_path / "a.mid", ())


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(min_value=0), st.sampled_from(["", "0", "-1", "0.5", "x", "1e300", "1e-300", "inf", "9" * 30]))
def test_any_changed_value_gives_score_or_input_error(tmp_path_factory, index, value):
    text = (DATA_DIRECTORY / "demo.musicxml").read_text(encoding="utf-8")
    matches = list(re.finditer(r'(?<=[>"])-?\d+(?=[<"])', text))
    match = matches[index % len(matches)]
    path = tmp_path_factory.getbasetemp() / "changed.musicxml"
    path.write_text(text[: match.start()] + value + text[match.end() :], encoding="utf-8")
    try:
        score = read_score(path, ())
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert (score.notes["length"] > 0).all()
        assert 0 <= score.notes["start"].min() <= score.notes["start"].max() <= score.written_rhythm.bar_lines[-1]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("bigdur.musicxml", "<duration> 1008000000 "),
        ("hugedur.musicxml", "<duration> 10080000000000 "),
        ("beats1e6.musicxml", "time signature is 1000000/4"),
        ("div1.musicxml", "<divisions> 1 "),
        ("ts255.mid", "time signature is 255/1"),
    ],
)
def test_extreme_score_refusal_names_value(corpus, name, cause):
    with pytest.raises(InputError, match=cause):
        read_score(corpus / "extreme-scores" / name, ())


@pytest.mark.parametrize(
    "name",
    [
        "tremolo",
        "harmonics",
        "bar-repeat",
        "ossia",
        "empty-tempo",
        "odd-key",
        "running-sysex",
        "concert",
        "cue-chord",
        "forward0",
        "choir",
    ],
)
def test_awkward_score_has_played_pitches_in_their_bars(corpus, name):
    case = json.loads((corpus / "awkward-scores/expected.json").read_text())[name]
    score = read_score(corpus / "awkward-scores" / case["args"][-1], ())
    required = score.notes[~score.notes["optional"]]
    actual = zip(
        required["midi"].tolist(), (score.written_rhythm.find_bar_indices(required["start"]) + 1).tolist(), strict=True
    )
    assert sorted(actual) == sorted((midi, bar) for _, midi, bar in case["notes"])
    assert {bar.quarters for bar in score.written_rhythm.bars} == {4}
