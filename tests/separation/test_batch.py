import shutil
from pathlib import Path, PureWindowsPath

import pytest

import mirkdd
from mirkdd import InputError, engine
from mirkdd.separation.batch import map_output_directories, strip_common_prefix
from mirkdd.store import open_store
from mirkdd.store.models import add_model, load_model
from tests.file_system import read_tree


@pytest.fixture
def concerts(clip, tmp_path):
    directory = tmp_path / "concerts"
    (directory / "spring").mkdir(parents=True)
    shutil.copy(clip, directory / "a.wav")
    (directory / "broken.mp3").write_text("<html>")
    (directory / "spring" / "b.wav").write_bytes(clip.read_bytes()[:-4] + b"\1\0\1\0")
    return directory


def run_batch(*args, **options):
    return [outcome.status for outcome in mirkdd.separate_all(*args, workers=1, end_s=1, **options)]


def test_batch_skips_invalid_file_and_equals_single_runs(cli, concerts, tmp_path):
    result = cli("separate", concerts, "--out", tmp_path / "all", "--workers", "2")
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert "broken.mp3: is not audio" in line
    assert "2 separated, 1 failed" in result.stdout
    assert sorted(path.name for path in (tmp_path / "all").iterdir()) == ["a", "spring"]
    assert (tmp_path / "all" / "spring" / "b" / "notes.csv").exists()
    mirkdd.separate(concerts / "a.wav", tmp_path / "one" / "a")
    assert read_tree(tmp_path / "one" / "a") == read_tree(tmp_path / "all" / "a")


def test_interrupted_batch_resumes_with_output_inside_input(concerts, tmp_path):
    def interrupt(outcome):
        raise KeyboardInterrupt

    output_directory, store = concerts / "results", tmp_path / "store"
    with pytest.raises(KeyboardInterrupt):
        run_batch(concerts, output_directory, store=store, on_outcome=interrupt)
    assert run_batch(concerts, output_directory, store=store) == ["done before", "failed", "separated"]
    runs = mirkdd.sql("SELECT path FROM runs WHERE mode = 'blind' ORDER BY id", store=store)["path"].to_pylist()
    assert runs == [str(concerts / "a.wav"), str(concerts / "spring" / "b.wav")]
    assert not list(concerts.rglob(".*"))


def test_batch_fails_on_results_of_other_job(concerts, tmp_path):
    paths, output_directory = [concerts / "a.wav"], tmp_path / "out"
    assert run_batch(paths, output_directory) == ["separated"]
    before = read_tree(output_directory)
    assert run_batch(paths, output_directory, instruments="oboe") == ["failed"]
    assert run_batch(paths, output_directory, store=tmp_path / "store") == ["failed"]
    shutil.copy(concerts / "spring" / "b.wav", concerts / "a.wav")
    assert run_batch(paths, output_directory) == ["failed"]
    assert read_tree(output_directory) == before


def test_batch_records_its_model_and_does_not_resume_with_another(concerts, tmp_path):
    paths, output_directory, store = [concerts / "a.wav"], tmp_path / "out", open_store(tmp_path / "store", create=True)
    assert run_batch(
        paths, output_directory, store=store.root, progress=lambda *_: add_model(store, load_model(store))
    ) == ["separated"]
    assert store.fetch_rows("SELECT model_id, engine_hash FROM runs") == [(1, engine.engine_hash())]
    assert run_batch(paths, output_directory, store=store.root) == ["failed"]
    mirkdd.rollback(store.root)
    assert run_batch(paths, output_directory, store=store.root) == ["done before"]


def test_map_output_directories_skips_only_earlier_stems(concerts):
    mirkdd.separate(concerts / "spring" / "b.wav", concerts / "spring", end_s=1, flac=True)
    (concerts / "other").mkdir()
    (concerts / "other" / "separation.json").write_text("[1]")
    (concerts / "other" / "violin.wav").touch()
    names = [path.name for path, _ in map_output_directories([concerts], Path("out"))]
    assert names == ["a.wav", "broken.mp3", "violin.wav", "b.wav"]


def test_map_output_directories_resolves_name_collisions(tmp_path):
    names = ["x/take.wav", "x/Take.flac", "y/take.wav", "y/other.wav"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    directories = [
        directory.as_posix()
        for _, directory in map_output_directories([tmp_path / name for name in names], Path("out"))
    ]
    assert directories == ["out/x/take_wav", "out/x/Take_flac", "out/y/take_wav", "out/other"]


def test_strip_common_prefix_handles_windows_drives():
    def strip_prefix(*directories):
        return [path.as_posix() for path in strip_common_prefix(list(map(PureWindowsPath, directories)))]

    assert strip_prefix(r"C:\takes", r"D:\takes", r"\\nas\music\takes") == ["c/takes", "d/takes", "nas_music/takes"]
    assert strip_prefix(r"C:\takes\a", r"c:\takes\b") == ["a", "b"]


def test_batch_rejects_directory_of_earlier_results(clip, tmp_path):
    mirkdd.separate(clip, tmp_path / "results" / "clip", end_s=1)
    with pytest.raises(InputError, match="only the stems of earlier separations"):
        mirkdd.separate_all(tmp_path / "results", tmp_path / "out")
