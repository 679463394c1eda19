import pytest

from mirkdd.notation.spelling import spell_pitches
from mirkdd.rhythm import Key
from mirkdd.rhythm.model import fifth_to_name


@pytest.mark.parametrize(
    ("key", "midi", "names"),
    [
        (Key(-1, True), [62, 61, 62, 70, 69], "D C# D Bb A"),
        (Key(3, True), [66, 65, 66, 68], "F# E# F# G#"),
        (Key(), [60, 61, 62, 64, 67, 70, 69], "C C# D E G Bb A"),
        (Key(-4), [68, 66, 65, 61], "Ab Gb F Db"),
    ],
)
def test_spell_pitches_follows_key_and_melodic_context(key, midi, names):
    assert " ".join(map(fifth_to_name, spell_pitches(midi, [key] * len(midi)))) == names
