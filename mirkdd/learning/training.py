"""Train a new version of a store's classifier, and decide whether it becomes the default."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mirkdd.classify import Hyperparameters, tune_hyperparameters
from mirkdd.errors import InputError, StoreError
from mirkdd.evaluation import render_html_table
from mirkdd.learning import mixing
from mirkdd.learning.validation import validate_model, validate_pseudo_labels
from mirkdd.progress import Progress
from mirkdd.store import (
    MAX_TRAINING_ROWS,
    Store,
    TrainingData,
    add_examples,
    add_model,
    compute_group_ids,
    compute_row_weights,
    concatenate_rows,
    find_tuned_model_id,
    get_default_model_id,
    group_by_note,
    load_knowledge,
    load_model,
    load_pseudo_labels,
    load_training_data,
    mark_fitted_rows,
    mark_held_out,
    mark_subsample,
    open_store,
    roll_back,
    select_rows,
)
from mirkdd.upgrading import open_upgraded

DEFAULT_SCENES_PER_NOTE = 6
MAX_DEFAULT_SCENES = 300


@dataclass(frozen=True)
class Training:
    """The result of `train`."""

    model_id: int
    is_default: bool
    objects: int
    """The number of rows that the model was fitted to."""
    new_examples: int
    """The number of examples that augmentation added to the store."""
    guesses: int
    """The number of pseudo-labelled rows among `objects`: notes that `separate` classified."""
    refused_guesses: int
    """The number of pseudo-labelled rows that were excluded because they failed validation."""
    instruments: tuple[str, ...]
    new_instruments: tuple[str, ...]
    accuracy: float | None
    """The weighted accuracy on held-out notes; None if none could be held out."""
    previous_accuracy: float | None
    """The same for the previous default model; None if there was none."""
    forgotten: float | None
    """The loss of accuracy on the previous model's notes, with predictions restricted to its instruments."""

    def _repr_html_(self) -> str:
        return render_html_table([vars(self)])


