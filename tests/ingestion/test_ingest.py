import os
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mirkdd
from mirkdd import InputError
from mirkdd.ingestion import ingesting
from mirkdd.ingestion.measurement import measure_sources
from mirkdd.ingestion.pitch_estimation import resolve_fundamental
from mirkdd.ingestion.results import Contradiction, Duplicate
from mirkdd.ingestion.sources import Source
from mirkdd.pitch import hz_to_midi
from mirkdd.store import open_store

RATE = 22050


def read_store_files(store):
    return {path: path.read_bytes() for path in store.root.rglob("*") if path.is_file()}


def test_ingest_records_label_source(write, samples, ingest, query_sounds):
    write("Cello/A3_pizz.wav", 57)
    write("misc/take.wav", 64)
    ingest(samples)
    ingest(write("more/oboe_C5.wav", 72), instrument="Hurdy Gurdy", library="folk")
    assert query_sounds("instrument, family, label_source, midi, named_midi, library, technique") == [
        ("cello", "string", "name", 57, 57, "samples", "pizzicato"),
        (None, None, None, 64, None, "samples", None),
        ("hurdy_gurdy", "other", "option", 72, 72, "folk", None),
    ]


def test_prediction_is_stored_apart_from_label(write, tmp_path):
    mirkdd.ingest(write("take.wav", 64), store=tmp_path / "new")
    sql = "SELECT instrument, label_source, predicted_instrument IS NOT NULL FROM sounds WHERE origin = 'recorded'"
    assert open_store(tmp_path / "new").fetch_rows(sql) == [(None, None, True)]


def test_measured_pitch_overrides_name_beyond_tolerance(write, samples, ingest, query_sounds):
    misnamed_path = write("trombone_C4.wav", 48)
    write("trombone_D4.wav", 61.4)
    result = ingest(samples)
    assert result.contradictions == (Contradiction(str(misnamed_path), named_midi=60, midi=48),)
    assert query_sounds("midi, named_midi, round(f0_hz)") == [(48, 60, 131), (62, 62, 284)]


