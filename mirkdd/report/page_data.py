"""Serialisation of a report to the JSON data that the page's scripts read."""

import hashlib
import json
from typing import Any
from urllib.parse import quote

import numpy as np

from mirkdd import instruments
from mirkdd.errors import InputError
from mirkdd.notes import Note, Player
from mirkdd.pitch import midi_to_note_name
from mirkdd.report.model import Position, Report, Stem
from mirkdd.report.preview_audio import CHUNK_S, PREVIEW_DIRECTORY, get_preview_rate

COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8ab1f", "#777777")
"""Okabe and Ito's colour-blind-safe palette, with the yellow darkened for contrast on white."""

_MAX_PROBABILITY_COUNT = 5
_DEFAULT_LEVEL_DB = -25


def build_page_data(report: Report) -> dict[str, Any]:
    """Return the JSON-serialisable data to embed in ``report.html``. It contains no file system path."""
    transcription = {
        "title": report.title,
        "start": report.start_s,
        "end": report.start_s + report.duration_s,
        "notes": [_serialize_note(*pair) for pair in zip(report.notes, report.note_positions, strict=True)],
        "lineup": [_serialize_player(player, report) for player in report.lineup],
    }
    recording_track: dict[str, Any] = {"url": None, "players": [], "energyFraction": None}
    preview_rate = get_preview_rate(report.sample_rate)
    levels_db = [note.level_db for note in report.notes] or [_DEFAULT_LEVEL_DB]
    return transcription | {
        # The storage key of unsaved corrections, so that they are never applied to a different transcription.
        "fingerprint": hashlib.sha256(json.dumps(transcription).encode()).hexdigest()[:16],
        "recordingHash": report.recording_sha256,
        "positionColumns": report.position_columns,
        "tuningHz": report.tuning_hz,
        "unexplainedFraction": report.unexplained_fraction,
        "beats": [(round(beat.time_s, 3), int(beat.bar), float(beat.beat)) for beat in report.beats],
        "stems": [_serialize_stem(stem) for stem in report.stems] or [recording_track],
        "preview": {
            "directory": PREVIEW_DIRECTORY,
            "sampleRate": preview_rate,
            "chunkFrames": CHUNK_S * preview_rate,
        },
        "referenceDb": float(np.percentile(levels_db, 90)),
        "pitchNames": [midi_to_note_name(midi) for midi in range(128)],
        "colours": COLORS,
        "usesStore": report.store_path is not None,
        "storeIndexFile": report.store_index_file,
        "arguments": list(report.arguments),
        "selectionOption": report.selection_option,
        "speed": report.speed,
        "downDb": report.down_db,
        **_build_name_rules(report),
    }


def _build_name_rules(report: Report) -> dict[str, Any]:
    """Return the tables with which the page offers and validates the instrument names that ``--notes`` accepts."""
    table = instruments.load_table()
    aliases = {alias.replace("_", ""): name for alias, name in instruments.load_aliases().items()}
    reserved_names = [name for name in (instruments.RESIDUAL, instruments.UNKNOWN) if _is_reserved(name)]
    pitched_names = [name for name, row in table.items() if row.pitched]
    return {
        "instruments": sorted({*report.trained_instruments, *pitched_names} - {*reserved_names}),
        "builtInInstruments": list(table),
        "aliases": {f"{alias}s": name for alias, name in aliases.items() if len(alias) > 2} | aliases,
        "reservedNames": reserved_names,
        "maxNameLength": instruments.MAX_NAME_LENGTH,
    }


def _is_reserved(name: str) -> bool:
    try:
        instruments.canonicalize_name(name)
    except InputError:
        return True
    return False


def _serialize_note(note: Note, position: Position) -> dict[str, Any]:
    top_probabilities = sorted(note.probabilities.items(), key=lambda item: -item[1])[:_MAX_PROBABILITY_COUNT]
    onset_s = round(note.onset_s, 3)
    return {
        "onset": onset_s,
        "offset": round(max(note.offset_s, onset_s + 0.001), 3),
        "midi": note.midi,
        "player": note.player,
        "position": position,
        "confidence": round(note.confidence, 3),
        "hz": round(note.f0_hz, 1),
        "db": round(note.level_db, 1),
        "round": note.round,
        "probabilities": [(name, round(probability, 3)) for name, probability in top_probabilities],
        "match": None if note.match_id is None else (note.match_id, note.match_instrument, note.match_midi, note.exact),
    }


def _serialize_player(player: Player, report: Report) -> dict[str, Any]:
    return {
        "instrument": player.instrument,
        "confidence": player.confidence,
        "alternative": player.alternative,
        "alternativeConfidence": player.alternative_confidence,
        "part": player.part,
        "hasCustomPartName": player.part in report.custom_part_names,
    }


def _serialize_stem(stem: Stem) -> dict[str, Any]:
    return {
        "url": f"./{quote(stem.file_name)}",
        "players": list(stem.player_indices),
        "energyFraction": stem.energy_fraction,
    }
