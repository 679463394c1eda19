import pytest

from mirkdd import instruments
from mirkdd.ingestion.path_labels import parse_path_labels


@pytest.mark.parametrize("text", ["Soprano", "altos", "Tenor II", "baritone", "Mezzo-soprano", "mezzo", "Soprano 1"])
def test_vocal_part_name_resolves_to_voice(text):
    assert instruments.validate_label(text) == instruments.resolve_known_name(text, ["voice"]) == "voice"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("alto saxophone", "saxophone"),
        ("Tenor Trombone", "trombone"),
        ("alto flute", "alto_flute"),
        ("baritone horn", "euphonium"),
        ("tenor drum", "tom_tom"),
        ("bass", "double_bass"),
    ],
)
def test_register_in_instrument_name_is_not_voice(text, expected):
    assert instruments.canonicalize_name(text) == expected


def test_known_instrument_takes_precedence_over_part_name():
    assert (
        instruments.resolve_known_name("Soprano", ["soprano", "voice"])
        == instruments.validate_label("soprano", ["soprano"])
        == "soprano"
    )


@pytest.mark.parametrize(
    ("path", "expected"), [("Tbn/tenor/C3.wav", "trombone"), ("Vn/A3_mezzo-forte.wav", "violin"), ("alto/C4.wav", None)]
)
def test_register_in_path_is_not_voice(tmp_path, path, expected):
    assert parse_path_labels(tmp_path / path, tmp_path).instrument == expected
