"""Write notes as a Standard MIDI File."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import mido

from mirkdd import instruments
from mirkdd.formats.midi.events import DRUM_CHANNEL
from mirkdd.formats.midi.tempo_map import TICKS_PER_QUARTER, TempoMap
from mirkdd.notes import Note, Player
from mirkdd.players import find_instrument
from mirkdd.rhythm import Rhythm

_CHANNELS = [channel for channel in range(16) if channel != DRUM_CHANNEL]
_MAX_VELOCITY = 105


def write_midi(
    path: Path, notes: Sequence[Note], lineup: Sequence[Player], track_names: Sequence[str], rhythm: Rhythm
) -> None:
    """Write a type 1 file whose first track has the tempo map.

    Velocity follows General MIDI's 40 log10 curve, relative to the loudest note.

    Parameters
    ----------
    notes, lineup
        `Note.player` indexes `lineup`.
    track_names
        For each player, the name of its track. Players with the same name share a track.
    rhythm
        The bars and beats of the tempo map.
    """
    file = mido.MidiFile(ticks_per_beat=TICKS_PER_QUARTER, charset="utf-8")
    tempo_map, conductor, previous_tick = TempoMap.from_rhythm(rhythm), file.add_track(), 0
    for tick, event in tempo_map.events:
        conductor.append(event.copy(time=tick - previous_tick))
        previous_tick = tick
    loudest_db = max((note.level_db for note in notes), default=0.0)
    notes_by_track = defaultdict(list)
    for note in sorted(notes, key=lambda note: note.player):
        notes_by_track[track_names[note.player]].append(note)
    for track_index, (track_name, track_notes) in enumerate(notes_by_track.items()):
        instrument, players = (
            track_notes[0].instrument,
            [player for player, other in zip(lineup, track_names, strict=True) if other == track_name],
        )
        port, channel = track_index // len(_CHANNELS), _CHANNELS[track_index % len(_CHANNELS)]
        track = file.add_track(_choose_track_name(track_name, players))
        track.append(
            mido.MetaMessage(
                "instrument_name", name=instrument if instrument in instruments.load_table() else f"new:{instrument}"
            )
        )
        track.append(mido.MetaMessage("midi_port", port=port))
        if instrument in instruments.load_table():
            track.append(
                mido.Message("program_change", channel=channel, program=instruments.get_instrument(instrument).program)
            )
        previous_tick = 0
        for tick, velocity, midi in _build_note_events(track_notes, loudest_db, tempo_map):
            kind = "note_on" if velocity else "note_off"
            track.append(mido.Message(kind, channel=channel, note=midi, velocity=velocity, time=tick - previous_tick))
            previous_tick = tick
    file.save(path)


def _choose_track_name(default_name: str, players: list[Player]) -> str:
    """Return the part's name for a track of one player, unless it is a number or names another instrument."""
    part = players[0].part if len(players) == 1 else None
    return (
        part
        if part and not part.isdecimal() and find_instrument(part) in (None, players[0].instrument)
        else default_name
    )


def _build_note_events(notes: list[Note], loudest_db: float, tempo_map: TempoMap) -> list[tuple[int, int, int]]:
    """Return sorted (tick, velocity, pitch) events, where velocity 0 ends a note.

    A channel can sound each pitch only once at a time, so an overlapping unison retriggers the note.
    """
    note_ons: list[tuple[int, int, int]] = []
    note_offs: list[tuple[int, int, int]] = []
    notes = sorted(notes, key=lambda note: (note.midi, note.onset_s))
    for note, (start, stop) in zip(
        notes, tempo_map.seconds_to_ticks([(n.onset_s, n.offset_s) for n in notes]), strict=True
    ):
        stop = max(stop, start + 1)
        if note_offs and note_offs[-1][2] == note.midi and note_offs[-1][0] > start:
            stop = max(stop, note_offs.pop()[0])
            if note_ons[-1][0] == start:
                note_ons.pop()
            else:
                note_offs.append((start, 0, note.midi))
        note_ons.append((start, max(round(_MAX_VELOCITY * 10 ** ((note.level_db - loudest_db) / 40)), 1), note.midi))
        note_offs.append((stop, 0, note.midi))
    return sorted(note_ons + note_offs)
