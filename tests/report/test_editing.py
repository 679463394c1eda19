"""Editing notes and players with mouse, touch and keyboard input."""

import pytest
from playwright.sync_api import expect

from mirkdd import Player

with_mouse_and_touch = pytest.mark.parametrize("has_touch", [False, True], ids=["mouse", "touch"])


def approximate_rows(*rows):
    """Allow the times in `rows` to differ by the duration of two pixels."""
    return [pytest.approx(row, abs=0.02) for row in rows]


@pytest.mark.parametrize("occluded_note", [(1, 3, 60, 0), (0.5, 5, 60, 0)])
def test_click_selects_topmost_note(create_page, occluded_note):
    page = create_page([(0, 1, 43, 1), (0, 1, 76, 0), occluded_note, (1, 3, 60, 1)])
    x, y = page.get_coordinates(2, 60)
    page.tab.wait_for_function(
        """([x, y]) => {
            const canvas = document.querySelector("#viewport canvas"), { left, top } = canvas.getBoundingClientRect();
            const [red, , blue] = canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data;
            return red > 200 && blue < 200;  // the cello's orange
        }""",
        arg=[x, y],
    )
    page.click_roll(2, 60)
    expect(page["#note-title"]).to_contain_text("cello C4")
    page.press_keys("ArrowDown")
    expect(page["#note-title"]).to_contain_text("violin C4")
    page.click_roll(2, 60)
    page.press_keys("Delete")
    assert [row[3] for row in page.download_rows() if row[2] == 60] == ["violin"]


def test_typing_on_closed_menu_is_one_undo_step(create_page):
    page = create_page()
    page["[aria-label='Mute residual']"].press("Tab")
    page.tab.keyboard.type("bassoon")
    expect(page["#changes"]).to_have_text("None yet")
    page.press_keys("Enter")
    expect(page["#legend"]).to_have_text("bassooncello")
    page.press_keys("Control+z")
    expect(page["#instrument-0"]).to_have_value("violin")
    expect(page["#undo"]).to_be_disabled()


def test_typing_on_closed_menu_commits_on_blur_and_reverts_on_escape(create_page):
    page = create_page()
    page["[aria-label='Mute residual']"].press("Tab")
    page.press_keys("o Tab t Escape")
    expect(page["#legend"]).to_have_text("oboecello")
    expect(page["#instrument-1"]).to_have_value("cello")


@pytest.mark.parametrize("open_key", ["Space", "Alt+ArrowDown"])
def test_menu_opens_and_selects_with_keyboard(create_page, open_key):
    page = create_page()
    page.press_keys(f"ArrowRight i {open_key}")
    expect(page["#note-player:open"]).to_be_visible()
    page.press_keys("ArrowDown Enter")
    expect(page["#note-title"]).to_contain_text("cello C5")


@pytest.mark.parametrize("control", ["#zoom-fit", "[aria-label='Mute cello']", "[aria-label='Level of cello']"])
def test_shortcuts_work_after_click_on_control(create_page, control):
    page = create_page(duration_s=20)
    page[control].click()
    page.press_keys("ArrowRight Delete Space")
    expect(page["#changes"]).to_have_text("1 note deleted")
    expect(page["#play"]).to_have_text("Pause")


@with_mouse_and_touch
def test_menus_update_names_and_counts(create_page):
    page = create_page()
    page.select_from_menu("#instrument-0", "viola")
    expect(page["#tracks td:first-child"]).to_have_text(["viola", "cello", "residual"])
    page.click_roll(1, 48)
    page.select_from_menu("#note-player", "viola")
    page.click_roll(6, 76)
    page.select_from_menu("#note-player", "flute")
    expect(page["#lineup tr:visible td:last-child"]).to_have_text(["3", "1", "1"])
    page.select_from_menu("#instrument-0", "cello")
    expect(page["#tracks td:first-child"]).to_have_text(["cello 1", "cello 2", "residual"])
    expect(page["#summary"]).to_contain_text("3 players · 5 notes")
    expect(page["#changes"]).to_have_text("4 notes renamed")


@with_mouse_and_touch
def test_pointer_adds_moves_and_resizes_notes(create_page):
    page = create_page()
    page.double_click(*page.get_coordinates(5, 50))
    page.drag_roll((1, 72), (1.5, 69))
    page.drag_roll((3.98, 48), (2.98, 48))
    page.drag_roll((4.52, 76), (5.52, 76))
    expect(page["#changes"]).to_have_text("3 notes moved, 1 added")
    assert page.download_rows() == approximate_rows(
        (0.1, 3, 48, "cello", 1),
        (0.5, 2.5, 69, "violin", 0),
        (2, 4, 74, "violin", 0),
        (4, 8, 43, "cello", 1),
        (5, 5.4, 50, "cello", 1),
        (5.5, 8, 76, "violin", 0),
    )


