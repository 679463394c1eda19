"""Real recordings with a known line-up. Their notes are model-labelled, or come from an alignment."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mirkdd import audio, instruments, synthesis
from mirkdd.engine.dsp.passages import Passages
from mirkdd.engine.dsp.spectrum import FRAME_RATE, RATE
from mirkdd.engine.multipitch.proposals import propose_notes
from mirkdd.engine.multipitch.tracks import merge_fragments
from mirkdd.pitch import midi_to_hz
from mirkdd.synthesis.performer import PlayedNote
from mirkdd.synthesis.scenes import Take
from training import manifest

_MAX_DURATION_S = 150
_MAX_SNAP_S = 0.08  # the farthest that an aligned onset moves to a detected one


@dataclass(frozen=True)
class Performance:
    """Mono audio at the engine's rate, resampled so that A is 440 Hz."""

    samples: np.ndarray
    players: tuple[str, ...]
    performer: str
    is_close: bool
    """Whether the microphone was close enough for the detected notes to serve as pitch targets."""
    notes: np.ndarray
    """Onset in s, offset in s and MIDI pitch, shape (notes, 3). Empty for an ensemble."""

    long_notes: Sequence[synthesis.Sample] = ()
    """The long notes that sound alone, as samples for a simulated performer."""

    @property
    def length_s(self) -> float:
        return len(self.samples) / RATE

    def draw_excerpt(self, rng: np.random.Generator, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return up to `length` samples from a random offset, transposed by up to two semitones, and their notes."""
        shift = np.clip(round(rng.normal(0, 0.9)), -2, 2)
        speed = 2 ** (shift / 12)
        start = rng.integers(max(len(self.samples) - int(length * speed), 0) + 1)
        segment = self.samples[start:][: int(length * speed)].astype(np.float32)
        samples = audio.resample(segment, RATE * speed, RATE)[:length]
        times_s = np.clip((self.notes[:, :2] - start / RATE) / speed, 0, len(samples) / RATE)
        notes = np.column_stack([times_s, self.notes[:, 2] + shift])[times_s[:, 1] - times_s[:, 0] > 0.02]
        return samples * np.minimum(np.arange(len(samples), 0, -1, dtype=np.float32) / 500, 1), notes

    @staticmethod
    def draw_take(rng: np.random.Generator, solos: Sequence[Performance], length: int) -> Take:
        """Return a take of `length` samples, made of consecutive random excerpts of one player's `solos`."""
        samples, played, start = np.zeros(length, np.float32), [], 0
        while start < length - 2 * RATE:
            solo = solos[int(rng.integers(len(solos)))]
            sound, notes = solo.draw_excerpt(rng, length - start)
            samples[start : start + len(sound)] = sound
            played += [
                PlayedNote(onset_s + start / RATE, offset_s + start / RATE, round(midi), solo.players[0], 0, 0)
                for onset_s, offset_s, midi in notes
            ]
            start += len(sound)
        return Take(solos[0].players[0], samples, played)

    def cut_long_notes(self) -> list[synthesis.Sample]:
        """Return the samples for `long_notes`. An instrument that plays chords has none, since its notes overlap."""
        if instruments.get_instrument(self.players[0]).plays_chords:
            return []
        samples = []
        for onset_s, offset_s, midi in self.notes:
            overlap_s = np.minimum(self.notes[:, 1], offset_s) - np.maximum(self.notes[:, 0], onset_s)
            if offset_s - onset_s > 0.5 and np.count_nonzero(overlap_s > 0.12) == 1:
                sound = self.samples[round(onset_s * RATE) : round((offset_s - 0.06) * RATE)].astype(np.float32)
                samples.append(
                    synthesis.prepare_sample(0, self.players[0], self.performer, midi_to_hz(midi), sound, RATE)
                )
        return samples


def _detect_notes(samples: np.ndarray, instrument: str) -> np.ndarray:
    """Return the notes that the engine detects in a solo, without faint ones, which leak from nearby singers."""
    tracks = propose_notes(Passages(audio.Recording.from_array(samples, RATE)))
    tracks = tracks.take(np.flatnonzero(tracks.average_by_note(tracks.activation) > 0.5)) if len(tracks) else tracks
    if not len(tracks):
        return np.empty((0, 3))
    tracks, _ = merge_fragments(tracks, np.zeros(len(tracks)))
    notes = np.column_stack([(tracks.start - 0.5) / FRAME_RATE, (tracks.stop - 0.5) / FRAME_RATE, tracks.midi]).clip(0)
    level = np.array([samples[int(onset_s * RATE) : int(offset_s * RATE)].std() for onset_s, offset_s, _ in notes])
    return notes[
        (level > 0.1 * np.median(level)) & (tracks.midi >= instruments.get_instrument(instrument).lowest_midi - 1)
    ]


def _read_aligned_notes(path: Path, speed: float, detected: np.ndarray) -> np.ndarray:
    """Return the notes of an automatic alignment, with the more exact onsets of matching `detected` notes."""
    with path.open(newline="", encoding="utf-8") as file:
        notes = np.array(
            [[float(row[name]) for name in ("onset_s", "offset_s", "midi")] for row in csv.DictReader(file)]
        )
    notes[:, :2] /= speed
    distance_s = np.abs(notes[:, :1] - detected[:, 0]) + (notes[:, 2:] != detected[:, 2])
    notes[:, 0] = np.where(distance_s.min(axis=1) < _MAX_SNAP_S, detected[distance_s.argmin(axis=1), 0], notes[:, 0])
    return notes[notes[:, 1] > notes[:, 0] + 0.02]


def load_performance(row: dict[str, str], audio_directory: Path) -> Performance:
    """Load, retune and label the recording of a manifest `row`. A CSV file beside the audio is its alignment."""
    path = manifest.get_audio_path(audio_directory, row)
    recording, start_s = audio.load(path), float(row["start_s"] or 0)
    end_s = min(float(row["end_s"] or np.inf), recording.duration_s, start_s + _MAX_DURATION_S)
    samples = audio.resample(
        recording.read_mono(*(int(s * recording.rate) for s in (start_s, end_s))), recording.rate, RATE
    )
    speed = 2 ** (-Passages(audio.Recording.from_array(samples, RATE)).tuning / 12)
    samples = audio.resample(samples * (0.1 / samples.std()), RATE * speed, RATE)
    players = tuple(row["players"].split())
    performance = Performance(
        samples.astype(np.float16), players, row["performer"], row["close"] == "1", np.empty((0, 3))
    )
    if len(players) > 1:
        return performance
    notes, alignment = _detect_notes(samples, players[0]), path.with_suffix(".csv")
    performance = replace(
        performance, notes=_read_aligned_notes(alignment, speed, notes) if alignment.exists() else notes
    )
    return replace(performance, long_notes=performance.cut_long_notes())
