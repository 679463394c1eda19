"""The example of Lewis, Zhang and Raś: piano C5 with clarinet A3, clean and at their three levels of noise."""

import csv

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd import audio
from mirkdd.evaluation.metrics import compute_si_sdr

RATE = 44_100
NOISE_LEVELS_DB = [None, -36.05, -17.8, -8.5]


@pytest.fixture(scope="module")
def source_files(corpus):
    """The paths and pitches of two notes of the Sonatina library, which is not in the starter's training data."""
    with (corpus / "notes" / "notes.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["library"] == "sonatina"]
    nearest_rows = {
        name: min((row for row in rows if row["instrument"] == name), key=lambda row: abs(int(row["midi"]) - midi))
        for name, midi in (("piano", 72), ("clarinet", 57))
    }
    return {name: (corpus / "notes" / row["path"], int(row["midi"])) for name, row in nearest_rows.items()}


@pytest.fixture(scope="module")
def notes(source_files):
    """The samples of both notes, the clarinet dominant. They are transposed: the library has every third semitone."""
    sounds = {}
    for name, midi, rms in (("piano", 72, 0.05), ("clarinet", 57, 0.1)):
        path, recorded_midi = source_files[name]
        recording = audio.load(path)
        transposed_rate = recording.rate * 2 ** ((midi - recorded_midi) / 12)
        samples = audio.resample(recording.read_mono(), transposed_rate, RATE)[: 2 * RATE]
        samples = samples * np.minimum(np.arange(len(samples))[::-1] / 2000, 1)
        sounds[name] = np.pad(samples * rms / samples.std(), (0, 2 * RATE - len(samples))).astype(np.float32)
    return sounds


@pytest.fixture(scope="module")
def user_store(notes, tmp_path_factory):
    directory = tmp_path_factory.mktemp("example")
    for name, samples in notes.items():
        soundfile.write(directory / f"{name}.wav", samples, RATE, subtype="FLOAT")
    mirkdd.ingest([directory / f"{name}.wav" for name in notes], store=directory / "store")
    return directory / "store"


def mix_notes(notes, noise_db):
    """Return the mixture and its notes, which start at different times. `noise_db` is relative to the mixture."""
    delayed_notes = {"piano": np.pad(notes["piano"], (9001, 4000)), "clarinet": np.pad(notes["clarinet"], (7000, 6001))}
    mixture = delayed_notes["piano"] * 0.8 + delayed_notes["clarinet"]
    if noise_db is not None:
        mixture += np.random.default_rng(0).standard_normal(len(mixture)) * mixture.std() * 10 ** (noise_db / 20)
    return mixture, delayed_notes


@pytest.mark.parametrize("noise_db", NOISE_LEVELS_DB)
@pytest.mark.parametrize("is_stored", [True, False], ids=["both stored", "other libraries only"])
def test_separate_detects_both_notes_and_remainder_is_identified_as_piano(
    notes, user_store, is_stored, noise_db, request
):
    store = user_store if is_stored else None
    mixture, _ = mix_notes(notes, noise_db)
    result = mirkdd.separate(mixture, rate=RATE, store=store)
    assert {(note.instrument, note.midi) for note in result.notes} == {("clarinet", 57), ("piano", 72)}
    assert {note.exact for note in result.notes} == {is_stored}
    if not is_stored and noise_db in NOISE_LEVELS_DB[:2]:
        reason = "known defect: at low noise levels, the starter classifies the remainder of this piano as a harp"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    remainder = mirkdd.identify(mixture - result.stems["clarinet"], rate=RATE, store=store)
    assert (remainder.instrument, remainder.midi) == ("piano", 72)


def test_subtracting_exact_clarinet_match_recovers_piano(notes, user_store):
    mixture, delayed_notes = mix_notes(notes, None)
    result = mirkdd.separate(mixture, rate=RATE, store=user_store)
    assert compute_si_sdr(delayed_notes["piano"], mixture - result.stems["clarinet"]) >= 30
