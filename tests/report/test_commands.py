"""The saved notes, and the commands that the page shows for them."""

import csv
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from mirkdd import Player
from mirkdd.formats.note_files import read_notes
from mirkdd.players.part_assignment import assign_players
from mirkdd.players.selection import resolve_selection
from mirkdd.report.model import Stem
from mirkdd.resources import DATA_DIRECTORY


def test_commands_keep_options_over_two_corrections_of_moved_result(open_report, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA_DIRECTORY / "demo.flac", "it's a demo.flac")
    Path("notes.csv").write_text(
        "onset_s,offset_s,midi,instrument,player\n"
        "0.2,1.1,81,violin,0\n1.1,1.4,79,violin,0\n1.4,2,77,violin,0\n0.2,1.4,72,violin,1\n1.4,2,69,violin,1\n"
        "0.2,0.8,53,bassoon,2\n0.8,1.4,48,bassoon,2\n"
    )
    options = ["--notes", "notes.csv", "--end", "2", "--flac", "--per-player", "--without", "violin_2"]
    assert cli("separate", "it's a demo.flac", "--out", "first", *options).returncode == 0
    (tmp_path / "moved").mkdir()
    directory = (tmp_path / "first").rename(tmp_path / "moved" / "first")
    monkeypatch.chdir(directory.parent)

    def run_command(page):
        page.download_notes()
        command = page.get_commands()[0]
        result = cli(*command[1:])
        assert result.returncode == 0, result.stderr
        out = Path(page.get_option("--out"))
        return out, {path.name for path in out.glob("*.flac")}

    page = open_report(directory)
    page.press_keys("ArrowRight")
    page.enter_custom_name("#note-player", "Nyckel harpa")
    directory, stems = run_command(page)
    assert stems == {"violin_2.flac", "without_violin_2.flac"}
    assert [note.instrument for note in read_notes(directory / "notes.csv")].count("nyckel_harpa") == 1

    page = open_report(directory)
    page.select_from_menu("#instrument-1", "viola")
    assert run_command(page)[1] == {"viola.flac", "without_viola.flac"}
    assert page.get_commands()[1] == ["mirkdd", "train", "--store", str(tmp_path / "moved" / "my-store")]


def read_score_outline(directory):
    """Return the part names of ``notes.musicxml``, and the bar numbers and time signatures of its first part."""
    score = ElementTree.parse(directory / "notes.musicxml")
    part = score.find("part")
    return (
        [name.text for name in score.iter("part-name")],
        [measure.get("number") for measure in part.iter("measure")],
        [(time.findtext("beats"), time.findtext("beat-type")) for time in part.iter("time")],
    )


def read_positions(directory):
    with (directory / "notes.csv").open(newline="", encoding="utf-8") as file:
        return {(row["onset_s"], row["midi"]): (row["bar"], float(row["beat"])) for row in csv.DictReader(file)}