def train(
    store: str | Path | None = None,
    *,
    scenes: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Training:
    """Fit a classifier to a store's labelled data, and save it as a new model.

    The data is augmented first: labelled notes that have no examples yet are mixed with other stored notes, the
    mixtures are separated, and the detected notes are stored as examples. The new model becomes the default unless it
    is worse on held-out notes. Confident predictions of stored separations are added as pseudo-labels with a low
    weight, but only known labels are used for augmentation, tuning and validation.

    Parameters
    ----------
    store
        The directory of a writable store.
    scenes
        The number of mixtures for augmentation. The default depends on the number of new notes; 0 skips augmentation.
        If no note is new, a positive number augments all of the user's notes again.
    workers, scheduler
        Where the mixtures are separated: the number of local processes, or the address of a Dask scheduler.

    Returns
    -------
    Training
        The new model's id, row counts and validation scores.

    Raises
    ------
    StoreError
        If the store is missing, is the starter, or has labelled notes of fewer than two instruments.
    """
    if scenes is not None and scenes < 0:
        raise InputError(f"scenes (--scenes) must be 0 or more, got {scenes}")
    db = open_upgraded(open_store(store).require_writable())
    data = load_multiclass_data(db)
    is_recorded = data.origin == "recorded"
    is_new = is_recorded & ~np.isin(data.source_id, data.source_id[data.kind != "sound"])
    if scenes is None:
        scenes = min(DEFAULT_SCENES_PER_NOTE * int(is_new.sum()), MAX_DEFAULT_SCENES)
    example_count = 0
    if scenes and is_recorded.any():
        mixtures = mixing.plan_mixtures(db, data, is_new if is_new.any() else is_recorded, scenes, [seed, len(data.id)])
        knowledge = mixing.restrict_matches(load_knowledge(db), data.id) if get_default_model_id(db) else None
        sounds = mixing.separate_mixtures(
            mixtures, knowledge, with_descriptors=False, workers=workers, scheduler=scheduler, progress=progress
        )
        if rows := [(sound["source_id"], sound["midi"], sound["timbre"]) for sound in sounds]:
            source_id, midi, timbre = map(np.array, zip(*rows, strict=True))
            example_count = add_examples(db, source_id, midi, timbre)
            data = load_multiclass_data(db)
    return _fit_and_save(db, data, example_count, seed, progress or (lambda *_: None))


def rollback(store: str | Path | None = None, *, to: int | None = None) -> int:
    """Make the model with the id `to` the default, and return its id.

    Without `to`, it is the model that the current default replaced. Raises `InputError` if there is no such model.
    """
    return roll_back(open_store(store).require_writable(), to)


def load_multiclass_data(store: Store) -> TrainingData:
    """Return the training data of `store`. Raise `StoreError` if it has fewer than two instruments."""
    data = load_training_data(store)
    if len(names := np.unique(data.instrument)) < 2:
        actual = f"only {names[0]}" if len(names) else "none"
        raise StoreError(
            f"training needs labelled, pitched notes of two instruments or more; {store.root} has {actual}"
        )
    return data


def _fit_and_save(store: Store, data: TrainingData, example_count: int, seed: int, progress: Progress) -> Training:
    """Choose hyperparameters, validate them, and save a model of all rows, including the held-out ones."""
    is_held_out, is_sampled = mark_held_out(data), mark_subsample(data, MAX_TRAINING_ROWS)
    data, is_held_out = select_rows(data, is_sampled), is_held_out[is_sampled]
    previous_id = get_default_model_id(store)
    previous = load_model(store, previous_id) if previous_id else None
    is_previous_row, tuned_id = mark_fitted_rows(store, previous_id, data), find_tuned_model_id(store, previous_id)
    progress("fitting", 0, 4)
    # Hyperparameters are reused until the rows have doubled since they were tuned.
    if previous and len(previous.usual_distances) and mark_fitted_rows(store, tuned_id, data).mean() > 0.5:
        settings, lineage = Hyperparameters.from_model(previous), {"tuned_with_model": tuned_id}
    else:
        settings, lineage = _tune_settings(select_rows(data, ~is_held_out), seed), {}
    progress("fitting", 1, 4)
    result = validate_model(
        data, is_held_out, settings, is_previous_row, Hyperparameters.from_model(previous) if previous else None
    )
    progress("fitting", 2, 4)
    pseudo_labeled = load_pseudo_labels(store, np.unique(data.instrument).tolist())
    use_pseudo_labels = validate_pseudo_labels(pseudo_labeled, data, is_held_out, settings, result)
    fit_data = concatenate_rows(data, pseudo_labeled) if use_pseudo_labels else data
    pseudo_label_count = len(fit_data.id) - len(data.id)
    progress("fitting", 3, 4)
    model = settings.fit(fit_data.timbre, fit_data.instrument, compute_row_weights(fit_data))
    progress("fitting", 4, 4)

    scores = {name: score for name, score in vars(result).items() if name != "passed"}
    is_example = data.kind == "example"
    model_id = add_model(
        store,
        model,
        trained_on=np.unique(data.source_id),
        held_out=np.unique(data.source_id[is_held_out]),
        objects=len(fit_data.id),
        scores={name: score for name, score in scores.items() if score is not None},
        settings={
            "gamma": model.kernel.gamma,
            "penalty": model.penalty,
            "temperature": model.temperature,
            "guesses": pseudo_label_count,
            "last_sound_id": data.id[~is_example].max(),
            "last_example_id": data.id[is_example].max(initial=0),
            **lineage,
        },
        make_default=result.passed,
    )
    names = tuple(model.classes_.tolist())
    return Training(
        model_id=model_id,
        is_default=result.passed,
        objects=len(fit_data.id),
        new_examples=example_count,
        guesses=pseudo_label_count,
        refused_guesses=len(pseudo_labeled.id) - pseudo_label_count,
        instruments=names,
        new_instruments=tuple(name for name in names if not previous or name not in previous.classes_),
        **scores,
    )


def _tune_settings(data: TrainingData, seed: int) -> Hyperparameters:
    """Cross-validate the hyperparameters.

    If most instruments have several libraries, the groups are libraries, which calibrates the model for unseen
    players. Otherwise they are source notes.
    """
    instrument_ids = compute_group_ids(data.instrument)
    _, first_rows = np.unique(compute_group_ids(instrument_ids, data.library), return_index=True)
    library_counts = np.bincount(instrument_ids[first_rows])
    groups = data.library if np.mean(library_counts > 1) > 0.5 else group_by_note(data)
    return tune_hyperparameters(
        data.timbre, data.instrument, groups=groups, weights=compute_row_weights(data), seed=seed
    )
