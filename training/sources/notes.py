"""Single-note samples for simulated performers, and the unpitched sounds that are added to scenes."""

import subprocess
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from mirkdd import audio, synthesis
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.pitch import midi_to_hz
from training import manifest
from training.sources import soundfonts

BENCHMARK_LIBRARIES = ("philharmonia", "iowa", "tonejs", "karoryfer", "mtg-sax", "salamander")
"""The benchmarks test the timbre vector on the held-out notes of these libraries."""
_WORDS = (
    "ladies and gentlemen good evening thank you for coming we will now play the second movement of a quartet "
    "written long ago take three from the top please wait is everyone ready how was that a little slower maybe"
)


def render_soundfont(library: str, soundfont_directory: Path, audio_directory: Path) -> list[dict[str, str]]:
    """Write the notes of the soundfont `library` under `audio_directory`, and return their manifest rows."""
    name, presets = soundfonts.FONTS[library]
    (audio_directory / library).mkdir(parents=True, exist_ok=True)
    rows = []
    for instrument, program, midi, samples in soundfonts.Soundfont(soundfont_directory / name).render_notes(presets):
        path, technique = f"{instrument}_{program:03}-{midi:03}.flac", "pizzicato" if program == 45 else "ordinary"
        soundfile.write(audio_directory / library / path, samples * (0.5 / np.abs(samples).max()), soundfonts.RATE)
        row = {"source": library, "path": path, "library": library, "player": f"{instrument}-{program}"}
        rows.append(row | {"instrument": instrument, "technique": technique, "midi": str(midi)})
    return rows


def is_held_out_note(path: str) -> bool:
    """Return whether `path` is in the sixth of `BENCHMARK_LIBRARIES` that the timbre networks do not train on."""
    return zlib.crc32(Path(path).stem.encode()) % 6 == 0


def group_by_player(rows: Sequence[dict[str, str]]) -> dict[str, list[dict[str, str]]]:
    """Group note rows by library, player, instrument and technique."""
    groups = defaultdict(list)
    for row in rows:
        groups["+".join(row[column] for column in ("library", "player", "instrument", "technique"))].append(row)
    return groups


def load_samples(rows: Sequence[dict[str, str]], audio_directory: Path) -> list[synthesis.Sample]:
    """Load the notes of manifest `rows` as samples, from at most 5 s of each file."""
    samples = []
    for row in rows:
        recording, f0_hz = audio.load(manifest.get_audio_path(audio_directory, row)), midi_to_hz(float(row["midi"]))
        mono = recording.read_mono(0, min(recording.frames, 5 * recording.rate))
        samples.append(synthesis.prepare_sample(0, row["instrument"], row["library"], f0_hz, mono, recording.rate))
        samples[-1].looped_wave  # noqa: B018 (computed now, so that it is cached with the sample)
    return samples


def _synthesize_speech(rng: np.random.Generator) -> np.ndarray:
    """Return four random words from eSpeak NG, at the engine's rate."""
    text = " ".join(rng.choice(_WORDS.split(), 4)) + rng.choice([".", "?", "!"])
    voice = rng.choice(["m1", "m2", "m3", "m7", "f1", "f2", "f3", "f4"])
    options = ["-v", f"en+{voice}", "-p", str(rng.integers(20, 80)), "-s", str(rng.integers(130, 200))]
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["espeak-ng", *options, "-w", f"{directory}/speech.wav", text], check=True)
        speech = audio.load(f"{directory}/speech.wav")
    return audio.resample(speech.read_mono(), speech.rate, RATE)


def render_disturbances(
    soundfont_directory: Path, library: str = "fluid", seed: int = 0
) -> dict[str, list[np.ndarray]]:
    """Return mono ``drums`` and ``applause`` from the soundfont `library`, and ``speech``, at the engine's rate."""
    font, rng = soundfonts.Soundfont(soundfont_directory / soundfonts.FONTS[library][0]), np.random.default_rng(seed)
    rendered = {
        kind: [audio.resample(sound, soundfonts.RATE, RATE) for sound in sounds if sound.any()]
        for kind, sounds in {"drums": font.render_drums(), "applause": font.render_applause()}.items()
    }
    return rendered | {"speech": [_synthesize_speech(rng) for _ in range(60)]}
