import pytest

from mirkdd.rhythm import Key, Metre
from mirkdd.score.model import Movement
from tests.formats.musicxml_builder import (
    BACKWARD_REPEAT,
    FINAL_BARLINE,
    FORWARD_REPEAT,
    TIME_SIGNATURE,
    build_direction,
    build_ending,
    build_move,
    build_note,
    build_part,
    build_rest,
    build_words,
)

BAR = build_note("C5")
SEGNO, CODA = build_direction("<segno/>"), build_direction("<coda/>")


def build_metronome(content):
    return build_direction(f"<metronome>{content}</metronome>")


def test_pickup_metre_and_key(read_parts):
    bars = [build_note("A4", 4) + build_note("C5", 4), build_note("B4", 4) + build_note("G#4", 4), build_note("A3", 6)]
    written = read_parts(build_part("Viola", build_note("E4", 2), *bars), labels=range(4)).written_rhythm
    expected = [(0, 0.5, True), (1, 2, False), (2, 2, False), (3, 1.5, False)]
    assert [(bar.number, bar.quarters, bar.pickup) for bar in written.bars] == expected
    assert (written.metre, written.key) == (Metre(2, 4), Key(0, True))


@pytest.mark.parametrize(
    ("direction", "expected_bpm"),
    [
        (build_metronome("<beat-unit>quarter</beat-unit><per-minute>60</per-minute>"), 60),
        (build_metronome("<beat-unit>half</beat-unit><beat-unit-dot/><per-minute>c. 40-44</per-minute>"), 120),
        ('<sound tempo="72.5"/>', 72.5),
        (build_metronome("<beat-unit/>"), 100),
        (build_metronome("<beat-unit>half</beat-unit><beat-unit>quarter</beat-unit>"), 100),
        ('<sound tempo="0"/>', 100),
    ],
)
def test_tempo(read_parts, direction, expected_bpm):
    assert read_parts(build_part("Flute", direction + BAR)).written_rhythm.seconds(2) == pytest.approx(
        120 / expected_bpm
    )


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("<beats>3+2</beats><beat-type>8</beat-type>", Metre(5, 8)),
        ("<beats>2</beats><beat-type>4</beat-type><beats>3</beats><beat-type>8</beat-type>", Metre(7, 8)),
        ("<senza-misura/>", Metre(2, 4)),
    ],
)
def test_composite_and_missing_time_signatures(read_parts, time, expected):
    assert read_parts(build_part("Flute", BAR, attributes=f"<time>{time}</time>")).written_rhythm.metre == expected


@pytest.mark.parametrize(
    ("bar", "expected_quarters"),
    [
        (BAR + build_move("forward", 0), 2),
        (build_note("C5", 4) + build_move("forward", 4), 2),
        (BAR + build_move("backup", 64) + build_note("E4"), 2),
        (build_note("C5", 7.95), 2),
        (build_rest(16), 2),
        ("", 2),
        (BAR + build_rest(4, "<type>quarter</type>"), 3),
        (BAR * 10, 20),
    ],
)
def test_bar_length(read_parts, bar, expected_quarters):
    assert read_parts(build_part("Flute", BAR, bar, BAR)).written_rhythm.bars[1].quarters == expected_quarters


def test_padding_does_not_lengthen_pickup_or_split_bar(read_parts):
    half = build_note("C5", 4) + build_move("forward", 4)
    score = read_parts(
        build_part("Flute", half, BAR, half + BACKWARD_REPEAT, half, BAR),
        build_part("Oboe", *[build_rest()] * 4, BAR),
    )
    expected = [(1, True), (2, False), (1, False), (1, True), (2, False)]
    assert [(bar.quarters, bar.pickup) for bar in score.written_rhythm.bars] == expected


def test_uncounted_bar_keeps_previous_number(read_parts):
    score = read_parts(build_part("Flute", *[BAR] * 5), labels=["X1", "1", "2", "X2", "3a"])
    assert [bar.number for bar in score.written_rhythm.bars] == [0, 1, 2, 2, 3]


