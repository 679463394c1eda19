"""Grouping stored sounds by timbre, with k-means on their profiles."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin_min, silhouette_score

from mirkdd.discovery.contrasts import describe_contrast
from mirkdd.discovery.limits import validate_limit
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

MAX_CLUSTER_COUNT = 200
_MAX_AUTOMATIC_COUNT = 20
_FIT_SAMPLE_SIZE = 20_000
_SILHOUETTE_SAMPLE_SIZE = 2000


def discover_clusters(
    store: Store | str | Path | None = None,
    *,
    where: str | None = None,
    count: int | None = None,
    members: bool = False,
    limit: int | None = None,
    progress: Progress | None = None,
) -> pa.Table:
    """Group sounds by their timbre and MPEG-7 descriptors, without using their labels.

    The centroids are fitted to a seeded sample of at most 20,000 sounds, and then every sound is assigned.

    Parameters
    ----------
    where
        An SQL condition on the view ``sounds``. The starter's sounds are used only if none of the user's meets it.
    count
        The number of clusters. By default, the number from 2 to 20 that has the highest silhouette coefficient.
    members
        Whether to return a row for each sound, in place of one for each cluster.
    limit
        The maximum number of clusters to list, the largest first; by default all. It does not affect the grouping.

    Returns
    -------
    pyarrow.Table
        A row for each ``cluster``, numbered from 1 by descending ``sound_count``. It has the most frequent
        ``instrument`` and its ``instrument_fraction``, the ``descriptors`` that distinguish the cluster from the
        other sounds, and the ``sound_id`` and ``path`` of the sound nearest to its centroid.
        With `members`, the columns are ``cluster``, ``sound_id`` and the ``distance`` from the centroid.
    """
    if count is not None and not 2 <= count <= MAX_CLUSTER_COUNT:
        raise InputError(f"count (--count) must be between 2 and {MAX_CLUSTER_COUNT}, got {count}")
    validate_limit(limit)
    store = open_upgraded(store)
    with store.read() as connection:
        population, timbre_size = select_population(connection, where), read_timbre_size(connection)
        sound_ids = population["id"].to_numpy()
        sample_rows = np.random.default_rng(0).permutation(len(sound_ids))[:_FIT_SAMPLE_SIZE]
        sample = read_sounds(connection, sound_ids[sample_rows], PROFILE_COLUMNS)
        sample_profiles = compute_profiles(sample, timbre_size)
        centroids = _fit_centroids(sample_profiles, count)
        labels, distances, done = np.empty(len(sound_ids), int), np.empty(len(sound_ids), np.float32), 0
        for batch in iterate_sounds(connection, sound_ids, PROFILE_COLUMNS):
            rows = np.searchsorted(sound_ids, batch["id"].to_numpy())
            labels[rows], distances[rows] = pairwise_distances_argmin_min(
                compute_profiles(batch, timbre_size), centroids
            )
            done += len(batch)
            if progress:
                progress("assigning sounds", done, len(sound_ids))
        clusters = np.argsort(-np.bincount(labels), kind="stable").argsort()[labels] + 1
        order = np.lexsort((distances, clusters))
        if limit is not None:
            order = order[clusters[order] <= limit]
        if members:
            columns = {"cluster": clusters[order], "sound_id": sound_ids[order], "distance": distances[order]}
            return build_result(pa.table(columns), store)
        rows_by_cluster = np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1)
        central_ids = sound_ids[[rows[0] for rows in rows_by_cluster]]
        paths = read_paths(connection, central_ids)
    instruments, deviation = column_to_strings(population["instrument"]), sample_profiles.std(axis=0) + 0.1
    summaries = []
    for cluster, rows in enumerate(rows_by_cluster, 1):
        inside = clusters[sample_rows] == cluster
        difference = sample_profiles[inside].mean(axis=0) - sample_profiles[~inside].mean(axis=0)
        instrument_names, counts = np.unique(instruments[rows], return_counts=True)
        summaries.append(
            {
                "cluster": cluster,
                "sound_count": len(rows),
                "instrument": str(instrument_names[counts.argmax()]) or None,
                "instrument_fraction": counts.max() / len(rows),
                "descriptors": describe_contrast(difference / deviation, sample.filter(inside), sample.filter(~inside)),
            }
        )
    table = pa.Table.from_pylist(summaries).append_column("sound_id", pa.array(central_ids))
    return build_result(table.append_column("path", paths), store)


def _fit_centroids(sample_profiles: np.ndarray, count: int | None) -> np.ndarray:
    """Return the centroids, shape (clusters, values), for profiles that are in random order."""
    subsample = sample_profiles[:_SILHOUETTE_SAMPLE_SIZE]
    distinct_count = len(np.unique(subsample, axis=0))
    if distinct_count <= (count or 2):
        raise InputError(
            f"{count or 2} clusters need more than {count or 2} distinct sounds, got {distinct_count}; "
            "select more sounds with where (--where), or lower count (--count)"
        )
    if count is None:
        distances = pairwise_distances(subsample)

        def compute_silhouette(cluster_count: int) -> float:
            labels = KMeans(cluster_count, n_init=2, random_state=0).fit_predict(subsample)
            return silhouette_score(distances, labels, metric="precomputed")

        count = max(range(2, min(_MAX_AUTOMATIC_COUNT, distinct_count - 1) + 1), key=compute_silhouette)
    return KMeans(count, n_init=4, random_state=0).fit(sample_profiles).cluster_centers_
