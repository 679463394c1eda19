"""Notes and players with default values, for tests that need no engine."""

from mirkdd.notes import Note, Player
from mirkdd.pitch import midi_to_hz
from mirkdd.players.lineup import assign_player_names


def make_note(onset_s, offset_s, midi, instrument, level_db=-20.0, player=0):
    f0_hz = midi_to_hz(midi)
    return Note(onset_s, offset_s, midi, instrument, "string", 0.9, f0_hz, level_db, player, 1, {}, 7, "cello", 50)


def make_lineup(*players):
    """Return named players, each from an instrument or from an (instrument, part) pair."""
    pairs = [(player, None) if isinstance(player, str) else player for player in players]
    return assign_player_names(Player(instrument, "string", 1.0, 1, part=part) for instrument, part in pairs)
