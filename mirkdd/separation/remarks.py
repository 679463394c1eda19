"""Warnings and other messages that accompany a separation's summary."""

import math
from collections.abc import Iterator

from mirkdd import audio, engine, instruments
from mirkdd.errors import AudioError
from mirkdd.players import resolve_selection
from mirkdd.separation.job import Job
from mirkdd.text import format_count


def generate_remarks(
    job: Job, recording: audio.Recording, transcription: engine.Transcription, gain: float
) -> Iterator[str]:
    """Yield one line per remark. `gain` is the factor by which all stems were scaled to avoid clipping."""
    yield from job.remarks
    note_count = len(transcription.notes)
    if not note_count:
        try:
            audio.require_sound(recording)
        except AudioError as error:
            yield str(error)
    if job.notes and note_count < len(job.notes):
        yield f"Skipped: {format_count(len(job.notes) - note_count, 'provided note')} outside the separated range."
    provided_instruments = {note.instrument for note in job.notes or ()}
    if new_instruments := provided_instruments.difference(
        instruments.load_table(), job.knowledge.classifier.classes_.tolist()
    ):
        yield f"Treated as new instruments: {', '.join(sorted(new_instruments))}."
    for name in resolve_selection(job.without or (), transcription.lineup):
        players = [player for player in transcription.lineup if name in (player.name, player.instrument)]
        if len(players) > 1:
            advice = f"to select only one, give a name such as {players[-1].name}"
            yield f"{recording.name}: all {len(players)} {name} parts are taken out; {advice}."
        if not any(player.notes for player in players):
            yield f"{recording.name}: no notes were detected for {name}, so nothing is removed for it."
    if gain < 1:
        yield f"{recording.name}: all stems are attenuated by {-20 * math.log10(gain):.1f} dB to avoid FLAC clipping."
