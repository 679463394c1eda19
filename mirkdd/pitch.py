"""Conversions between frequency, MIDI number and note name. A4 is MIDI 69 at 440 Hz; C4 is MIDI 60."""

import re
import unicodedata

import numpy as np

from mirkdd.errors import InputError

_PITCH_CLASS_NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")
_ACCIDENTAL_SEMITONES = {"": 0, "#": 1, "♯": 1, "s": 1, "b": -1, "♭": -1}
_NOTE_NAME_PATTERN = r"[A-Ga-g][#♯sb♭]?(?:-1|[0-9])"


def midi_to_hz[Value: (float, np.ndarray)](midi: Value) -> Value:
    """Convert (fractional) MIDI numbers to frequencies in Hz."""
    return 440.0 * 2.0 ** ((midi - 69) / 12)


def hz_to_midi[Value: (float, np.ndarray)](f0_hz: Value) -> Value:
    """Convert frequencies in Hz to fractional MIDI numbers."""
    return 69 + 12 * np.log2(f0_hz / 440.0)


def midi_to_note_name(midi: int) -> str:
    """Convert a MIDI number to a note name, spelled with sharps: 61 is ``C#4``."""
    return f"{_PITCH_CLASS_NAMES[midi % 12]}{midi // 12 - 1}"


def note_name_to_midi(name: str) -> int:
    """Convert a valid note name, such as ``C4``, ``a#3``, ``As3`` (A sharp) or ``Bb2``, to a MIDI number."""
    accidental = name[1:].rstrip("-0123456789")
    octave = int(name[1 + len(accidental) :])
    return 12 * (octave + 1) + _PITCH_CLASS_NAMES.index(name[0].upper()) + _ACCIDENTAL_SEMITONES[accidental]


def parse_midi(text: str) -> int:
    """Parse user input such as ``61``, ``61.0``, ``C#4`` or ``Db4`` as a MIDI number.

    Raises
    ------
    InputError
        If `text` is neither a note name nor an integer, or the pitch is outside MIDI 0 to 127.
    """
    normalized = unicodedata.normalize("NFKC", text).strip()
    is_note_name = re.fullmatch(_NOTE_NAME_PATTERN, normalized)
    try:
        midi = note_name_to_midi(normalized) if is_note_name else float(normalized.replace(",", "."))
    except ValueError:
        midi = -1
    if not 0 <= midi <= 127 or midi != int(midi):
        raise InputError(f"{text!r} is not a pitch: use an integer MIDI number from 0 to 127, or a name such as C#4")
    return int(midi)
