"""The contribution of each engine component, measured by disabling it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.accuracy.pieces import (
    Piece,
    Scores,
    compute_scores,
    format_group_means,
    get_mode_options,
    load_ensemble_pieces,
    print_table,
)
from benchmarks.accuracy.real import load_hall_pieces
from mirkdd import audio, engine
from mirkdd.classify.tuning import fit_model
from mirkdd.engine import LEARNED_COLUMNS, Knowledge, Settings
from mirkdd.engine.timbre.partials import GENERIC_TEMPLATE_DB
from mirkdd.store.knowledge import load_knowledge

type Cases = dict[str, tuple[Knowledge, Settings]]
_MODES = ("named", "blind", "notes")
_COLUMNS = (
    *("named inst_frame_f", "named si_sdr", "blind inst_frame_f", "blind si_sdr_any"),
    *("notes si_sdr", "notes top1_accuracy"),
)


def _refit_on_clean_notes(knowledge: Knowledge, *, use_network: bool) -> Knowledge:
    """Refit the classifier on the stored notes only.

    The timbre networks were also trained on mixtures, so `use_network=False` zeroes their features.
    """
    timbre = knowledge.matches.timbre.copy()
    if not use_network:
        timbre[:, LEARNED_COLUMNS] = 0
    model = fit_model(timbre, knowledge.matches.instrument)

    def predict_proba(vectors: np.ndarray) -> np.ndarray:
        return model.predict_proba(vectors * timbre.any(axis=0))

    classifier = SimpleNamespace(classes_=model.classes_, predict_proba=predict_proba)
    return replace(knowledge, classifier=classifier, blend_networks=use_network)


def _use_generic_templates(knowledge: Knowledge) -> Knowledge:
    templates = np.resize(GENERIC_TEMPLATE_DB, knowledge.matches.shape.shape)
    return replace(knowledge, matches=replace(knowledge.matches, shape=templates))


def _separate_and_score(piece: Piece, mode: str, knowledge: Knowledge, settings: Settings) -> Scores:
    recording = audio.load(piece.mixture, piece.rate)
    transcription = engine.transcribe(recording, knowledge, settings=settings, **get_mode_options(piece, mode))
    blocks = list(engine.render(recording, transcription))
    stems = {name: np.concatenate([block[name][:, 0] for block in blocks]) for name in blocks[0]}
    return compute_scores(piece, mode, transcription.notes, stems)


def _build_round_cases(knowledge: Knowledge) -> Cases:
    return {
        "Nothing subtracted between the rounds": (knowledge, Settings(subtract=False)),
        "No retracking round": (knowledge, Settings(hear_lines=False)),
        "Neither: a single round": (knowledge, Settings(subtract=False, hear_lines=False)),
    }


def _print_cases(pieces: list[Piece], cases: Cases, modes: Sequence[str]) -> None:
    def format_cells(knowledge: Knowledge, settings: Settings) -> dict[str, str]:
        rows = {
            mode: format_group_means(
                pieces, (_separate_and_score(piece, mode, knowledge, settings) for piece in pieces)
            )
            for mode in modes
        }
        return {f"{mode} {name}": cell for mode, row in rows.items() for name, cell in row.items()}

    columns = [column for column in _COLUMNS if column.split()[0] in modes]
    print_table(columns, ((label, format_cells(*case)) for label, case in cases.items()))


def measure_ablations(corpus: Path) -> None:
    starter = load_knowledge()
    cases = {
        "The full engine": (starter, Settings()),
        "No residual objects for the KLR": (_refit_on_clean_notes(starter, use_network=True), Settings()),
        "No residual objects at all": (_refit_on_clean_notes(starter, use_network=False), Settings()),
        "A 1 / h template for every match": (_use_generic_templates(starter), Settings()),
        **_build_round_cases(starter),
        "Masks alone, no sinusoidal model": (starter, Settings(sinusoid_iterations=0)),
    }
    _print_cases(load_ensemble_pieces(corpus), cases, _MODES)


def measure_rounds(corpus: Path) -> None:
    starter = load_knowledge()
    _print_cases(
        load_hall_pieces(corpus), {"The full engine": (starter, Settings())} | _build_round_cases(starter), _MODES[:2]
    )
