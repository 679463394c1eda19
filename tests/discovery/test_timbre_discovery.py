import json

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import mirkdd
from mirkdd.discovery import clusters, outliers
from mirkdd.discovery.clusters import discover_clusters
from mirkdd.discovery.outliers import discover_outliers
from mirkdd.errors import InputError
from mirkdd.query import sound_selection
from mirkdd.query.profiles import PROFILE_COLUMNS, compute_profiles
from mirkdd.store import open_store
from mirkdd.store.files import SourceFile, add_files

RATE = 22050
THREE_INSTRUMENTS = "instrument IN ('tuba', 'piccolo', 'harpsichord')"


def describe_tone(f0_hz, even_gain):
    time_s = np.arange(RATE // 3) / RATE
    samples = sum(np.sin(2 * np.pi * k * f0_hz * time_s) / k * (1 if k % 2 else even_gain) for k in range(1, 11))
    return mirkdd.describe(0.2 * samples * np.minimum(np.minimum(time_s, time_s[::-1]) / 0.02, 1), RATE)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Ids 1 to 14 are "clarinets" with no even harmonics, 15 to 28 "oboes" with all, and 29 a "clarinet" with all."""
    store = open_store(tmp_path_factory.mktemp("timbre") / "store", create=True, empty=True)
    kinds = [("clarinet", 0.0)] * 14 + [("oboe", 1.0)] * 14 + [("clarinet", 1.0)]
    sounds = [{"instrument": name, **describe_tone(300 + i % 14, gain)} for i, (name, gain) in enumerate(kinds)]
    add_files(store, [SourceFile("/tones.wav", "hash", 1, 1, sounds)])
    return store


def test_clusters_separate_timbres_and_name_descriptors(store):
    first, second = discover_clusters(store).to_pylist()
    assert (first["sound_count"], first["instrument"], first["instrument_fraction"]) == (15, "oboe", 14 / 15)
    assert (second["sound_count"], second["instrument"]) == (14, "clarinet") and second["sound_id"] <= 14
    for contrast in second["descriptors"].split("; "):
        name, value, _, reference = contrast.split()
        query = f"SELECT median({name}) FROM sounds GROUP BY id > 14 ORDER BY id > 14"
        assert [float(value), float(reference)] == pytest.approx([row[0] for row in store.fetch_rows(query)], rel=0.01)
        assert value != reference


def test_clusters_recover_instruments_from_sample_of_real_notes(monkeypatch):
    monkeypatch.setattr(clusters, "_FIT_SAMPLE_SIZE", 100)
    monkeypatch.setattr(sound_selection, "_BATCH_ROW_COUNT", 64)
    members = discover_clusters(where=THREE_INSTRUMENTS, count=3, members=True)
    query = f"SELECT cluster, instrument FROM sounds LEFT JOIN members ON id = sound_id WHERE {THREE_INSTRUMENTS}"
    joined = mirkdd.sql(query, tables={"members": members}).to_pydict()
    assert len(members) == len(joined["cluster"]) > 300
    assert adjusted_rand_score(joined["instrument"], joined["cluster"]) > 0.9


def test_outliers_compare_sound_within_instrument(store):
    first, second = discover_outliers(store, limit=2).to_pylist()
    assert (first["sound_id"], first["instrument"], first["path"]) == (29, "clarinet", "/tones.wav")
    assert first["score"] > 2 * second["score"]
    assert "even_share" in first["descriptors"]


def test_outlier_scores_match_brute_force(monkeypatch):
    monkeypatch.setattr(sound_selection, "_BATCH_ROW_COUNT", 64)
    sounds = mirkdd.sql(f"SELECT id, {', '.join(PROFILE_COLUMNS)} FROM sounds WHERE instrument = 'tuba' ORDER BY id")
    vectors = compute_profiles(sounds, len(sounds["timbre"].drop_null()[0]))
    distances = np.sort(np.linalg.norm(vectors[:, None] - vectors, axis=2), axis=1)[:, 1:6].mean(axis=1)
    result = discover_outliers(where=THREE_INSTRUMENTS, limit=outliers.MAX_LIMIT).sort_by("sound_id").to_pylist()
    scores = [row["score"] for row in result if row["instrument"] == "tuba"]
    assert scores == pytest.approx(distances / np.median(distances), rel=1e-3)


def test_commands_print_rows(store, cli):
    result = cli("discover", "outliers", "--limit", 1, "--store", store.root, "--format", "json")
    assert [row["sound_id"] for row in json.loads(result.stdout)] == [29]
    result = cli("discover", "clusters", "--members", "--where", "id > 4", "--store", store.root, "--format", "json")
    assert sorted(row["sound_id"] for row in json.loads(result.stdout)) == list(range(5, 30))


@pytest.mark.parametrize(
    ("discover", "options", "message"),
    [
        (discover_clusters, {"count": 1}, "between 2 and 200, got 1"),
        (discover_clusters, {"where": "id < 3"}, "more than 2 distinct sounds, got 2"),
        (discover_clusters, {"where": "id > 99"}, "no sound meets"),
        (discover_outliers, {"limit": 0}, "between 1 and 10000, got 0"),
        (discover_outliers, {"where": "id < 6"}, "at least 12 sounds to compare, got 5"),
    ],
)
def test_discover_raises_on_invalid_options(store, discover, options, message):
    with pytest.raises(InputError, match=message):
        discover(store, **options)
