"""The working directory of a training run, which caches every intermediate result so that the run can resume."""

import logging
import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from mirkdd import audio, synthesis
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.nn import NETWORK_DIRECTORY, Network, SparseConvNet, load_network, write_network
from training import manifest
from training.optimization import dataset, fitting, initialization
from training.optimization.dataset import Dataset
from training.simulation.scenes import SceneGenerator
from training.sources import notes, soundfonts
from training.sources.performances import Performance, load_performance
from training.sources.rooms import measure_decay
from training.sources.scores import Part, read_scores

log = logging.getLogger(__name__)

VALIDATION_LIBRARIES = ("timgm",)
VALIDATION_PERFORMERS = ("gcompris-", "csd-alto-1", "csd-soprano-3", "musopen-kinderszenen", "european-archive-arriaga")
"""The validation split: these libraries, the performers with these name prefixes, and one room in five."""
_SCENES_PER_SHARD = 50
_MIN_PITCH_COUNT = 6  # distinct pitches that a sample set needs to play pieces


def _is_validation_room(room: str) -> bool:
    return zlib.crc32(room.encode()) % 5 == 0


def _is_benchmark_note(row: dict[str, str]) -> bool:
    return row["library"] in notes.BENCHMARK_LIBRARIES and notes.is_held_out_note(row["path"])


def _count_pitches(samples: Sequence[synthesis.Sample]) -> int:
    return len({round(sample.midi) for sample in samples})


