"""Piano with other players, double stops and pizzicato, synthesised from single notes with exact ground truth."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.accuracy.ensembles import score_basic_pitch
from benchmarks.accuracy.pieces import Piece, format_group_means, print_table, separate_and_score
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.notes import KnownNote
from mirkdd.synthesis import Sample, composition, rooms
from mirkdd.synthesis.performer import Performer
from training.sources.notes import load_samples

_SAMPLE_COUNT = 2**18
_PIECE_COUNT = 8
# For each player, the name of the sample bank and the central MIDI pitch of each voice.
_LINEUPS: dict[str, dict[str, Sequence[int]]] = {
    "Piano alone": {"piano": (45, 57, 64, 72)},
    "Piano and violin": {"piano": (45, 55, 64), "violin": (76,)},
    "Piano, clarinet and cello": {"piano": (57, 64, 76), "clarinet": (69,), "cello": (48,)},
    "Violin in double stops": {"violin": (66, 75)},
    "Flute over pizzicato viola": {"flute": (78,), "pizzicato": (60,)},
}


def _synthesize_piece(lineup: dict[str, Sequence[int]], sample_banks: dict[str, list[Sample]], seed: int) -> Piece:
    rng = np.random.default_rng(seed)
    piece = composition.Piece(rng, _SAMPLE_COUNT / RATE)
    players, parts, notes = [], [], []
    for bank_name, center_pitches in lineup.items():
        performer, part = Performer(rng, sample_banks[bank_name], 0.0), np.zeros(_SAMPLE_COUNT, np.float32)
        for center_pitch in center_pitches:
            performed_notes = performer.play_line(
                piece.compose_line(center_pitch, performer.lowest_midi, performer.highest_midi), part
            )
            notes += [KnownNote(note.onset_s, note.offset_s, note.midi, note.instrument) for note in performed_notes]
        part = rooms.apply_room(rng, part, 1000, rooms.Room.from_random_decay(rng, -10))
        players.append(performer.instrument.name)
        parts.append((0.03 * part / part.std()).astype(np.float32))
    return Piece("played", RATE, players, parts, notes)


def measure_textures(corpus: Path) -> None:
    with (corpus / "notes" / "notes.csv").open(newline="", encoding="utf-8") as file:
        rows = [row | {"source": "notes"} for row in csv.DictReader(file)]
    held_out_samples = load_samples([row for row in rows if row["library"] == "sonatina"], corpus)
    sample_banks = {
        name: [sample for sample in held_out_samples if sample.instrument == name]
        for name in {sample.instrument for sample in held_out_samples}
    }
    sample_banks["pizzicato"] = load_samples(
        [row for row in rows if (row["instrument"], row["technique"]) == ("viola", "pizzicato")], corpus
    )

    def format_cells(lineup: dict[str, Sequence[int]]) -> dict[str, str]:
        pieces = [_synthesize_piece(lineup, sample_banks, seed) for seed in range(_PIECE_COUNT)]
        rows = {
            mode: format_group_means(pieces, (separate_and_score(piece, mode) for piece in pieces))
            for mode in ("named", "blind")
        }
        rows["Basic Pitch"] = format_group_means(pieces, score_basic_pitch(pieces))
        return {f"{label} {name}": cell for label, row in rows.items() for name, cell in row.items()}

    columns = ["blind frame_f", "blind onset_f", "Basic Pitch frame_f", "Basic Pitch onset_f"]
    columns += ["blind inst_frame_f", "named inst_frame_f"]
    print_table(columns, ((label, format_cells(lineup)) for label, lineup in _LINEUPS.items()))
