"""Read the notes of a MIDI file, each with its instrument and its part."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from mirkdd import instruments
from mirkdd.errors import InputError
from mirkdd.formats.midi.events import Event, MidiSequence, TrackChannel, pair_notes, read_sequence
from mirkdd.formats.midi.parser import Kind
from mirkdd.instruments import SECTION_FAMILIES
from mirkdd.notes import KnownNote
from mirkdd.players import (
    PartDescription,
    find_qualifiers,
    find_title_instrument,
    get_part_key,
    get_program_sounds,
    match_instrument_name,
    parse_player_numbers,
    resolve_ranges,
    split_words,
)

_STAFF_WORDS = {
    "left",
    "right",
    "hand",
    "lh",
    "rh",
    "l",
    "r",
    "h",
    "upper",
    "lower",
    "treble",
    "bass",
    "staff",
    "track",
}
_MIN_TWO_STAFF_POLYPHONY = 8


@dataclass(frozen=True)
class _Staff:
    """The channels that one title covers: a track, or one channel of a track with several players."""

    channels: tuple[TrackChannel, ...]
    title: str
    location: str
    """For messages and part names, such as ``track 2``."""


def read_midi(path: Path, known_instruments: Collection[str]) -> list[KnownNote]:
    """Read the notes of the file `path` at its playback times. `known_instruments` are the classifier's classes."""
    return extract_notes(path, read_sequence(path), known_instruments)


def extract_notes(
    path: Path, sequence: MidiSequence, known_instruments: Collection[str], default_instrument: str | None = None
) -> list[KnownNote]:
    """Return the notes of a sequence, timed in seconds.

    Parameters
    ----------
    path
        The file, for error messages.
    sequence
        Its events.
    known_instruments
        The instruments that the store has learnt.
    default_instrument
        The instrument of a track that names none and has no program or only program 0. If None, program 0 is a piano,
        and a track with no program raises `InputError`.
    """
    programs = _ProgramMap(sequence)
    staves = _split_staves(sequence, programs)
    descriptions = [PartDescription(staff.title, programs.get_main_sound(staff.channels)) for staff in staves]
    instrument_maps = {
        staff: dict.fromkeys(programs.list_sounds(staff.channels), instrument)
        if instrument
        else _map_instruments(path, sequence, staff, programs, known_instruments, default_instrument)
        for staff, instrument in zip(staves, resolve_ranges(descriptions), strict=True)
    }
    main_instruments = {
        channel: next(iter(instrument_maps[staff].values())) for staff in staves for channel in staff.channels
    }
    notes = [
        (staff, instrument_maps[staff][programs.get_sound(channel, onset_s)], onset_s, offset_s, midi)
        for staff in staves
        for channel in staff.channels
        for onset_s, offset_s, midi in pair_notes(_merge_controls(sequence, channel, main_instruments), sequence.end_s)
        if offset_s > onset_s
    ]
    parts = _name_parts(dict.fromkeys((staff, instrument) for staff, instrument, *_ in notes))
    return [
        KnownNote(onset_s, offset_s, midi, instrument, parts[staff, instrument])
        for staff, instrument, onset_s, offset_s, midi in notes
    ]


class _ProgramMap:
    """The sound (instrument or section) that General MIDI programs select on each channel, over time."""

    def __init__(self, sequence: MidiSequence) -> None:
        by_channel = {
            channel: [event for event in events if event.kind == Kind.PROGRAM_CHANGE]
            for channel, events in sequence.channels.items()
        }
        shared: dict[tuple[int, int], list[Event]] = defaultdict(list)
        for channel, events in by_channel.items():
            shared[channel[1:]] += events
        self._changes = {channel: events or sorted(shared[channel[1:]]) for channel, events in by_channel.items()}
        self._note_counts = {
            channel: Counter(self.get_sound(channel, event.time_s) for event in events if event.kind == Kind.NOTE_ON)
            for channel, events in sequence.channels.items()
        }

    def get_sound(self, channel: TrackChannel, time_s: float) -> str | None:
        """Return the sound at `time_s`. The first program change also applies to the notes before it."""
        if not (changes := self._changes[channel]):
            return None
        index = max(bisect_right(changes, time_s, key=lambda event: event.time_s) - 1, 0)
        return get_program_sounds().get(changes[index].number)

    def list_sounds(self, channels: Iterable[TrackChannel]) -> list[str | None]:
        """Return the sounds of the notes on `channels`, the most frequent first."""
        note_counts = sum((self._note_counts[channel] for channel in channels), Counter())
        return [sound for sound, _ in note_counts.most_common()]

    def get_main_sound(self, channels: Iterable[TrackChannel]) -> str | None:
        """Return the most frequent solo instrument on `channels`, else the most frequent section."""
        return min(filter(None, self.list_sounds(channels)), key=SECTION_FAMILIES.__contains__, default=None)


