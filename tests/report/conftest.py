"""Fixtures that write reports and open them from disk in headless Chromium. All input is real input events."""

import csv
import json
import os
import shlex
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from mirkdd import Note, Player
from mirkdd.audio import Recording
from mirkdd.report import preview_audio
from mirkdd.report.model import Report, Stem
from mirkdd.report.writing import write_report
from mirkdd.store.layout import INDEX_FILENAME

expect.set_options(timeout=30_000)  # allows for a loaded machine

LINEUP = (Player("violin", "string", 0.55, 3, "viola", 0.4), Player("cello", "string", 0.97, 2))
STEMS = (Stem("violin.wav", [0], 0.5), Stem("cello.wav", [1], 0.38), Stem("residual.wav", [], 0.12))
NOTE_ROWS = [(0, 2, 72, 0), (0.1, 4, 48, 1), (2, 4, 74, 0), (4, 8, 43, 1), (4.5, 8, 76, 0)]
"""The onset, offset, pitch and player of each note."""
SAMPLE_RATE = 44_100

# Routes the page's audio output through an analyser, which holds the last 32,768 samples.
AUDIO_CAPTURE_SCRIPT = """
const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (target) {
  if (target instanceof AudioDestinationNode) {
    window.analyser ??= new AnalyserNode(this.context, { fftSize: 32768 });
    connect.call(analyser, target);
    target = analyser;
  }
  return connect.call(this, target);
};
"""


class ReportPage:
    """The page object of an open report. With `has_touch`, clicks are taps and drags use a finger.

    A `point` is (time_s, midi) on the roll, or (time_s,) on the ruler. Points are valid while the viewport shows all
    of an 8 s recording with the pitch range of `NOTE_ROWS`.
    """

    def __init__(self, tab, directory, has_touch):
        self.tab, self.directory, self.has_touch = tab, directory, has_touch
        self._devtools = tab.context.new_cdp_session(tab) if has_touch else None

    def __getitem__(self, selector):
        return self.tab.locator(selector)

    def press_keys(self, keys):
        for key in keys.split():
            self.tab.keyboard.press(key)

    def click_control(self, selector):
        if self.has_touch:
            self[selector].tap()
        else:
            self[selector].click()

    def get_coordinates(self, time_s, midi=None):
        """Return the client coordinates of a point. The rows run from pitch 79 down to 40."""
        self["#roll"].scroll_into_view_if_needed()
        box = self["#viewport canvas"].bounding_box()
        y = 10 if midi is None else 20 + (79.5 - midi) / 40 * (box["height"] - 20)
        return box["x"] + 38 + time_s / 8 * (box["width"] - 38), box["y"] + y

    def click_roll(self, *point):
        click = self.tab.touchscreen.tap if self.has_touch else self.tab.mouse.click
        click(*self.get_coordinates(*point))

    def double_click(self, x, y):
        if self.has_touch:
            start_s = time.time() + 0.5  # explicit timestamps keep the taps close together on a loaded machine
            for index, event_type in enumerate(("touchStart", "touchEnd") * 2):
                points = [{"x": x, "y": y}] if event_type == "touchStart" else []
                event = {"type": event_type, "touchPoints": points, "timestamp": start_s + 0.06 * index}
                self._devtools.send("Input.dispatchTouchEvent", event)
        else:
            self.tab.mouse.dblclick(x, y)

    def drag_roll(self, start_point, end_point):
        start, end = self.get_coordinates(*start_point), self.get_coordinates(*end_point)
        if self.has_touch:
            self.drag_fingers([start], [end])
        else:
            self.tab.mouse.move(*start)
            self.tab.mouse.down()
            self.tab.mouse.move(*end, steps=2)
            self.tab.mouse.up()

    def drag_fingers(self, starts, ends):
        """Move one finger from each of the client coordinates `starts` to the corresponding one of `ends`."""
        start_s = time.time()  # explicit timestamps make the drag fast enough for a fling, also on a loaded machine
        for step, positions in enumerate(np.linspace(starts, ends, 4).tolist()):
            points = [{"id": index, "x": x, "y": y} for index, (x, y) in enumerate(positions)]
            event = {"type": "touchMove" if step else "touchStart", "touchPoints": points}
            self._devtools.send("Input.dispatchTouchEvent", event | {"timestamp": start_s + 0.01 * step})
        event = {"type": "touchEnd", "touchPoints": [], "timestamp": start_s + 0.04}
        self._devtools.send("Input.dispatchTouchEvent", event)

    def select_from_menu(self, selector, label):
        """Open a menu with a click or a tap, and select `label` in its popup, which only receives keys from a test."""
        self.click_control(selector)
        expect(self[f"{selector}:open"]).to_be_visible()
        labels = self[f"{selector} option"].all_text_contents()
        if label == labels[-1]:
            self.press_keys("End")
        else:
            distance = labels.index(label) - self[selector].evaluate("menu => menu.selectedIndex")
            if abs(distance) > 3:
                self.tab.keyboard.type(label)
            else:
                self.press_keys(("ArrowDown " if distance > 0 else "ArrowUp ") * abs(distance))
        self.press_keys("Enter")
        expect(self[f"{selector}:open"]).to_have_count(0)

    def enter_custom_name(self, selector, *answers):
        """Select "another name…" in a menu, answer each prompt with the next of `answers`, and return the prompts."""
        prompts = []

        def answer_prompt(dialog):
            prompts.append(dialog.message)
            dialog.accept(answers[len(prompts) - 1])

        self.tab.on("dialog", answer_prompt)
        self.select_from_menu(selector, "another name…")
        self.tab.remove_listener("dialog", answer_prompt)
        return prompts

    def type_into(self, selector, text):
        """Replace the text of a field, and confirm it with Enter."""
        self.click_control(selector)
        self.press_keys("ControlOrMeta+a Backspace")
        self.tab.keyboard.type(text)
        self.press_keys("Enter")

    def download_notes(self):
        """Save the corrected notes to the parent of the result directory, and return the path."""
        if self.has_touch:
            self.tab.wait_for_timeout(500)  # otherwise two saves are a double tap, whose second tap the page ignores
        with self.tab.expect_download() as download:
            self.click_control("#save")
        path = self.directory.parent / download.value.suggested_filename
        download.value.save_as(path)
        return path

    def download_rows(self):
        """Return the onset, offset, pitch, instrument and player of each corrected note."""
        with self.download_notes().open(newline="", encoding="utf-8") as file:
            return [
                (float(row["onset_s"]), float(row["offset_s"]), int(row["midi"]), row["instrument"], int(row["player"]))
                for row in csv.DictReader(file)
            ]

    def get_commands(self):
        expect(self["#command"]).to_have_attribute("aria-busy", "false")
        return [shlex.split(line) for line in self["#command"].inner_text().splitlines()]

    def get_option(self, option):
        """Return the value of `option` in the `separate` command, or None if it is absent."""
        command = self.get_commands()[0]
        return command[command.index(option) + 1] if option in command else None

    def capture_audio(self, *, delay_s=0.0):
        """Return 1.49 s of the page's output, starting at least `delay_s` from now on the audio clock."""
        self.tab.wait_for_function("() => window.analyser")
        script = """async (delay) => {
            const { context } = analyser, samples = new Float32Array(32768);
            const deadline = context.currentTime + delay + samples.length / context.sampleRate;
            while (context.currentTime < deadline) await new Promise((resolve) => setTimeout(resolve, 20));
            analyser.getFloatTimeDomainData(samples);
            return JSON.stringify([...samples]);
        }"""
        return np.array(json.loads(self.tab.evaluate(script, delay_s)))


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("install Chromium to test the report")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def audio_capture_script():
    return AUDIO_CAPTURE_SCRIPT


