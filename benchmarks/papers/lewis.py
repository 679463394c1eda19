"""Experiments 1 to 4 of Lewis, Zhang and Raś: a piano or a clarinet against flutes, clean and disturbed.

Each note comes in three forms: clean; noisy, with noise and echo; and residual, which is a noisy, reverberant mixture
of the note and a flute, minus the separated flute. All forms of a note share one of ten cross-validation folds.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.signal import fftconvolve

import mirkdd
from benchmarks.papers.context import RATE, ExperimentContext, Table, fit_to_duration, format_percent
from benchmarks.reverberation import generate_reverb_tail
from mirkdd import descriptors
from mirkdd.classify.baselines import create_baseline
from mirkdd.classify.tuning import fit_model
from mirkdd.classify.whitening import compute_whitening_matrix
from mirkdd.parallel.workers import map_in_workers
from mirkdd.pitch import midi_to_hz

CLEAN, NOISY, RESIDUAL = range(3)
ALL_FORMS = (CLEAN, NOISY, RESIDUAL)
NOISE_DB = (-36.05, -17.8, -8.5)
DURATION_S = 2.0
CLASSIFIERS = ("tree", "logistic", "bayes", "lwl", "klr")
# Name, instrument, forms trained on and forms tested (of the instrument, of the flutes), published accuracy.
TRIALS = (
    ("1: clean", "piano", ([CLEAN], [CLEAN]), (CLEAN, CLEAN), "99 to 100 %"),
    ("2: noisy piano, before", "piano", ([CLEAN], [CLEAN]), (NOISY, CLEAN), "50 %"),
    ("3: noisy piano, after", "piano", (ALL_FORMS, [CLEAN]), (NOISY, CLEAN), "100 %"),
    ("4: residual clarinet, before", "clarinet", ([CLEAN], [CLEAN]), (RESIDUAL, CLEAN), ""),
    ("4: residual clarinet, after", "clarinet", ([CLEAN, RESIDUAL], [CLEAN]), (RESIDUAL, CLEAN), "100 %"),
    ("3 with noisy flutes, before", "piano", ([CLEAN], [CLEAN]), (NOISY, NOISY), ""),
    ("3 with noisy flutes, after", "piano", (ALL_FORMS, ALL_FORMS), (NOISY, NOISY), ""),
    ("4 with residual flutes, before", "clarinet", ([CLEAN], [CLEAN]), (RESIDUAL, RESIDUAL), ""),
    ("4 with residual flutes, after", "clarinet", (ALL_FORMS, ALL_FORMS), (RESIDUAL, RESIDUAL), ""),
)

type LabeledNote = tuple[str, int, np.ndarray]  # instrument, MIDI pitch, samples


def run_experiments(context: ExperimentContext) -> Iterator[Table]:
    note_count = 20 if context.quick else 100
    notes = {name: _sample_notes(context, name, note_count) for name in ("piano", "clarinet", "flute")}
    forms = {}
    for name, instrument_notes in notes.items():
        interfering_notes = notes["clarinet" if name == "flute" else "flute"]
        tasks = [(seed, note, interfering_notes[seed - 1]) for seed, note in enumerate(instrument_notes)]
        forms[name] = np.stack(list(map_in_workers(_describe_forms, tasks)))
    rows = [
        [
            title,
            published,
            *map(partial(_cross_validate, (forms[name], forms["flute"]), train_forms, test_forms), CLASSIFIERS),
        ]
        for title, name, train_forms, test_forms, published in TRIALS
    ]
    yield Table(f"Accuracy on {note_count} notes of each instrument", ["Experiment", "Published", *CLASSIFIERS], rows)


def _sample_notes(context: ExperimentContext, name: str, note_count: int) -> list[LabeledNote]:
    sql = "SELECT id, midi FROM sounds WHERE instrument = ? AND midi BETWEEN 36 AND 96 ORDER BY id"
    rows = np.random.default_rng(0).permutation(context.note_store.fetch_rows(sql, [name]))[:note_count].tolist()
    samples = context.load_samples([sound_id for sound_id, _ in rows])
    return [(name, midi, fit_to_duration(samples[sound_id], DURATION_S)) for sound_id, midi in rows]


def _describe_forms(task: tuple[int, LabeledNote, LabeledNote]) -> np.ndarray:
    """Return the descriptors of a note's three forms, shape (3, features).

    The paper does not specify its echo, so this uses a hall with a direct-to-reverberant ratio of 0 dB.
    """
    seed, (name, midi, clean), (other_name, other_midi, other) = task
    rng = np.random.default_rng([seed, midi])

    def add_noise_and_echo(waveform: np.ndarray) -> np.ndarray:
        waveform = waveform + fftconvolve(waveform, generate_reverb_tail(rng, 1.5, RATE))[: len(waveform)]
        return waveform + rng.normal(0, waveform.std() * 10 ** (NOISE_DB[seed % 3] / 20), len(waveform))

    provided_notes = [
        mirkdd.KnownNote(0, DURATION_S, midi, name),
        mirkdd.KnownNote(0, DURATION_S, other_midi, other_name),
    ]
    mixture = add_noise_and_echo(clean + other)
    residual = mixture - mirkdd.separate(mixture, rate=RATE, notes=provided_notes).stems[other_name]
    descriptor_rows = [
        descriptors.describe(waveform, RATE, f0_hz=midi_to_hz(midi))
        for waveform in (clean, add_noise_and_echo(clean), residual)
    ]
    return descriptors.feature_matrix(pa.Table.from_pylist(descriptor_rows))


def _cross_validate(
    forms: tuple[np.ndarray, np.ndarray], train_forms: tuple, test_forms: tuple, classifier: str
) -> str:
    def stack_forms(notes: np.ndarray, selected_forms: tuple) -> tuple[np.ndarray, np.ndarray]:
        parts = [
            features[notes][:, form].reshape(-1, features.shape[2])
            for features, form in zip(forms, selected_forms, strict=True)
        ]
        return np.vstack(parts), np.repeat([0, 1], [len(part) for part in parts])

    correct = []
    for fold in range(10):
        is_held_out = np.arange(len(forms[0])) % 10 == fold
        (vectors, labels), (test_vectors, test_labels) = (
            stack_forms(~is_held_out, train_forms),
            stack_forms(is_held_out, test_forms),
        )
        whitening_matrix = compute_whitening_matrix(vectors, labels)
        if classifier == "klr":  # tuned as `evaluate` tunes it, with the forms of a note held out together
            notes = np.concatenate([np.flatnonzero(~is_held_out).repeat(len(form)) for form in train_forms])
            model = fit_model(vectors @ whitening_matrix, labels, groups=notes)
        else:
            model = create_baseline(classifier).fit(vectors @ whitening_matrix, labels)
        correct.append(model.predict(test_vectors @ whitening_matrix) == test_labels)
    return format_percent(np.concatenate(correct).mean())
