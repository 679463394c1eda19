import pytest

from mirkdd.score.alignment import compute_alignment
from tests.formats.musicxml_builder import build_move, build_note, build_part, build_rest, build_sound, get_rows
from tests.score.synthetic import simulate_evidence

CHORD, DIAMOND = "<chord/>", "<notehead>diamond</notehead>"


def build_transpose(chromatic, octaves=0, attributes=""):
    content = f"<chromatic>{chromatic}</chromatic><octave-change>{octaves}</octave-change>"
    return f"<transpose {attributes}>{content}</transpose>"


def build_tremolo(marks, kind="single", note_type="half"):
    tremolo = f'<tremolo type="{kind}">{marks}</tremolo>'
    return f"<type>{note_type}</type><notations><ornaments>{tremolo}</ornaments></notations>"


def build_harmonic(content, string=""):
    return f"<notations><technical><harmonic>{content}</harmonic><string>{string}</string></technical></notations>"


def build_style(content, attributes=""):
    return f"<attributes><measure-style {attributes}>{content}</measure-style></attributes>"


def test_transpose_gives_concert_pitch(read_parts):
    second_bar = f"<attributes>{build_transpose(-3)}</attributes>" + build_note("F5")
    score = read_parts(
        build_part("Clarinet in Bb", build_note("E5"), second_bar, fifths=4, attributes=build_transpose(-2)),
        build_part("Contrabass", build_note("D3"), build_note("A2"), fifths=2, attributes=build_transpose(0, -1)),
    )
    assert get_rows(score, "part", "midi") == [(0, 74), (1, 38), (0, 74), (1, 33)]
    assert [part.instrument for part in score.parts] == ["clarinet", "double_bass"]
    assert score.written_rhythm.key.fifths == 2


def test_transpose_applies_to_its_staff_only(read_parts):
    bar = build_note("C4") + build_move("backup") + build_note("C4", suffix="<staff>2</staff>")
    score = read_parts(build_part("Organ", bar, attributes=build_transpose(0, -1, 'number="2"')))
    assert score.notes["midi"].tolist() == [48, 60]


@pytest.mark.parametrize(
    ("name", "prefix", "suffix"),
    [
        ("Clarinet in Bb", "", ""),
        ("Horn", "", ""),
        ("Flute", "", "<accidental>sharp</accidental>"),
        ("Flute", "", "<accidental>other</accidental>"),
        (
            "Tenor",
            "<attributes><clef><sign>G</sign><clef-octave-change>-1</clef-octave-change></clef></attributes>",
            "",
        ),
        ("Piano", '<direction><direction-type><octave-shift type="down" size="8"/></direction-type></direction>', ""),
        ("Piano", "<harmony><root><root-step>D</root-step></root><kind>major</kind></harmony>", ""),
    ],
)
def test_pitch_depends_on_pitch_element_only(read_parts, name, prefix, suffix):
    score = read_parts(build_part(name, prefix + build_note("C4", suffix=suffix), entry=build_sound(name, 72)))
    assert get_rows(score, "start", "length", "midi") == [(0, 2, 60)]


def test_piano_staves_form_one_part_and_drums_are_skipped(read_parts):
    upper = build_note("E5") + build_note("G5", prefix=CHORD)
    lower = build_move("forward", 4) + build_note("C3", 4, suffix="<voice>5</voice><staff>2</staff>")
    score = read_parts(
        build_part("Drums", "<note><unpitched/><duration>8</duration></note>"),
        build_part("Cymbal", build_note("B4"), attributes="<clef><sign>percussion</sign></clef>"),
        build_part("Piano", upper + build_move("backup") + lower, attributes="<staves>2</staves>"),
    )
    assert get_rows(score, "start", "length", "midi", "part") == [(0, 2, 76, 0), (0, 2, 79, 0), (1, 1, 48, 0)]
    assert [part.name for part in score.parts] == ["Piano"]


