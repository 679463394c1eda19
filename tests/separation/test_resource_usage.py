"""CPU and memory use are bounded by the job's size, and a job over a limit is rejected before any work."""

import tracemalloc

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import mirkdd
from mirkdd import engine
from mirkdd.audio import Recording, load
from mirkdd.cli import main
from mirkdd.engine.dsp import passages, stft
from mirkdd.engine.stems import rendering
from mirkdd.notes import KnownNote
from mirkdd.players import limits
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.separation import residual_objects
from mirkdd.store.knowledge import load_knowledge

NOTE = KnownNote(0, 3, 57, "violin")


def create_sustained_tone(seconds, rate, channels=1):
    times_s = np.arange(seconds * rate) / rate
    samples = sum(np.sin(2 * np.pi * 220 * harmonic * times_s) / (5 * harmonic) for harmonic in range(1, 6))
    return Recording.from_array(np.outer(samples, np.linspace(1, 0.5, channels)), rate)


@pytest.mark.parametrize(
    ("notes", "message"),
    [
        ([KnownNote(i / 500, i / 500 + 0.05, 60, "piano") for i in range(5000)], "5,000 notes .* within 10 s of 0.00"),
        ([KnownNote(3 + i / 1e5, 3 + (i + 1) / 1e5, 60, "piano") for i in range(129)], "129 notes .* together at 3.00"),
        ([KnownNote(i, i + 1, 60, f"new:zz{'x' * (i // 20)}{'z' * (i % 20)}") for i in range(300)], "300 players"),
        ([KnownNote(i, i + 1, 60, "violin", f"desk {i}") for i in range(101)], "101 players"),
    ],
)
def test_notes_over_limit_are_rejected_before_audio_is_read(notes, message):
    with pytest.raises(mirkdd.InputError, match=message):
        mirkdd.separate("no such file.wav", notes=notes)


def test_instruments_over_player_limit_are_rejected():
    with pytest.raises(mirkdd.InputError, match="101 players in --instruments, and the limit is 100"):
        mirkdd.separate("no such file.wav", instruments=["violin"] * 101)


def test_note_density_limits_are_inclusive():
    chords = [
        KnownNote(beat, beat + 1, midi, "piano") for beat in range(60) for midi in range(limits.MAX_SIMULTANEOUS_NOTES)
    ]
    fast_notes = [KnownNote(i / 200, (i + 1) / 200, 60, "piano") for i in range(limits.MAX_ONSETS_PER_WINDOW)]
    for notes, extra_note in (chords, KnownNote(7.5, 7.6, 60, "flute")), (fast_notes, KnownNote(5, 6, 60, "flute")):
        limits.validate_note_density(notes, "--notes")
        with pytest.raises(mirkdd.InputError, match="the limit is"):
            limits.validate_note_density([*notes, extra_note], "--notes")


@pytest.mark.parametrize(
    "options",
    [{"score": DATA_DIRECTORY / "demo.musicxml"}, {"notes": DATA_DIRECTORY / "demo-notes.csv"}, {"salience": True}],
)
def test_each_passage_is_transformed_once(options, monkeypatch):
    spans, spectrum = [], passages.Spectrum
    monkeypatch.setattr(passages, "Spectrum", lambda samples, *span: spans.append(span) or spectrum(samples, *span))
    mirkdd.separate(DATA_DIRECTORY / "demo.flac", notes_only=True, **options)
    assert len(spans) == len(set(spans)) > 0


def test_render_in_small_blocks_gives_same_stems_with_bounded_memory(monkeypatch):
    recording = create_sustained_tone(8, 96_000, channels=4)
    transcription = engine.transcribe(recording, load_knowledge(None), notes=[NOTE])
    (expected,) = (block["violin"] for block in engine.render(recording, transcription))
    monkeypatch.setattr(rendering, "_BLOCK_SAMPLES", 1)
    monkeypatch.setattr(stft, "_MAX_CACHED_VALUES", 0)
    position = 0
    tracemalloc.start()
    for block in engine.render(recording, transcription):
        assert np.abs(block["violin"] - expected[position : position + len(block["violin"])]).max() < 1e-5
        position += len(block["violin"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert position == recording.frames
    assert peak < 3 * expected.nbytes  # the full STFT would need four times the memory of the samples


def test_isolation_truncates_note_to_max_duration():
    recording = create_sustained_tone(3, 16_000)
    transcription = engine.transcribe(recording, load_knowledge(None), notes=[NOTE])
    ((_, expected),), ((_, truncated),) = (
        engine.isolate_notes(recording, transcription),
        engine.isolate_notes(recording, transcription, 1),
    )
    assert np.array_equal(truncated, expected[:16_000])


def test_isolated_notes_equal_slices_of_rendered_stems():
    recording = load(DATA_DIRECTORY / "demo.flac").to_mono()
    transcription = engine.transcribe(recording, load_knowledge(None))
    rounds, stem = np.unique([note.round for note in transcription.notes], return_inverse=True)
    blocks = rendering.render_stem_blocks(recording, transcription.sources, rendering.StemLayout(stem, len(rounds)))
    expected = np.concatenate([block.copy() for _, block in blocks], axis=1)[..., 0]
    isolated = dict(engine.isolate_notes(recording, transcription))
    assert len(isolated) == len(transcription.notes) > 10
    for note, samples in isolated.items():
        first = max((transcription.sources.tracks.start[note] - 1) * recording.rate // 50, 0)
        np.testing.assert_allclose(samples, expected[stem[note], first : first + len(samples)], atol=1e-6)


def test_residual_objects_are_equal_in_serial_and_parallel(monkeypatch):
    recording = load(DATA_DIRECTORY / "demo.flac")
    transcription = engine.transcribe(recording, load_knowledge(None))
    monkeypatch.setattr(residual_objects, "_SAMPLES_PER_TASK", 2**16)
    monkeypatch.setattr(residual_objects, "count_usable_cores", lambda: 2)
    with threadpool_limits(1, "blas"):
        serial_rows = residual_objects.describe_residual_objects(recording, transcription, None, 0, None)
        monkeypatch.setattr(residual_objects, "_MIN_PARALLEL_NOTES", 0)
        np.testing.assert_equal(
            residual_objects.describe_residual_objects(recording, transcription, None, 0, None), serial_rows
        )
    assert sorted(row["note"] for row in serial_rows) == list(range(len(transcription.notes)))


@pytest.mark.parametrize("threads", ["1", "4"])
def test_passages_map_preserves_order_with_bounded_lookahead(threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.setattr(passages, "_MAX_PASSAGE_FRAMES", 25)
    started, recording_passages = [], passages.Passages(create_sustained_tone(10, 16_000))
    for index, start in enumerate(
        recording_passages.map(lambda passage: started.append(passage.start) or passage.start)
    ):
        assert start == recording_passages[index].start
        assert len(started) <= index + 5
    assert len(started) == recording_passages.count == 22


def test_memory_error_is_reported_in_one_line(clip, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(engine, "transcribe", lambda *_, **__: np.empty(2**60, np.uint8))
    with pytest.raises(SystemExit, match="1"):
        main(["separate", str(clip), "--out", str(tmp_path / "out")])
    assert "not enough memory" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
