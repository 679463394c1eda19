"""A `notes.csv` carries its bars through `--notes`, also after it was edited in a spreadsheet."""

import csv
import random
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd.formats.note_files import read_notes, read_notes_with_positions, write_notes_csv
from mirkdd.performance import Expression
from mirkdd.players.part_assignment import assign_players
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.rhythm import Bar, Key, Metre, Rhythm, estimate_rhythm
from mirkdd.rhythm.note_positions import NotePosition, locate_notes, restore_rhythm
from tests.note_factories import make_lineup, make_note

COMMON, WALTZ, JIG, CUT = Metre(4, 4), Metre(3, 4), Metre(6, 8), Metre(2, 2)
KEY = Key(3, minor=True)


def create_bars(numbers, metre=COMMON, key=KEY):
    return [Bar(number, metre.bar_quarters, metre, key) for number in numbers]


def create_upbeat(number, quarters=1.0, metre=COMMON):
    return [Bar(number, quarters, metre, KEY, pickup=True)]


# Each case has its bars, and the indices of those in which no note starts.
PIECES = {
    "plain": (create_bars(range(1, 14)), ()),
    "upbeat": ([*create_upbeat(0), *create_bars(range(1, 9))], ()),
    "short upbeat": ([*create_upbeat(0, 0.5, WALTZ), *create_bars(range(1, 9), WALTZ)], ()),
    "repeat": (create_bars([1, 2, 3, 4, 1, 2, 3, 5, 6, 7]), ()),
    "repeat of one bar": (create_bars([1, 2, 3, 3, 4, 5]), ()),
    "empty bars": (create_bars(range(1, 13)), (3, 7, 8, 9)),
    "empty bar before a repeat": (create_bars([1, 2, 3, 4, 1, 2, 3, 4]), (3,)),
    "change of metre": ([*create_bars(range(1, 6)), *create_bars(range(6, 11), WALTZ)], ()),
    "excerpt": (create_bars(range(41, 48), WALTZ), ()),
    "compound and cut time": ([*create_bars([1, 2, 3], JIG), *create_bars([4, 5, 6], CUT, Key(-2))], ()),
    "empty bar of another metre": ([*create_bars([1, 2]), *create_bars([3], WALTZ), *create_bars([4, 5])], (2,)),
    "repeated upbeat": ([*create_upbeat(0), *create_bars([1, 2]), Bar(3, 3.0, COMMON, KEY)] * 2, ()),
    "upbeat after a full bar": ([*create_bars([1, 2]), *create_upbeat(3), *create_bars([4, 5])], ()),
    "tie into the last bar": (create_bars(range(1, 7)), (5,)),
    "short empty last bar": ([*create_bars([1, 2, 3]), Bar(4, 1.5, COMMON, KEY)], (3,)),
}
INFERABLE = list(PIECES)[:9]


@pytest.fixture
def render_rows(tmp_path):
    """Write the ``notes.csv`` of a duet that plays bars with rubato. Return its rhythm and its rows."""

    def render_rows(bars, empty_indices=(), seed=0):
        rng = np.random.default_rng(seed)
        lines = np.cumsum([0, *(bar.quarters for bar in bars)])
        anchors = np.arange(0, lines[-1] + 0.25, 0.5)
        rhythm = Rhythm(tuple(bars), 2 + np.cumsum(rng.uniform(0.28, 0.32, len(anchors))), anchors)
        events = []
        for index, bar in enumerate(bars):
            if index not in empty_indices:
                for player, step in enumerate((bar.metre.beat_quarters, 0.5)):
                    starts = lines[index] + np.arange(0, bar.quarters, step)
                    events += [[start, min(start + step, lines[index + 1]), player] for start in starts]
        events[-1][1] = lines[-1]
        events.sort()
        notes = [
            make_note(*rhythm.seconds([start, end]) + rng.uniform(-0.03, 0.03), 60 + 12 * player, "oboe", player=player)
            for start, end, player in events
        ]
        positions = locate_notes(notes, rhythm, [start for start, _, _ in events])
        write_notes_csv(
            tmp_path / "notes.csv", notes, make_lineup("oboe", "oboe"), positions, [Expression()] * len(notes)
        )
        return rhythm, read_rows(tmp_path / "notes.csv")

    return render_rows


@pytest.fixture
def restore_from_rows(tmp_path):
    def restore_from_rows(rows, **dialect):
        write_rows(tmp_path / "edited.csv", rows, **dialect)
        return restore_rhythm(*read_notes_with_positions(tmp_path / "edited.csv"))

    return restore_from_rows


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(max(rows, key=len)), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def create_row(onset_s, offset_s):
    return {"onset_s": onset_s, "offset_s": offset_s, "midi": 67, "instrument": "oboe"}