@given(midi=st.integers(45, 84), misnamed_by=st.sampled_from([-12, 0, 12]))
def test_resolve_fundamental_uses_spectrum_if_periodicity_is_weak(tone, midi, misnamed_by):
    noise = np.random.default_rng(midi).normal(0, 0.02, RATE // 2)
    f0_hz = resolve_fundamental(tone(midi + 0.2) + noise, RATE, 27.0, 0.4, midi + misnamed_by)
    assert hz_to_midi(f0_hz) == pytest.approx(midi + 0.2, abs=0.1)


def test_unpitched_sounds_are_stored_without_pitch(write, samples, ingest, query_sounds):
    write("burst.wav", np.random.default_rng(0).normal(0, 0.1, RATE) * np.exp(-np.arange(RATE) / 4000))
    write("cowbell.wav", 72)
    assert ingest(samples).unpitched == 2
    assert (
        query_sounds("midi, f0_hz, harmonic_centroid_hz, timbre, spectral_centroid_hz > 0")
        == [(None,) * 4 + (True,)] * 2
    )


@pytest.mark.parametrize(
    ("name", "named_midis"), [("1_violin.flac", [None] * 4), ("Violin.arco.C4Eb4.wav", [60, 61, 62, 63])]
)
def test_ingest_segments_runs_and_solos(write, tone, ingest, query_sounds, name, named_midis):
    ingest(write(name, np.concatenate([np.pad(tone(midi), (0, RATE // 5)) for midi in range(60, 64)])))
    assert query_sounds("instrument, midi, named_midi") == list(
        zip(["violin"] * 4, range(60, 64), named_midis, strict=True)
    )
    assert [start_s for (start_s,) in query_sounds("start_s")] == pytest.approx([0, 0.7, 1.4, 2.1], abs=0.08)


def test_ingest_splits_repeated_note_but_not_long_note(write, tone, samples, ingest, query_sounds):
    write("again.wav", np.tile(np.pad(tone(60), (0, RATE // 4)), 3))
    write("full scale.wav", 62, seconds=6)
    ingest(samples)
    assert query_sounds("midi") == [(60,), (60,), (60,), (62,)]
    assert query_sounds("start_s, end_s")[-1] == (0, 6)


@given(
    seconds=st.sampled_from([0.03, 0.05, 0.3, 4.5]),
    rate=st.sampled_from([4000, 8000, 44100]),
    kind=st.sampled_from(["click", "noise", "ramp", "whistle", "rumble"]),
    pitches=st.sampled_from([None, range(1), range(60, 61), range(127, 128), range(60, 63)]),
)
def test_measure_sources_always_returns_rows(seconds, rate, kind, pitches):
    steps = np.arange(round(seconds * rate))
    sound = {
        "click": 1.0 * (steps == 5),
        "noise": np.random.default_rng(0).normal(size=len(steps)),
        "ramp": steps / len(steps),
        "whistle": np.sin(3 * steps),
        "rumble": np.sin(100 * steps / rate),
    }[kind]
    [rows] = measure_sources(None, [Source(sound, rate, pitches=pitches)])
    assert rows
    assert all(0 <= row["midi"] <= 127 and np.isfinite(row["timbre"]).all() for row in rows if "midi" in row)


def test_repeated_ingest_changes_nothing(write, samples, ingest, store):
    shutil.copy(write("flute/C5.wav", 72), samples / "flute/C5 copy.wav")
    (samples / "list.csv").write_text(
        "path,instrument,midi,take\nflute/C5.wav,oboe,72,1\nflute/C5 copy.wav,horn,71,2\n"
    )
    ingest(samples, manifest=samples / "list.csv")
    before = read_store_files(store)
    for manifest in (samples / "list.csv", None):
        repeated = ingest(samples, manifest=manifest)
        assert (repeated.unchanged, repeated.sounds, repeated.relabelled) == (2, 0, 0)
    assert read_store_files(store) == before


def test_ingest_detects_changed_moved_and_duplicate_files(write, samples, ingest, query_sounds):
    write("cello/a.wav", 50)
    moved_path, original = write("cello/b_C4.wav", 48), write("cello/c.wav", 52)
    ingest(samples)
    write("cello/a.wav", 55, seconds=0.6)
    (samples / "viola").mkdir()
    moved_path.rename(samples / "viola/b_C3.wav")
    copy = shutil.copy(original, samples / "viola/copy.wav")
    result = ingest(samples)
    assert (result.added, result.changed, result.moved, result.unchanged) == (0, 1, 1, 1)
    assert result.duplicates == (Duplicate(str(copy), str(original)),)
    assert query_sounds("id, name, instrument, midi, named_midi") == [
        (2, "b_C3.wav", "viola", 48, 48),
        (3, "c.wav", "cello", 52, None),
        (4, "a.wav", "cello", 55, None),
    ]


def test_touched_duplicate_does_not_relabel_original(write, samples, ingest, query_sounds):
    copy = shutil.copy(write("cello.wav", 60), samples / "viola.wav")
    ingest(samples)
    os.utime(copy, (0, 0))
    ingest(samples)
    assert query_sounds("instrument") == [("cello",)]


def test_symlinked_file_is_not_duplicate(write, samples, ingest, tmp_path):
    write("a.wav", 60)
    (tmp_path / "link").symlink_to(samples)
    ingest(samples)
    assert ingest(tmp_path / "link").unchanged == 1


def test_instrument_option_relabels_stored_sound(write, ingest, query_sounds):
    path = write("take.wav", 60)
    ingest(path)
    assert ingest(path, instrument="Violin 1").relabelled == 1
    assert query_sounds("id, instrument, label_source") == [(1, "violin", "option")]


def test_ingest_accepts_arrays(tone, ingest, query_sounds):
    ingest([tone(57), np.column_stack([tone(59)] * 2)], rate=RATE, instrument="cello")
    assert ingest(tone(57), rate=RATE).unchanged == 1
    assert query_sounds("path, instrument, midi") == [(None, "cello", 57), (None, "cello", 59)]
    assert ingest(np.zeros(RATE), rate=RATE).failures == ("the array: is silent",)


def test_interrupted_ingest_keeps_committed_batches(write, samples, ingest, query_sounds, monkeypatch):
    def interrupt(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    for midi in range(60, 65):
        write(f"{midi}.wav", midi)
    monkeypatch.setattr(ingesting, "_FILES_PER_TASK", 1)
    monkeypatch.setattr(ingesting, "_SOUNDS_PER_COMMIT", 2)
    with pytest.raises(KeyboardInterrupt):
        ingest(samples, workers=1, progress=interrupt)
    assert query_sounds("midi") == [(60,), (61,)]
    assert ingest(samples, workers=2).added == 3
    assert query_sounds("midi") == [(midi,) for midi in range(60, 65)]


def test_ingest_reports_bad_files_and_continues(write, samples, store, query_sounds, cli):
    write("horn_C3.wav", 60)
    write("silent.wav", np.zeros(RATE))
    (samples / "page.mp3").write_text("<html>Not found</html>")
    (samples / "gone.wav").symlink_to(samples / "nowhere")
    process = cli("ingest", samples, "--store", store.root)
    assert process.returncode == 1
    assert [name in process.stderr for name in ("silent.wav: is silent", "page.mp3: ", "gone.wav: cannot")] == [
        True
    ] * 3
    assert "Files: 1 added, 3 failed" in process.stdout
    assert "horn_C3.wav  C3     C4" in process.stdout
    assert query_sounds("name") == [("horn_C3.wav",)]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_non_utf8_path_fails_only_its_file(write, samples, ingest):
    shutil.copy(write("a.wav", 60), os.fsencode(samples) + b"/caf\xe9.wav")
    result = ingest(samples)
    assert (result.added, len(result.failures)) == (1, 1)
    assert "rename it" in result.failures[0]


@pytest.mark.parametrize(
    ("audio", "options", "message"),
    [
        ("typo", {}, "No such file"),
        ("samples", {"instrument": "residual"}, "cannot be an instrument"),
        ("samples", {"instrument": "violn"}, "did you mean 'violin'.*write new:violn"),
        ("samples", {"manifest": "typo.csv"}, "cannot read typo.csv"),
        ("samples", {"rate": RATE}, "required for arrays"),
        (np.ones(RATE), {}, "required for arrays"),
    ],
)
def test_invalid_argument_creates_no_store(write, tmp_path, monkeypatch, audio, options, message):
    write("a.wav", 60)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        mirkdd.ingest(audio, store="new", **options)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(("midi", "stiffness"), [(45, 2e-4), (60, 4e-4), (69, 8e-4), (84, 3e-3), (69, 0)])
def test_stiff_string_f0_is_first_partial(ingest, query_sounds, midi, stiffness):
    f0_hz, time_s, k = 440 * 2 ** ((midi - 69) / 12), np.arange(88200) / 44100, np.arange(1, 13)[:, None]
    partials_hz = k * f0_hz * np.sqrt((1 + stiffness * k**2) / (1 + stiffness))
    ingest(0.2 * (np.sin(2 * np.pi * partials_hz * time_s) / k * np.exp(-time_s * (1 + k / 3))).sum(axis=0), rate=44100)
    [(measured_hz,)] = query_sounds("f0_hz")
    assert abs(1200 * np.log2(measured_hz / f0_hz)) < 0.5
