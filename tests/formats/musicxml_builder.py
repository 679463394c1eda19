"""Build small MusicXML documents. The metre is 2/4, and a duration counts 16th notes."""

FORWARD_REPEAT = '<barline location="left"><repeat direction="forward"/></barline>'
BACKWARD_REPEAT = '<barline location="right"><repeat direction="backward"/></barline>'
FINAL_BARLINE = "<barline><bar-style>light-heavy</bar-style></barline>"
TIME_SIGNATURE = "<attributes><time><beats>2</beats><beat-type>4</beat-type></time></attributes>"


def build_note(name, duration=8, prefix="", suffix="", attributes=""):
    alter = f"<alter>{name.count('#')}</alter>" * ("#" in name)
    pitch = f"<pitch><step>{name[0]}</step>{alter}<octave>{name[-1]}</octave></pitch>"
    return f"<note {attributes}>{prefix}{pitch}{f'<duration>{duration}</duration>' * bool(duration)}{suffix}</note>"


def build_rest(duration=8, suffix=""):
    return f"<note><rest/><duration>{duration}</duration>{suffix}</note>"


def build_move(tag, duration=8):
    return f"<{tag}><duration>{duration}</duration></{tag}>"


def build_ending(number, music, repeat=False):
    start, stop = (f'<ending number="{number}" type="{kind}"/>' for kind in ("start", "stop"))
    sign = '<repeat direction="backward"/>' * repeat
    return f'<barline location="left">{start}</barline>{music}<barline location="right">{stop}{sign}</barline>'


def build_direction(content, sound=""):
    return f"<direction><direction-type>{content}</direction-type>{f'<sound {sound}/>' * bool(sound)}</direction>"


def build_words(text, sound=""):
    return build_direction(f"<words>{text}</words>", sound)


def build_sound(name, program):
    instrument = f'<score-instrument id="I"><instrument-name>{name}</instrument-name></score-instrument>'
    return f'{instrument}<midi-instrument id="I"><midi-program>{program}</midi-program></midi-instrument>'


def build_part(name, *bars, fifths=0, attributes="", entry=""):
    """Return the content of the part's <score-part>, and that of each <measure>."""
    start = f"<attributes><divisions>4</divisions><key><fifths>{fifths}</fifths></key>{attributes}</attributes>"
    return f"<part-name>{name}</part-name>{entry}", [TIME_SIGNATURE + start + bars[0], *bars[1:]]


def build_document(*parts, labels=range(1, 10**5)):
    entries = "".join(f'<score-part id="P{index}">{entry}</score-part>' for index, (entry, _) in enumerate(parts))
    measures = (
        "".join(f'<measure number="{label}">{bar}</measure>' for label, bar in zip(labels, bars, strict=False))
        for _, bars in parts
    )
    music = "".join(f'<part id="P{index}">{content}</part>' for index, content in enumerate(measures))
    return f'<score-partwise version="4.0"><part-list>{entries}</part-list>{music}</score-partwise>'


def get_rows(score, *fields):
    return score.notes[list(fields)].tolist()