@dataclass(frozen=True)
class Workspace:
    """The directories and options of a run, with cached access to its sources and datasets."""

    directory: Path
    audio_directory: Path
    """Has a subdirectory for each source of the manifest."""
    soundfont_directory: Path | None
    """If None, there are no soundfont notes, drums, applause or speech."""
    seed: int = 0
    scale: float = 1.0
    """A factor on the default numbers of scenes and steps."""
    warm: bool = True
    """Whether a network starts from its current weights."""
    manifest_directory: Path = manifest.MANIFEST_DIRECTORY

    def read_manifest(self, table: str) -> list[dict[str, str]]:
        """Return the rows of one `table` of this run's manifest."""
        return manifest.read_rows(table, self.manifest_directory)

    def _load_or_compute[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        path = self.directory / "cache" / f"{name.replace('/', '+')}.pickle"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".part").write_bytes(pickle.dumps(compute()))
            path.with_suffix(".part").replace(path)
        return pickle.loads(path.read_bytes())

    @cached_property
    def note_rows(self) -> list[dict[str, str]]:
        """The manifest rows of the recorded notes and of the rendered soundfont notes."""
        if not self.soundfont_directory:
            return self.read_manifest("notes")
        render = partial(
            notes.render_soundfont, soundfont_directory=self.soundfont_directory, audio_directory=self.audio_directory
        )
        rendered = (self._load_or_compute(library, partial(render, library)) for library in soundfonts.FONTS)
        return self.read_manifest("notes") + [row for rows in rendered for row in rows]

    @cached_property
    def sample_sets(self) -> list[list[synthesis.Sample]]:
        """The samples of each recorded instrument and technique."""
        groups = notes.group_by_player(self.note_rows).items()
        return [
            self._load_or_compute(f"{name}+{len(rows)}", partial(notes.load_samples, rows, self.audio_directory))
            for name, rows in groups
        ]

    @cached_property
    def performances(self) -> list[Performance]:
        """The real recordings of the manifest, retuned and labelled."""
        rows = {f"{row['source']}+{zlib.crc32(str(row).encode())}": row for row in self.read_manifest("performances")}
        return [
            self._load_or_compute(name, partial(load_performance, row, self.audio_directory))
            for name, row in rows.items()
        ]

    @cached_property
    def scores(self) -> list[list[Part]]:
        """The parts of each of MusicNet's performed scores."""
        return self._load_or_compute("scores", partial(read_scores, self.audio_directory / manifest.SCORES_PATH))

    @cached_property
    def decays(self) -> dict[str, np.ndarray]:
        """The decay of each measured room, by name."""

        def measure_room(row: dict[str, str]) -> np.ndarray:
            response = audio.load(manifest.get_audio_path(self.audio_directory, row))
            return measure_decay(audio.resample(response.read()[:, 0], response.rate, RATE))

        return {
            row["room"]: self._load_or_compute(f"room+{row['room']}", partial(measure_room, row))
            for row in self.read_manifest("rooms")
        }

    def select_performances(self, split: str) -> list[Performance]:
        """Return the performances of `split`, which is ``training`` or ``validation``."""
        return [
            p for p in self.performances if p.performer.startswith(VALIDATION_PERFORMERS) == (split == "validation")
        ]

    def make_generator(self, split: str, *, exact_notes: bool) -> SceneGenerator:
        """Return the scene generator of `split`.

        With `exact_notes`, solos are used only if they were recorded closely enough for their notes to be exact.
        Without it, as for the timbre networks, the notes that the benchmarks test on are excluded.
        """
        is_validation = split == "validation"
        solos = [p for p in self.select_performances(split) if len(p.notes) > 2 and (p.is_close or not exact_notes)]
        cut_samples: dict[tuple, list[synthesis.Sample]] = defaultdict(list)
        for solo in solos:
            cut_samples[solo.performer, solo.players] += solo.long_notes
        sample_sets = [
            [sample for sample, row in zip(samples, rows, strict=True) if exact_notes or not _is_benchmark_note(row)]
            for samples, rows in zip(self.sample_sets, notes.group_by_player(self.note_rows).values(), strict=True)
            if (samples[0].library in VALIDATION_LIBRARIES) == is_validation
        ]
        sample_sets += cut_samples.values()
        sounds = {}
        if self.soundfont_directory:
            sounds = self._load_or_compute("disturbances", partial(notes.render_disturbances, self.soundfont_directory))
        decays = [decay for room, decay in self.decays.items() if _is_validation_room(room) == is_validation]
        return SceneGenerator(
            sample_sets=[samples for samples in sample_sets if _count_pitches(samples) >= _MIN_PITCH_COUNT],
            performances=[solo for solo in solos if not (exact_notes and solo.players == ("voice",))],
            recordings=self.select_performances(split),
            scores=self.scores,
            decays=np.array(decays),
            disturbances=[sound for kind in sounds.values() for sound in kind],
        )

    def scale_count(self, count: int) -> int:
        """Return `count` times `scale`, and at least 2."""
        return max(round(count * self.scale), 2)

    def write_dataset(
        self, stage: str, split: str, scene_count: int, make_rows: Callable[[int], Mapping[str, Dataset]]
    ) -> None:
        """Write the rows of `scene_count` scenes, times `scale`, in shards. Complete shards are skipped.

        `make_rows` maps a scene's seed to its datasets by name. Each stage and split has distinct seeds.
        """
        seeds = zlib.crc32(f"{stage} {split} {self.seed}".encode()) * 10**6 + np.arange(self.scale_count(scene_count))
        for start in range(0, len(seeds), _SCENES_PER_SHARD):
            shard_seeds = seeds[start : start + _SCENES_PER_SHARD].tolist()
            dataset.write_shard(self.directory / stage / split / f"{start:06}", make_rows, shard_seeds)
            log.info("%s, %s: %d of %d scenes", stage, split, start + len(shard_seeds), len(seeds))

    def write_splits(
        self,
        stage: str,
        make_rows: Callable[[SceneGenerator, int], Mapping[str, Dataset]],
        *,
        training_count: int,
        validation_count: int,
    ) -> None:
        """Call `write_dataset` for both splits, passing `make_rows` the split's generator with exact notes."""
        for split, scene_count in {"validation": validation_count, "training": training_count}.items():
            generator = self.make_generator(split, exact_notes=True)
            self.write_dataset(stage, split, scene_count, partial(make_rows, generator))

    def read_dataset(self, stage: str, split: str, name: str, max_shards: int = 0) -> list[Dataset]:
        """Return the shards of the dataset `name` that `write_dataset` wrote: all, or the last `max_shards`."""
        return dataset.read_shards(self.directory / stage / split, name, max_shards)

    def _has_warm_start(self, name: str) -> bool:
        return self.warm and (NETWORK_DIRECTORY / f"{name}.npz").exists()

    def apply_warm_start(self, name: str, network: SparseConvNet) -> SparseConvNet:
        """Return the random `network` with the transferable weights of the current network `name`, if `warm`."""
        return initialization.transfer_weights(network, load_network(name)) if self._has_warm_start(name) else network

    def apply_distillation(self, name: str, network: Network, shards: list[Dataset]) -> list[Dataset]:
        """Return `shards`, relabelled by the current network `name` if `warm` and that is larger than `network`."""
        if self._has_warm_start(name):
            teacher = load_network(name)
            is_larger = initialization.count_parameters(teacher) > initialization.count_parameters(network)
            if teacher.inputs == network.inputs and is_larger:
                return [shard.relabel(teacher) for shard in shards]
        return shards

    def train_networks[N: Network](
        self,
        names: Sequence[str],
        networks: Sequence[N],
        compute_loss: Callable[[Sequence[N], np.random.Generator], torch.Tensor],
        schedule: fitting.Schedule,
        validate: Callable[[Sequence[N]], str],
    ) -> None:
        """Train `networks` with `fitting.fit_networks`, and write them to the run's ``data`` for later stages."""
        checkpoint = self.directory / f"{names[0]}.checkpoint"
        networks = fitting.fit_networks(
            networks, compute_loss, schedule, checkpoint_path=checkpoint, seed=self.seed, validate=validate
        )
        start = "the previous network, where its layers matched" if self.warm else "random weights"
        provenance = (
            f"Trained by `python -m training` on the audio of training/manifest: {schedule.steps} steps from {start}, "
            f"with seed {self.seed}. At the end, {validate(networks)}."
        )
        for name, network in zip(names, networks, strict=True):
            write_network(replace(network, provenance=provenance), NETWORK_DIRECTORY / f"{name}.npz")
        load_network.cache_clear()
