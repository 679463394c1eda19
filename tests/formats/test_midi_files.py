"""Writing notes as MIDI, and reading aligned notes from MIDI."""

import mido
import numpy as np
import pretty_midi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mirkdd import InputError, KnownNote, instruments
from mirkdd.formats.midi.writer import write_midi
from mirkdd.formats.note_files import read_notes
from mirkdd.players.lineup import create_player
from mirkdd.rhythm import Bar, Key, Metre, Rhythm, estimate_rhythm
from tests.note_factories import make_lineup, make_note

NAMED_TRACKS = "violin", "violin", "clarinet", "violin", "cello", "duduk", "violin", "trumpet"


def summarize_notes(notes):
    return sorted((round(n.onset_s, 2), round(n.offset_s, 2), n.midi, n.instrument) for n in notes)


def write_instrument_tracks(path, notes):
    """Write `notes` with one track for each instrument."""
    names = list({note.player: note.instrument for note in notes}.values())
    write_midi(path, notes, [create_player(name, None) for name in names], names, estimate_rhythm(notes))


def build_track_name(name):
    return mido.MetaMessage("track_name", name=name)


def build_note_on(midi, time=0, channel=0):
    return mido.Message("note_on", note=midi, time=time, channel=channel)


def build_note_off(midi, time=0, channel=0):
    return mido.Message("note_off", note=midi, time=time, channel=channel)


def build_control_change(number, value=0, time=0):
    return mido.Message("control_change", control=number, value=value, time=time)


def build_program_change(number, channel=0):
    return mido.Message("program_change", program=number, channel=channel)


def save_midi(path, *tracks, **options):
    mido.MidiFile(tracks=[mido.MidiTrack(track) for track in tracks], ticks_per_beat=100, **options).save(path)
    return path


def build_quarter_note(midi, channel=0):
    return [
        mido.Message("note_on", note=midi, channel=channel),
        mido.Message("note_on", note=midi, channel=channel, velocity=0, time=100),
    ]


def test_write_midi_programs_times_and_velocities_match_pretty_midi(tmp_path):
    notes = [
        make_note(0.5, 1.25, 72, "violin", level_db=-10),
        make_note(1.25, 2.0, 72, "violin", level_db=-22.04),
        make_note(3599.0, 3600.0, 40, "bassoon", level_db=-10, player=1),
    ]
    write_instrument_tracks(tmp_path / "a.mid", notes)
    violin, bassoon = pretty_midi.PrettyMIDI(str(tmp_path / "a.mid")).instruments
    assert [pretty_midi.program_to_instrument_name(part.program) for part in (violin, bassoon)] == ["Violin", "Bassoon"]
    assert (violin.name, bassoon.name) == ("violin", "bassoon")
    actual = [(note.start, note.end, note.pitch) for note in violin.notes + bassoon.notes]
    assert actual == [pytest.approx((note.onset_s, note.offset_s, note.midi), abs=0.001) for note in notes]
    loud, soft = (note.velocity for note in violin.notes)
    assert soft == pytest.approx(loud / 2, abs=1)  # 12 dB is half the velocity


@pytest.mark.parametrize("lead_s", [0.0, 0.02, 0.3, 1.7, 600.0])
def test_write_midi_preserves_bars_and_note_times(tmp_path, lead_s):
    waltz, jig = (Metre(3, 4), Key(-1, True)), (Metre(6, 8), Key(2))
    bars = [Bar(0, 1, *waltz, pickup=True), Bar(1, 3, *waltz), Bar(2, 2, *waltz), Bar(3, 3, *jig)]
    times_s = lead_s + np.array([0, 0.5, 1.1, 1.6, 2.3, 2.8, 4.4, 5.2, 6.1])
    rhythm = Rhythm(bars, times_s, np.array([0, 1, 2, 3, 4, 5, 6, 7.5, 9]))
    notes = [make_note(time_s + 0.123, time_s + 0.4, 60, "oboe") for time_s in times_s]
    write_midi(tmp_path / "a.mid", notes, [create_player("oboe", None)], ["oboe"], rhythm)
    parsed = pretty_midi.PrettyMIDI(str(tmp_path / "a.mid"))
    assert [note.start for note in parsed.instruments[0].notes] == pytest.approx(times_s + 0.123, abs=0.001)
    downbeats_s = parsed.get_downbeats()
    assert downbeats_s[downbeats_s > lead_s + 0.1][:3] == pytest.approx(times_s[[1, 4, 6]], abs=0.001)
    assert [(signature.numerator, signature.denominator) for signature in parsed.time_signature_changes[-3:]] == [
        (3, 4),
        (2, 4),
        (6, 8),
    ]
    keys = [pretty_midi.key_number_to_key_name(signature.key_number) for signature in parsed.key_signature_changes]
    assert keys == ["D minor", "D Major"]
    assert all(30 < tempo < 200 for tempo in parsed.get_tempo_changes()[1])


