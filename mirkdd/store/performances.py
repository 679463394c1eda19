"""Storing the bars, beats and contours of a run."""

from collections.abc import Mapping

from mirkdd.performance import Contour, build_bar_rows, build_beat_rows
from mirkdd.rhythm import Rhythm
from mirkdd.store.transaction import Transaction


def add_rhythm(changes: Transaction, run_id: int, rhythm: Rhythm) -> None:
    """Insert the bars and beats of the run `run_id`."""
    changes.insert("bars", [row | {"run_id": run_id} for row in build_bar_rows(rhythm)])
    changes.insert("beats", [row | {"run_id": run_id} for row in build_beat_rows(rhythm)])


def add_contours(changes: Transaction, run_id: int, contours_by_step: Mapping[int, Contour]) -> None:
    """Insert the contours of the notes of the run `run_id`, unless it already has contours."""
    if contours_by_step and not changes.execute("SELECT 1 FROM idx.contours WHERE run_id = ? LIMIT 1", [run_id]):
        rows = [
            {"run_id": run_id, "step": step} | {name: values.tolist() for name, values in contour._asdict().items()}
            for step, contour in sorted(contours_by_step.items())
        ]
        changes.insert("contours", rows)
