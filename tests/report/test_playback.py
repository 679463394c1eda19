"""The audio output of the page, and the transport controls."""

import re
import shutil

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from mirkdd import audio
from mirkdd.report import preview_audio
from mirkdd.report.model import Stem

SAMPLE_RATE = preview_audio.get_preview_rate(44_100)
SETTLING_S = 0.3


def create_tone(hz, amplitude=0.1):
    return lambda times: amplitude * np.sin(2 * np.pi * hz * times)


def generate_noise(times):
    return np.random.default_rng(0).normal(0, 0.1, len(times))


def generate_tremolo(times):
    """Return a 440 Hz tone whose amplitude is modulated at 4 Hz."""
    return create_tone(440)(times) * (1 + 0.8 * np.sin(2 * np.pi * 4 * times))


def fit_sinusoids(samples, *frequencies):
    """Return the least-squares amplitude at each of `frequencies`, and the maximum absolute residual."""
    phases = 2 * np.pi * np.outer(np.arange(len(samples)) / SAMPLE_RATE, frequencies)
    basis = np.hstack([np.sin(phases), np.cos(phases)])
    weights = np.linalg.lstsq(basis, samples)[0]
    return np.hypot(*weights.reshape(2, -1)), np.abs(samples - basis @ weights).max()


def find_peak_hz(samples):
    windowed = (samples - samples.mean()) * np.hanning(len(samples))
    return np.abs(np.fft.rfft(windowed, 10 * SAMPLE_RATE)).argmax() / 10


def start_playback(page):
    """Press Play, and wait until the playhead moves."""
    before = page["#clock"].inner_text()
    page["#play"].click()
    expect(page["#clock"]).not_to_have_text(before)


def test_stems_stay_sample_synchronous_delay_solo_mute_and_seek(create_page):
    """The noise in two stems cancels only if they are synchronous, and a dropout would shift the tones' phase."""
    violin, cello = (
        (lambda t: create_tone(440)(t) + generate_noise(t)),
        (lambda t: create_tone(130)(t) - generate_noise(t)),
    )
    page = create_page(signals=[violin, cello, create_tone(1000)], duration_s=20)
    page.click_roll(1.6, None)  # at 4 s, so that the captured audio crosses a chunk boundary
    page["#loop"].click()
    start_playback(page)
    for label in ("Solo violin", "Solo violin", "Mute cello", "Mute cello", "Mute residual"):
        page.tab.get_by_label(label).click()
    page.click_roll(1.6, None)
    amplitudes, max_residual = fit_sinusoids(page.capture_audio(delay_s=SETTLING_S), 440, 130, 1000)
    assert amplitudes == pytest.approx([0.1, 0.1, 0], abs=0.001)
    assert max_residual < 0.002


def test_mute_causes_no_dropout_in_other_stems(create_page):
    page = create_page(signals=[np.zeros_like, create_tone(130), np.zeros_like], duration_s=20)
    page["#loop"].click()
    start_playback(page)
    page.capture_audio()
    page.tab.get_by_label("Mute violin").click(click_count=3)
    output = page.capture_audio(delay_s=-1)  # includes the past second, and so the clicks
    assert fit_sinusoids(output, 130)[1] < 0.001


def test_faders_and_solo_set_gains(create_page):
    page = create_page(signals=[create_tone(440), create_tone(130), create_tone(1000)], duration_s=20)
    page["#loop"].click()
    start_playback(page)
    page.tab.get_by_label("Level of violin").press("Home")
    page.press_keys("ArrowRight " * 5)
    page.tab.get_by_label("Level of cello").drag_to(page.tab.get_by_label("Solo cello"))
    assert fit_sinusoids(page.capture_audio(delay_s=SETTLING_S), 440, 130, 1000)[0] == pytest.approx(
        [0.025, 0.2, 0.1], abs=0.001
    )
    page.tab.get_by_label("Solo residual").click()
    assert fit_sinusoids(page.capture_audio(delay_s=SETTLING_S), 440, 130, 1000)[0] == pytest.approx(
        [0, 0, 0.1], abs=0.001
    )
    page.tab.get_by_label("Level of cello").dblclick(position={"x": 3, "y": 5})
    expect(page.tab.get_by_label("Level of cello")).to_have_value("1")


def test_loop_repeats_without_dropout(create_page):
    passage = lambda t: np.where((t > 1.9) & (t < 2.7), create_tone(400)(t), generate_noise(t))  # noqa: E731
    page = create_page([(2, 2.5, 60, 0)], signals=[passage, np.zeros_like, np.zeros_like])
    page.press_keys("ArrowRight l")
    start_playback(page)
    amplitudes, max_residual = fit_sinusoids(page.capture_audio(delay_s=SETTLING_S), 400)
    assert amplitudes == pytest.approx([0.1], abs=0.001)
    assert max_residual < 0.002
    expect(page["#clock"]).to_have_text(re.compile(r"^0:02\.[0-5]"))


