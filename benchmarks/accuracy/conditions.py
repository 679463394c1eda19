"""Accuracy on the real ensembles with reverberation, noise, lossy coding, detuning, panning and interference."""

import io
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import numpy as np
from scipy.signal import fftconvolve

import mirkdd
from benchmarks.accuracy.pieces import (
    Piece,
    Scores,
    format_group_means,
    load_ensemble_pieces,
    print_table,
    separate_and_score,
)
from benchmarks.reverberation import generate_reverb_tail
from mirkdd import audio
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.evaluation.metrics import compute_note_scores
from training.sources.notes import render_disturbances

_SOUNDFONT_DIRECTORY = Path("/usr/share/sounds/sf2")


def _add_reverberation(samples: np.ndarray, rate: int, seed: int) -> np.ndarray:
    """Convolve `samples` with a synthetic hall: a reverberation time of 1.5 s, direct-to-reverberant ratio 0 dB."""
    response = generate_reverb_tail(np.random.default_rng(seed), 1.5, rate)
    response[0] = 1
    return fftconvolve(samples, response)[: len(samples)]


def _score_with_reverberation(piece: Piece, mode: str) -> Scores:
    parts = [_add_reverberation(part, piece.rate, seed) for seed, part in enumerate(piece.parts)]
    return separate_and_score(replace(piece, parts=parts), mode)


def _score_with_noise(piece: Piece, mode: str) -> Scores:
    noise = np.random.default_rng(0).standard_normal(len(piece.mixture), np.float32) * piece.mixture.std() / 10
    return separate_and_score(piece, mode, mixture=piece.mixture + noise)


def _score_as_mp3(piece: Piece, mode: str) -> Scores:
    gain, file = 0.9 / np.abs(piece.mixture).max(), io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        stream = container.add_stream("libmp3lame", piece.rate, layout="mono", bit_rate=96_000)
        frame = av.AudioFrame.from_ndarray(piece.mixture[None] * gain, format="fltp", layout="mono")
        frame.sample_rate, frame.pts = piece.rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "piece.mp3").write_bytes(file.getvalue())
        # At 16 kHz the encoder's header understates its delay, so the decoded audio has leading padding.
        decoded = audio.load(Path(directory, "piece.mp3")).read_mono()[-len(piece.mixture) :]
    return separate_and_score(piece, mode, mixture=decoded / gain)


def _score_retuned(piece: Piece, mode: str, *, a_hz: float, provide_tuning: bool = False) -> Scores:
    stretch_factor = 440 / a_hz
    parts = [audio.resample(part, piece.rate, piece.rate * stretch_factor) for part in piece.parts]
    notes = [
        replace(note, onset_s=note.onset_s * stretch_factor, offset_s=note.offset_s * stretch_factor)
        for note in piece.notes
    ]
    return separate_and_score(
        replace(piece, parts=parts, notes=notes), mode, tuning_hz=a_hz if provide_tuning else None
    )


def measure_conditions(corpus: Path) -> None:
    pieces = load_ensemble_pieces(corpus)
    cases: dict[str, Callable[[Piece, str], Scores]] = {
        "As recorded": separate_and_score,
        "Concert hall": _score_with_reverberation,
        "White noise at 20 dB": _score_with_noise,
        "MP3 at 96 kbit/s": _score_as_mp3,
        "A = 446 Hz": partial(_score_retuned, a_hz=446),
        "A = 415 Hz, with `--tuning 415`": partial(_score_retuned, a_hz=415, provide_tuning=True),
        "A = 415 Hz, without `--tuning`": partial(_score_retuned, a_hz=415),
    }

    def format_cells(case: Callable[[Piece, str], Scores]) -> dict[str, str]:
        rows_by_mode = {
            mode: format_group_means(pieces, (case(piece, mode) for piece in pieces)) for mode in ("named", "blind")
        }
        return {f"{mode} {name}": cell for mode, row in rows_by_mode.items() for name, cell in row.items()}

    columns = ("named inst_frame_f", "named si_sdr", "blind inst_frame_f", "blind si_sdr_any")
    print_table(columns, ((label, format_cells(case)) for label, case in cases.items()))


