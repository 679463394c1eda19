import pytest

from mirkdd import InputError
from mirkdd.players.lineup import parse_lineup
from mirkdd.players.selection import resolve_selection, validate_selection
from tests.note_factories import make_lineup

QUINTET = ("violin", "Violin I"), ("violin", "Vln. 2 (Anna)"), "viola", ("horn", "Hans"), ("horn", "Oboe, cued")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, "violin_2") for text in ("violin_2", "Violin II", "2nd violin", "vn2", "Violino secondo", "Anna")),
        *((text, "violin") for text in ("violin", "Violins", "vln", "2 violins")),
        ("Vln. 2 (Anna)", "violin_2"),
        ("Viola 1", "viola"),
        ("hans", "horn_1"),
        ("Horn 2 in F", "horn_2"),
        ("Horn in F", "horn"),
        ("Oboe, cued", "horn_2"),
    ],
)
def test_validate_selection_accepts_name_variants(text, expected):
    assert validate_selection(text, make_lineup(*QUINTET), ()) == (expected,)


@pytest.mark.parametrize("text", ["Violin III", "violin_3", "violin_0", "Viola II", "Solo violin", "Ana", "cello"])
def test_resolve_selection_lists_lineup_for_absent_player(text):
    with pytest.raises(
        InputError, match=rf"'{text}' matches no player; the line-up has violin_1 \(Violin I\), violin_2"
    ):
        resolve_selection([text], make_lineup(*QUINTET))


@pytest.mark.parametrize(
    ("text", "lineup"),
    [
        ("Violin I", [("violin", "Violin I solo"), ("violin", "Violin I tutti")]),
        ("Anna", [("flute", "Anna"), ("piccolo", "Anna")]),
        ("Bass", [("bassoon", "Bass"), "double_bass"]),
    ],
)
def test_resolve_selection_raises_on_ambiguous_name(text, lineup):
    with pytest.raises(InputError, match=r"is ambiguous: it matches .* and "):
        resolve_selection([text], make_lineup(*lineup))


def test_resolve_selection_matches_instrument_size():
    lineup = make_lineup(("saxophone", "Tenor Saxophone"), ("saxophone", "Alto Saxophone"))
    assert resolve_selection(["alto sax", "sax"], lineup) == ("saxophone_2", "saxophone")


def test_resolve_selection_matches_voice_range():
    lineup = parse_lineup("tenor,soprano,alto", ["voice"])
    assert [player.name for player in lineup] == ["voice_3", "voice_1", "voice_2"]
    assert resolve_selection(["Altos", "singer"], lineup) == ("voice_2", "voice")


def test_resolve_selection_uses_stated_number_of_only_player():
    lineup = parse_lineup("Violin II,viola", ["violin", "viola"])
    assert resolve_selection(["violin_2"], lineup) == ("violin",)
    with pytest.raises(InputError, match="'Violin I' matches no player"):
        resolve_selection(["Violin I"], lineup)
