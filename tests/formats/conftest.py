import pytest

from mirkdd.formats.score_files import read_score
from tests.formats.musicxml_builder import build_document


@pytest.fixture
def read_parts(tmp_path):
    """Return a function that writes its parts to a MusicXML file, and reads it."""

    def read_parts(*parts, **options):
        (tmp_path / "a.musicxml").write_text(build_document(*parts, **options), encoding="utf-8")
        return read_score(tmp_path / "a.musicxml", ())

    return read_parts
