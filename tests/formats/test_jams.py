import jams
import numpy as np
import pytest

from mirkdd.formats.jams import write_jams
from mirkdd.rhythm import Bar, Key, Metre, Rhythm

pytestmark = pytest.mark.filterwarnings("ignore:Passing a schema:DeprecationWarning")  # raised by jsonschema in jams


def test_write_jams_handles_compound_metre_and_key_change(tmp_path):
    metre = Metre(6, 8)
    bars = [Bar(0, 1.5, metre, Key(-2), pickup=True), Bar(1, 3, metre, Key(-2)), Bar(2, 3, metre, Key(3, minor=True))]
    rhythm = Rhythm(bars, np.array([0.5, 2.5]), np.array([0, 6]))
    write_jams(tmp_path / "a.jams", [], [], [], rhythm, title="a", start_s=0.5, duration_s=2.5, tuning_hz=440)
    document = jams.load(str(tmp_path / "a.jams"))
    [positions], [keys] = document.search(namespace="beat_position"), document.search(namespace="key_mode")
    expected = [(0, 4), (1, 1), (1, 4), (2, 1), (2, 4)]
    assert [(beat.value["measure"], beat.value["position"]) for beat in positions] == expected
    assert [key[:3] for key in keys] == [(0.5, 1.5, "Bb:major"), (2, 1, "F#:minor")]