@pytest.fixture
def has_touch():
    """Whether the device has a touch screen. Tests override it by parametrisation."""
    return False


@pytest.fixture
def open_report(browser, has_touch):
    """Open the report in a directory. The test fails on a script error, or on any network request."""
    context = browser.new_context(viewport={"width": 1280, "height": 1000}, has_touch=has_touch)
    context.set_default_timeout(60_000)
    context.add_init_script(AUDIO_CAPTURE_SCRIPT)
    errors = []

    def open_directory(directory):
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("request", lambda request: request.url.startswith(("file:", "blob:")) or errors.append(request.url))
        tab.goto((directory / "report.html").as_uri())
        return ReportPage(tab, directory, has_touch)

    yield open_directory
    context.close()
    assert not errors


@pytest.fixture
def create_page(open_report, create_report):
    """Write a report with `create_report`, and open it."""
    return lambda *args, **overrides: open_report(create_report(*args, **overrides))


@pytest.fixture
def create_report(tmp_path):
    """Write a synthetic report and return its directory. `signals` has a function of time for each stem."""

    def write_directory(note_rows=NOTE_ROWS, signals=(np.zeros_like,) * 3, **overrides):
        lineup = overrides.get("lineup", LINEUP)
        report = Report(
            title="duo.wav",
            recording_sha256="0" * 64,
            sample_rate=SAMPLE_RATE,
            start_s=0,
            duration_s=8,
            tuning_hz=442,
            notes=[_create_note(lineup, *row) for row in note_rows],
            position_columns=("bar", "beat"),
            note_positions=[(1 + int(onset_s // 4), 1 + onset_s % 4) for onset_s, *_ in note_rows],
            lineup=lineup,
            unexplained_fraction=0.12,
            stems=STEMS,
            trained_instruments=["violin", "cello"],
            output_directory=tmp_path / "out #1",
            recording_path=tmp_path / "duo.wav",
            store_path=None,
            store_index_file=INDEX_FILENAME,
            arguments=[],
        )
        report = replace(report, **overrides)
        report.output_directory.mkdir(parents=True, exist_ok=True)
        times = np.arange(round(min(report.duration_s, 20) * SAMPLE_RATE)) / SAMPLE_RATE
        block = {index: signal(times).astype(np.float32)[:, None] for index, signal in enumerate(signals)}
        list(preview_audio.write_stem_previews([block], Recording(SAMPLE_RATE, 1), report.output_directory))
        write_report(report, report.output_directory)
        return report.output_directory

    return write_directory


def _create_note(lineup, onset_s, offset_s, midi, player):
    name = lineup[player].instrument
    probabilities = {name: 0.7, "oboe": 0.3}
    return Note(
        onset_s, offset_s, midi, name, "string", 0.8, 440, -20, player, player + 1, probabilities, 123, name, midi + 1
    )
