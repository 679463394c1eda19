"""Incremental training of the starter, on new players of known instruments and on new instruments."""

import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import mirkdd
from benchmarks.papers.context import ORCHESTRA, ExperimentContext, Table
from mirkdd import audio, engine, synthesis
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.evaluation.metrics import compute_note_scores
from mirkdd.learning import mixing
from mirkdd.parallel.workers import map_in_workers
from mirkdd.store import open_store, sampling
from mirkdd.store.knowledge import load_knowledge
from mirkdd.store.training import load_training_data

TRAINING_PIECES, TEST_PIECES = ("bach10-01", "bach10-02"), ("bach10-03", "bach10-04", "bach10-05")
NEW_INSTRUMENTS = {"cor_anglais": 12, "bass_clarinet": 12, "alto_flute": 7}
"""The number of training notes of each instrument."""


def measure_known_instruments(context: ExperimentContext) -> Iterator[Table]:
    def compute_scores(store: Path | None) -> list[str]:
        knowledge, results = load_knowledge(store), []
        for piece in map(context.load_piece, TEST_PIECES):
            transcription = engine.transcribe(audio.load(piece.stems.sum(axis=0), piece.rate), knowledge)
            confidence = np.mean(
                [player.confidence for player in transcription.lineup if player.instrument in piece.players]
            )
            results.append(compute_note_scores(piece.notes, transcription.notes) | {"confidence": float(confidence)})
        return [f"{np.mean([result[name] for result in results]):.3f}" for name in metrics]

    metrics = ("frame_f", "inst_frame_f", "lineup_f", "confidence")
    store, start = context.create_store_path(), time.perf_counter()
    mirkdd.ingest([context.corpus / "ensembles" / name for name in TRAINING_PIECES], store=store, library="bach10")
    mirkdd.train(store)
    seconds = time.perf_counter() - start
    rows = [["Starter", *compute_scores(None), ""], ["Taught", *compute_scores(store), f"{seconds:.0f} s"]]
    for mode in ("named", "blind"):
        store = context.create_store_path()
        for piece in map(context.load_piece, TRAINING_PIECES):
            lineup = piece.players if mode == "named" else None
            mirkdd.separate(piece.stems.sum(axis=0), rate=piece.rate, instruments=lineup, store=store, notes_only=True)
        pseudo_label_count = mirkdd.train(store).guesses
        rows.append([f"{pseudo_label_count} pseudo-labels of {mode} runs", *compute_scores(store), ""])
    yield Table(f"Blind separation of {', '.join(TEST_PIECES)}", ["Store", *metrics, "Ingest and train"], rows)


def measure_new_instruments(context: ExperimentContext) -> Iterator[Table]:
    """Remove instruments from the starter, retrain on a few notes of each, and test on scenes of its other notes.

    The timbre network was trained on the first two instruments, but not on the alto flute, which has only 13 notes to
    split.
    """
    base_store = context.copy_store(open_store(), f"instrument NOT IN {tuple(NEW_INSTRUMENTS)}")
    mirkdd.rollback(base_store, to=mirkdd.train(base_store).model_id)
    notes = load_training_data(context.note_store)
    scene_count = 15 if context.quick else 100
    is_orchestral = np.isin(notes.instrument, ORCHESTRA)
    orchestral_scenes = list(
        mixing.plan_mixtures(
            context.note_store,
            sampling.select_rows(notes, is_orchestral),
            is_orchestral[is_orchestral],
            2 * scene_count,
            seed=0,
        )
    )
    baseline_f = _compute_frame_f(base_store, orchestral_scenes, ORCHESTRA)
    rows = []
    for name, note_count in list(NEW_INSTRUMENTS.items())[: 1 if context.quick else None]:
        instrument_ids = notes.id[notes.instrument == name][notes.midi[notes.instrument == name].argsort()]
        training_ids = instrument_ids[np.linspace(0, len(instrument_ids) - 1, note_count).round().astype(int)].tolist()
        store = shutil.copytree(base_store, context.create_store_path())
        paths = context.note_store.fetch_rows("SELECT path FROM sounds WHERE id IN (SELECT unnest(?))", [training_ids])
        mirkdd.ingest([path for (path,) in paths], store=store, instrument=name)
        mirkdd.train(store)
        test_data = sampling.select_rows(
            notes, is_orchestral | np.isin(notes.id, np.setdiff1d(instrument_ids, training_ids))
        )
        instrument_scenes = list(
            mixing.plan_mixtures(context.note_store, test_data, test_data.instrument == name, scene_count, seed=1)
        )
        metrics = (
            _compute_frame_f(store, instrument_scenes, (name,)),
            baseline_f,
            _compute_frame_f(store, orchestral_scenes, ORCHESTRA),
        )
        rows.append([name, note_count, *(f"{metric:.3f}" for metric in metrics)])
    header = ["Instrument", "Notes taught", "inst_frame_f", "Other instruments, before", "Other instruments, after"]
    yield Table(
        f"Blind separation of {scene_count} scenes with the instrument, and {2 * scene_count} without", header, rows
    )


def _compute_frame_f(store: Path, scenes: list[synthesis.Scene], names: tuple[str, ...]) -> float:
    """Return inst_frame_f of the instruments in `names`, over the concatenated `scenes`."""

    def concatenate_notes(scene_notes: list) -> list[mirkdd.KnownNote]:
        return [
            mirkdd.KnownNote(note.onset_s + 10 * index, note.offset_s + 10 * index, note.midi, note.instrument)
            for index, notes in enumerate(scene_notes)
            for note in notes
            if note.instrument in names
        ]

    estimated = list(
        map_in_workers(partial(_transcribe_notes, load_knowledge(store)), (scene.mixture for scene in scenes))
    )
    return compute_note_scores(concatenate_notes([scene.notes for scene in scenes]), concatenate_notes(estimated))[
        "inst_frame_f"
    ]


def _transcribe_notes(knowledge: engine.Knowledge, mixture: np.ndarray) -> tuple[mirkdd.Note, ...]:
    return engine.transcribe(audio.load(mixture, RATE), knowledge).notes