@pytest.mark.parametrize(
    ("bars", "expected"),
    [
        ([BAR, BAR + BACKWARD_REPEAT, FORWARD_REPEAT + BAR, BAR + BACKWARD_REPEAT], {(1, 0), (3, 2)}),
        ([BAR, BAR + BACKWARD_REPEAT, BAR, BAR + BACKWARD_REPEAT], {(1, 0), (3, 2), (3, 0)}),
        ([BAR, FORWARD_REPEAT + BAR, build_ending(1, BAR, True), build_ending(2, BAR), BAR], {(2, 1), (1, 3)}),
        ([BAR, build_ending(1, BAR), BAR + BACKWARD_REPEAT, build_ending(2, BAR)], {(2, 0), (0, 3)}),
        ([BAR, build_ending("1-100000000", BAR, True), BAR], {(1, 0), (0, 2)}),
        ([BAR, BAR + build_words("Fine"), BAR, BAR + build_words("D.C. al Fine")], {(3, 0)}),
        ([BAR, BAR + '<sound dacapo="yes"/>'], {(1, 0)}),
        ([BAR, build_words("Menuetto da capo") + BAR, BAR + FINAL_BARLINE], {(1, 0), (2, 0)}),
        ([BAR, '<sound segno="a"/>' + BAR, BAR + '<sound dalsegno="a"/>'], {(2, 1)}),
        ([BAR, SEGNO + BAR + CODA, BAR + build_words("D.S. al Coda"), CODA + BAR], {(2, 1), (1, 3), (0, 3)}),
        ([BAR + '<sound tocoda="a"/>', BAR + '<sound dacapo="yes"/>', '<sound coda="a"/>' + BAR], {(1, 0), (0, 2)}),
        ([BAR, build_words("Trio") + BAR + build_words("M.D.C."), BAR], {(1, 0), (0, 2)}),
        ([BAR, BAR + build_words("dim. al Fine"), BAR], set()),
    ],
)
def test_jumps(read_parts, bars, expected):
    assert set(read_parts(build_part("Flute", *bars)).jumps) == expected


@pytest.mark.parametrize("labels", [range(1, 8), [1, 2, 1, 2, 3, 4, 1], [1, 2, 1, 2, 1, 2, 1]])
def test_jumps_stay_in_their_movement(read_parts, labels):
    bars = [
        build_words("I.") + build_words("Allegro (♩ = 120)", 'tempo="120"') + BAR,
        BAR + FINAL_BARLINE,
        build_words("II. Menuetto") + BAR,
        BAR + build_words("Fine") + BACKWARD_REPEAT,
        build_words("Trio") + TIME_SIGNATURE + BAR,
        BAR + build_words("D.C.", 'dacapo="yes"') + FINAL_BARLINE,
        build_words("III. Finale") + BAR,
    ]
    score = read_parts(build_part("Flute", *bars), labels=labels)
    assert score.movements == (Movement(0, "I. Allegro"), Movement(2, "II. Menuetto"), Movement(6, "III. Finale"))
    assert set(score.jumps) == {(3, 2), (5, 2), (3, 6)}


@pytest.mark.parametrize(
    ("labels", "second_bar", "expected"),
    [([1, 2, 1, 2], BAR, [0, 2]), ([1, 2, 3, 4], BAR + FINAL_BARLINE, [0, 2]), ([1, 2, 3, 4], BAR, [0])],
)
def test_untitled_movements_are_detected(read_parts, labels, second_bar, expected):
    score = read_parts(build_part("Flute", BAR, second_bar, TIME_SIGNATURE + BAR, BAR), labels=labels)
    assert [movement.first_bar_index for movement in score.movements] == expected


def test_metre_of_polymetric_bar_fits_its_length(read_parts):
    compound = "<time><beats>6</beats><beat-type>8</beat-type></time>"
    score = read_parts(build_part("Voice", build_rest(), BAR, attributes=compound), build_part("Piano", BAR, BAR))
    assert [(bar.metre, bar.pickup) for bar in score.written_rhythm.bars] == [(Metre(2, 4), False)] * 2
