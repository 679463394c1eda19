"""The results of `identify` on non-instrument sounds, and on players absent from the starter's training data."""

import subprocess
from collections.abc import Iterator

import numpy as np

import mirkdd
from benchmarks.papers.context import RATE, ExperimentContext, Table, format_percent
from mirkdd import audio
from mirkdd.evaluation.metrics import compute_calibration_error
from mirkdd.synthesis import rooms

SENTENCES = (
    "The train to the coast leaves from platform nine.",
    "Could you tell me where I left my blue umbrella?",
    "Add two eggs, stir well, and bake for an hour.",
)
VOICES = ("en-us+m4", "en-us+m5", "en-gb+f5", "de+m6", "fr+f5", "it", "es", "en-gb-scotland")
"""These voices are excluded from the speech that the engine's networks were trained to ignore."""


def measure_unknown_sounds(context: ExperimentContext) -> Iterator[Table]:
    rng = np.random.default_rng(0)
    snare = audio.load(next((context.corpus / "awkward").glob("snare*")))
    non_instrument_sounds = {
        "Noise of random colours": [(0.1 * rooms.generate_noise(rng, 2 * RATE), RATE) for _ in range(20)],
        "Speech (eSpeak NG)": [_synthesize_speech(context, text, voice) for text in SENTENCES for voice in VOICES],
        "A snare drum at 9 speeds": [(snare.read_mono(), int(snare.rate * 2**step)) for step in np.linspace(-1, 1, 9)],
    }
    rows = []
    for title, sounds in non_instrument_sounds.items():
        predictions = [mirkdd.identify(samples, rate=rate) for samples, rate in sounds]
        rows.append(
            [
                title,
                len(predictions),
                format_percent(np.mean([prediction.instrument == "unknown" for prediction in predictions])),
                "",
                "",
            ]
        )

    predictions, reference = [], []
    for directory in sorted((context.corpus / "ensembles").iterdir())[:: 5 if context.quick else 1]:
        piece = context.load_piece(directory.name)
        for name, stem in zip(piece.players, piece.stems, strict=True):
            for excerpt in np.split(stem, range(3 * piece.rate, len(stem), 3 * piece.rate))[:-1]:
                if excerpt.std() > 0.3 * stem.std():
                    predictions.append(mirkdd.identify(excerpt, rate=piece.rate))
                    reference.append(name)
    correct = np.equal([prediction.instrument for prediction in predictions], reference)
    confidence = np.array([prediction.probability for prediction in predictions], float)
    is_identified = ~np.isnan(confidence)
    error = f"{compute_calibration_error(correct[is_identified], confidence[is_identified]):.2f}"
    rows.append(
        [
            "3 s of a solo stem",
            len(correct),
            format_percent(1 - is_identified.mean()),
            format_percent(correct.mean()),
            error,
        ]
    )
    yield Table("`identify` with the starter", ["Sound", "Trials", "Unknown", "Correct", "Calibration error"], rows)


def _synthesize_speech(context: ExperimentContext, text: str, voice: str) -> tuple[np.ndarray, int]:
    path = context.temp_directory / "speech.wav"
    subprocess.run(["espeak-ng", "-v", voice, "-w", path, text], check=True)
    recording = audio.load(path)
    return recording.read_mono(), recording.rate
