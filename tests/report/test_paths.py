"""Result files must not identify the user, and the page must still locate the recording and the store."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from mirkdd.report.path_hints import build_path_hints
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.store.layout import INDEX_FILENAME


@pytest.fixture
def set_user(monkeypatch):
    def set_environment(login_name, home):
        monkeypatch.setenv("LOGNAME", login_name)
        monkeypatch.setenv("HOME", str(home))

    return set_environment


def create_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


@pytest.mark.parametrize(
    ("login_name", "path", "output_directory", "expected"),
    [
        ("alice", "/h/alice/a/x y.wav", "/h/alice/out", {"fromPage": "../a/x%20y.wav", "fromHome": "a/x%20y.wav"}),
        ("alice", "/h/alice/a/x.wav", "/h/shared/out", {"fromHome": "a/x.wav"}),
        ("alice", "/h/alice/AliceSmith/x.wav", "/h/alice/out", {}),
        ("alice", "/disk/alice-store", "/disk/out", {}),
        ("alice", "/disk/music/x.wav", "/h/alice/out", {}),
        ("alice", "/disk/Users/bob/x.wav", "/disk/out", {}),
        ("pi", "/disk/piano/x.wav", "/disk/out", {"fromPage": "../piano/x.wav"}),
        ("pi", "/disk/pi_2/x.wav", "/disk/out", {}),
    ],
)
def test_hints_omit_user_name_and_absolute_paths(set_user, login_name, path, output_directory, expected):
    set_user(login_name, f"/h/{login_name}")
    assert build_path_hints(Path(path), Path(output_directory)) == expected


def test_result_files_contain_no_user_name_or_absolute_path(cli, set_user, tmp_path):
    home, out = tmp_path / "wilhelmina", tmp_path / "shared" / "out"
    set_user("wilhelmina", home)
    recording = shutil.copy(DATA_DIRECTORY / "demo.flac", create_file(home / "rehearsals" / "take.flac"))
    score = shutil.copy(DATA_DIRECTORY / "demo.musicxml", home / "rehearsals")
    options = ["--score", score, "--store", tmp_path / "wilhelmina's store", "--musicxml", "--jams", "--salience"]
    result = cli("separate", recording, "--out", out, "--end", 4, "--flac", *options)
    assert result.returncode == 0, result.stderr
    contents = {path.name: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert {"report.html", "paths.js", "separation.json", "notes.jams", "notes.musicxml", "notes.mid"} < {*contents}
    for text in ("wilhelmina", tmp_path.name, tmp_path.parent.name):
        assert [name for name, content in contents.items() if text.encode() in content] == []
    assert b"rehearsals" not in contents["report.html"]


def test_paths_are_located_after_moving_common_directory(create_report, open_report, tmp_path):
    recording, store = (
        create_file(tmp_path / "a/audio/duo.wav"),
        create_file(tmp_path / "a/store" / INDEX_FILENAME).parent,
    )
    create_report(output_directory=tmp_path / "a/results/duo", recording_path=recording, store_path=store)
    page = open_report((tmp_path / "a").rename(tmp_path / "b") / "results/duo")
    assert page.get_commands()[0][2] == str(tmp_path / "b/audio/duo.wav")
    assert page.get_option("--store") == str(tmp_path / "b/store")
    expect(page["#command-warning"]).to_be_hidden()


def test_recording_is_located_by_name_without_hints(create_report, open_report, tmp_path):
    directory = create_report(recording_path=create_file(tmp_path / "duo.wav"))
    (directory / "report_files" / "paths.js").unlink()
    assert open_report(directory).get_commands()[0][2] == str(tmp_path / "duo.wav")


def test_path_in_home_directory_is_shown_with_tilde(create_page, set_user, tmp_path):
    set_user("alice", tmp_path / "alice")
    page = create_page(recording_path=tmp_path / "alice" / "take $HOME.wav")
    expect(page["#command"]).to_contain_text("separate ~/'take $HOME.wav' --notes")


def test_typed_paths_persist_across_reload_and_results_of_same_recording(create_page, tmp_path):
    (tmp_path / "store").mkdir()  # has no index file, so it must not be taken for the store
    page = create_page(store_path=tmp_path / "store")
    expect(page["#command-warning"]).to_contain_text("cannot find the recording: type its path below. Type the path")
    page.type_into("#recording", '"/a b/c.wav"')
    page.type_into("#store", "-x")
    expect(page["#command-warning"]).to_be_hidden()
    page.tab.reload()
    for each_page in (page, create_page([(0, 1, 60, 0)], output_directory=tmp_path / "second")):
        assert (each_page.get_commands()[0][2], each_page.get_option("--store")) == ("/a b/c.wav", "./-x")


def test_typed_store_overrides_located_store_after_reload(create_page, tmp_path):
    page = create_page(store_path=create_file(tmp_path / "store" / INDEX_FILENAME).parent)
    assert page.get_option("--store") == str(tmp_path / "store")
    page.type_into("#store", "other")
    page.tab.reload()
    assert page.get_option("--store") == "other"
