"""The rendering and the layout of the page, and navigation in it."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from mirkdd import Player
from mirkdd.report.model import Stem

GET_OPACITY = """([x, y]) => {
    const canvas = document.querySelector("#viewport canvas"), { left, top } = canvas.getBoundingClientRect();
    return canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data[3];
}"""


def test_cards_show_lineup_and_energy_fractions(create_page):
    page = create_page()
    expect(page["#lineup tr"].first).to_contain_text("55%or viola, 40%C5\N{EN DASH}E53")
    expect(page["#unexplained"]).to_contain_text("12% of the sound")
    expect(page["#tracks td:nth-child(2)"]).to_have_text(["50%", "38%", "12%"])


def test_click_seeks_and_shows_note_details(create_page):
    page = create_page()
    page.click_roll(6, 60)
    expect(page["#clock"]).to_have_text("0:06.0 / 0:08.0")
    expect(page["#note"]).to_be_hidden()
    page.click_roll(2, 48)
    expect(page["#note-title"]).to_have_text("cello C3 at 0:00.10")
    expect(page["#note-details"]).to_contain_text("stored sound 123: cello C#3Round2")
    expect(page["#probabilities tr"]).to_have_text(["cello70%", "oboe30%"])


def test_spectrogram_shows_audible_stems_at_correct_time_and_pitch(create_page):
    def generate_a4(times):
        return 0.14 * np.sin(2 * np.pi * 415 * times) * ((times > 4.5) & (times < 6.5))

    page = create_page(signals=[generate_a4, np.zeros_like, np.zeros_like], tuning_hz=415)
    for time_s in (4.6, 6.4):
        page.tab.wait_for_function(f"point => ({GET_OPACITY})(point) > 150", arg=page.get_coordinates(time_s, 69))
    for point in ((4.4, 69), (6.6, 69), (5.5, 68), (5.5, 70)):
        assert page.tab.evaluate(GET_OPACITY, page.get_coordinates(*point)) < 75
    page.tab.get_by_label("Mute violin").click()
    page.tab.wait_for_function(f"point => ({GET_OPACITY})(point) < 20", arg=page.get_coordinates(5.5, 69))


def test_bars_are_drawn_and_numbered(create_page):
    beats = [SimpleNamespace(time_s=0.3 + n / 2, bar=(n + 2) // 3, beat=(n + 2) % 3 + 1) for n in range(15)]
    page = create_page(beats=beats)
    page.press_keys("ArrowRight ArrowRight ArrowRight ArrowRight")
    expect(page["#note-title"]).to_have_text("cello G2 at 0:04.00, bar 3")
    expect(page["#bar"]).to_have_text("bar 3, beat 1")

    def get_line_opacity(time_s):
        x, y = page.get_coordinates(time_s, 60.5)
        return max(page.tab.evaluate(GET_OPACITY, [x + step, y]) for step in (-1, 0, 1))

    assert get_line_opacity(2.3) > get_line_opacity(2.8) > get_line_opacity(3.05)


@pytest.mark.parametrize("width", [390, 1024, 1260])
def test_content_does_not_overflow_cards(create_page, width):
    names = ("contrabassoon", "viola_da_gamba", "a_name_that_a_user_made_up_and_is_very_long")
    lineup = [Player(name, "other", 0.5, 1, "bass_clarinet", 0.4) for name in names]
    stems = [*(Stem(f"{name}.wav", [n], 0.3) for n, name in enumerate(names)), Stem("rest.wav", [], 0.1)]
    note_rows = [(0, 1, 46, 0), (1, 2, 73, 0), (0, 1, 61, 1), (0, 1, 70, 2)]
    page = create_page(note_rows, [np.zeros_like] * 4, lineup=lineup, stems=stems, selection_option="--without")
    page.tab.set_viewport_size({"width": width, "height": 768})
    page.press_keys("ArrowRight")
    expect(page["#note"]).to_be_visible()
    find_overflowing = """elements => elements
        .filter(item => item.getBoundingClientRect().right > item.closest("section").getBoundingClientRect().right - 11)
        .map(item => item.innerText)"""
    assert page["section :is(table, button, select, input, dl, h2, pre)"].evaluate_all(find_overflowing) == []
    assert page.tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_one_hour_report_is_navigable(create_page):
    note_rows = [(i / 15, i / 15 + 0.2, 40 + i % 41, i % 2) for i in range(54_000)]
    page = create_page(note_rows, duration_s=3600)
    count_screens = "roll => roll.scrollWidth / roll.clientWidth"
    assert page["#roll"].evaluate(count_screens) == pytest.approx(3600 / 30, rel=0.05)
    page.press_keys("0")
    assert page["#roll"].evaluate(count_screens) == 1
    expect(page["#spectrogram-hint"]).to_be_visible()

    page.tab.mouse.move(*page.get_coordinates(1, 60))  # an eighth of the way: 7:30
    page.tab.keyboard.down("Control")
    page.tab.mouse.wheel(0, -1500)
    page.tab.keyboard.up("Control")
    expect(page["#spectrogram-hint"]).to_be_hidden()
    page.press_keys("ArrowRight")
    expect(page["#note-title"]).to_contain_text(re.compile(r"at 7:[23]"))

    page.press_keys("End Shift+ArrowLeft ArrowRight Delete")
    expect(page["#note-title"]).to_contain_text("at 59:54.9")
    expect(page["#playhead"]).to_be_in_viewport()
    page.tab.reload()
    expect(page["#summary"]).to_contain_text("53,999 notes")


@pytest.mark.parametrize(("width", "height", "stem_count"), [(1024, 768, 7), (1024, 640, 5), (1366, 650, 5)])
def test_mixer_is_visible_without_scrolling(create_page, width, height, stem_count):
    lineup = [Player("violin", "string", 1, 1)] * (stem_count - 1)
    stems = [Stem(f"{index}.wav", [index], 0.1) for index in range(stem_count - 1)] + [Stem("residual.wav", [], 0.1)]
    note_rows = [(0, 1, 60 + index, index) for index in range(stem_count - 1)]
    page = create_page(note_rows, [np.zeros_like] * stem_count, lineup=lineup, stems=stems)
    page.tab.set_viewport_size({"width": width, "height": height})
    page.press_keys("ArrowRight")
    expect(page["#tracks"]).to_be_in_viewport(ratio=1)
    expect(page["#note-player"]).to_be_in_viewport(ratio=1)


def get_scroll_state(page):
    """Return the width of the timeline and its scroll position, both in units of the visible width."""
    return page["#roll"].evaluate("roll => [roll.scrollWidth / roll.clientWidth, roll.scrollLeft / roll.clientWidth]")


@pytest.mark.parametrize("has_touch", [False, True], ids=["mouse", "touch"])
def test_toolbar_zooms_and_shows_all_pitches(create_page):
    page = create_page()
    for button, expected_width in [("#zoom-in", 1.6), ("#zoom-in", 2.56), ("#zoom-out", 1.6), ("#zoom-fit", 1)]:
        page.click_control(button)
        assert get_scroll_state(page)[0] == pytest.approx(expected_width, rel=0.03)
    page.click_control("#all-pitches")
    page.double_click(*page.get_coordinates(4, 79.3))
    expect(page["#note-title"]).to_contain_text("C8")


@pytest.mark.parametrize("has_touch", [True])
def test_two_fingers_zoom_and_scroll_without_editing(create_page):
    page = create_page()
    expect(page["#touch-help"]).to_be_visible()
    x, y = page.get_coordinates(3, 74)
    page.drag_fingers([(x, y), (x + 100, y)], [(x - 50, y), (x + 150, y)])
    width, position = get_scroll_state(page)
    assert width == pytest.approx(2, rel=0.03)
    page.drag_fingers([(x, y), (x + 100, y)], [(x - 240, y), (x - 140, y)])
    assert get_scroll_state(page) == pytest.approx([width, position + 0.2], abs=0.01)
    expect(page["#changes"]).to_have_text("None yet")


@pytest.mark.parametrize("has_touch", [True])
def test_swipe_to_right_does_not_navigate_back(create_page):
    page = create_page()
    x, y = page.get_coordinates(0.2, 60)
    for swipe_y in (y, 20):  # on the roll, and on the header
        page.drag_fingers([(x, swipe_y)], [(x + 1000, swipe_y)])
    page.click_roll(6, 60)
    expect(page["#clock"]).to_contain_text("0:06.0")


def test_stem_label_links_to_its_file(create_page):
    page = create_page(stems=[Stem("violin #1.txt", [0], 0.5), Stem("residual.wav", [], 0.5)])
    (page.directory / "violin #1.txt").touch()  # a text file, since a headless browser downloads audio
    with page.tab.expect_popup() as popup:
        page["#tracks a"].first.click()
    expect(popup.value).to_have_url((page.directory / "violin #1.txt").as_uri())
