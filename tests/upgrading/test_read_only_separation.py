import mirkdd
from mirkdd.resources import DATA_DIRECTORY


def test_read_only_separation_leaves_outdated_store_unchanged(format_2_store):
    def read_files():
        return {path: path.read_bytes() for path in format_2_store.root.rglob("*") if path.is_file()}

    before = read_files()
    result = mirkdd.separate(
        DATA_DIRECTORY / "demo.flac", store=format_2_store.root, read_only=True, end_s=1, notes_only=True
    )
    assert result.notes
    assert read_files() == before
