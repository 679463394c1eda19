"""Generates training scenes: real scores rendered from samples, random pieces, and mixes of real recordings."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd import audio, instruments, synthesis
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.synthesis import rooms, scenes
from mirkdd.synthesis.performer import Performer, PlayedNote
from training.simulation import singer
from training.sources import scores
from training.sources.performances import Performance
from training.sources.scores import Part

SCENE_LENGTH = 3 * 2**16
"""Samples in a scene: 12.3 s."""
KNOWN_INSTRUMENTS = (
    *("bass_clarinet", "bassoon", "cello", "clarinet", "contrabassoon", "cor_anglais", "double_bass", "flute"),
    *("glockenspiel", "guitar", "harp", "harpsichord", "horn", "marimba", "oboe", "piano", "piccolo", "saxophone"),
    *("trombone", "trumpet", "tuba", "vibraphone", "viola", "violin", "voice", "xylophone"),
)
"""The starter's instruments. Notes of any other instrument are examples of the class ``unknown``."""

KIND_WEIGHTS = {"score": 0.4, "improvised": 0.19, "solo": 0.14, "piano": 0.06, "real": 0.195, "noise": 0.015}
KIND_WEIGHTS |= {"recording": 0.0, "chords": 0.0, "notes": 0.0, "song": 0.0}
"""The default weight of each kind of scene. A ``recording`` is unmixed real audio, labelled only with its line-up."""
_ORIGINAL_LINEUP_PROBABILITY = 0.35  # that a score keeps all its instruments
_FAMILY_WEIGHTS = {"": 0.5, "string": 0.1, "woodwind": 0.14, "brass": 0.16, "voice": 0.1}
"""The weight of each instrument family for an arrangement. The empty name stands for any family."""


def _draw_key(rng: np.random.Generator, weights: dict[str, float]) -> str:
    """Draw a key of `weights` with a probability proportional to its value."""
    values = np.array(list(weights.values()))
    return list(weights)[rng.choice(len(weights), p=values / values.sum())]


def draw_instrument(rng: np.random.Generator, names: Sequence[str], family: str = "", part: Part | None = None) -> str:
    """Draw one of `names`, favouring `family` and those that suit `part`. The unknown ones share a weight of 1.5."""
    unknown_count = sum(name not in KNOWN_INSTRUMENTS for name in names)
    weights = {name: 1.0 if name in KNOWN_INSTRUMENTS else 1.5 / unknown_count for name in names}
    for row in map(instruments.get_instrument, names):
        weights[row.name] *= np.exp(-row.rarity * (row.rarity > 1))  # mildly rare instruments keep their full weight
        weights[row.name] *= (1 + 40 * (row.family == family)) * (1 + (row.name == "voice"))
        if part and row.plays_chords != instruments.get_instrument(part.instrument).plays_chords:
            weights[row.name] *= 0.1 * row.plays_chords
        elif part and row.usual_midi:
            weights[row.name] *= 0.02 + np.exp(-0.5 * ((part.notes[:, 2].mean() - row.usual_midi) / 9) ** 2)
    return _draw_key(rng, weights)


def draw_lineup(rng: np.random.Generator, parts: Sequence[Part], names: Sequence[str]) -> list[tuple[Part, str]]:
    """Draw a subset of `parts` and an instrument for each: the original, or another for an arrangement."""
    if rng.random() < _ORIGINAL_LINEUP_PROBABILITY:
        return [(part, part.instrument) for part in parts]
    family, change_probability = _draw_key(rng, _FAMILY_WEIGHTS), rng.choice([0.3, 1, 1])
    max_parts = min(len(parts), 5)
    order = rng.permutation(len(parts))
    part_count = rng.integers(min(2, max_parts), max_parts + 1) if rng.random() < 0.5 else max_parts
    lineup = []
    for part in (parts[i] for i in order[:part_count]):
        keeps_instrument = rng.random() > change_probability or (part.instrument == "piano" and rng.random() < 0.6)
        lineup.append((part, part.instrument if keeps_instrument else draw_instrument(rng, names, family, part)))
    return lineup


def _draw_performer_recordings(rng: np.random.Generator, performances: Sequence[Performance]) -> list[Performance]:
    """Draw the performances of one player or ensemble, favouring longer totals and rarer line-ups."""
    groups = defaultdict(list)
    for performance in performances:
        groups[f"{performance.performer} {performance.players}"].append(performance)
    performer_counts = Counter(group[0].players for group in groups.values())
    weights = {
        key: (min(sum(p.length_s for p in group), 240) / performer_counts[group[0].players]) ** 0.5
        for key, group in groups.items()
    }
    return groups[_draw_key(rng, weights)]