def test_write_midi_avoids_drum_channel(tmp_path):
    names = [*list(instruments.load_table())[:20], "古琴"]
    notes = [make_note(0, 1, 60, name, player=player) for player, name in enumerate(names)]
    write_instrument_tracks(tmp_path / "a.mid", notes)
    assert not any(part.is_drum for part in pretty_midi.PrettyMIDI(str(tmp_path / "a.mid")).instruments)
    assert summarize_notes(read_notes(tmp_path / "a.mid")) == summarize_notes(notes)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 8), st.integers(60, 61)), max_size=12))
def test_write_midi_preserves_onsets_and_coverage_of_unisons(tmp_path_factory, steps):
    def get_active_cells(notes):
        return {(t, n.midi) for n in notes for t in range(round(n.onset_s * 10), round(n.offset_s * 10))}

    notes = [make_note(start / 10, (start + length) / 10, midi, "violin") for start, length, midi in steps]
    path = tmp_path_factory.mktemp("midi") / "a.mid"
    write_instrument_tracks(path, notes)
    restored = read_notes(path)
    assert get_active_cells(restored) == get_active_cells(notes)
    assert {(row[0], row[2]) for row in summarize_notes(restored)} == {
        (row[0], row[2]) for row in summarize_notes(notes)
    }


def test_read_applies_tempo_changes_from_other_track(tmp_path):
    tempi = [mido.MetaMessage("set_tempo", tempo=1_000_000), mido.MetaMessage("set_tempo", tempo=250_000, time=150)]
    path = save_midi(
        tmp_path / "a.MID",
        tempi,
        [mido.Message("program_change", program=68), *build_quarter_note(60), *build_quarter_note(62)],
    )
    assert read_notes(path) == [KnownNote(0, 1, 60, "oboe"), KnownNote(1, 1.625, 62, "oboe")]


@pytest.mark.parametrize(
    ("name", "number", "instrument"),
    [
        ("Violin II", 48, "violin"),
        ("Clarinet in Bb", 0, "clarinet"),
        ("Track 1", 66, "saxophone"),
        ("new:Nyckelharpa", None, "nyckelharpa"),
        ("new:duduk", 0, "duduk"),
        ("Flûte", 0, "flute"),
        ("Flûte".encode().decode("latin-1"), 0, "flute"),
        ("Violin 1 (Anna)", 0, "violin"),
        ("Violin_1.1", 0, "violin"),
        ("Cello Section", 0, "cello"),
        ("Bass Clarinet (Bo)", 0, "bass_clarinet"),
        ("Lento ma non troppo", 73, "flute"),
        ("Flute Sonata", 0, "piano"),
        ("Bass", 70, "bassoon"),
        ("Soprano", 73, "flute"),
        ("Soprano", 0, "voice"),
        ("Bass", 52, "voice"),
        ("Voice", 73, "voice"),
        ("Bass", 0, "double_bass"),
        ("Violin/Viola", 41, "viola"),
        ("Strings", 48, "strings"),
        ("", 0, "piano"),
    ],
)
def test_read_takes_instrument_from_name_or_program(tmp_path, name, number, instrument):
    header_events = [build_track_name(name)] + ([] if number is None else [build_program_change(number)])
    assert [
        note.instrument for note in read_notes(save_midi(tmp_path / "a.mid", header_events + build_quarter_note(60)))
    ] == [instrument]


def test_read_splits_channels_and_skips_drums(tmp_path):
    header_events = [
        mido.MetaMessage("track_name", name="Piano"),
        mido.Message("program_change", channel=1, program=42),
    ]
    header_events.append(mido.Message("program_change", channel=0, program=6))
    path = save_midi(
        tmp_path / "a.mid",
        [*header_events, *build_quarter_note(48, 1), *build_quarter_note(38, 9), *build_quarter_note(60)],
        type=0,
    )
    assert summarize_notes(read_notes(path)) == [(0, 0.5, 48, "cello"), (1, 1.5, 60, "harpsichord")]


