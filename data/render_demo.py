"""Render demo.flac, and the notes that it was made from, demo-notes.csv.

    pip install --no-deps tinysoundfont
    python data/render_demo.py /usr/share/sounds/sf2/FluidR3_GM.sf2

The tune was written for this project. The sounds are Frank Wen's FluidR3 (MIT licence; Debian's fluid-soundfont-gm).
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
import tinysoundfont

from mirkdd import instruments, tables
from mirkdd.pitch import note_name_to_midi

RATE = 44_100
BEAT_S = 0.6
LEAD_IN_S = 0.2
LENGTH_S = 10.4
BREATH_S = 0.06

# The pan from left (0) to right (1), and the notes as pitch:beats. A dash is a rest.
PARTS = {
    "flute": (0.3, "A5:1.5 G5:.5 F5:1 C6:1  D6:1 Bb5:1 A5:1 G5:1  F5:.5 G5:.5 A5:1 Bb5:1 G5:.5 E5:.5  G5:1 F5:3"),
    "violin": (0.45, "C5:2 A4:1 Eb5:1  D5:1.5 F5:.5 C5:1 E5:1  D5:1 C5:1 D5:1 C5:1  Bb4:1 A4:3"),
    "clarinet": (0.6, "-:1 E4:1 D4:1 F4:1  G4:2 F4:1 C4:1  A3:1 F4:1 G4:1 Bb3:1  D4:1 C4:3"),
    "bassoon": (0.7, "F3:1 C3:1 D3:1 A2:1  Bb2:1 G2:1 C3:2  D3:1 F3:1 G2:1 C3:1  F2:4"),
}


def render_part(soundfont: str, instrument: str, notes: list[tuple[float, float, int, str]]) -> np.ndarray:
    """Render `notes` (onset_s, offset_s, midi, instrument) in mono, at an RMS level of 1."""
    synth = tinysoundfont.Synth(samplerate=RATE)
    synth.program_select(0, synth.sfload(soundfont), 0, instruments.get_instrument(instrument).program)
    samples = np.zeros(0, np.float32)

    def render_until(time_s: float) -> np.ndarray:
        block = np.frombuffer(synth.generate(round(time_s * RATE) - len(samples)), np.float32)
        return np.append(samples, block.reshape(-1, 2).mean(axis=1))

    for onset_s, offset_s, midi, _ in notes:
        samples = render_until(onset_s)
        synth.noteon(0, midi, 90)
        samples = render_until(offset_s)
        synth.noteoff(0, midi)
    samples = render_until(LENGTH_S)
    return samples / samples.std()


def main(soundfont: str) -> None:
    mixture = np.zeros((round(LENGTH_S * RATE), 2))
    rows = []
    for instrument, (pan, text) in PARTS.items():
        notes, onset_s = [], LEAD_IN_S
        for name, beats in (word.split(":") for word in text.split()):
            end_s = onset_s + float(beats) * BEAT_S
            if name != "-":
                notes.append((round(onset_s, 3), round(end_s - BREATH_S, 3), note_name_to_midi(name), instrument))
            onset_s = end_s
        mixture += np.outer(
            render_part(soundfont, instrument, notes), [np.cos(pan * np.pi / 2), np.sin(pan * np.pi / 2)]
        )
        rows += notes
    directory = Path(__file__).parent
    soundfile.write(directory / "demo.flac", 0.8 * mixture / np.abs(mixture).max(), RATE, "PCM_16")
    with (directory / "demo-notes.csv").open("w", newline="", encoding="utf-8") as file:
        tables.write_table(file, ("onset_s", "offset_s", "midi", "instrument"), sorted(rows))


if __name__ == "__main__":
    main(sys.argv[1])