def test_half_speed_preserves_pitch_and_doubles_durations(create_page):
    page = create_page(signals=[generate_tremolo, np.zeros_like, np.zeros_like], duration_s=20)
    page.select_from_menu("#speed", "50%")
    page["#loop"].click()
    start_playback(page)
    output = page.capture_audio(delay_s=SETTLING_S)

    assert find_peak_hz(output) == pytest.approx(440, abs=1)
    assert find_peak_hz(np.abs(output)) == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(("name", "options"), [("vbr.mp3", {"bitrate_mode": "VARIABLE"}), ("old.aiff", {})])
def test_report_without_stems_plays_recording_at_playhead(create_page, tmp_path, name, options):
    """Noise followed by silence makes the bit rate vary. Only the looped 0.5 s contains the tone."""
    times = np.arange(20 * 44_100) / 44_100
    samples = np.where(times < 10, generate_noise(times), 0) + np.where(
        (times > 14.95) & (times < 15.55), create_tone(400)(times), 0
    )
    soundfile.write(tmp_path / name, samples, 44_100, compression_level=0.5 if options else None, **options)
    page = create_page(
        [(15, 15.5, 67, 0)],
        stems=[],
        start_s=2,
        duration_s=18,
        unexplained_fraction=None,
        recording_path=tmp_path / name,
    )
    preview_audio.write_recording_preview(audio.load(tmp_path / name, start_s=2), page.directory)
    page.tab.reload()
    page.press_keys("ArrowRight l")
    start_playback(page)
    amplitudes, max_residual = fit_sinusoids(page.capture_audio(delay_s=SETTLING_S), 400)
    assert amplitudes == pytest.approx([0.1], abs=0.005)
    assert max_residual < 0.01


def test_playback_stops_at_end(create_page):
    page = create_page(
        [], start_s=5, duration_s=0.5, lineup=[], stems=[], signals=[create_tone(440)], unexplained_fraction=None
    )
    page.press_keys("ArrowRight Space")
    expect(page["#clock"]).to_have_text("0:05.5 / 0:05.5")
    expect(page["#play"]).to_have_text("Play")


def test_missing_preview_audio_shows_error_and_allows_editing(create_page):
    page = create_page()
    shutil.rmtree(page.directory / preview_audio.PREVIEW_DIRECTORY)
    page.tab.reload()
    page.press_keys("Space")
    expect(page.tab.get_by_role("alert")).to_contain_text("Cannot play: report_files/")
    expect(page["#play"]).to_have_text("Play")
    page.press_keys("ArrowRight Delete")
    assert len(page.download_rows()) == 4


@pytest.mark.parametrize(("down_db", "expected_amplitude"), [(None, 0), (12, 0.1 * 10 ** (-12 / 20))])
def test_practice_result_opens_as_practice_track(create_page, down_db, expected_amplitude):
    stems = [Stem("violin.wav", [0], 0.5), Stem("without_violin.wav", [1], 0.5)]
    signals = [create_tone(440), create_tone(130)]
    page = create_page(signals=signals, stems=stems, selection_option="--without", down_db=down_db)
    page["#loop"].click()
    start_playback(page)
    amplitudes, _ = fit_sinusoids(page.capture_audio(delay_s=SETTLING_S), 440, 130)
    assert amplitudes == pytest.approx([expected_amplitude, 0.1], abs=0.001)


@pytest.mark.parametrize(("speed", "label"), [(0.6, "60%"), (1.5, "150%")])
def test_practice_result_opens_at_its_speed(create_page, speed, label):
    page = create_page(signals=[generate_tremolo, np.zeros_like, np.zeros_like], duration_s=20, speed=speed)
    expect(page["#speed option:checked"]).to_have_text(label)
    page["#loop"].click()
    start_playback(page)
    assert find_peak_hz(np.abs(page.capture_audio(delay_s=SETTLING_S))) == pytest.approx(4 * speed, abs=0.15)


def assert_loop(page, start_s, end_s):
    """Check the loop by seeking: the button stays pressed just before `end_s`, and is released just after it."""
    expect(page["#clock"]).to_contain_text(f"0:0{start_s:.1f} /")
    for time_s, is_looping in [(end_s - 0.1, "true"), (end_s + 0.1, "false")]:
        page.click_roll(time_s, 60)
        expect(page["#loop"]).to_have_attribute("aria-pressed", is_looping)


@pytest.mark.parametrize("has_touch", [False, True], ids=["mouse", "touch"])
def test_ruler_drag_creates_and_adjusts_loop(create_page):
    page = create_page()
    page.drag_roll((5,), (3,))
    expect(page["#clock"]).to_contain_text("0:03.0 /")
    page.drag_roll((5,), (6.5,))
    page.drag_roll((3,), (4,))
    assert_loop(page, 4, 6.5)


def test_bracket_keys_set_loop_boundaries(create_page):
    page = create_page()
    page.click_roll(3, 74)
    page.press_keys("[")
    page.click_roll(6, 60)
    page.press_keys("]")
    assert_loop(page, 2, 6)


def test_seek_beyond_loop_during_playback_releases_loop_button(create_page):
    page = create_page(duration_s=20)
    page.press_keys("ArrowRight l")
    start_playback(page)
    expect(page["#loop"]).to_have_attribute("aria-pressed", "true")
    page.press_keys("Shift+ArrowRight")
    expect(page["#loop"]).to_have_attribute("aria-pressed", "false")
