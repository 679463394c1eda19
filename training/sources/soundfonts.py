"""Single notes and drum strokes, rendered from General MIDI soundfonts."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
lazy import tinysoundfont  # training without soundfonts does not need it

from mirkdd import instruments

RATE = 44_100

# The bank, the program, and the lowest and highest MIDI pitch.
type Preset = tuple[int, int, int, int]
_DEFAULT_PRESET_INSTRUMENTS = (
    "violin viola cello double_bass flute piccolo oboe cor_anglais clarinet bassoon trumpet trombone tuba horn piano "
    "guitar harp harpsichord voice marimba vibraphone glockenspiel xylophone accordion harmonica organ harmonium "
    "pan_flute ocarina banjo sitar koto kalimba steel_pan bagpipes synthesizer"
)
GENERAL_MIDI: dict[str, list[Preset]] = {
    row.name: [(0, row.program, row.lowest_midi, row.highest_midi)]
    for row in map(instruments.get_instrument, _DEFAULT_PRESET_INSTRUMENTS.split())
}
GENERAL_MIDI["saxophone"] = [(0, 64, 56, 87), (0, 65, 49, 80), (0, 66, 44, 75), (0, 67, 36, 68)]
GENERAL_MIDI["guitar"].append((0, 25, 40, 84))
GENERAL_MIDI["accordion"].append((0, 23, 40, 90))
MUSESCORE = {"piano": GENERAL_MIDI["piano"], "cello": [(40, 45, 36, 69)]}
"""MuseScore General copies most solo instruments from FluidR3, so only its piano and pizzicato are used."""
FONTS = {
    "fluid": ("FluidR3_GM.sf2", GENERAL_MIDI),
    "musescore": ("MuseScore_General_Full.sf2", MUSESCORE),
    "timgm": ("TimGM6mb.sf2", GENERAL_MIDI),
}
"""The file and the presets of each library."""


class Soundfont:
    """A synthesiser for one SF2 file, which renders mono audio at `RATE`."""

    def __init__(self, path: Path) -> None:
        self._synth = tinysoundfont.Synth(samplerate=RATE, gain=-12)
        self._font = self._synth.sfload(str(path))

    def _render_samples(self, length_s: float) -> np.ndarray:
        return np.frombuffer(self._synth.generate(int(length_s * RATE)), np.float32).reshape(-1, 2).mean(axis=1)

    def render_note(self, bank: int, program: int, midi: int, velocity: int, held_s: float = 1.8) -> np.ndarray:
        """Return a note that is held for `held_s`, with its release. Bank 128 holds the drum kits."""
        self._synth.program_select(0, self._font, bank, program, bank == 128)
        self._synth.noteon(0, midi, velocity)
        held = self._render_samples(held_s)
        self._synth.noteoff(0, midi)
        samples = np.concatenate([held, self._render_samples(0.3)])
        self._synth.sounds_off()
        self._render_samples(0.1)
        return samples

    def render_notes(self, presets: dict[str, list[Preset]]) -> Iterator[tuple[str, int, int, np.ndarray]]:
        """Yield the instrument, program, MIDI pitch and audio of every second note, alternately loud and soft."""
        for instrument, choices in presets.items():
            for bank, program, lowest_midi, highest_midi in choices:
                for i, midi in enumerate(range(lowest_midi, highest_midi + 1, 2)):
                    samples = self.render_note(bank, program, midi, 70 if i % 2 else 110)
                    if samples.any():
                        yield instrument, program, midi, samples

    def render_drums(self) -> list[np.ndarray]:
        """Return the unpitched strokes of three drum kits."""
        keys = (*range(35, 56), 57, 59, 69, 70)
        return [self.render_note(128, kit, key, 100, held_s=0.6) for kit in (0, 8, 32) for key in keys]

    def render_applause(self) -> list[np.ndarray]:
        """Return the applause preset at several pitches."""
        return [self.render_note(0, 126, key, 100, held_s=3) for key in range(52, 70, 2)]