def test_ties_ornaments_and_grace_notes_align(read_parts):
    score = read_parts(
        build_part(
            "Oboe",
            build_note("C5", suffix='<tie type="start"/>'),
            build_note("C5", 4, suffix='<tie type="stop"/>')
            + build_note("F5", 0, '<grace slash="yes"/>')
            + build_note("E5", 4),
            build_note("A5", 0, "<grace/>") + build_note("G5"),
            build_note("D5", suffix="<notations><ornaments><trill-mark/></ornaments></notations>"),
        )
    )
    assert get_rows(score, "start", "grace") == [(0, 0), (2, 0), (2.875, 1), (3, 0), (4, 1), (4.5, 0), (6, 0)]
    assert score.notes["ornament"].nonzero()[0].tolist() == [6]
    played = [(0.5, 2.2, 72), (2.22, 2.3, 77), (2.3, 2.9, 76), (2.9, 3.4, 81), (3.4, 4.1, 79), (4.1, 5.3, 74)]
    aligned = compute_alignment(score, simulate_evidence([(*note, 0) for note in played])).notes
    assert [(note.onset_s, note.midi) for note in aligned] == [(pytest.approx(t, abs=0.03), m) for t, _, m in played]
    assert aligned[0].offset_s == pytest.approx(2.2, abs=0.03)


@pytest.mark.parametrize(
    ("note", "attributes"),
    [
        (build_note("G5", prefix="<cue/>"), ""),
        (build_note("G5", suffix='<type size="cue">half</type>'), ""),
        (build_note("G5", attributes='print-object="no"'), ""),
        (build_note("G5", suffix="<notehead>slash</notehead>"), ""),
        (
            build_note("G5", suffix="<staff>2</staff>"),
            '<staff-details number="2"><staff-type>ossia</staff-type></staff-details>',
        ),
    ],
)
def test_cue_hidden_and_ossia_notes_are_optional(read_parts, note, attributes):
    score = read_parts(build_part("Violin", build_note("C5") + build_move("backup") + note, attributes=attributes))
    assert get_rows(score, "start", "midi", "optional") == [(0, 72, False), (0, 79, True)]


def test_cue_that_doubles_another_part_is_removed(read_parts):
    score = read_parts(
        build_part("Flute", build_note("G5"), build_note("A5")),
        build_part("Oboe", build_note("G5", prefix="<cue/>"), build_note("C5")),
    )
    assert get_rows(score, "part", "midi") == [(0, 79), (0, 81), (1, 72)]


def test_ossia_part_merges_into_its_main_part(read_parts):
    score = read_parts(
        *(build_part(name, build_note(pitch)) for name, pitch in [("Flute", "C6"), ("Ossia", "E3"), ("Cello", "C3")])
    )
    assert [part.name for part in score.parts] == ["Flute", "Cello"]
    assert get_rows(score, "part", "midi", "optional") == [(0, 84, False), (1, 48, False), (1, 52, True)]


@pytest.mark.parametrize(
    ("bar", "step", "expected"),
    [
        (build_note("C4", suffix=build_tremolo(1)), 0.5, [[60]] * 4),
        (build_note("C4", suffix=build_tremolo(2)) + build_note("E4", prefix=CHORD), 0.25, [[60, 64]] * 8),
        (build_note("C4", 2, suffix=build_tremolo(1, note_type="eighth")), 0.25, [[60]] * 2),
        (build_note("C4", 4, suffix="<dot/>" + build_tremolo(1, note_type="quarter")), 1 / 3, [[60]] * 3),
        (
            build_note("C4", 4, suffix=build_tremolo(1, "start"))
            + build_note("E4", 4, CHORD)
            + build_note("G4", 4, suffix=build_tremolo(1, "stop")),
            0.5,
            [[60, 64], [67]] * 2,
        ),
    ],
    ids=["eighths", "chord", "flagged", "triplet", "two-chord"],
)
def test_measured_tremolo_expands_to_strokes(read_parts, bar, step, expected):
    rows = get_rows(read_parts(build_part("Viola", bar)), "start", "length", "midi", "ornament")
    assert rows == [pytest.approx((i * step, step, midi, False)) for i, chord in enumerate(expected) for midi in chord]