def shift_row(row, delay_s):
    return row | {column: float(row[column]) + delay_s for column in ("onset_s", "offset_s")}


def drop_columns(rows, columns):
    return [{name: cell for name, cell in row.items() if name not in columns} for row in rows]


def get_bars_and_beats(restored):
    return restored.rhythm.locate_onsets(restored.rhythm.seconds(restored.quarters))


@pytest.mark.parametrize("name", PIECES)
def test_restore_rhythm_recovers_bars_beats_and_positions(render_rows, restore_from_rows, name):
    expected, rows = render_rows(*PIECES[name])
    restored = restore_from_rows(rows)
    assert list(restored.rhythm.bars) == list(expected.bars)
    assert get_bars_and_beats(restored) == [(int(row["bar"]), float(row["beat"])) for row in rows]
    assert restored.remarks == ()
    times_s = expected.seconds(expected.bar_lines[:-1])
    np.testing.assert_allclose(restored.rhythm.seconds(expected.bar_lines[:-1]), times_s, atol=0.1)


@pytest.mark.parametrize("name", INFERABLE)
def test_restore_rhythm_infers_metre_and_repeats_from_bar_and_beat_alone(render_rows, restore_from_rows, name):
    expected, rows = render_rows(*PIECES[name])
    restored = restore_from_rows(drop_columns(rows, NotePosition._fields[2:]))
    assert [replace(bar, key=KEY) for bar in restored.rhythm.bars] == list(expected.bars)


@pytest.mark.parametrize("name", PIECES)
@pytest.mark.parametrize("seed", range(3))
def test_restore_rhythm_survives_spreadsheet_edits(render_rows, restore_from_rows, name, seed):
    expected, rows = render_rows(*PIECES[name], seed=seed)
    rng = random.Random(seed)
    moved, nudged, copied, renumbered = rng.sample(
        [i for i, row in enumerate(rows[4:-16], 4) if row["beat"] != "1.0"], 4
    )
    rows[moved], rows[nudged] = shift_row(rows[moved], 2.0), shift_row(rows[nudged], 0.08)
    rows[renumbered] |= {"bar": 99}
    rows += [shift_row(rows[copied], 2.5), create_row(*expected.seconds([5, 6]))]
    rows = [{name: str(cell).replace(".", ",") for name, cell in row.items()} for row in rows]
    rng.shuffle(rows)
    restored = restore_from_rows(rows, delimiter=";")
    assert list(restored.rhythm.bars) == list(expected.bars)
    onsets_s = [float(row["onset_s"].replace(",", ".")) for row in rows]
    np.testing.assert_allclose(expected.seconds(restored.quarters), onsets_s, atol=0.12)
    assert restored.remarks == ("Placed in the bars by time, for lack of a fitting bar and beat: 3 notes.",)


def test_restore_rhythm_extends_bars_to_added_notes(render_rows, restore_from_rows):
    expected, rows = render_rows(create_bars([1, 2, 3]))
    restored = restore_from_rows(
        [*rows, create_row(*expected.seconds([-1, 0])), create_row(*expected.seconds([13, 14]))]
    )
    assert list(restored.rhythm.bars) == [*create_upbeat(0), *create_bars([1, 2, 3, 4])]


def test_restore_rhythm_does_not_treat_measured_positions_as_written(render_rows, restore_from_rows, tmp_path):
    expected, rows = render_rows(create_bars(range(1, 7)))
    positions = locate_notes(read_notes(tmp_path / "notes.csv"), expected, None)
    restored = restore_from_rows([row | position._asdict() for row, position in zip(rows, positions, strict=True)])
    assert restored.quarters is None
    assert list(restored.rhythm.bars) == list(expected.bars)


def test_restore_rhythm_adds_no_bar_for_fermata(render_rows, restore_from_rows):
    expected, rows = render_rows(create_bars(range(1, 7)))
    rows = [shift_row(row, 3.0) if (int(row["bar"]), float(row["beat"])) >= (3, 4) else row for row in rows]
    assert list(restore_from_rows(rows).rhythm.bars) == list(expected.bars)
    inferred = restore_from_rows(drop_columns(rows, NotePosition._fields[2:])).rhythm.bars
    assert [replace(bar, key=KEY) for bar in inferred] == list(expected.bars)