def test_corrected_scored_result_keeps_bars_order_and_names(open_report, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recording, directory = shutil.copy(DATA_DIRECTORY / "demo.flac", tmp_path), tmp_path / "first"
    options = ["--score", DATA_DIRECTORY / "demo.musicxml", "--musicxml", "--notes-only"]
    assert cli("separate", recording, "--out", directory, *options).returncode == 0

    page = open_report(directory)
    page.select_from_menu("#instrument-2", "oboe")
    page.press_keys("ArrowRight")
    page.select_from_menu("#note-player", "Flute")
    page.press_keys("End ArrowRight")
    page.select_from_menu("#note-pitch", "C7")
    page.type_into("#note-onset", "8.6")
    page.press_keys("Escape Escape Home Shift+ArrowRight n")
    page.select_from_menu("#note-pitch", "D7")
    expect(page["#changes"]).to_have_text("13 notes renamed, 1 moved, 1 added")
    page.download_notes()
    result = cli(*page.get_commands()[0][1:])
    assert result.returncode == 0, result.stderr

    corrected_directory = Path(page.get_option("--out"))
    part_names, *bars = read_score_outline(corrected_directory)
    assert [name.casefold() for name in part_names] == ["flute", "violin", "oboe", "bassoon"]
    assert bars == [*read_score_outline(directory)[1:]] == [["1", "2", "3", "4"], [("4", "4")]]
    original_positions, positions = read_positions(directory), read_positions(corrected_directory)
    assert positions.pop(("5.0", "98")) == ("3", pytest.approx(1, abs=0.1))
    assert positions.pop(("8.6", "96")) == ("4", pytest.approx(3, abs=0.3))
    assert len(positions) == len(original_positions) - 1
    assert positions.items() <= original_positions.items()


def test_download_name_changes_with_notes(create_page):
    page = create_page()
    first = page.download_notes()
    page.select_from_menu("#instrument-0", "viola")
    assert page.get_option("--notes") == page.download_notes().name != first.name


def test_custom_name_prompt_rejects_invalid_names(create_page):
    page = create_page()
    prompts = page.enter_custom_name("#instrument-0", "Residual", "!?", "x" * 61, "2nd  Violins")
    assert [prompt.split()[0] for prompt in prompts] == ["Name", '"residual"', "A", "A"]
    expect(page["#changes"]).to_have_text("None yet")
    page.enter_custom_name("#instrument-0", "violn")
    page.press_keys("ArrowRight")
    page.enter_custom_name("#note-player", "=None")
    assert {note.instrument for note in read_notes(page.download_notes(), known_instruments=[])} == {
        "violn",
        "none",
        "cello",
    }


def test_save_is_disabled_for_unknown_instrument(create_page):
    page = create_page(lineup=[Player("unknown", "other", 0.5, 3), Player("voice", "voice", 1, 2)])
    expect(page["#save-warning"]).to_contain_text('choose an instrument for "unknown"')
    expect(page["#save"]).to_be_disabled()
    page.select_from_menu("#instrument-0", "erhu")
    assert {row[3] for row in page.download_rows()} == {"erhu", "voice"}


def test_without_identifies_player_in_section_with_named_part(create_page):
    lineup = [Player("violin", "string", 1, 3, part="Violin II, Anna"), Player("cello", "string", 1, 2)]
    stems = [Stem("cello.wav", [1], 0.5), Stem("without_cello.wav", [0], 0.5)]
    page = create_page(lineup=lineup, stems=stems, selection_option="--without")
    page.select_from_menu("#instrument-1", "violin")
    assignment = assign_players(read_notes(page.download_notes()), strict=True)
    (excluded_name,) = resolve_selection(page.get_option("--without").split(","), assignment.lineup)
    assert [note.midi for note in assignment.notes if assignment.lineup[note.player].name == excluded_name] == [48, 43]


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
def test_names_are_escaped_in_html_csv_and_shell(create_page, tmp_path):
    name = "<img src=x onerror=alert(1)> it's $(é) `x` 100%.wav"
    part = '=</script><b>&amp; "x",'
    (tmp_path / name).touch()
    lineup = [Player("violin", "string", 1, 1, part=part)]
    page = create_page([(0, 1, 60, 0)], title=name, recording_path=tmp_path / name, lineup=lineup, stems=[])
    expect(page["h1"]).to_have_text(name)
    expect(page["#legend"]).to_have_text(part)
    assert ",\"'=" in page.download_notes().read_text(encoding="utf-8")
    assert read_notes(page.download_notes())[0].part == part
    page.get_commands()
    script = 'mirkdd() { printf "%s\\n" "$@"; }\n' + page["#command"].inner_text()
    argv = subprocess.run(["sh", "-c", script], capture_output=True, text=True, cwd=tmp_path).stdout.splitlines()
    assert argv[:2] == ["separate", str(tmp_path / name)]
    assert argv[argv.index("--out") + 1].startswith(str(tmp_path / "out #1-corrected-"))


PRACTICE_OPTIONS = {
    "stems": [Stem("cello.wav", [1], 0.5), Stem("without_cello.wav", [0], 0.5)],
    "selection_option": "--without",
    "arguments": ["--down", "12.0", "--flac"],
}


@pytest.mark.parametrize(
    ("selection_keys", "recipient", "expected"),
    [("e", "bassoon", "bassoon"), ("e", "violin", "violin"), ("", "violin", "cello")],
)
def test_without_follows_reassigned_notes(create_page, selection_keys, recipient, expected):
    page = create_page(**PRACTICE_OPTIONS)
    page.click_roll(1, 48)
    page.press_keys(selection_keys)
    page.select_from_menu("#note-player", recipient)
    assert (page.get_option("--without"), page.get_option("--down")) == (expected, "12.0")
    assert (f"applies --without to {recipient}" in page["#command-warning"].inner_text()) == (expected == recipient)


def test_without_and_down_are_omitted_with_warning_if_notes_are_deleted(create_page):
    page = create_page(**PRACTICE_OPTIONS)
    page.click_roll(1, 48)
    page.press_keys("e Delete")
    expect(page["#command-warning"]).to_contain_text("omits --without")
    assert {"--without", "--down", "12.0", "--flac"} & {*page.get_commands()[0]} == {"--flac"}


def test_download_keeps_positions_and_custom_part_names(create_page):
    lineup = [Player("violin", "string", 1, 3, part="Anna"), Player("cello", "string", 1, 2, part="Cello II")]
    page = create_page(lineup=lineup, custom_part_names=["Anna"])
    page.select_from_menu("#instrument-0", "viola")
    page.select_from_menu("#instrument-1", "bassoon")
    page.press_keys("ArrowRight Alt+ArrowUp Alt+ArrowRight")
    page.drag_roll((3, 74), (3.5, 74))
    page.click_roll(6, 76)
    page.select_from_menu("#note-player", "bassoon")
    page.tab.mouse.dblclick(*page.get_coordinates(7, 50))
    rows = csv.DictReader(page.download_notes().read_text(encoding="utf-8").splitlines())
    assert [(row["midi"], row["player"], row["part"], row["bar"], row["beat"]) for row in rows] == [
        ("73", "0", "Anna", "1", "1"),
        ("48", "1", "", "1", "1.1"),
        ("74", "0", "Anna", "", ""),
        ("43", "1", "", "2", "1"),
        ("76", "1", "", "2", "1.5"),
        ("50", "1", "", "", ""),
    ]