def _pan_players(piece: Piece, *, spaced: bool, hall: bool) -> Piece:
    """Pan the players evenly from left to right. `spaced` adds an inter-channel delay of up to 0.5 ms."""
    parts = []
    for i, (part, pan_angle) in enumerate(zip(piece.parts, np.linspace(-0.5, 0.5, len(piece.parts)), strict=True)):
        channels = [part, np.roll(part, -round(pan_angle * spaced * piece.rate / 1000))]
        channels = [channels[0] * np.cos(np.pi / 4 + pan_angle), channels[1] * np.sin(np.pi / 4 + pan_angle)]
        if hall:
            channels = [
                channel + 0.7 * (_add_reverberation(part, piece.rate, 2 * i + j) - part)
                for j, channel in enumerate(channels)
            ]
        parts.append(np.stack(channels, axis=1).astype(np.float32))
    return replace(piece, parts=parts)


def measure_stereo(corpus: Path) -> None:
    pieces = load_ensemble_pieces(corpus)
    stereo_setups = {
        "Mono": pieces,
        "Panned": [_pan_players(piece, spaced=False, hall=False) for piece in pieces],
        "Spaced microphones": [_pan_players(piece, spaced=True, hall=False) for piece in pieces],
        "Spaced microphones in the hall": [_pan_players(piece, spaced=True, hall=True) for piece in pieces],
    }
    rows = (
        (label, format_group_means(stereo_pieces, (separate_and_score(piece, "named") for piece in stereo_pieces)))
        for label, stereo_pieces in stereo_setups.items()
    )
    print_table(("inst_frame_f", "si_sdr"), rows)


def _score_late_entry(piece: Piece, late_instrument: str) -> Scores:
    """Mute `late_instrument` until the last quarter of `piece`, and score its notes after blind separation."""
    entry_sample = len(piece.mixture) * 3 // 4
    parts = [
        part * (np.arange(len(part)) >= entry_sample * (name == late_instrument))
        for name, part in zip(piece.players, piece.parts, strict=True)
    ]
    notes = [
        note for note in piece.notes if note.instrument == late_instrument and note.onset_s * piece.rate >= entry_sample
    ]
    estimated = mirkdd.separate(np.sum(parts, axis=0), rate=piece.rate, notes_only=True).notes
    late_notes = [note for note in estimated if note.offset_s * piece.rate > entry_sample]
    return {
        "best single player": max(
            compute_note_scores(notes, [note for note in late_notes if note.player == player])["frame_f"]
            for player in {note.player for note in estimated}
        ),
        "correct instrument": compute_note_scores(
            notes, [note for note in late_notes if note.instrument == late_instrument]
        )["frame_f"],
    }


def measure_late_entries(corpus: Path) -> None:
    cases = [
        (piece, name)
        for piece in load_ensemble_pieces(corpus)
        for name in piece.players
        if piece.players.count(name) == 1
    ]
    cells = format_group_means((piece for piece, _ in cases), (_score_late_entry(*case) for case in cases))
    print_table(list(cells), [(f"frame_f of {len(cases)} late entries", cells)])


def _score_interference(piece: Piece, sounds: list[np.ndarray]) -> Scores:
    """Return the fraction of interference that ends up in the residual, during the music and after its end.

    The interference is a random sequence of `sounds`, 6 dB below the music.
    """
    rng, mixture = np.random.default_rng(0), piece.mixture
    normalized_sounds = (sounds[i] / sounds[i].std() for i in rng.integers(len(sounds), size=200))
    interference = audio.resample(np.concatenate(list(normalized_sounds)), RATE, piece.rate)[
        : len(mixture) + 10 * piece.rate
    ]
    interference *= mixture.std() / 2
    residual = mirkdd.separate(np.pad(mixture, (0, 10 * piece.rate)) + interference, rate=piece.rate).stems["residual"]
    spans = {"over the music": slice(len(mixture)), "alone": slice(len(mixture), None)}
    return {
        name: residual[span] @ interference[span] / (interference[span] @ interference[span])
        for name, span in spans.items()
    }


def measure_interference(corpus: Path) -> None:
    pieces = load_ensemble_pieces(corpus)
    sounds_by_kind = render_disturbances(_SOUNDFONT_DIRECTORY, "timgm", seed=1)
    rows = (
        (kind, format_group_means(pieces, (_score_interference(piece, sounds) for piece in pieces)))
        for kind, sounds in sounds_by_kind.items()
    )
    print_table(("over the music", "alone"), rows)