@with_mouse_and_touch
def test_shortcuts_and_fields_edit_notes(create_page):
    page = create_page()
    page.press_keys("ArrowRight Alt+ArrowUp Alt+Shift+ArrowDown Alt+ArrowLeft Alt+ArrowRight Alt+Shift+ArrowRight")
    page.click_roll(3, 74)
    page.select_from_menu("#note-pitch", "E5")
    page.type_into("#note-onset", "2.25")
    page.type_into("#note-offset", "8")
    page.press_keys("Escape n")
    rows = page.download_rows()
    assert {(0.02, 2.04, 61, "violin", 0), (2.25, 8, 76, "violin", 0)} < set(rows)
    assert approximate_rows((3, 3.4, 76, "violin", 0))[0] in rows


@with_mouse_and_touch
def test_box_selection_is_reassigned_and_undone(create_page):
    violins = [Player("violin", "string", 1, 3), Player("violin", "string", 1, 2)]
    page = create_page(lineup=violins)
    page.drag_roll((1, 78), (3, 45))
    expect(page["#note-title"]).to_have_text("3 notes, 0:00.0 to 0:04.0")
    page.click_control("button:has-text('Only violin 1')")
    page.select_from_menu("#note-player", "violin 2")
    assert [row[4] for row in page.download_rows()] == [1, 1, 1, 1, 0]
    page.press_keys("Control+z")
    assert [row[4] for row in page.download_rows()] == [0, 1, 0, 1, 0]
    page.press_keys("Control+Shift+z")
    expect(page["#changes"]).to_have_text("2 notes renamed")
    page.click_control("#undo")
    expect(page["#changes"]).to_have_text("None yet")
    page.click_control("#redo")
    expect(page["#changes"]).to_have_text("2 notes renamed")


def test_corrections_persist_across_reloads_and_tabs(create_page, open_report):
    page = create_page()
    page.select_from_menu("#instrument-0", "viola")
    page.press_keys("ArrowRight Delete Alt+ArrowUp n")
    page.select_from_menu("#note-player", "harp")
    before = page.download_rows()
    page.tab.reload()
    expect(page["#changes"]).to_have_text("2 notes renamed, 1 moved, 1 added, 1 deleted")
    assert page.download_rows() == before
    open_report(page.directory)["#discard"].click()
    expect(page["#changes"]).to_have_text("None yet")


def test_corrections_are_not_applied_to_different_result_at_same_path(create_page):
    create_page().press_keys("ArrowRight Delete")
    expect(create_page([(0, 1, 60, 0), (1, 2, 48, 1)])["#changes"]).to_have_text("None yet")


def test_storage_failure_shows_warning(create_page):
    page = create_page()
    page.tab.evaluate("() => { Storage.prototype.setItem = () => { throw new DOMException('full') } }")
    page.press_keys("ArrowRight Delete")
    expect(page["#save-warning"]).to_contain_text("save them before you leave")


def test_modifier_clicks_extend_selection_and_select_occluded_note(create_page):
    page = create_page([(0, 1, 43, 1), (0, 1, 76, 0), (0.5, 5, 60, 0), (1, 3, 60, 1)])
    for modifier, point, expected in [("Alt", (2, 60), "violin C4"), ("Shift", (0.5, 76), "2 notes")]:
        page.tab.keyboard.down(modifier)
        page.click_roll(*point)
        page.tab.keyboard.up(modifier)
        expect(page["#note-title"]).to_contain_text(expected)
    page.press_keys("i t u b a Enter Escape")
    expect(page["#changes"]).to_have_text("2 notes renamed")
    expect(page["#note"]).to_be_hidden()


@with_mouse_and_touch
@pytest.mark.parametrize(("button", "expected"), [("#delete", "1 note deleted"), ("#add", "1 note added")])
def test_double_click_on_button_edits_one_note(create_page, button, expected):
    page = create_page()
    page.click_roll(1, 72)
    box = page[button].bounding_box()
    page.double_click(box["x"] + 20, box["y"] + 10)
    expect(page["#changes"]).to_have_text(expected)


def test_key_repeat_deletes_one_note(create_page):
    page = create_page()
    page.press_keys("ArrowRight")
    for _ in range(3):
        page.tab.keyboard.down("Delete")
    expect(page["#changes"]).to_have_text("1 note deleted")


def test_onset_after_offset_moves_whole_note(create_page):
    page = create_page()
    page.click_roll(3, 74)
    page.type_into("#note-onset", "5.5")
    expect(page["#note-warning"]).to_contain_text("the end moved to 7.5 s")
    assert (5.5, 7.5, 74, "violin", 0) in page.download_rows()


def test_invalid_times_are_rejected_with_message(create_page):
    page = create_page()
    page.click_roll(3, 74)
    for field, text, original, valid_range in [
        ("#note-onset", "9", "2", "0 s and 7.98 s"),
        ("#note-offset", "1", "4", "2.02 s and 8 s"),
        ("#note-onset", "", "2", "0 s and 7.98 s"),
        ("#note-offset", "99", "4", "2.02 s and 8 s"),
    ]:
        page.type_into(field, text)
        expect(page["#note-warning"]).to_contain_text(f"must be between {valid_range}")
        expect(page[field]).to_have_value(original)
    expect(page["#changes"]).to_have_text("None yet")