def test_sustain_pedal_extends_notes_until_release_or_retrigger(tmp_path):
    pedal_down, pedal_up = (
        mido.Message("control_change", control=64, value=127),
        mido.Message("control_change", control=64, time=100),
    )
    path = save_midi(
        tmp_path / "a.mid",
        [
            mido.Message("program_change"),
            pedal_down,
            *build_quarter_note(60),
            *build_quarter_note(64),
            *build_quarter_note(60),
            pedal_up,
            *build_quarter_note(67),
        ],
    )
    assert [row[:3] for row in summarize_notes(read_notes(path))] == [
        (0, 1, 60),
        (0.5, 2, 64),
        (1, 2, 60),
        (2, 2.5, 67),
    ]


def test_read_raises_on_unusable_file(tmp_path):
    for header_events in (
        [],
        [build_program_change(122)],
        [build_track_name("Lento ma non troppo")],
        [build_track_name("Adagio"), build_program_change(122)],
    ):
        with pytest.raises(InputError, match="track 1 is no known instrument"):
            read_notes(save_midi(tmp_path / "a.mid", header_events + build_quarter_note(60)))
    with pytest.raises(InputError, match="type 0 or 1"):
        read_notes(save_midi(tmp_path / "b.mid", build_quarter_note(60), type=2))
    (tmp_path / "c.mid").write_bytes((tmp_path / "a.mid").read_bytes()[:-6])
    with pytest.raises(InputError, match="not a MIDI file, or is damaged"):
        read_notes(tmp_path / "c.mid")


@pytest.mark.parametrize(
    ("events", "times"),
    [
        (
            [
                build_note_on(60),
                build_note_on(60, 200),
                build_note_off(60),
                build_note_on(60, 200),
                build_note_off(60),
                build_note_off(60, 200),
            ],
            [(0, 1), (1, 2), (2, 3)],
        ),
        (
            [build_note_on(60), build_note_on(60, 200), build_note_off(60, 2), build_note_off(60, 198)],
            [(0, 1.01), (1, 2)],
        ),
        (
            [
                build_note_on(60),
                build_note_on(60, 200),
                build_note_off(60, 200),
                build_note_on(60, 200),
                build_note_off(60, 200),
            ],
            [(0, 1), (1, 2), (3, 4)],
        ),
        (
            [build_note_on(60), build_control_change(123, time=100), build_note_on(62, 100), build_note_off(62, 200)],
            [(0, 0.5), (1, 2)],
        ),
        (
            [
                build_control_change(64, 127),
                build_note_on(60),
                build_control_change(123, time=100),
                build_control_change(64, time=100),
                build_note_off(9, 100),
            ],
            [(0, 1)],
        ),
        (
            [
                build_control_change(64, 127),
                build_note_on(60),
                build_control_change(120, time=100),
                build_control_change(64, time=100),
            ],
            [(0, 0.5)],
        ),
        (
            [
                build_control_change(64, 127),
                *build_quarter_note(60),
                build_control_change(121, time=100),
                *build_quarter_note(62),
                build_note_off(9, 400),
            ],
            [(0, 1), (1, 1.5)],
        ),
        (
            [
                build_control_change(64, 127),
                build_note_on(60),
                build_note_on(60, 200),
                build_note_off(60, 2),
                build_note_off(60, 198),
                build_control_change(64, time=200),
            ],
            [(0, 1), (1, 3)],
        ),
        ([build_note_on(60), build_note_off(9, 200)], [(0, 1)]),
    ],
    ids=["on first", "legato", "no off", "all off", "all off, pedal", "sound off", "reset", "legato, pedal", "hanging"],
)
def test_read_pairs_note_ons_with_releases(tmp_path, events, times):
    assert [
        row[:2]
        for row in summarize_notes(read_notes(save_midi(tmp_path / "a.mid", [build_track_name("Piano"), *events])))
    ] == times


@pytest.mark.parametrize(
    ("pedal_events", "other", "offset_s"),
    [
        ([build_track_name("Piano"), *build_quarter_note(48)], [build_track_name("Flute")], 1),
        ([build_track_name("Piano LH"), *build_quarter_note(48)], [build_track_name("Piano RH")], 2),
        ([build_track_name("Pedal"), build_note_off(9, 100)], [build_track_name("Piano")], 2),
        (
            [build_track_name("Piano 1"), *build_quarter_note(48)],
            [build_track_name("Piano 2"), mido.MetaMessage("midi_port", port=1)],
            1,
        ),
    ],
)
def test_sustain_pedal_applies_only_to_same_player(tmp_path, pedal_events, other, offset_s):
    tracks = (
        [build_control_change(64, 127), *pedal_events, build_control_change(64, time=300)],
        [*other, build_note_on(72), build_note_off(72, 200)],
    )
    assert [note.offset_s for note in read_notes(save_midi(tmp_path / "a.mid", *tracks)) if note.midi == 72] == [
        offset_s
    ]


