import shutil

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd import InputError, StoreError
from mirkdd.store.layout import compute_content_hash
from mirkdd.store.training import add_examples


@pytest.fixture(autouse=True)
def _ingest_notes_with_examples(write, samples, ingest, store, query_sounds):
    write("cello/C3.wav", 48)
    write("cello/D3.wav", 50)
    write("cello two/E3.wav", 52)
    ingest(samples)
    ids, pitches, timbres = map(np.array, zip(*query_sounds("id, midi, timbre"), strict=True))
    add_examples(store, ids, pitches, timbres)


def test_label_propagates_to_examples_and_survives_ingest(samples, ingest, store, query_sounds, cli):
    process = cli("label", samples / "cello", "--where", "midi > 48", "--instrument", "Vla", "--store", store.root)
    assert (process.returncode, process.stdout.split(".")[0]) == (0, "Corrected 1 sound")
    ingest(samples / "cello", instrument="cello")
    assert query_sounds("instrument, label_source") == [("cello", "option"), ("viola", "user"), ("cello", "name")]
    assert store.fetch_rows("SELECT instrument FROM examples ORDER BY id") == [("cello",), ("viola",), ("cello",)]


def test_label_pitch_remeasures_and_requires_audio(samples, ingest, store, query_sounds):
    [(timbre,), *_] = query_sounds("timbre")
    mirkdd.label(samples / "cello/C3.wav", midi="C4", store=store.root)
    ingest(samples)
    midi, named_midi, f0_hz, new_timbre = query_sounds("midi, named_midi, f0_hz, timbre")[0]
    assert (midi, named_midi, f0_hz) == (60, 48, pytest.approx(261.6, abs=1))
    assert new_timbre != timbre
    shutil.rmtree(samples)
    with pytest.raises(StoreError, match="audio of sound 2 is gone"):
        mirkdd.label(where="id = 2", midi=62, store=store.root)


def test_remove_missing_directory_deletes_derived_rows(samples, store, query_sounds, cli):
    shutil.rmtree(samples / "cello")
    process = cli("remove", samples / "cello", "--store", store.root)
    assert process.stdout.startswith("Removed 2 sounds, with 0 residual objects and 2 examples.")
    assert query_sounds("name") == [("E3.wav",)]
    assert store.fetch_rows("SELECT source_id FROM examples") == [(3,)]


def test_duplicate_shares_label_but_is_removed_separately(samples, ingest, store, query_sounds):
    copy = shutil.copy(samples / "cello/C3.wav", samples / "copy.wav")
    ingest(samples)
    mirkdd.label(copy, instrument="viola", store=store.root)
    assert mirkdd.remove(copy, store=store.root).sounds == 0
    assert query_sounds("instrument") == [("viola",), ("cello",), ("cello",)]
    assert store.fetch_rows("SELECT count(*) FROM files") == [(3,)]


@pytest.mark.parametrize("detected_by", ["nothing", "ingest", "remove"])
def test_duplicate_replaces_deleted_original(samples, ingest, store, query_sounds, detected_by):
    original = samples / "cello/C3.wav"
    copy = shutil.copy(original, samples / "copy.wav")
    ingest(samples)
    original.unlink()
    if detected_by == "ingest":
        assert [(result.moved, result.unchanged) for result in (ingest(samples), ingest(samples))] == [(1, 2), (0, 3)]
    if detected_by == "remove":
        assert mirkdd.remove(original, store=store.root).sounds == 0
    assert mirkdd.label(copy, midi="C4", store=store.root) == 1
    assert query_sounds("id, name, instrument")[0] == (1, "C3.wav" if detected_by == "nothing" else "copy.wav", "cello")
    assert mirkdd.check(store).ok


@pytest.mark.parametrize("with_copy", [False, True])
def test_retagged_file_keeps_corrections(samples, ingest, store, query_sounds, with_copy):
    paths = [samples / "cello/C3.wav"]
    if with_copy:
        paths.append(shutil.copy(paths[0], samples / "a copy.wav"))
        ingest(samples)
    mirkdd.label(paths[0], instrument="viola", midi="C4", store=store.root)
    for path in paths:
        with soundfile.SoundFile(path, "r+") as file:
            file.title = "a new title"
    assert ingest(samples).sounds == 0
    assert query_sounds("id, instrument, midi")[0] == (1, "viola", 60)
    assert store.fetch_rows("SELECT count(*) FROM examples") == [(3,)]
    assert store.fetch_rows("SELECT content_hash FROM files WHERE id = 1") == [(compute_content_hash(paths[0]),)]
    assert mirkdd.check(store).ok


def test_edited_file_keeps_corrections(samples, ingest, store, query_sounds, write, tone, cli):
    mirkdd.label(samples / "cello/C3.wav", instrument="viola", midi="C4", store=store.root)
    ingest(samples / "cello two", instrument="horn", library="mine")
    for name, midi in {"cello/C3.wav": 48, "cello/D3.wav": 50, "cello two/E3.wav": 52}.items():
        write(name, tone(midi) * 10 ** (-1 / 20))
    assert "keep their earlier label or corrected pitch: 2" in cli("ingest", samples, "--store", store.root).stdout
    assert query_sounds("id, instrument, label_source, midi, library") == [
        (4, "viola", "user", 60, "samples"),
        (5, "cello", "name", 50, "samples"),
        (6, "horn", "option", 52, "mine"),
    ]
    write("cello/C3.wav", 55)
    ingest(samples)
    assert query_sounds("instrument, midi")[-1] == ("viola", 55)


def test_edited_phrase_keeps_labels_per_note(ingest, store, query_sounds, write, tone):
    ingest(path := write("oboe phrase.wav", np.concatenate([tone(midi) for midi in (60, 64, 67)])))
    mirkdd.label(where="midi = 64", instrument="flute", store=store.root)
    write(path, np.concatenate([tone(midi) for midi in (60, 64, 67, 72)]))
    ingest(path)
    assert query_sounds("midi, instrument")[3:] == [(60, "oboe"), (64, "flute"), (67, "oboe"), (72, "oboe")]


def test_undo_reverts_pitch_correction_and_ingest_labels(samples, ingest, store, query_sounds, cli):
    before = query_sounds("*")
    mirkdd.label(samples / "cello/C3.wav", midi="C4", store=store.root)
    assert "mirkdd undo" in cli("ingest", samples, "--instrument", "tuba", "--store", store.root).stdout
    assert ["`ingest`" in mirkdd.undo(store), "C3.wav" in mirkdd.undo(store)] == [True, True]
    assert query_sounds("*") == before


def test_invalid_selection_changes_nothing(samples, store, query_sounds):
    for selection, message in [
        ({}, "no sounds are selected"),
        ({"paths": [samples / "cello", samples / "typo"]}, "typo: the store has no file there"),
        ({"paths": ""}, "a path is empty"),
        ({"paths": samples, "where": ""}, "condition is empty"),
        ({"where": "midi = 0"}, "no stored sound meets"),
        ({"where": "pitch = 48"}, "pitch"),
    ]:
        with pytest.raises(InputError, match=message):
            mirkdd.remove(**selection, store=store.root)
    with pytest.raises(InputError, match="nothing to correct"):
        mirkdd.label(samples, store=store.root)
    assert len(query_sounds("id")) == 3
