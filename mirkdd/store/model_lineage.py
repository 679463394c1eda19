"""The provenance of a stored model: the rows it was fitted to, and the origin of its hyperparameters."""

import numpy as np

from mirkdd.store.opening import Store
from mirkdd.store.training import TrainingData


def find_tuned_model_id(store: Store, model_id: int | None) -> int | None:
    """Return the id of the model for which the hyperparameters of `model_id` were tuned.

    That is `model_id` itself, or the model that it inherited them from. The result is None if there is no such model.
    """
    for (settings,) in store.fetch_rows("SELECT settings FROM models WHERE id = ?", [model_id]):
        return int(settings.get("tuned_with_model", model_id))
    return None


def mark_fitted_rows(store: Store, model_id: int | None, data: TrainingData) -> np.ndarray:
    """Return a boolean mask, shape (rows,), of the rows of `data` that the model `model_id` was fitted to."""
    for source_ids, settings in store.fetch_rows("SELECT trained_on, settings FROM models WHERE id = ?", [model_id]):
        last_sound_id = float(settings.get("last_sound_id", "inf"))
        last_example_id = float(settings.get("last_example_id", "inf"))
        existed = data.id <= np.where(data.kind == "example", last_example_id, last_sound_id)
        return existed & np.isin(data.source_id, source_ids)
    return np.zeros(len(data.id), bool)