def test_program_applies_only_to_its_port(tmp_path):
    tracks = (
        [build_program_change(68)],
        [mido.MetaMessage("midi_port", port=1), build_program_change(70)],
        build_quarter_note(60),
    )
    assert [note.instrument for note in read_notes(save_midi(tmp_path / "a.mid", *tracks))] == ["oboe"]


@pytest.mark.parametrize("channel", [0, 1])
def test_pizzicato_program_keeps_player(tmp_path, channel):
    track = [
        build_track_name("Staff 1"),
        build_program_change(40),
        *build_quarter_note(72),
        build_program_change(45, channel),
        *build_quarter_note(74, channel),
    ]
    assert [(n.instrument, n.part) for n in read_notes(save_midi(tmp_path / "a.mid", track))] == [
        ("violin", "Staff 1")
    ] * 2


def test_type_0_file_without_program_uses_title(tmp_path):
    assert summarize_notes(
        read_notes(save_midi(tmp_path / "a.mid", [build_track_name("Violin"), *build_quarter_note(72)], type=0))
    ) == [(0, 0.5, 72, "violin")]


def test_read_skips_unknown_chunk_without_logging(tmp_path, caplog):
    data = save_midi(tmp_path / "a.mid", [build_program_change(68), *build_quarter_note(60)]).read_bytes()
    (tmp_path / "b.mid").write_bytes(data[:14] + b"XFIH\0\0\0\4MTrk" + data[14:])
    assert read_notes(tmp_path / "b.mid") == [KnownNote(0, 0.5, 60, "oboe")]
    assert not caplog.records


@pytest.mark.parametrize(
    ("titles", "number", "parts"),
    [
        (["Violin I", "Violin II"], 40, ["Violin I", "Violin II"]),
        (["Violin", "Violin"], 40, ["Violin (track 1)", "Violin (track 2)"]),
        (["", ""], 40, ["track 1", "track 2"]),
        (["Piano right", "Piano left"], 0, ["Piano", "Piano"]),
        (["", ""], 0, [None, None]),
        (["Primo", "Secondo"], 0, ["Primo", "Secondo"]),
    ],
)
def test_tracks_become_parts_and_keyboard_staves_merge(tmp_path, titles, number, parts):
    path = save_midi(
        tmp_path / "a.mid",
        *([build_track_name(name), build_program_change(number), *build_quarter_note(60)] for name in titles),
    )
    assert [note.part for note in read_notes(path)] == parts


def test_players_round_trip_through_tracks(tmp_path):
    lineup = make_lineup(("viola_da_gamba", "Anna"), ("viola_da_gamba", None), ("bassoon", "Bass"), "duduk", "duduk")
    notes = [make_note(0, 1, 60, player.instrument, player=index) for index, player in enumerate(lineup)]
    write_midi(tmp_path / "a.mid", notes, lineup, [player.name for player in lineup], Rhythm())
    restored = read_notes(tmp_path / "a.mid")
    assert summarize_notes(restored) == summarize_notes(notes)
    assert [note.part for note in restored] == ["Anna", "viola_da_gamba_2", "bassoon", "duduk_1", "duduk_2"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("repeat-on-before-off", [("violin", 1)] * 3),
        ("repeat-legato-overlap", [("violin", 1)] * 3),
        ("latin1-name-prog0", [("flute", 1)]),
        ("names-prog0", [(name, 1) for name in NAMED_TRACKS]),
        ("pedal-shared-channel", [("piano", 4), *[("flute", 0.5)] * 3]),
        ("all-notes-off", [("flute", 0.5), ("flute", 5)]),
        ("pizz", [("violin", 1), ("violin", 0.6)]),
        ("type0-noprog", [("violin", 1)]),
        ("strings48", [("strings", 1)]),
    ],
)
def test_read_handles_unusual_corpus_files(corpus, name, expected):
    notes = read_notes(corpus / "awkward-notes" / f"{name}.mid")
    assert [(note.instrument, round(note.offset_s - note.onset_s, 1)) for note in notes] == expected