@dataclass(frozen=True)
class SceneGenerator:
    """Generates scenes from the sources of one split, training or validation."""

    sample_sets: Sequence[Sequence[synthesis.Sample]]
    """The samples of each recorded instrument."""
    performances: Sequence[Performance]
    """Solo recordings whose notes are known."""
    recordings: Sequence[Performance]
    """All real recordings, including ensembles."""
    scores: Sequence[Sequence[Part]]
    decays: np.ndarray
    disturbances: Sequence[np.ndarray]

    @cached_property
    def _sets_by_instrument(self) -> dict[str, list[Sequence[synthesis.Sample]]]:
        by_instrument = defaultdict(list)
        for samples in self.sample_sets:
            by_instrument[samples[0].instrument].append(samples)
        return dict(by_instrument)

    @cached_property
    def _samples(self) -> tuple[synthesis.Sample, ...]:
        return tuple(sample for samples in self.sample_sets for sample in samples)

    @cached_property
    def _score_probabilities(self) -> np.ndarray:
        return scores.compute_score_probabilities(self.scores)

    def _draw_performer(
        self, rng: np.random.Generator, name: str, tuning: float, part: Part | None = None
    ) -> Performer:
        """Draw a performer of the instrument `name`, favouring larger sample sets and those that cover `part`."""
        sample_sets = self._sets_by_instrument[name]
        weights = np.array([min(len(samples), 150) ** 0.5 for samples in sample_sets])
        if not instruments.get_instrument(name).plays_chords:  # favour sustained samples over pizzicato
            weights *= [0.25 + np.mean([sample.is_sustained for sample in samples]) for samples in sample_sets]
        if part and part.instrument == name:
            pitches = [[sample.midi for sample in samples] for samples in sample_sets]
            lowest_midi, highest_midi = np.array([(min(midi) - 3, max(midi) + 3) for midi in pitches]).T
            coverage = ((part.notes[:, 2:] > lowest_midi) & (part.notes[:, 2:] < highest_midi)).mean(axis=0)
            weights *= 0.02 + coverage**4
        return Performer(rng, sample_sets[rng.choice(len(weights), p=weights / weights.sum())], tuning)

    def _render_score(self, rng: np.random.Generator, kind: str, length: int) -> list[scenes.Take]:
        """Render an excerpt of an ensemble score, of one part, or of a piano piece, depending on `kind`."""
        weights = self._score_probabilities * ([len(score) > 1 for score in self.scores] if kind == "score" else 1)
        weights = weights * ([score[0].instrument == "piano" for score in self.scores] if kind == "piano" else 1)
        score, names = self.scores[rng.choice(len(weights), p=weights / weights.sum())], list(self._sets_by_instrument)
        if kind == "score":
            lineup = draw_lineup(rng, score, names)
        else:
            name = "piano" if kind == "piano" else draw_instrument(rng, names)
            plays_chords = instruments.get_instrument(name).plays_chords
            suitable = [
                part for part in score if instruments.get_instrument(part.instrument).plays_chords == plays_chords
            ]
            if not suitable:
                return self._render_score(rng, kind, length)
            lineup = [(suitable[rng.integers(len(suitable))], name)]
        is_slow = any(name == "voice" or instruments.get_instrument(name).family == "brass" for _, name in lineup)
        time_stretch = rng.uniform(1.3, 2.8) if is_slow or rng.random() < 0.2 else rng.uniform(0.9, 1.4)
        parts = scores.draw_excerpt(rng, [part for part, _ in lineup], length / RATE, time_stretch)
        tuning, takes = rng.normal(0, 0.06), []
        for part, (_, name) in zip(parts, lineup, strict=True):
            if len(part.notes):
                performer = self._draw_performer(rng, name, tuning, part)
                # A solo has a wider, and mostly higher, range than an ensemble part.
                transposition = rng.normal(6, 6) * (
                    kind == "solo" and not instruments.get_instrument(name).plays_chords
                )
                arranged = scores.arrange_part(
                    rng, part, name, performer.lowest_midi, performer.highest_midi, transposition
                )
                takes.append(scenes.render_take(performer, arranged.split_lines(), length))
        return takes

    def _render_random_piece(self, rng: np.random.Generator, player_count: int, length: int) -> list[scenes.Take]:
        family, tuning = _draw_key(rng, _FAMILY_WEIGHTS), rng.normal(0, 0.06)
        names = [draw_instrument(rng, list(self._sets_by_instrument), family) for _ in range(player_count)]
        return scenes.render_random_piece(rng, [self._draw_performer(rng, name, tuning) for name in names], length)

    def _draw_real_takes(self, rng: np.random.Generator, length: int) -> list[scenes.Take]:
        """Return excerpts of real solos, sometimes with a simulated player."""
        names = sorted({performance.players[0] for performance in self.performances})
        chosen = [draw_instrument(rng, names) for _ in range(rng.choice([1, 1, 2, 3]))]
        chosen[0] = "piano" if "piano" in names and rng.random() < 0.45 else chosen[0]
        takes = self._render_random_piece(rng, int(rng.integers(2)), length)
        for name in chosen:
            solos = _draw_performer_recordings(rng, [solo for solo in self.performances if solo.players == (name,)])
            takes.append(Performance.draw_take(rng, solos, length))
        return takes

    def _render_isolated_notes(self, rng: np.random.Generator, length: int) -> list[scenes.Take]:
        """Return consecutive single samples, unmodified except for a slight transposition."""
        takes: list[scenes.Take] = []
        start = RATE // 10
        while start < length - RATE and len(takes) < 8:
            sample_sets = self._sets_by_instrument[draw_instrument(rng, list(self._sets_by_instrument))]
            weights = np.array([min(len(samples), 150) ** 0.5 for samples in sample_sets])
            samples = sample_sets[rng.choice(len(weights), p=weights / weights.sum())]
            sample, take = samples[int(rng.integers(len(samples)))], np.zeros(length, np.float32)
            midi = round(sample.midi + rng.normal(0, 0.8))
            speed = 2 ** ((midi + rng.normal(0, 0.08) - sample.midi) / 12)
            sound = audio.resample(sample.samples, RATE * speed, RATE)[: length - start]
            take[start : start + len(sound)] = sound * np.minimum(np.arange(len(sound), 0, -1) / 800, 1)
            span_s = start / RATE, (start + len(sound)) / RATE
            takes.append(scenes.Take(sample.instrument, take, [PlayedNote(*span_s, midi, sample.instrument, 0, 0)]))
            start += len(sound) + RATE // 5
        return takes

    def _draw_recording(self, rng: np.random.Generator, length: int) -> synthesis.Scene:
        """Return an excerpt of a real recording, through an equaliser and, often, an additional room."""
        recordings = _draw_performer_recordings(rng, self.recordings)
        lengths_s = np.array([recording.length_s for recording in recordings])
        recording = recordings[rng.choice(len(recordings), p=lengths_s / lengths_s.sum())]
        samples = recording.draw_excerpt(rng, length)[0]
        wet_db = rng.uniform(-25, 10) if recording.is_close or rng.random() < 0.35 else -30
        room = rooms.Room.from_random_decay(rng, wet_db, self.decays)
        samples = rooms.apply_room(rng, np.pad(samples, (0, length - len(samples))), 400, room)
        samples += rooms.generate_background(rng, length) * samples.std() / 2
        return synthesis.Scene(samples, samples[None], (), recording.players)

    def generate_scene(
        self, seed: int, length: int = SCENE_LENGTH, kind_weights: Mapping[str, float] = KIND_WEIGHTS
    ) -> tuple[synthesis.Scene, str]:
        """Return the scene of `seed`, `length` samples long, and its kind, which is drawn with `kind_weights`."""
        rng = np.random.default_rng(seed)
        kind = _draw_key(rng, {**kind_weights, **({} if self.performances else {"real": 0, "recording": 0})})
        if kind == "recording":
            return self._draw_recording(rng, length), kind
        if kind == "notes":
            room = rooms.Room.from_random_decay(rng, rng.triangular(-35, -25, 8), self.decays)
            return scenes.mix_takes(rng, self._render_isolated_notes(rng, length), length, room), kind
        if kind == "chords":
            return synthesis.make_chords(self._samples, seed), kind
        if kind == "real":
            takes = self._draw_real_takes(rng, length)
        elif kind == "song":
            accompaniment = self._render_random_piece(rng, rng.choice([0, 0, 0, 1, 2]), length)
            takes = [singer.render_song(rng, rng.uniform(46, 75), length), *accompaniment]
        elif kind in ("improvised", "noise"):
            player_count = rng.choice([1, 2, 3, 4, 5], p=(0.25, 0.13, 0.17, 0.35, 0.1))
            takes = self._render_random_piece(rng, 0 if kind == "noise" else player_count, length)
        else:
            takes = self._render_score(rng, kind, length)
        return scenes.mix_takes(rng, takes, length, scenes.draw_room(rng, self.decays), self.disturbances), kind
