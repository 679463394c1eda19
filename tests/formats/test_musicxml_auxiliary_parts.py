import pytest

from tests.formats.musicxml_builder import build_note, build_part, build_rest, build_sound, get_rows

FULL_BARS = [build_note("C4")] * 50
SPARSE_BARS = [build_note("E4"), *[build_rest()] * 49]


def hide_title(part):
    entry, bars = part
    return entry.replace("<part-name>", '<part-name print-object="no">'), bars


@pytest.mark.parametrize(
    "auxiliary",
    [
        hide_title(build_part("Violoncello", *SPARSE_BARS)),
        build_part("Klang", *SPARSE_BARS, entry=build_sound("Cello", 43)),
    ],
)
def test_sparse_untitled_part_becomes_optional_notes_of_its_instrument(read_parts, auxiliary):
    score = read_parts(auxiliary, build_part("Violin", *FULL_BARS), build_part("Cello", *FULL_BARS))
    assert [part.name for part in score.parts] == ["Violin", "Cello"]
    assert [row for row in get_rows(score, "midi", "part", "optional") if row[0] == 64] == [(64, 1, True)]


@pytest.mark.parametrize(
    ("title", "second_part"),
    [
        ("Trombone 1", build_part("Trombone 2", *SPARSE_BARS)),
        ("Trombone", hide_title(build_part("Trombone", *FULL_BARS))),
        ("Trombone", hide_title(build_part("Tuba", *SPARSE_BARS))),
        ("Soprano", build_part("Erda", *SPARSE_BARS, entry=build_sound("Voice", 53))),
    ],
)
def test_real_part_remains_player(read_parts, title, second_part):
    score = read_parts(build_part(title, *FULL_BARS), second_part)
    assert len(score.parts) == 2
    assert not score.notes["optional"].any()
