"""Inputs that several rows share. None of them is in the starter's training data."""

from pathlib import Path

import numpy as np
import pretty_midi
import soundfile

from benchmarks.speed.harness import BenchmarkContext
from mirkdd import audio

RATE = 44_100
QUARTET_S = 30
_CHORALE = "ensembles/bach10-04"


def mix_quartet(context: BenchmarkContext) -> np.ndarray:
    """Return 30 s of a Bach10 chorale at `RATE`, with its four players panned left to right, shape (frames, 2)."""
    paths = sorted((context.corpus / _CHORALE).glob("*.flac"))
    players = np.column_stack([soundfile.read(path, QUARTET_S * RATE)[0] for path in paths])
    return _pan_players(players)


def write_quartet(context: BenchmarkContext) -> Path:
    """Write the result of `mix_quartet` as a temporary 16-bit WAV file."""
    return _write_wav(context, "quartet", mix_quartet(context))


def write_quartet_score(context: BenchmarkContext) -> Path:
    """Write the chorale's score as MIDI, truncated to the excerpt of `mix_quartet`."""
    score = pretty_midi.PrettyMIDI(str(context.corpus / _CHORALE / "score.mid"))
    beats_s = np.loadtxt(context.corpus / _CHORALE / "beats.csv", delimiter=",", skiprows=1, usecols=0)
    end_s = score.get_beats()[beats_s.searchsorted(QUARTET_S)]
    for part in score.instruments:
        part.notes = [note for note in part.notes if note.start < end_s - 1e-3]
    score.write(str(path := context.temp_directory / "quartet.mid"))
    return path


def write_duo(context: BenchmarkContext, minutes: int) -> Path:
    """Write a mix of unrelated pieces at equal levels: solo violin on the left and piano fugues on the right."""
    players = [
        np.resize(_concatenate_pieces(sorted(context.corpus.glob(f"recordings/{name}-*"))), minutes * 60 * RATE)
        for name in ("violin", "fugue")
    ]
    return _write_wav(context, "duo", _pan_players(np.column_stack([player / player.std() for player in players])))


def write_piano(context: BenchmarkContext) -> Path:
    """Write 30 s of a Mozart sonata, in mono."""
    return _write_wav(
        context, "piano", _concatenate_pieces([context.corpus / "recordings" / "piano-mz_545_3_close"])[: 30 * RATE]
    )


def write_recital(context: BenchmarkContext, fugue_count: int) -> tuple[Path, Path]:
    """Write concatenated piano fugues as WAV and their scores as MIDI. Six (with two repeats) last 10 min."""
    pieces = (sorted(context.corpus.glob("recordings/fugue-*")) * 2)[1 : 1 + fugue_count]
    score, piano = pretty_midi.PrettyMIDI(), pretty_midi.Instrument(0, name="Piano")
    for piece in pieces:
        start_s = piano.get_end_time()
        for part in pretty_midi.PrettyMIDI(str(piece / "score.mid")).instruments:
            piano.notes += [
                pretty_midi.Note(note.velocity, note.pitch, start_s + note.start, start_s + note.end)
                for note in part.notes
            ]
    score.instruments.append(piano)
    score.write(str(path := context.temp_directory / "recital.mid"))
    return _write_wav(context, "recital", _concatenate_pieces(pieces)), path


def _concatenate_pieces(pieces: list[Path]) -> np.ndarray:
    recordings = [audio.load(next(piece.glob("mix.*"))) for piece in pieces]
    return np.concatenate([audio.resample(recording.read_mono(), recording.rate, RATE) for recording in recordings])


def _pan_players(players: np.ndarray) -> np.ndarray:
    right_gains = np.linspace(0.25, 0.75, players.shape[1])
    mixture = players @ np.column_stack([1 - right_gains, right_gains])
    return 0.9 * mixture / np.abs(mixture).max()


def _write_wav(context: BenchmarkContext, name: str, samples: np.ndarray) -> Path:
    soundfile.write(path := context.temp_directory / f"{name}.wav", samples, RATE)
    return path