@pytest.mark.parametrize("cells", [{"beat": "01. Mai"}, {"bar": "12a"}, {"quarters": 1e12}, {"bar": 1e12}, {"beat": 0}])
def test_invalid_position_cell_affects_only_its_note(render_rows, restore_from_rows, cells):
    expected, rows = render_rows(create_bars([1, 2, 3]))
    rows[-2] |= cells
    restored = restore_from_rows(rows)
    assert list(restored.rhythm.bars) == list(expected.bars)
    assert restored.remarks[0].endswith(": 1 note.")


def test_restore_rhythm_estimates_bars_if_positions_are_missing(render_rows, restore_from_rows, tmp_path):
    _, rows = render_rows(create_bars([11, 12, 13]))
    restored = restore_from_rows(rows[:5] + drop_columns(rows[5:], NotePosition._fields))
    assert restored.rhythm.bars == estimate_rhythm(read_notes(tmp_path / "notes.csv")).bars
    assert "estimated from the times" in restored.remarks[0]
    assert restore_from_rows(drop_columns(rows, ["bar"])).remarks == ()


@pytest.mark.parametrize("seed", range(60))
def test_random_positions_give_valid_rhythm(render_rows, restore_from_rows, seed):
    rng = random.Random(seed)
    _, rows = render_rows(*rng.choice(list(PIECES.values())))
    rows = rng.sample(rows, rng.randint(1, len(rows)))
    for row in rng.sample(rows, len(rows) // 3):
        row[rng.choice(NotePosition._fields)] = rng.choice(["", 0, 1, 2, 3.5, 8, -4, 60, 5000])
    rhythm = restore_from_rows(drop_columns(rows, NotePosition._fields[2:]) if seed % 2 else rows).rhythm
    assert (np.diff(rhythm.anchors_s) > 0).all()
    assert (np.diff(rhythm.anchors_quarters) > 0).all()
    assert 0 < len(rhythm.bars) < 500
    assert all(bar.quarters > 0 for bar in rhythm.bars)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["violin,0,Violin I", "oboe,1,", "cello,2,Bass"], [("violin", "Violin I"), ("oboe", None), ("cello", "Bass")]),
        (["violin,1,", "cello,3,"], [("violin", None), ("cello", None)]),
        (["oboe,0,Bo", "oboe,1,Anna"], [("oboe_1", "Bo"), ("oboe_2", "Anna")]),
        (["horn,0,Horn in F", "horn,1,Horn in F"], [("horn_1", "Horn in F"), ("horn_2", "Horn in F")]),
        (["oboe,0,Bo", "oboe,0,Bo", "oboe,0,", "oboe,,Bo"], [("oboe", "Bo")]),
        (
            ["oboe,0,Bo", "oboe,0,Bo", "viola,0,Cleo", "viola,1,Cleo", "viola,1,Cleo"],
            [("oboe", "Bo"), ("viola", "Cleo")],
        ),
        (["violin,0,Violin II", "violin,1,Violin II"], [("violin", "Violin II")]),
    ],
)
def test_assign_players_keeps_order_and_names_of_notes_file(tmp_path, rows, expected):
    lines = [f"{index},{index + 1},{60 + index},{row}\n" for index, row in enumerate(rows)]
    (tmp_path / "notes.csv").write_text("onset_s,offset_s,midi,instrument,player,part\n" + "".join(lines))
    lineup = assign_players(read_notes(tmp_path / "notes.csv"), strict=True).lineup
    assert [(player.name, player.part) for player in lineup] == expected


def test_correcting_scored_result_keeps_bars_order_and_names(tmp_path):
    samples, rate = soundfile.read(DATA_DIRECTORY / "demo.flac")
    options = {"rate": rate, "notes_only": True, "musicxml": True}
    blind = mirkdd.separate(samples, tmp_path / "blind", notes=DATA_DIRECTORY / "demo-notes.csv", **options)
    scored = mirkdd.separate(samples, tmp_path / "scored", score=tmp_path / "blind" / "notes.musicxml", **options)
    for name, expected in {"blind": blind, "scored": scored}.items():
        rows = read_rows(tmp_path / name / "notes.csv")
        rows[5]["midi"] = int(rows[5]["midi"]) + 1
        write_rows(tmp_path / "corrected.csv", rows)
        corrected = mirkdd.separate(samples, notes=tmp_path / "corrected.csv", rate=rate, notes_only=True)
        assert list(corrected.rhythm.bars) == list(expected.rhythm.bars)
        assert [(p.name, p.part) for p in corrected.lineup] == [(p.name, p.part) for p in expected.lineup]
        bars_and_beats = [expected.places[note.id] for note in corrected.notes]
        np.testing.assert_allclose(corrected.places, bars_and_beats, atol=0.011)
