"""`separate` with a manifest, with the tags of audio files, and with a read-only store."""

import pytest
import soundfile

import mirkdd
from mirkdd import InputError, StoreError
from mirkdd.separation.job import make_job
from mirkdd.separation.manifest_rows import METADATA_NOT_STORED
from mirkdd.separation.options import SeparationOptions
from mirkdd.store import open_store
from mirkdd.store.models import add_model, load_model
from tests.file_system import read_tree

OPTIONS = {"end_s": 1, "notes_only": True}


@pytest.fixture
def collection(clip, tmp_path):
    """A directory with three tagged recordings."""
    samples, rate = soundfile.read(clip)
    for index, name in enumerate(["a.flac", "live/a.flac", "b.flac"]):
        (path := tmp_path / "collection" / name).parent.mkdir(exist_ok=True)
        with soundfile.SoundFile(path, "w", rate, samples.shape[1]) as file:
            file.title, file.artist = f"Take {index}", "Unknown Artist"
            file.write(samples)
    return tmp_path / "collection"


def write_manifest(directory, text):
    (directory / "manifest.csv").write_text(text, encoding="utf-8-sig")
    return directory / "manifest.csv"


def read_metadata(store):
    runs = mirkdd.sql("SELECT extra FROM runs WHERE path IS NOT NULL ORDER BY id", store=store)
    return [dict(extra) for extra in runs["extra"].to_pylist()]


def test_manifest_provides_players_and_metadata_and_overrides_tags(cli, collection, tmp_path):
    text = "Path;Instruments;Score;Artist;Year\na.flac;flute,violin;;Trio Ä;1959\nlive\\a.flac;;;;\n"
    manifest = write_manifest(collection, text + "b.flac;;missing.mxl;;\ngone.flac;;;;\n")
    output_directory, store = tmp_path / "out", tmp_path / "store"
    flags = ["--instruments", "oboe", "--end", 1, "--notes-only", "--workers", 1]
    result = cli("separate", "--manifest", manifest, "--out", output_directory, "--store", store, *flags)
    assert result.returncode == 1
    assert "2 separated, 2 failed" in result.stdout
    assert "missing.mxl" in result.stderr
    assert "gone.flac" in result.stderr
    assert sorted(
        path.parent.relative_to(output_directory).as_posix() for path in output_directory.rglob("notes.csv")
    ) == ["a", "live/a"]
    assert read_metadata(store) == [
        {"title": "Take 0", "artist": "Trio Ä", "year": "1959"},
        {"title": "Take 1", "artist": "Unknown Artist"},
    ]
    players = mirkdd.sql("SELECT instrument FROM players ORDER BY run_id, instrument", store=store)
    assert players["instrument"].to_pylist() == ["flute", "violin", "oboe"]


def test_resumed_and_repeated_batches_keep_and_update_metadata(collection, tmp_path):
    def interrupt(outcome):
        raise KeyboardInterrupt

    def run_batch(**options):
        outcomes = mirkdd.separate_all(collection, tmp_path / "out", store=store, workers=1, **OPTIONS, **options)
        return [(outcome.status, outcome.remarks) for outcome in outcomes]

    store = tmp_path / "store"
    with pytest.raises(KeyboardInterrupt):
        run_batch(manifest=write_manifest(collection, "path,hall\na.flac,Graz\n"), on_outcome=interrupt)
    outcomes = run_batch(manifest=write_manifest(collection, "path,year\na.flac,1959\nb.flac,1970\n"))
    assert [status for status, _ in outcomes] == ["done before", "separated", "separated"]
    assert outcomes[2][1] == (f"{collection / 'live' / 'a.flac'}: has no row in the manifest.",)
    expected = read_metadata(store)
    assert [(row.get("hall"), row.get("year")) for row in expected] == [("Graz", "1959"), (None, "1970"), (None, None)]

    assert {status for status, _ in run_batch()} == {"done before"}
    run_batch(manifest=write_manifest(collection, "path,year\na.flac,1960\n"))
    assert read_metadata(store)[0] == expected[0] | {"year": "1960"}
    run_batch(manifest=collection / "manifest.csv")  # it changes nothing, so there is nothing of it to undo
    mirkdd.undo(store=store)
    assert read_metadata(store) == expected

    collection = collection.rename(tmp_path / "moved")
    assert {status for status, _ in run_batch()} == {"done before"}
    paths = mirkdd.sql("SELECT path FROM runs WHERE path IS NOT NULL", store=store)["path"].to_pylist()
    assert sorted(paths) == sorted(map(str, collection.rglob("*.flac")))


def test_separate_uses_matching_manifest_row(collection, tmp_path):
    manifest = write_manifest(collection, "path,instruments,year\na.flac,flute,1959\nlive/a.flac,oboe,1970\n")
    path = collection / "live" / "a.flac"
    unstored = mirkdd.separate(path, manifest=manifest, **OPTIONS)
    assert [player.name for player in unstored.lineup] == ["oboe"]
    assert METADATA_NOT_STORED in unstored.remarks
    assert METADATA_NOT_STORED not in mirkdd.separate(path, manifest=manifest, store=tmp_path / "s", **OPTIONS).remarks
    assert read_metadata(tmp_path / "s") == [{"title": "Take 1", "artist": "Unknown Artist", "year": "1970"}]
    with pytest.raises(InputError, match="manifest"):
        mirkdd.separate(collection / "b.flac", manifest=manifest)
    with pytest.raises(InputError, match="path of one file"):
        mirkdd.separate(soundfile.read(path)[0], rate=44_100, manifest=manifest)


def test_separate_all_rejects_missing_arguments(cli, tmp_path):
    assert cli("separate", "--out", tmp_path / "out").returncode == 2
    with pytest.raises(InputError, match="nothing to separate"):
        mirkdd.separate_all(out=tmp_path / "out")
    with pytest.raises(InputError, match="`out` is missing"):
        mirkdd.separate_all(tmp_path)


def test_read_only_uses_store_without_modifying_it(cli, collection, tmp_path):
    store = tmp_path / "store"
    with pytest.raises(StoreError, match="does not exist"):
        mirkdd.separate(collection / "a.flac", store=store, read_only=True)
    assert not store.exists()
    model = add_model(open_store(store, create=True), load_model(open_store(store)))
    before = read_tree(store)
    result = cli(
        "separate", collection, "--out", tmp_path / "out", "--store", store, "--read-only", "--end", 1, "--workers", 1
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert mirkdd.separate(collection / "a.flac", store=store, read_only=True, **OPTIONS).run_id is None
    assert make_job(SeparationOptions(store=store, read_only=True)).knowledge.model_id == model == 2
    assert read_tree(store) == before


def test_batch_results_contain_no_absolute_path(collection, tmp_path):
    mirkdd.separate(collection / "a.flac", tmp_path / "first", musicxml=True, notes_only=True)
    text = f"path,score,source\n{collection / 'a.flac'},{tmp_path / 'first' / 'notes.musicxml'},{tmp_path}\n"
    options = {"jams": True, "musicxml": True, "salience": True, "flac": True, "store": tmp_path / "store"}
    [outcome] = mirkdd.separate_all(out=tmp_path / "out", manifest=write_manifest(collection, text), **options)
    assert (outcome.out / "departures.csv").exists()
    assert [name for name, data in read_tree(tmp_path / "out").items() if tmp_path.name.encode() in (data or b"")] == []
