"""Excerpts of real, mixed and rendered music with their lead lines, on which the lead network is trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
lazy import tinysoundfont

from mirkdd import audio
from mirkdd.engine import FRAME_RATE, RATE, Passages, propose_notes
from mirkdd.synthesis import rooms
from training.melody.lines import extract_top_line, read_first_voice, read_lead_line
from training.simulation.singer import render_song

DURATION_S = 16
KINDS = ("song", "piano", "ensemble", "singer", "song", "fugue", "violin", "song", "singer", "solo", "wind", "choir")
"""The kinds of excerpts, which are drawn in turn."""

_LENGTH = DURATION_S * RATE
_SONG_SHIFTS = (0, 0, 0, 0, -1, 1, -2, 2, 3, 4, 5, 7, 9, 12)
_MAX_PIANO_PROGRAM = 7


@dataclass(frozen=True)
class Sources:
    """The paths of the training data."""

    corpus: Path
    recordings: Path
    """Has the directories ``chorale``, ``vienna`` and ``winterreise`` of matchmaker-benchmark-data."""
    soundfont: Path


@dataclass(frozen=True)
class Excerpt:
    """`DURATION_S` of mono audio at the engine's rate, its lead line, and the name of the lead's source file."""

    samples: np.ndarray
    line: np.ndarray
    name: str


def draw_excerpt(rng: np.random.Generator, sources: Sources, kind: str) -> Excerpt:
    """Return a random excerpt of one of the `KINDS`, in a random room and through a random equalizer."""
    training = sources.corpus / "training"
    if kind == "song":
        path = _choose_path(rng, training / "aligned", "*HU33.csv")
        audio_path = sources.recordings / f"winterreise/audio/{path.stem}.mp3"
        excerpt = _cut_excerpt(rng, _load_samples(audio_path), read_lead_line(path), path.stem, _SONG_SHIFTS)
    elif kind == "piano":
        path = _choose_path(rng, sources.recordings / "vienna/audio", "*.mp3")
        samples = _load_samples(path)
        first_onset_s = float(np.argmax(np.abs(samples) > 0.03 * np.abs(samples).max())) / RATE
        line = read_first_voice(sources.recordings / f"vienna/match/{path.stem}.match", first_onset_s)
        excerpt = _cut_excerpt(rng, samples, line, path.stem, range(-4, 7))
    elif kind == "fugue":
        excerpt = _draw_fugue(rng, training)
    elif kind in ("ensemble", "solo"):
        excerpt = _render_score(rng, sources, is_ensemble=kind == "ensemble")
    else:
        excerpt, piano = _draw_soloist(rng, sources, kind), _draw_fugue(rng, training).samples
        gain = 10 ** (rng.uniform(-6, 4) / 20) * (excerpt.samples.std() + 1e-6) / piano.std()
        excerpt = replace(excerpt, samples=excerpt.samples + gain * piano)
    samples = rooms.apply_room(rng, excerpt.samples, 200, rooms.Room.from_random_decay(rng, rng.uniform(-22, 3)))
    return replace(excerpt, samples=(samples * 0.05 / (samples.std() + 1e-9)).astype(np.float32))


def _choose_path(rng: np.random.Generator, directory: Path, pattern: str) -> Path:
    paths = sorted(directory.glob(pattern))
    return paths[rng.integers(len(paths))]


@lru_cache(100)
def _load_samples(path: Path) -> np.ndarray:
    recording = audio.load(path)
    return audio.resample(recording.read_mono(), recording.rate, RATE)


def _cut_excerpt(
    rng: np.random.Generator, samples: np.ndarray, line: np.ndarray, name: str, shifts: Sequence[int]
) -> Excerpt:
    """Cut at a random time, and resample by one of `shifts`, in semitones."""
    shift = rng.choice(shifts)
    speed = 2 ** (shift / 12)
    start = rng.integers(max(len(samples) - int(_LENGTH * speed), 1))
    samples = audio.resample(samples[start : start + int(_LENGTH * speed)], RATE * speed, RATE)[:_LENGTH]
    line = np.column_stack([(line[:, :2] - start / RATE) / speed, line[:, 2] + shift])
    return Excerpt(np.pad(samples, (0, _LENGTH - len(samples))), line, name)


def _draw_fugue(rng: np.random.Generator, training: Path) -> Excerpt:
    path = _choose_path(rng, training / "performances/piano", "*.flac")
    return _cut_excerpt(rng, _load_samples(path), read_lead_line(path.with_suffix(".csv")), path.stem, range(-5, 3))


def _draw_soloist(rng: np.random.Generator, sources: Sources, kind: str) -> Excerpt:
    """Return an unaccompanied part. The violinists' and the choir singers' notes are model-labelled by the engine."""
    if kind == "singer":
        take = render_song(rng, rng.uniform(47, 70), 2 * _LENGTH)
        line = np.array([(note.onset_s, note.offset_s, note.midi) for note in take.notes])
        return _cut_excerpt(rng, take.samples, line, kind, range(7))
    if kind == "wind":
        path = _choose_path(rng, sources.recordings / "chorale/audio", "*_0[13]_*")
        line = read_lead_line(sources.corpus / f"training/aligned/{path.stem}.csv")
        return _cut_excerpt(rng, _load_samples(path), line, path.stem, range(7))
    path = _choose_path(
        rng, sources.corpus / "training/performances", "violin/*bwv*" if kind == "violin" else "voice/*"
    )
    excerpt = _cut_excerpt(rng, _load_samples(path), np.zeros((0, 3)), path.stem, range(-3, 4))
    tracks = propose_notes(Passages(audio.Recording.from_array(excerpt.samples, RATE)))
    notes = np.column_stack([tracks.start / FRAME_RATE, tracks.stop / FRAME_RATE, tracks.midi])
    return replace(
        excerpt, line=extract_top_line(notes[tracks.average_by_note(tracks.activation) > 0.5] if tracks else notes)
    )


@cache
def _load_scores(corpus: Path, is_ensemble: bool) -> list[pd.DataFrame]:
    columns = ["recording", "onset_ms", "duration_ms", "midi", "program"]
    scores = pd.read_parquet(corpus / "training/performed-scores.parquet", columns=columns).groupby("recording")
    return [notes for _, notes in scores if (notes["program"] > _MAX_PIANO_PROGRAM).any() == is_ensemble]


def _render_score(rng: np.random.Generator, sources: Sources, *, is_ensemble: bool) -> Excerpt:
    """Render a stretch of a performed score, with the lead up to 20 velocity steps louder than the other notes."""
    scores = _load_scores(sources.corpus, is_ensemble)
    score = scores[rng.integers(len(scores))]
    onset_s = score["onset_ms"].to_numpy() / 1000
    onset_s -= rng.choice(onset_s[onset_s < onset_s.max() - DURATION_S])
    is_inside = (onset_s >= 0) & (onset_s < DURATION_S)
    notes = np.column_stack([onset_s, onset_s + score["duration_ms"] / 1000, score["midi"]])[is_inside]
    program = score["program"].to_numpy()[is_inside]
    line = extract_top_line(notes[program > _MAX_PIANO_PROGRAM] if program.max() > _MAX_PIANO_PROGRAM else notes)
    is_lead = (notes[:, None, ::2] == line[:, ::2]).all(axis=2).any(axis=1)
    velocity = (rng.normal(65, 8, len(notes)) + is_lead * rng.uniform(0, 20)).clip(20, 127)

    synth = tinysoundfont.Synth(samplerate=RATE, gain=-12)
    font = synth.sfload(str(sources.soundfont))
    programs, channel = np.unique(program, return_inverse=True)
    for index, number in enumerate(programs.tolist()):
        synth.program_select(index, font, 0, number)
    samples, position = np.zeros(_LENGTH, np.float32), 0
    # Offsets come first, so that a note's end does not release its repetition.
    times = np.minimum(notes[:, 1::-1].T.ravel() * RATE, _LENGTH).astype(int)
    for message in times.argsort(kind="stable"):
        if (stop := int(times[message])) > position:
            samples[position:stop], position = np.frombuffer(synth.generate(stop - position), np.float32)[::2], stop
        is_onset, note = divmod(message, len(notes))
        if is_onset:
            synth.noteon(int(channel[note]), int(notes[note, 2]), int(velocity[note]))
        else:
            synth.noteoff(int(channel[note]), int(notes[note, 2]))
    return Excerpt(samples, line, f"score{score['recording'].iloc[0]}")
