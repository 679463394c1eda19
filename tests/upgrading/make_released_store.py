"""Write ``format-N.zip``: a small store as an earlier release makes it, beside its synthetic audio.

Run it with that release on the path, in an empty directory, with the argument 2 for release 0.1.0 (commit 1b2144d) or 3
for release 0.2.0 (commit 2eaf286). To keep it small, the store begins with a subset of the starter.
The names that it imports from mirkdd are those of these releases, and must not follow later renames.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
from mirkdd.store.export import export_starter
from view_checksums import compute_view_checksums

import mirkdd
from mirkdd.store import open_store, opening

RATE = 16_000
PARTIAL_LEVELS = {"shawm": [0.3, 0.5, 1, 0.9, 0.3, 0.6, 0.2, 0.3], "zither": [1, 0.05, 0.5, 0.02, 0.3, 0.02, 0.2, 0.01]}


def synthesize_note(instrument, midi):
    time_s = np.arange(RATE // 2) / RATE
    phase = 2 * np.pi * 440 * 2 ** ((midi - 69) / 12) * time_s
    tone = sum(level * np.sin(number * phase) for number, level in enumerate(PARTIAL_LEVELS[instrument], 1))
    decay = np.exp(-5 * time_s * (instrument == "zither"))
    noise = np.random.default_rng(midi).normal(0, 0.003, len(time_s))
    return 0.15 * (tone + noise) * decay * np.clip(np.minimum(time_s, time_s[::-1]) / 0.01, 0, 1)


def write_audio(name, samples):
    path = Path("fixture", "audio", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write_audio(path, samples, RATE)
    return path


if __name__ == "__main__":
    source = open_store("source", create=True)
    subset = "library = 'iowa' AND instrument IN ('flute', 'cello', 'trumpet') AND id % 5 = 0"
    mirkdd.remove(where=f"NOT ({subset})", store=source)
    mirkdd.train(source.root, scenes=0)
    export_starter(source, "starter")
    opening.STARTER = Path("starter").resolve()

    store = Path("fixture", "store")
    for instrument in PARTIAL_LEVELS:
        files = [
            write_audio(f"{instrument}/{midi}.flac", synthesize_note(instrument, midi)) for midi in range(57, 72, 2)
        ]
        mirkdd.ingest(files, instrument=instrument, store=store, workers=1)
    mirkdd.ingest(write_audio("slip.flac", synthesize_note("shawm", 64)), instrument="flute", store=store)
    mirkdd.ingest(write_audio("noise.flac", np.random.default_rng(0).normal(0, 0.1, RATE // 4)), store=store)
    mirkdd.label("fixture/audio/slip.flac", instrument="shawm", store=store)
    mirkdd.label(where="id = (SELECT min(id) FROM sounds WHERE instrument = 'cello')", instrument="flute", store=store)
    mirkdd.train(store, scenes=6, workers=1)
    mirkdd.grow(store, rounds=1, scenes=1, workers=1)

    duet_notes = [("shawm", 68), ("zither", 58), ("shawm", 66), ("zither", 60)]
    duet = write_audio(
        "duet.flac",
        np.concatenate([synthesize_note(*duet_notes[n]) + synthesize_note(*duet_notes[n + 1]) for n in (0, 2)]) / 2,
    )
    mirkdd.separate(duet, store=store, instruments="shawm,zither,zither")
    notes = [mirkdd.KnownNote(n // 2 / 2, n // 2 / 2 + 0.5, midi, name) for n, (name, midi) in enumerate(duet_notes)]
    mirkdd.separate(duet, store=store, notes=notes)
    mirkdd.train(store, scenes=0)
    mirkdd.ingest(
        write_audio("later.flac", synthesize_note("zither", 50)), instrument="tuba", store=store
    )  # never trained on
    for instrument in PARTIAL_LEVELS:
        write_audio(
            f"unheard/{instrument}.flac",
            np.concatenate([synthesize_note(instrument, midi) for midi in (60, 66, 62, 68)]),
        )
    format_version = int(sys.argv[1])
    if format_version >= 3:
        mirkdd.separate("fixture/audio/unheard/shawm.flac", store=store, contours=True)
        mirkdd.label(where="id = (SELECT max(id) FROM sounds WHERE step = 1)", instrument="oboe", store=store)
        mirkdd.remove("fixture/audio/noise.flac", store=store)
        Path("fixture", "checksums.json").write_text(json.dumps(compute_view_checksums(open_store(store).rows)))
    shutil.make_archive(f"format-{format_version}", "zip", "fixture")
