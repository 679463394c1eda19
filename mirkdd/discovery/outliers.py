"""Finding the stored sounds that are least like the others of their instrument, by nearest-neighbour distance."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.neighbors import NearestNeighbors

from mirkdd.discovery import DEFAULT_OUTLIER_COUNT
from mirkdd.discovery.contrasts import describe_contrast
from mirkdd.errors import InputError
from mirkdd.progress import Progress
from mirkdd.query import (
    PROFILE_COLUMNS,
    build_result,
    compute_profiles,
    iterate_sounds,
    read_paths,
    read_sounds,
    read_timbre_size,
    select_population,
)
from mirkdd.store import Store, column_to_strings
from mirkdd.upgrading import open_upgraded

MAX_LIMIT = 10_000
MIN_GROUP_SIZE = 12
"""An instrument with fewer sounds is compared with all the selected sounds, as are the sounds without a label."""
_NEIGHBOUR_COUNT = 5
_MAX_REFERENCE_SIZE = 1000  # sounds of one instrument
_REFERENCE_BUDGET = 50_000  # sounds of all instruments
_MIN_TYPICAL_DISTANCE = 0.1  # so that a group of identical sounds has finite scores


@dataclass(frozen=True)
class _ReferenceSet:
    """A sample of a group's sounds, with which all its sounds are compared."""

    sound_ids: np.ndarray
    index: NearestNeighbors
    typical_distance: float
    """The median, over the sample, of a sound's mean distance to its neighbours."""

    @classmethod
    def from_profiles(cls, sound_ids: np.ndarray, vectors: np.ndarray) -> _ReferenceSet:
        index = NearestNeighbors(n_neighbors=_NEIGHBOUR_COUNT, algorithm="brute").fit(vectors)
        return cls(sound_ids, index, max(float(np.median(index.kneighbors()[0].mean(axis=1))), _MIN_TYPICAL_DISTANCE))

    def score_sounds(self, sound_ids: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each sound's score, and the ids of its neighbours other than itself, shape (sounds, neighbours)."""
        distances, rows = self.index.kneighbors(vectors, _NEIGHBOUR_COUNT + 1)
        neighbour_ids = self.sound_ids[rows]
        others = np.argsort(neighbour_ids == sound_ids[:, None], axis=1, kind="stable")[:, :_NEIGHBOUR_COUNT]
        mean_distances = np.take_along_axis(distances, others, axis=1).mean(axis=1)
        return mean_distances / self.typical_distance, np.take_along_axis(neighbour_ids, others, axis=1)


def discover_outliers(
    store: Store | str | Path | None = None,
    *,
    where: str | None = None,
    limit: int = DEFAULT_OUTLIER_COUNT,
    progress: Progress | None = None,
) -> pa.Table:
    """List the sounds whose timbre and MPEG-7 descriptors are least like those of their instrument's other sounds.

    Parameters
    ----------
    where
        An SQL condition on the view ``sounds``. Only those sounds are compared with one another. The starter's are
        used only if none of the user's meets it.
    limit
        The number of rows.

    Returns
    -------
    pyarrow.Table
        ``sound_id``, ``score``, ``instrument``, ``midi``, ``descriptors``, ``path``, ``start_s`` and ``end_s``, by
        descending score. The score is the mean distance to the five nearest in a sample of at most 1,000 sounds of
        the instrument, divided by the sample's median of that distance, so 1 is typical. ``descriptors`` contrasts
        the sound with those five.
    """
    if not 1 <= limit <= MAX_LIMIT:
        raise InputError(f"limit (--limit) must be between 1 and {MAX_LIMIT}, got {limit}")
    store = open_upgraded(store)
    with store.read() as connection:
        population, timbre_size = select_population(connection, where), read_timbre_size(connection)
        sound_ids = population["id"].to_numpy()
        if len(sound_ids) < MIN_GROUP_SIZE:
            raise InputError(f"outliers need at least {MIN_GROUP_SIZE} sounds to compare, got {len(sound_ids)}")
        groups, samples = _sample_groups(column_to_strings(population["instrument"]), sound_ids)
        sample_ids = np.unique(np.concatenate(list(samples.values())))
        sample_profiles = compute_profiles(read_sounds(connection, sample_ids, PROFILE_COLUMNS), timbre_size)
        references = {
            group: _ReferenceSet.from_profiles(ids, sample_profiles[np.searchsorted(sample_ids, ids)])
            for group, ids in samples.items()
        }
        scores, neighbour_ids = np.empty(len(sound_ids)), np.empty((len(sound_ids), _NEIGHBOUR_COUNT), np.int64)
        done = 0
        for batch in iterate_sounds(connection, sound_ids, PROFILE_COLUMNS):
            rows, vectors = np.searchsorted(sound_ids, batch["id"].to_numpy()), compute_profiles(batch, timbre_size)
            for group in np.unique(groups[rows]).tolist():
                selected = groups[rows] == group
                result = references[group].score_sounds(sound_ids[rows[selected]], vectors[selected])
                scores[rows[selected]], neighbour_ids[rows[selected]] = result
            done += len(batch)
            if progress:
                progress("scoring sounds", done, len(sound_ids))
        top = np.argsort(-scores, kind="stable")[:limit]
        neighbourhood_ids = np.column_stack([sound_ids[top], neighbour_ids[top]]).ravel()
        sounds = read_sounds(connection, neighbourhood_ids, [*PROFILE_COLUMNS, "midi", "start_s", "end_s"])
        paths = read_paths(connection, sound_ids[top])
    stride = _NEIGHBOUR_COUNT + 1
    vectors = compute_profiles(sounds, timbre_size).reshape(len(top), stride, -1)
    descriptors = [
        describe_contrast(deviations, sounds.slice(i * stride, 1), sounds.slice(i * stride + 1, _NEIGHBOUR_COUNT))
        for i, deviations in enumerate(vectors[:, 0] - np.median(vectors[:, 1:], axis=1))
    ]
    outliers = sounds.take(np.arange(len(top)) * stride)
    columns = {"sound_id": outliers["id"], "score": scores[top], "instrument": population["instrument"].take(top)}
    columns |= {"midi": outliers["midi"], "descriptors": descriptors, "path": paths}
    return build_result(pa.table(columns | {name: outliers[name] for name in ("start_s", "end_s")}), store)


def _sample_groups(instruments: np.ndarray, sound_ids: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Return each sound's group, and a seeded sample of ids for each group. Group -1 is sampled from all sounds."""
    instrument_names, groups, counts = np.unique(instruments, return_inverse=True, return_counts=True)
    groups[((counts < MIN_GROUP_SIZE) | (instrument_names == ""))[groups]] = -1
    order = np.random.default_rng(0).permutation(len(sound_ids))
    shuffled_ids, shuffled_groups, distinct_groups = sound_ids[order], groups[order], np.unique(groups).tolist()
    size = int(np.clip(_REFERENCE_BUDGET // len(distinct_groups), MIN_GROUP_SIZE, _MAX_REFERENCE_SIZE))
    return groups, {
        group: (shuffled_ids if group < 0 else shuffled_ids[shuffled_groups == group])[:size].copy()
        for group in distinct_groups
    }
