import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mirkdd import InputError, instruments
from mirkdd.ingestion.path_labels import parse_path_labels
from mirkdd.pitch import midi_to_note_name, parse_midi

ROOT = Path("/samples")


@pytest.mark.parametrize(
    ("path", "instrument", "pitches"),
    [
        ("Viola.arco.ff.sulG.C4.stereo.aif", "viola", [60]),
        ("BbClarinet.ff.D3.aif", "clarinet", [50]),
        ("Bass.arco.ff.sulE.E1.stereo.aif", "double_bass", [28]),
        ("BassClarinet.ff.Db2.aif", "bass_clarinet", [37]),
        ("Flute.vib.mf.A4B4.aiff", "flute", [69, 70, 71]),
        ("french-horn_As1_025_piano_normal.mp3", "horn", [34]),
        ("oboe_E4_1_piano_normal.mp3", "oboe", [64]),
        ("snare-drum__025_mezzo-piano_with-snares.mp3", "snare_drum", []),
        ("bass-drum__1_forte.mp3", "bass_drum", []),
        ("Strings/Contrabass/ordinario/Cb-ord-A2-mf-2c-N.wav", "double_bass", [45]),
        ("Vn-ord-A#3-ff-4c-T15u.wav", "violin", [58]),
        ("Brass/Trumpet_C/ordinario/TpC-ord-G3-pp-N-N.wav", "trumpet", [55]),
        ("Winds/Sax_Alto/ordinario/ASax-ord-C#3-ff-N-N.wav", "saxophone", [49]),
        ("flute_acoustic_002-077-050.wav", "flute", [77]),
        ("bass_synthetic_009-030-100.wav", "synthesizer", [30]),
        ("PSBassoon_C3_v1_1.wav", "bassoon", [48]),
        ("F Horn/MOHorn_sus_A0_v1_1.wav", "horn", [21]),
        ("cello/As2.wav", "cello", [46]),
        ("Cor Anglais/cor_anglais-b3.wav", "cor_anglais", [59]),
        ("Bass Trombone/bass_trombone-bb1.wav", "trombone", [34]),
        ("Bass Clarinet/clarinet_C3.wav", "bass_clarinet", [48]),
        ("cello/A3_piano.wav", "cello", [57]),
        ("cello/piano/A3.wav", "cello", [57]),
        ("Violin Sonata/2_piano.wav", "piano", []),
        ("Salamander/My Piano/D#4v10.flac", "piano", [63]),
        ("1st Violins/sus/CelestialC5.wav", "violin", [72]),
        ("Flûte/la.wav", "flute", []),
        ("AuSep_1_vn_01_Jupiter.wav", "violin", []),
        ("marimba_midi72.wav", "marimba", [72]),
        ("FL Studio/take 12.wav", None, []),
        ("Voice Memos/3fa2b7c1d9.m4a", None, []),
        ("violin and piano.wav", None, []),
        ("flute/flute_oboe.wav", None, []),
        ("Clarinet Quintet/01.flac", None, []),
    ],
)
def test_parse_path_labels_reads_library_conventions(path, instrument, pitches):
    labels = parse_path_labels(ROOT / path, ROOT)
    assert (labels.instrument, list(labels.pitches or ())) == (instrument, pitches)


def test_ancestor_directory_needs_exact_name_and_excludes_home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/viola")

    def parse_instrument(directory):
        return parse_path_labels(Path(directory, "C4.wav"), Path(directory)).instrument

    assert parse_instrument("/home/viola/Cello/ff") == "cello"
    assert parse_instrument("/home/viola/organ project/notes") is None
    assert parse_instrument("/home/viola") is None


def test_parse_path_labels_reads_technique_and_phrase():
    assert parse_path_labels(ROOT / "cello_A2_1_piano_pizz-normal.mp3", ROOT).technique == "pizzicato"
    assert parse_path_labels(ROOT / "Violin/tremolo/A4.wav", ROOT).technique == "tremolo"
    assert parse_path_labels(ROOT / "violin_A4_phrase_forte_arco-legato.mp3", ROOT).phrase


def test_corpus_paths_parse_to_listed_instrument(corpus):
    root = corpus / "notes"
    with (root / "notes.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [
        row["path"] for row in rows if parse_path_labels(root / row["path"], root).instrument != row["instrument"]
    ] == []


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Violin 1", "violin"),
        ("Violins II", "violin"),
        ("2nd violin", "violin"),
        ("French Horn", "horn"),
        ("Clarinet in B♭", "clarinet"),
        ("Trumpet in C", "trumpet"),
        ("Alto Saxophone", "saxophone"),
        ("doublebass", "double_bass"),
        ("Baroque Violin", "baroque_violin"),
        ("../My Synth 2", "my_synth_2"),
    ],
)
def test_instrument_names_are_normalized(text, name):
    assert instruments.canonicalize_name(text) == name


@pytest.mark.parametrize("text", ["", "???", "Residual", "unknown", "x" * 61])
def test_invalid_instrument_name_raises(text):
    with pytest.raises(InputError):
        instruments.canonicalize_name(text)


def test_misspelled_instrument_suggests_nearest_name():
    with pytest.raises(InputError, match="did you mean 'violin'"):
        instruments.resolve_known_name("violn", ["violin", "oboe"])
    with pytest.raises(InputError, match="has not learnt 'voice'"):
        instruments.resolve_known_name("Voice", ["violin", "oboe"])


def test_aliases_resolve_to_their_instrument():
    for row in instruments.load_table().values():
        assert {instruments.canonicalize_name(name) for name in (row.name, *row.aliases, *row.abbreviations)} == {
            row.name
        }


@given(st.integers(0, 127))
def test_note_names_round_trip(midi):
    assert parse_midi(midi_to_note_name(midi)) == parse_midi(f"{midi}.0") == midi
