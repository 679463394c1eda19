import pytest

from mirkdd.audio import find_files
from mirkdd.errors import InputError


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]


def test_find_files_returns_sorted_audio_and_skips_hidden_entries(tmp_path):
    expected = create_files(tmp_path, "[2012]/z.FLAC", "a.wav", "b/c/d.aif", "e.mp3")
    create_files(tmp_path, "._a.wav", ".hidden.wav", ".Trash/x.wav", "__MACOSX/._e.mp3", "notes.csv", "a.wav.asd")
    assert find_files(tmp_path) == find_files([str(tmp_path)]) == expected


def test_find_files_preserves_argument_order_without_duplicates(tmp_path):
    wav, unknown_suffix, apple_double = create_files(tmp_path, "a.wav", "take.001", "._a.wav")
    assert find_files([unknown_suffix, apple_double, wav, tmp_path, unknown_suffix]) == [unknown_suffix, wav]


def test_find_files_follows_symlinks_without_cycles(tmp_path):
    create_files(tmp_path, "disk/a.wav", "library/b.wav")
    (tmp_path / "library" / "more").symlink_to(tmp_path / "disk")
    (tmp_path / "disk" / "back").symlink_to(tmp_path / "library")
    assert [path.name for path in find_files(tmp_path / "library")] == ["b.wav", "a.wav"]


def test_find_files_raises_on_missing_path_or_no_audio(tmp_path):
    with pytest.raises(InputError, match="typo: No such file"):
        find_files([tmp_path, tmp_path / "typo"])
    with pytest.raises(InputError, match="no audio files"):
        find_files(tmp_path)


def test_find_files_sorts_original_before_copies(tmp_path):
    expected = create_files(tmp_path, "a.wav", "a (2).wav", "a copy.wav")
    assert find_files(tmp_path) == expected
