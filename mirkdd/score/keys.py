"""The key of a performance: the score's key signature, at the pitch at which it is played."""

from collections.abc import Sequence
from dataclasses import replace

from mirkdd.rhythm import Bar, Key


def transpose_key(key: Key, semitones: int) -> Key:
    """Return `key` raised by `semitones`, with the enharmonic signature that has fewer accidentals."""
    return key._replace(fifths=(key.fifths + 7 * semitones + 5) % 12 - 5) if semitones % 12 else key


def resolve_opening_key(bars: Sequence[Bar], estimated_key: Key) -> tuple[Bar, ...]:
    """Complete the opening key of a score with the key that is estimated from its notes.

    Notation programs usually save a signature with no mode, and a sequencer's C major is often only its default.

    Parameters
    ----------
    bars
        One or more bars, with their stated keys.
    estimated_key
        It replaces the opening key if all bars are in C major. Otherwise it can only turn that key into the minor key
        of the same signature.

    Returns
    -------
    tuple of Bar
        The bars, with the resolved key wherever they had the opening key.
    """
    stated_key = bars[0].key
    is_default = all(bar.key == Key() for bar in bars)
    has_same_signature = (estimated_key.fifths - stated_key.fifths) % 12 == 0
    is_minor = stated_key.minor or (estimated_key.minor and has_same_signature)
    key = estimated_key if is_default else stated_key._replace(minor=is_minor)
    return tuple(replace(bar, key=key) if bar.key == stated_key else bar for bar in bars)