def test_unmeasured_two_note_tremolo_spans_both_pitches(read_parts):
    bar = build_note("C4", 4, suffix=build_tremolo(3, "start")) + build_note("G4", 4, suffix=build_tremolo(3, "stop"))
    score = read_parts(build_part("Piano", bar))
    assert get_rows(score, "start", "length", "midi", "ornament") == [(0, 2, 60, True), (0, 2, 67, True)]


@pytest.mark.parametrize(
    ("name", "bar", "expected"),
    [
        ("Violin", build_note("A4") + build_note("D5", 8, CHORD, DIAMOND), 93),
        ("Violin", build_note("A4") + build_note("E5", 8, CHORD, DIAMOND), 88),
        ("Violin", build_note("A4") + build_note("D5", 8, CHORD, DIAMOND) + build_note("A6", prefix=CHORD), 93),
        ("Violin", build_note("A4", suffix=DIAMOND), 81),
        ("Violin", build_note("A4", suffix=DIAMOND) + build_note("A5", prefix=CHORD), 81),
        ("Violin", build_note("G4", suffix=DIAMOND), 86),
        ("Violin", build_note("G4", suffix=DIAMOND + build_harmonic("<natural/>", string=4)), 67),
        ("Violin", build_note("E6", suffix=build_harmonic("<natural/>")), 88),
        ("Cello", build_note("F2", suffix=build_harmonic("<natural/><touching-pitch/>")), 60),
        (
            "Viola",
            build_note("D4", suffix=build_harmonic("<artificial/><base-pitch/>"))
            + build_note("D6", 8, CHORD, build_harmonic("<artificial/><sounding-pitch/>")),
            86,
        ),
    ],
)
def test_harmonic_is_one_note_at_sounding_pitch(read_parts, name, bar, expected):
    assert get_rows(read_parts(build_part(name, bar)), "midi", "optional") == [(expected, False)]


def test_silently_depressed_piano_key_is_optional(read_parts):
    score = read_parts(build_part("Piano", build_note("C3") + build_note("G3", 8, CHORD, DIAMOND)))
    assert get_rows(score, "midi", "optional") == [(48, False), (55, True)]


@pytest.mark.parametrize(
    ("period", "repeated", "expected"),
    [
        (1, [build_rest()] * 2, [60, 62, 62, 62]),
        (2, [build_rest()] * 4, [60, 62, 60, 62, 60, 62]),
        (1, [build_note("D4")], [60, 62, 62]),
    ],
    ids=["one-bar", "two-bar", "written-out"],
)
def test_bar_repeat_copies_until_stop(read_parts, period, repeated, expected):
    start = build_style(f'<measure-repeat type="start">{period}</measure-repeat>')
    stop = build_style('<measure-repeat type="stop"/>') + build_rest()
    score = read_parts(
        build_part("Cello", build_note("C4"), build_note("D4"), start + repeated[0], *repeated[1:], stop)
    )
    assert get_rows(score, "start", "midi") == [(2 * index, midi) for index, midi in enumerate(expected)]


def test_bar_repeat_applies_to_its_staff_only(read_parts):
    first = build_note("C5") + build_move("backup") + build_note("C3", suffix="<staff>2</staff>")
    start = build_style('<measure-repeat type="start">1</measure-repeat>', 'number="2"')
    score = read_parts(build_part("Piano", first, start + build_note("D5"), build_rest()))
    assert get_rows(score, "start", "midi") == [(0, 48), (0, 72), (2, 48), (2, 74), (4, 48)]


def test_beat_repeat_continues_across_bar_line(read_parts):
    start, stop = (build_style(f'<beat-repeat type="{kind}"/>') for kind in ("start", "stop"))
    first = build_note("C4", 2) + build_note("E4", 2) + start + build_rest(4)
    score = read_parts(build_part("Viola", first, build_rest(4) + stop + build_note("G4", 4)))
    assert get_rows(score, "start", "midi") == [(0, 60), (0.5, 64), (1, 60), (1.5, 64), (2, 60), (2.5, 64), (3, 67)]
