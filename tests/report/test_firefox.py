"""An end-to-end test in Firefox, driven by Marionette because Playwright supports only its own Firefox build."""

import shutil
import socket
import subprocess
import tempfile

import numpy as np
import pytest

driver = pytest.importorskip("marionette_driver")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
PULSEAUDIO = shutil.which("pulseaudio")
pytestmark = [
    pytest.mark.skipif(not (FIREFOX and PULSEAUDIO), reason="install Firefox and PulseAudio"),
    # Marionette does not close the sockets with which it polls for Firefox.
    pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning"),
]

OFFLINE_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


@pytest.fixture
def null_audio_sink(monkeypatch):
    """Start a private PulseAudio server. Firefox does not start its audio clock without an output device."""
    with tempfile.TemporaryDirectory() as directory:  # socket paths have a low length limit
        monkeypatch.setenv("PULSE_SERVER", f"unix:{directory}/socket")
        protocol = f"module-native-protocol-unix auth-anonymous=1 socket={directory}/socket"
        modules = ["-L", "module-null-sink", "-L", protocol]
        environment = {"HOME": directory, "XDG_RUNTIME_DIR": directory}
        with subprocess.Popen([PULSEAUDIO, "-n", "--exit-idle-time=-1", *modules], env=environment) as server:
            yield
            server.terminate()


@pytest.fixture
def firefox(null_audio_sink, tmp_path, monkeypatch):
    monkeypatch.setenv("MOZ_REMOTE_SETTINGS_DEVTOOLS", "1")  # without it, a release ignores the server above
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    prefs = OFFLINE_PREFERENCES | {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    log = str(tmp_path / "gecko.log")
    firefox = driver.marionette.Marionette(
        bin=FIREFOX, port=port, headless=True, prefs=prefs, gecko_log=log, socket_timeout=120
    )
    try:
        firefox.start_session()
        yield firefox
    finally:
        firefox.cleanup()


def test_firefox_plays_edits_persists_and_saves(firefox, create_report, audio_capture_script, tmp_path):
    def run_script(script):
        return firefox.execute_script(script, sandbox=None)

    def wait_until(condition):
        return driver.Wait(firefox, timeout=90).until(lambda _: condition())

    def find_element(selector):
        return firefox.find_element("css selector", selector)

    noise = np.random.default_rng(0).normal(0, 0.1, 8 * 44_100)
    note_rows = [(0, 8, 60, 0), (0, 1, 48, 1), (0, 1, 72, 1)]
    directory = create_report(note_rows, signals=[lambda times: noise + 0.1, lambda times: -noise, np.zeros_like])
    (tmp_path / "duo.wav").touch()
    firefox.navigate((directory / "report.html").as_uri())

    run_script(audio_capture_script)
    find_element("#loop").click()
    find_element("#play").click()
    # The noise cancels only while the stems are synchronous, and a dropout would interrupt the DC offset.
    is_constant = """const samples = new Float32Array(32768);
        window.analyser?.getFloatTimeDomainData(samples);
        return samples.every((sample) => Math.abs(sample - 0.1) < 0.002)"""
    wait_until(lambda: run_script(is_constant))
    find_element("#play").click()

    canvas = find_element("#viewport canvas")
    row_height = round((canvas.rect["height"] - 20) / 31)  # pitches 75 down to 45, with the violin's note in the middle
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.pointer_move(0, 10, origin=canvas).pointer_down().pointer_move(0, 10 - 2 * row_height, origin=canvas)
    mouse.pointer_up().perform()
    find_element("#instrument-0").send_keys("oboe", driver.keys.Keys.ENTER)
    firefox.refresh()
    assert find_element("#changes").text == "1 note renamed, 1 moved"

    find_element("#save").click()
    wait_until(lambda: any("0,8,62,oboe,0" in path.read_text() for path in tmp_path.glob("notes-corrected-*.csv")))
    moved = shutil.copytree(tmp_path, tmp_path.with_name("moved for firefox"))
    firefox.navigate((moved / directory.name / "report.html").as_uri())
    assert wait_until(lambda: find_element("#recording").get_property("value")) == str(moved / "duo.wav")
