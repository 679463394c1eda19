import csv
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pretty_midi
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import mirkdd
from mirkdd.errors import InputError
from mirkdd.formats.sfz import Region, format_sfz
from mirkdd.pitch import midi_to_hz

RATE = 44_100


def read_directory(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


@pytest.fixture
def load_sfz(tmp_path):
    """Load an SFZ file with Polyphone, and return a function that renders one key with FluidSynth."""
    if not (shutil.which("polyphone") and shutil.which("fluidsynth")):
        pytest.skip("install polyphone and fluidsynth to play the exported instruments")
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    soundfont_path, midi_path, audio_path = (tmp_path / name for name in ("player.sf2", "key.mid", "key.wav"))

    def render_key(midi, velocity=100):
        track = pretty_midi.Instrument(0)
        track.notes.append(pretty_midi.Note(velocity, midi, 0, 0.8))
        sequence = pretty_midi.PrettyMIDI()
        sequence.instruments.append(track)
        sequence.write(str(midi_path))
        options = ["-niq", "-R0", "-C0", "-O", "float", "-r", str(RATE), "-F", audio_path]
        subprocess.run(["fluidsynth", *options, soundfont_path, midi_path], check=True, capture_output=True)
        return soundfile.read(audio_path)[0].mean(axis=1)

    def load_instrument(sfz_path):
        # A SoundFont has no round robin and would play all takes at once, so only the first take is converted.
        lines = sfz_path.read_text(encoding="utf-8").splitlines(keepends=True)
        first_takes_path = sfz_path.with_suffix(".first.sfz")
        first_takes_path.write_text("".join(line for line in lines if not re.search(r"seq_position=(?!1 )", line)))
        command = ["polyphone", "-1", "-i", first_takes_path, "-d", tmp_path, "-o", soundfont_path.stem]
        subprocess.run(command, check=True, capture_output=True, env=environment)
        return render_key

    return load_instrument


def measure_partials(sound, midi):
    """Return the power fractions of the first eight partials of `midi`, and their mean deviation in cents."""
    power = np.abs(np.fft.rfft(sound * np.hanning(len(sound)), 2**18)) ** 2
    harmonic = np.fft.rfftfreq(2**18, 1 / RATE)[1:] / midi_to_hz(float(midi))
    number = harmonic.round().clip(1, 9).astype(int)
    cents = 1200 * np.log2(harmonic / number)
    partial_power = power[1:] * (np.abs(cents) < 80) * (number < 9)
    return np.bincount(number, partial_power)[1:9] / power.sum(), np.average(cents, weights=partial_power)


def test_sfz_scale_is_in_tune_level_and_brighter_at_high_velocity(
    write, tone, ingest, samples, store, tmp_path, load_sfz
):
    for name, midi, gain in (("C4", 60.3, 1), ("E4", 63.8, 0.1), ("C5", 69.1, 0.5)):
        write(f"oboe {name} ff.flac", np.pad(gain * tone(midi, 1), (9000, 0)))
        write(f"oboe {name} pp.wav", gain / 4 * tone(midi - 0.1, 1, tilt=3))
    ingest(samples, workers=1)
    [sfz] = mirkdd.export(tmp_path / "out", store, as_="sfz").instruments
    render_note = load_sfz((tmp_path / "out").rename(tmp_path / "moved") / sfz.name)
    levels_db = []
    for midi in range(57, 73):
        soft, loud = render_note(midi, 30)[: RATE // 2], render_note(midi, 120)[: RATE // 2]
        (soft_power, soft_cents), (loud_power, loud_cents) = measure_partials(soft, midi), measure_partials(loud, midi)
        assert max(abs(soft_cents), abs(loud_cents)) < 3
        assert soft_power[0] > 0.95 > 0.7 > loud_power[0] > 0.5
        assert np.abs(loud[: RATE // 20]).max() > np.abs(loud).max() / 2 > np.abs(soft).max()
        levels_db.append(20 * np.log10(loud.std()))
    assert np.ptp(levels_db) < 1


@pytest.mark.parametrize(("files", "keys"), [("karoryfer/cello/*", (36, 72)), ("philharmonia/oboe/*_1_*", (60, 84))])
def test_sfz_of_real_samples_is_in_tune(corpus, ingest, store, tmp_path, load_sfz, files, keys):
    ingest(sorted((corpus / "notes").glob(files))[::3], workers=1)
    render_note = load_sfz(mirkdd.export(tmp_path / "out", store, as_="sfz").instruments[0])
    powers, cents = zip(
        *(measure_partials(render_note(midi)[: RATE * 4 // 5], midi) for midi in range(*keys)), strict=True
    )
    assert np.median(np.abs(cents)) < 5
    assert np.abs(cents).max() < 20
    assert np.sum(powers, axis=1).min() > 0.5


@given(st.lists(st.tuples(st.integers(0, 127), st.floats(-200, 0)), min_size=1, max_size=40))
def test_format_sfz_covers_keys_velocities_and_samples(notes):
    text = format_sfz([Region(Path(f"{n}.wav"), midi, 0, db, -db, 500) for n, (midi, db) in enumerate(notes)])
    groups = np.zeros((128, 128), int)
    for group in re.findall(r"lokey=(\d+) hikey=(\d+) pitch_keycenter=(\d+) lovel=(\d+) hivel=(\d+)", text):
        low, high, center, soft, loud = map(int, group)
        assert low <= center <= high
        assert soft <= loud
        groups[low : high + 1, soft : loud + 1] += 1
    assert groups.max() == groups[min(notes)[0] : max(notes)[0] + 1, 1:].min() == 1
    assert sorted(map(int, re.findall(r"sample=(\d+)", text))) == list(range(len(notes)))


def test_export_copies_files_and_cuts_phrases(write, tone, ingest, samples, store, tmp_path, cli):
    write("x/cello pizz C3.flac", 49)
    write("y/cello pizz C#3.flac", 49, tilt=2)
    write("snare.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 5000))
    write("phrase.wav", np.concatenate([tone(60), tone(67)]))
    ingest(samples, workers=1)
    before, out = read_directory(samples), tmp_path / "new" / "out"
    assert cli("export", "--as", "folders", "--out", out, "--store", store.root).returncode == 0
    assert read_directory(samples) == before
    written = read_directory(out)
    assert written["cello_pizzicato/cello_pizzicato_Cs3_01.flac"] == before["x/cello pizz C3.flac"]
    assert written["cello_pizzicato/cello_pizzicato_Cs3_02.flac"] == before["y/cello pizz C#3.flac"]
    assert soundfile.info(out / "unlabelled" / "unlabelled_G4_01.wav").duration == pytest.approx(0.5, abs=0.06)
    with (out / "samples.csv").open() as file:
        assert {row["path"] for row in csv.DictReader(file)} == written.keys() - {"samples.csv"}
    reingested = mirkdd.ingest(out, store=tmp_path / "again", empty=True, workers=1)
    sql = "SELECT instrument, technique, midi FROM sounds ORDER BY ALL"
    assert (reingested.contradictions, mirkdd.sql(sql, tmp_path / "again")) == ((), mirkdd.sql(sql, store))


def test_export_sanitizes_names(write, ingest, samples, store, tmp_path, load_sfz):
    write('$a <region> key=1 #include "b".wav', 60)
    technique = "../../é <region> #define $x sample=" + "長" * 200
    with (tmp_path / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["path", "technique"], [next(samples.iterdir()), technique]])
    ingest(samples, manifest=tmp_path / "list.csv", instrument="oboe")
    [sfz] = mirkdd.export(tmp_path / "out", store, as_="sfz").instruments
    assert all(re.fullmatch(r"(\w+/)?\w+\.\w+", name) for name in read_directory(tmp_path / "out"))
    assert sfz.read_text(encoding="utf-8").count("<region>") == 1
    assert measure_partials(load_sfz(sfz)(62)[: RATE // 3], 62)[0].sum() > 0.9


def test_export_reports_missing_files_and_continues(write, ingest, samples, store, tmp_path, cli):
    missing, changed, _ = (write(f"oboe {midi}.wav", midi) for midi in (60, 62, 64))
    write("snare.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 5000))
    ingest(samples, workers=1)
    missing.unlink()
    write(changed.name, 70)
    result = cli("export", "--as", "sfz", "--out", tmp_path / "out", "--store", store.root)
    assert (result.returncode, result.stderr.count("missing or has changed"), "no pitch: 1" in result.stdout) == (
        1,
        2,
        True,
    )
    assert read_directory(tmp_path / "out").keys() == {"oboe.sfz", "oboe/oboe_E4_01.wav", "samples.csv"}


def test_export_validates_before_writing(write, ingest, samples, store, tmp_path):
    with pytest.raises(InputError, match="no ingested sounds"):
        mirkdd.export(tmp_path / "out", store, as_="sfz")
    ingest(original := write("oboe.wav", 60))
    for out, options, message in [
        (samples, {}, "not an empty directory"),
        (original, {}, "not an empty directory"),
        (store.root / "out", {}, "inside the store"),
        (tmp_path / "out", {"as_": "sf2"}, "sf2"),
        (tmp_path / "out", {"where": "midi = 1"}, "meets the condition"),
        (tmp_path / "out", {"where": "midi = 1 OR 2"}, "neither true nor false"),
    ]:
        with pytest.raises(InputError, match=message):
            mirkdd.export(out, store, **{"as_": "folders"} | options)
    assert (list(read_directory(samples)), (tmp_path / "out").exists()) == (["oboe.wav"], False)


def test_export_copies_entire_files_without_decoding(write, tone, ingest, store, tmp_path, monkeypatch):
    original = write("oboe_A4.flac", tone(69))
    ingest(original)
    monkeypatch.setattr("mirkdd.audio.load", lambda *_, **__: pytest.fail("audio.load was called"))
    assert mirkdd.export(tmp_path / "out", store, as_="folders").samples == 1
    assert (tmp_path / "out" / "oboe" / "oboe_A4_01.flac").read_bytes() == original.read_bytes()
