"""Instrument and pitch in chords of held-out notes, with no hints, before and after the store has grown."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import mirkdd
from benchmarks.papers.context import ORCHESTRA, RATE, ExperimentContext, Table, fit_to_duration
from mirkdd import audio, engine
from mirkdd.evaluation.cross_validation import select_labeled_sounds
from mirkdd.evaluation.metrics import compute_f_measure
from mirkdd.parallel.workers import map_in_workers
from mirkdd.store.knowledge import load_knowledge
from mirkdd.store.training import TrainingData
from training.sources.notes import is_held_out_note

CHORD_SIZES = (2, 3, 4)
DURATION_S = 1.5

type Chord = tuple[np.ndarray, set[tuple[str, int]]]


def measure_chords(context: ExperimentContext) -> Iterator[Table]:
    """Score chords of notes that are held out from both the store and the training of the timbre networks."""
    orchestra_filter = f"instrument IN {ORCHESTRA}"
    paths_by_id = dict(context.note_store.fetch_rows("SELECT id, path FROM sounds"))
    held_out_filter = f"id IN {[sound_id for sound_id, path in paths_by_id.items() if is_held_out_note(path)]}"
    held_out = select_labeled_sounds(context.note_store, f"{orchestra_filter} AND {held_out_filter}")
    store = context.copy_store(context.note_store, f"{orchestra_filter} AND NOT {held_out_filter}")
    samples = context.load_samples(held_out.id.tolist())
    rng = np.random.default_rng(0)
    chord_count = 30 if context.quick else 400
    chords = [_generate_chord(held_out, samples, size, rng) for size in CHORD_SIZES for _ in range(chord_count)]

    def compute_scores() -> list[str]:
        count_matches = partial(_count_matches, load_knowledge(store))
        counts = np.reshape(list(map_in_workers(count_matches, chords)), (len(CHORD_SIZES), chord_count, 4)).sum(axis=1)
        return [
            f"{compute_f_measure(totals[0], *totals[2:]):.3f} ({compute_f_measure(totals[1], *totals[2:]):.2f})"
            for totals in counts
        ]

    rows = [[f"{mirkdd.train(store, scenes=0).objects:,} clean notes", *compute_scores()]]
    growth = mirkdd.grow(store, rounds=2, scenes=30 if context.quick else 300)
    rows.append([f"and {growth.rounds[-1].residual_objects:,} residual objects", *compute_scores()])
    title = f"F-measure of instrument and pitch (and of pitch alone), {chord_count} chords of each size"
    yield Table(title, ["Trained on", *(f"{size} notes" for size in CHORD_SIZES)], rows)


def _generate_chord(notes: TrainingData, samples: dict[int, np.ndarray], size: int, rng: np.random.Generator) -> Chord:
    """Mix `size` notes of distinct instruments and pitches, with equal level and onset."""
    rows: list[int] = []
    for name in rng.choice(ORCHESTRA, size, replace=False):
        rows.append(rng.choice(np.flatnonzero((notes.instrument == name) & ~np.isin(notes.midi, notes.midi[rows]))))
    mixture = np.pad(
        np.sum([fit_to_duration(samples[sound_id], DURATION_S) for sound_id in notes.id[rows]], axis=0), RATE // 10
    )
    return mixture.astype(np.float32), set(zip(notes.instrument[rows].tolist(), notes.midi[rows].tolist(), strict=True))


def _count_matches(knowledge: engine.Knowledge, chord: Chord) -> tuple[int, int, int, int]:
    """Return four note counts: correct instrument and pitch, correct pitch, reference, and estimated."""
    mixture, reference = chord
    estimated = {(note.instrument, note.midi) for note in engine.transcribe(audio.load(mixture, RATE), knowledge).notes}
    return (
        len(estimated & reference),
        len({midi for _, midi in estimated} & {midi for _, midi in reference}),
        len(reference),
        len(estimated),
    )
