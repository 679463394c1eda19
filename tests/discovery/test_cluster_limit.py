import json

import pytest

import mirkdd
from mirkdd.errors import InputError

OPTIONS = {"where": "instrument IN ('tuba', 'piccolo', 'harpsichord')", "count": 3}


def test_limit_lists_largest_clusters_unchanged(cli):
    expected = mirkdd.discover_clusters(**OPTIONS).to_pylist()[:2]
    result = cli(
        "discover", "clusters", "--where", OPTIONS["where"], "--count", "3", "--limit", "2", "--format", "json"
    )
    assert json.loads(result.stdout) == expected
    members = mirkdd.discover_clusters(**OPTIONS, members=True, limit=1)
    assert members["cluster"].to_pylist() == [1] * expected[0]["sound_count"]


def test_limit_below_one_raises():
    with pytest.raises(InputError, match=r"limit .* must be at least 1, got 0"):
        mirkdd.discover_clusters(limit=0)
