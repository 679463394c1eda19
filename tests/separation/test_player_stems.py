"""End-to-end tests of separation by player: names, stems and the store."""

import csv
from dataclasses import replace

import mido
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import mirkdd
from mirkdd import KnownNote
from mirkdd.pitch import midi_to_hz
from mirkdd.separation.stem_plan import plan_stems
from tests.note_factories import make_lineup

RATE = 16_000
TRIO = [
    KnownNote(0.1, 0.9, 67, "violin", "Violin I"),
    KnownNote(0.1, 1.9, 76, "violin", "Violin II"),  # the second plays above the first
    KnownNote(1.0, 1.9, 53, "viola", "Cleo"),
]


def synthesize_tone(note):
    time_s = np.arange(2 * RATE) / RATE
    gate = np.clip(np.minimum(time_s - note.onset_s, note.offset_s - time_s) / 0.02, 0, 1)
    return 0.1 * gate * sum(np.sin(2 * np.pi * k * midi_to_hz(note.midi) * time_s) / k**2 for k in range(1, 6))


def compute_error_db(stem, notes):
    reference = sum(map(synthesize_tone, notes))
    return 10 * np.log10(np.square(stem - reference).sum() / np.square(reference).sum())


@pytest.fixture(scope="module")
def trio_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("trio") / "trio.wav"
    soundfile.write(path, sum(map(synthesize_tone, TRIO)), RATE, "FLOAT")
    return path


@pytest.fixture(scope="module")
def per_player_result(trio_path):
    return mirkdd.separate(trio_path, trio_path.with_name("per_player"), notes=TRIO, per_player=True)


def test_per_player_writes_stem_for_each_player(per_player_result, trio_path):
    assert {path.stem for path in per_player_result.out.glob("*.wav")} == {"violin_1", "violin_2", "viola", "residual"}
    for name, note in zip(("violin_1", "violin_2", "viola"), TRIO, strict=True):
        assert compute_error_db(per_player_result.stems[name], [note]) < -12
    np.testing.assert_allclose(sum(per_player_result.stems.values()), soundfile.read(trio_path)[0], atol=1e-6)
    assert sum(per_player_result.shares.values()) + per_player_result.unexplained == pytest.approx(1)


def test_parts_appear_in_csv_midi_and_summary(per_player_result):
    rows = csv.DictReader((per_player_result.out / "notes.csv").read_text().splitlines())
    assert {(row["midi"], row["player_name"], row["part"]) for row in rows} == {
        ("67", "violin_1", "Violin I"),
        ("76", "violin_2", "Violin II"),
        ("53", "viola", "Cleo"),
    }
    assert [track.name for track in mido.MidiFile(per_player_result.out / "notes.mid").tracks[1:]] == [
        "Cleo",
        "Violin I",
        "Violin II",
    ]
    assert "violin_2 (Violin II)" in per_player_result.summary()


@pytest.mark.parametrize("name", ["notes.csv", "notes.mid"])
def test_players_round_trip_through_notes_file(per_player_result, trio_path, name):
    assert (
        mirkdd.separate(trio_path, notes=per_player_result.out / name, notes_only=True).lineup
        == per_player_result.lineup
    )


def test_players_round_trip_through_note_objects(per_player_result, trio_path):
    repeated = mirkdd.separate(trio_path, notes=per_player_result.notes, notes_only=True)
    assert repeated.lineup == tuple(replace(player, part=None) for player in per_player_result.lineup)
    assert [note.player for note in repeated.notes] == [note.player for note in per_player_result.notes]


def test_players_share_instrument_stem_by_default(trio_path):
    result = mirkdd.separate(trio_path, notes=TRIO)
    assert (list(result.stems), len(result.lineup)) == (["viola", "violin", "residual"], 3)
    assert compute_error_db(result.stems["violin"], TRIO[:2]) < -12


def test_without_removes_only_selected_player(per_player_result, trio_path, cli, tmp_path):
    result = cli(
        "separate",
        trio_path,
        "--out",
        tmp_path,
        "--notes",
        per_player_result.out / "notes.csv",
        "--without",
        "Violin II",
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert {path.stem for path in tmp_path.glob("*.wav")} == {"violin_2", "without_violin_2"}
    assert compute_error_db(soundfile.read(tmp_path / "without_violin_2.wav")[0], TRIO[::2]) < -12


def test_store_records_player_names_and_parts(trio_path, tmp_path):
    run = mirkdd.separate(trio_path, notes=TRIO, store=tmp_path / "store", notes_only=True)
    query = "SELECT midi, player_name, part FROM notes WHERE run_id = ? ORDER BY midi"
    rows = [tuple(row.values()) for row in mirkdd.sql(query, tmp_path / "store", parameters=[run.run_id]).to_pylist()]
    assert rows == [(53, "viola", "Cleo"), (67, "violin_1", "Violin I"), (76, "violin_2", "Violin II")]


def test_batch_supports_per_player(trio_path, cli, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.wav").symlink_to(trio_path)
    command = "separate", tmp_path / "in", "--out", tmp_path, "--instruments", "2 violins", "--end", 0.9, "--workers", 1
    assert cli(*command, "--per-player").returncode == 0
    assert {path.stem for path in tmp_path.glob("a/*.wav")} == {"violin_1", "violin_2", "residual"}
    assert "already holds results" in cli(*command).stderr


def test_player_name_is_independent_of_time_range(trio_path):
    assert list(mirkdd.separate(trio_path, notes=TRIO, start_s=1, per_player=True).stems) == [
        "viola",
        "violin_2",
        "residual",
    ]


def test_named_players_are_numbered_by_descending_pitch(trio_path):
    result = mirkdd.separate(trio_path, instruments="Violin III,Violin II", end_s=0.9, per_player=True)
    assert {result.lineup[note.player].name: note.midi for note in result.notes} == {"violin_2": 76, "violin_3": 67}
    assert list(result.stems) == ["violin_2", "violin_3", "residual"]


@given(st.lists(st.sampled_from(["oboe", "duduk", "duduk_1"]), min_size=1, max_size=6), st.data(), st.booleans())
def test_plan_stems_assigns_each_source_to_one_stem(names, data, per_player):
    lineup = make_lineup(*names)
    assert len({player.name for player in lineup}) == len(lineup)
    selection = data.draw(st.lists(st.sampled_from([*names, *(player.name for player in lineup)])))
    plan = plan_stems(lineup, selection, without=bool(selection), per_player=per_player)
    assert sorted(source for sources in plan.stems.values() for source in sources) == sorted(
        {*plan.sources, "residual"}
    )
    remaining = [p for p, source in zip(lineup, plan.sources, strict=True) if source not in plan.stems]
    assert remaining == [p for p in lineup if selection and p.name not in selection and p.instrument not in selection]
