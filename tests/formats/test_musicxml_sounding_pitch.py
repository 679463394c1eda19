import pytest

from tests.formats.musicxml_builder import build_note, build_part, get_rows


@pytest.mark.parametrize(("double", "expected_midi"), [("<double/>", [34, 46]), ('<double above="yes"/>', [46, 58])])
def test_double_adds_octave_until_next_transpose(read_parts, double, expected_midi):
    doubled = f"<transpose><chromatic>-2</chromatic>{double}</transpose>"
    plain = "<attributes><transpose><chromatic>0</chromatic></transpose></attributes>"
    score = read_parts(build_part("Cello", build_note("C3"), plain + build_note("C3"), attributes=doubled))
    assert get_rows(score, "start", "midi") == [*((0, midi) for midi in expected_midi), (2, 48)]


def test_double_applies_only_to_its_staff(read_parts):
    doubled = '<transpose number="2"><chromatic>0</chromatic><double/></transpose>'
    bars = build_note("C5", suffix="<staff>1</staff>"), build_note("C3", suffix="<staff>2</staff>")
    assert read_parts(build_part("Organ", *bars, attributes=doubled)).notes["midi"].tolist() == [72, 36, 48]


def test_smufl_diamond_is_harmonic(read_parts):
    node = build_note("G5", prefix="<chord/>", suffix='<notehead smufl="noteheadDiamondWholeOld">other</notehead>')
    assert read_parts(build_part("Violin", build_note("D5") + node)).notes["midi"].tolist() == [98]
