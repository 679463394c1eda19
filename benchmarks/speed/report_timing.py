"""The CPU time of the page's main thread for opening and editing a report in headless Chromium."""

import shutil
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.speed.harness import BenchmarkError, Measurement

_KEYS = {"Choosing the next note": "ArrowRight", "Moving a note": "Alt+ArrowUp", "Undoing that": "Control+z"}
_WAIT_FOR_PAINT = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
_SPECTROGRAM_WAIT_MS = 3000


def time_report(directory: Path) -> Iterator[Measurement]:
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        raise BenchmarkError("install Chromium to time the report")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        cdp_session = page.context.new_cdp_session(page)
        cdp_session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def get_task_duration_s() -> float:
            metrics = cdp_session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        def time_action_ms(action: Callable[[], object]) -> float:
            start_s = get_task_duration_s()
            action()
            page.evaluate(_WAIT_FOR_PAINT)
            return 1000 * (get_task_duration_s() - start_s)

        load_ms = time_action_ms(partial(page.goto, (directory / "report.html").as_uri()))
        yield Measurement("Opening its report", load_ms, "ms", max_value=2000)
        page.wait_for_timeout(_SPECTROGRAM_WAIT_MS)
        page.locator("#roll").focus()
        for job, key in _KEYS.items():
            times_ms = [time_action_ms(partial(page.keyboard.press, key)) for _ in range(5)]
            yield Measurement(job, statistics.median(times_ms), "ms", max_value=200)
        browser.close()