def _split_staves(sequence: MidiSequence, programs: _ProgramMap) -> list[_Staff]:
    """Notation programs give a track extra channels for pizzicato or mutes, so a channel need not be a player."""
    tracks = defaultdict(list)
    for channel in sequence.channels:
        if programs.list_sounds([channel]):
            tracks[channel.track].append(channel)
    staves = []
    for track, channels in tracks.items():
        solo_sounds = {programs.list_sounds([channel])[0] for channel in channels}.difference(SECTION_FAMILIES, [None])
        if len(channels) > 1 and (len(solo_sounds) > 1 or sequence.single_track):
            title = "" if any(programs.list_sounds(channels)) else sequence.titles[track]
            staves += [_Staff((key,), title, f"track {track + 1}, channel {key.channel + 1}") for key in channels]
        else:
            staves.append(_Staff(tuple(channels), sequence.titles[track], f"track {track + 1}"))
    return staves


def _map_instruments(
    path: Path,
    sequence: MidiSequence,
    staff: _Staff,
    programs: _ProgramMap,
    known_instruments: Collection[str],
    default_instrument: str | None,
) -> dict[str | None, str]:
    """Map each sound of a staff to the instrument of its notes, the most frequent first."""
    sounds = programs.list_sounds(staff.channels)
    solo = PartDescription(staff.title, programs.get_main_sound(staff.channels)).solo_instrument
    words = set(split_words(staff.title))
    instrument = find_title_instrument(staff.title, solo, known_instruments, is_file_title=sequence.single_track)
    stated = sequence.instrument_names[staff.channels[0].track]  # other programs store a synthesizer's patch here
    if not instrument and (stated in instruments.load_table() or instruments.NEW_PREFIX_PATTERN.match(stated)):
        instrument = match_instrument_name(stated)
    if instrument:
        return dict.fromkeys(sounds, instrument)
    section = next((name for name in (*sounds, *sorted(words)) if name in SECTION_FAMILIES), None)
    if default_instrument and solo in (None, "piano") and not section:
        return dict.fromkeys(sounds, default_instrument)
    if main := solo or section:
        return {sound: sound if sound and sound not in SECTION_FAMILIES else main for sound in sounds}
    title = f" ({staff.title!r})" if staff.title else ""
    raise InputError(
        f"{path}: {staff.location} is no known instrument{title}; name the track after its instrument, "
        "with new: before one that mirkdd does not list"
    )


def _merge_controls(
    sequence: MidiSequence, channel: TrackChannel, main_instruments: dict[TrackChannel, str]
) -> list[Event]:
    """Return a channel's events, with the control changes of other tracks on the same port and channel.

    Those are taken from a track without notes and from the other hand of a keyboard, but not from another player.
    """
    instrument = main_instruments[channel]
    sharing_instruments = (None, instrument) if _has_two_staves(instrument) else (None,)
    controls = (
        event
        for other, events in sequence.channels.items()
        if other != channel and other[1:] == channel[1:] and main_instruments.get(other) in sharing_instruments
        for event in events
        if event.kind == Kind.CONTROL_CHANGE
    )
    return sorted([*sequence.channels[channel], *controls])


def _has_two_staves(instrument: str) -> bool:
    return instruments.get_instrument(instrument).max_notes >= _MIN_TWO_STAFF_POLYPHONY


def _name_parts(staves: Iterable[tuple[_Staff, str]]) -> dict[tuple[_Staff, str], str | None]:
    """Return the part name of each (staff, instrument). Only the hands of a keyboard or harp share one."""
    players: dict[str, dict[object, list[_Staff]]] = defaultdict(lambda: defaultdict(list))
    for staff, instrument in staves:
        qualifiers = find_qualifiers(staff.title, instrument) - _STAFF_WORDS
        player = (parse_player_numbers(staff.title, instrument), qualifiers)
        players[instrument][player if _has_two_staves(instrument) else staff].append(staff)
    parts: dict[tuple[_Staff, str], str | None] = {}
    for instrument, groups in players.items():
        titles = [_intersect_titles(group) for group in groups.values()]
        title_counts = Counter(get_part_key(title, instrument) for title in titles)
        for title, group in zip(titles, groups.values(), strict=True):
            if len(groups) > 1 and not (title and title_counts[get_part_key(title, instrument)] == 1):
                title = f"{title} ({group[0].location})" if title else group[0].location
            parts |= {(staff, instrument): title or None for staff in group}
    return parts


def _intersect_titles(staves: list[_Staff]) -> str:
    """Return the words common to all titles: ``Piano`` for ``Piano RH`` and ``Piano LH``."""
    titles = [instruments.NEW_PREFIX_PATTERN.sub("", staff.title).split() for staff in staves]
    return " ".join(word for word in titles[0] if all(word in title for title in titles))
