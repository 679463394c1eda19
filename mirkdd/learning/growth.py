"""The discovery loop: mix stored notes, separate the mixtures, insert the residual objects, and retrain."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
lazy from matplotlib.figure import Figure

from mirkdd.classify import Model
from mirkdd.engine import Classifier, Knowledge
from mirkdd.errors import InputError, StoreError
from mirkdd.evaluation import plot_learning_curve, render_html_table
from mirkdd.learning import DEFAULT_ROUND_COUNT, DEFAULT_SCENES_PER_ROUND, mixing
from mirkdd.learning.custom_classifier import CustomClassifier
from mirkdd.learning.training import load_multiclass_data, train
from mirkdd.progress import Progress
from mirkdd.store import (
    Run,
    Sound,
    TrainingData,
    add_run,
    compute_row_weights,
    compute_weighted_accuracy,
    get_default_model_id,
    load_matches,
    load_model,
    mark_held_out,
    open_store,
    select_rows,
)
from mirkdd.upgrading import open_upgraded

OBJECTS_PER_COMMIT = 4000


class Discovery:
    """The steps of `grow`, for a custom loop with any scikit-learn classifier that has ``predict_proba``.

    A fifth of the store's notes are held out, the same ones as in `train`. They and the rows derived from them are
    excluded from `training_set`, and from the matches that `separate` subtracts.

    Parameters
    ----------
    store
        The directory of a writable store.
    workers, scheduler
        Where the mixtures are separated: the number of local processes, or the address of a Dask scheduler.

    Raises
    ------
    StoreError
        If the store has fewer than two instruments, or too few notes to hold any out.
    """

    def __init__(
        self,
        store: str | Path | None = None,
        *,
        seed: int = 0,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.store = open_upgraded(open_store(store).require_writable())
        self._workers, self._scheduler, self._progress = workers, scheduler, progress
        data = load_multiclass_data(self.store)
        self._held_out_ids = np.unique(data.source_id[mark_held_out(data)])
        if not len(self._held_out_ids):
            raise StoreError(f"{self.store.root} has too few notes to hold any out: ingest two of an instrument")
        self._notes = select_rows(data, data.kind == "sound")
        self._rng = np.random.default_rng([seed, len(data.id)])  # the row count gives a grown store new scenes

    def mix(self, scenes: int, *, held_out: bool = False) -> mixing.Mixtures:
        """Plan `scenes` new mixtures of the training notes, or of the held-out notes if `mark_held_out`.

        The mixtures feature the user's notes if there are any, else the starter's.
        """
        notes = self._select_split(self._notes, held_out)
        is_user_note = notes.origin != "starter"
        has_user_notes = bool(is_user_note.any())
        is_featured = is_user_note if has_user_notes else ~is_user_note
        mixtures = mixing.plan_mixtures(self.store, notes, is_featured, scenes, int(self._rng.integers(2**31)))
        return replace(mixtures, include_chords=has_user_notes)  # chords need audio, which the starter lacks

    def separate(self, mixtures: mixing.Mixtures, classifier: Classifier | None = None) -> Iterable[Sound]:
        """Yield the residual objects of the featured notes, each a dict of columns that includes ``source_id``.

        `classifier`, if provided, must be fitted to timbre vectors.
        """
        knowledge = None
        if classifier is not None:
            if not isinstance(classifier, Model):
                classifier = CustomClassifier.from_estimator(classifier, self._notes.timbre.shape[1])
            knowledge = Knowledge(classifier, load_matches(self.store))
            knowledge = mixing.restrict_matches(knowledge, np.setdiff1d(self._notes.id, self._held_out_ids))
        return mixing.separate_mixtures(
            mixtures,
            knowledge,
            with_descriptors=True,
            workers=self._workers,
            scheduler=self._scheduler,
            progress=self._progress,
        )

    def insert(self, residuals: Iterable[Sound]) -> int:
        """Store residual objects, which inherit the labels of their source notes, and return their count."""
        residuals, count = iter(residuals), 0
        while batch := list(islice(residuals, OBJECTS_PER_COMMIT)):
            add_run(self.store, Run("grow"), residuals=batch)
            count += len(batch)
        return count

    def training_set(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the current training split: timbre vectors (rows, features), instruments (rows,), weights (rows,)."""
        data = self._select_split(load_multiclass_data(self.store), held_out=False)
        return data.timbre, data.instrument, compute_row_weights(data)

    def score(self, classifier: Classifier) -> float:
        """Return the weighted accuracy of `classifier` on the held-out notes and the rows derived from them."""
        return compute_weighted_accuracy(
            classifier, self._select_split(load_multiclass_data(self.store), held_out=True)
        )

    def _select_split(self, data: TrainingData, held_out: bool) -> TrainingData:
        return select_rows(data, np.isin(data.source_id, self._held_out_ids) == held_out)


@dataclass(frozen=True)
class Round:
    """A point of the learning curve. Round 0 is the store before growing."""

    round: int
    residual_objects: int
    """The cumulative number of residual objects that this call has added to the training split."""
    accuracy: float | None
    """On the held-out notes, isolated and in mixtures. The test set is the same in every round."""
    model_id: int
    accepted: bool
    """Whether the model became the default."""


@dataclass(frozen=True)
class Growth:
    """The result of `grow`: the learning curve."""

    rounds: tuple[Round, ...]

    def figure(self) -> Figure:
        """Plot the learning curve with matplotlib. The figure's `savefig` writes it to a file."""
        object_counts = [point.residual_objects for point in self.rounds]
        return plot_learning_curve(object_counts, [point.accuracy for point in self.rounds])

    def _repr_html_(self) -> str:
        return render_html_table([vars(point) for point in self.rounds])


def grow(
    store: str | Path | None = None,
    *,
    rounds: int = DEFAULT_ROUND_COUNT,
    scenes: int = DEFAULT_SCENES_PER_ROUND,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Growth:
    """Improve a store's classifier on mixtures of the stored notes. Each round saves a model, as `train` does.

    Parameters
    ----------
    store
        The directory of a writable store.
    rounds
        The number of times to mix, separate and retrain.
    scenes
        The number of mixtures per round. The same number is first made from the held-out notes, as the test set.
    workers, scheduler
        Where the mixtures are separated: the number of local processes, or the address of a Dask scheduler.

    Returns
    -------
    Growth
        The learning curve, from round 0 to `rounds`.
    """
    if min(rounds, scenes) < 1:
        raise InputError(f"rounds (--rounds) and scenes (--scenes) must be 1 or more, got {rounds} and {scenes}")
    loop = Discovery(store, seed=seed, workers=workers, scheduler=scheduler, progress=progress)
    db = loop.store
    initial_model_id = get_default_model_id(db) or train(db.root, scenes=0, seed=seed, progress=progress).model_id
    loop.insert(loop.separate(loop.mix(scenes, held_out=True), load_model(db)))
    curve: list[Round] = []
    object_count = 0
    for round_number in range(1, rounds + 1):
        object_count += loop.insert(loop.separate(loop.mix(scenes), load_model(db)))
        result = train(db.root, scenes=0, seed=seed, progress=progress)
        curve = curve or [Round(0, 0, result.previous_accuracy, initial_model_id, accepted=True)]
        curve.append(Round(round_number, object_count, result.accuracy, result.model_id, result.is_default))
    return Growth(tuple(curve))
