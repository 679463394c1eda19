import pytest

import mirkdd
from mirkdd import InputError
from mirkdd.collection.tagging import Tagged, tag


def read_metadata(store):
    return [
        [extra for (extra,) in store.fetch_rows(f"SELECT extra FROM {view} ORDER BY id")] for view in ("runs", "sounds")
    ]


def test_tag_sets_runs_and_sounds_under_directory_and_undo_restores_them(store, tmp_path):
    before = read_metadata(store)
    performer = "O'Neill; DROP TABLE runs"
    assert tag(tmp_path / "audio", set={"Lead Performer": performer, "fold": None}, store=store) == Tagged(2, 2, ())
    assert read_metadata(store) == [[{"lead_performer": performer}] * 3, [{"lead_performer": performer}] * 2]
    assert tag(tmp_path / "audio", set={"lead_performer": performer}, store=store) == Tagged(0, 0, ())
    assert mirkdd.undo(store) == "the tagging of 4 files"
    assert read_metadata(store) == before


def test_command_sets_changes_and_deletes_keys(store, tmp_path, cli):
    arguments = ["tag", tmp_path / "audio/duos/a.wav", "--store", store.root]
    assert "1 recording and 0 ingested sounds" in cli(*arguments, "--set", "year=1955", "--set", "hall=x").stdout
    cli(*arguments, "--set", "year=", "--set", "note=a=b")
    assert read_metadata(store)[0] == [{"hall": "x", "note": "a=b"}, None, {"hall": "x", "note": "a=b"}]
    assert "--set takes KEY=VALUE" in cli(*arguments, "--set", "year").stderr


def test_manifest_applies_matching_rows_and_reports_others(store, tmp_path):
    (tmp_path / "audio/duos/b.wav").unlink()
    (tmp_path / "audio/new.wav").touch()
    manifest = tmp_path / "list.csv"
    manifest.write_text("path;instruments;Year\naudio\\duos\\a.wav;oboe;1955\nb.wav;;1981\naudio/new.wav;;2000\n")
    [failure] = tag(manifest=manifest, store=store).failures
    assert failure.endswith("line 4: the store has no recording 'audio/new.wav'")
    assert read_metadata(store)[0] == [{"year": "1955"}, {"year": "1981"}, {"year": "1955"}]
    assert tag(tmp_path / "audio/duos/a.wav", set={"year": 1956}, manifest=manifest, store=store).recording_count == 1
    assert read_metadata(store)[0] == [{"year": "1956"}, {"year": "1981"}, {"year": "1956"}]


@pytest.mark.parametrize(
    ("names", "values", "message"),
    [
        ([], {"year": "1"}, "give either paths"),
        (["audio"], {}, "give either paths"),
        (["audio"], {"?": "1"}, "must contain a letter"),
        (["audio"], {"year": "\udcff"}, "must be UTF-8"),
        (["audio", "audio/duo"], {"year": "1"}, "the store has no file there"),
    ],
)
def test_tag_raises_on_bad_arguments_and_changes_nothing(store, tmp_path, names, values, message):
    index = (store.root / "index.duckdb").read_bytes()
    with pytest.raises(InputError, match=message):
        tag([tmp_path / name for name in names], set=values, store=store)
    assert (store.root / "index.duckdb").read_bytes() == index
