"""Mix stored notes into scenes and separate them again. The labels are known, so the results are training data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mirkdd import descriptors, synthesis
from mirkdd.engine import RATE, Knowledge, Matches
from mirkdd.parallel import map_in_workers
from mirkdd.progress import Progress
from mirkdd.store import (
    Sound,
    Store,
    TrainingData,
    group_by_player,
    load_source_audio,
    read_synthesis_parameters,
    select_rows,
)

MAX_FEATURED_NOTES = 1200
"""Limits the number of featured notes whose audio is in memory at once."""
MAX_ACCOMPANYING_NOTES = 160
MIN_NOTES_PER_PLAYER = 12
"""Enough to play any melody in a player's range."""
MIN_SCENES_PER_POOL = 100


@dataclass(frozen=True)
class Mixtures:
    """A plan of scenes. Iteration renders each `Scene`; the same seed gives the same scenes."""

    store: Store
    featured: TrainingData
    """The notes for which training data is generated. Every scene contains some of them."""
    accompanying: TrainingData
    """The notes that may accompany the featured ones."""
    scenes: int
    """The number of scenes."""
    seed: int | Sequence[int]
    include_chords: bool = False
    """Whether a third of the scenes are chords of the unmodified recordings instead of synthetic pieces."""

    def __iter__(self) -> Iterator[synthesis.Scene]:
        for featured, accompanying, seeds in self.iter_pools():
            yield from (_render_scene(featured, accompanying, self.include_chords, seed) for seed in seeds)

    def iter_pools(self) -> Iterator[tuple[list[synthesis.Sample], list[synthesis.Sample], list[int]]]:
        """Yield featured samples, accompanying samples, and the seeds of the scenes to render from them."""
        if not self.scenes:
            return
        rng = np.random.default_rng(self.seed)
        pool_count = min(-(-len(self.featured.id) // MAX_FEATURED_NOTES), -(-self.scenes // MIN_SCENES_PER_POOL))
        first_offset = int(rng.integers(2**20))
        seeds_by_pool = np.array_split(rng.integers(2**31, size=self.scenes), pool_count)
        for offset, seeds in enumerate(seeds_by_pool, first_offset):
            featured_ids = _sample_note_ids(self.featured, MAX_FEATURED_NOTES, offset, rng)
            accompanying_ids = _sample_note_ids(self.accompanying, MAX_ACCOMPANYING_NOTES, offset, rng)
            yield _load_samples(self.store, featured_ids), _load_samples(self.store, accompanying_ids), seeds.tolist()


def plan_mixtures(
    store: Store, data: TrainingData, is_featured: np.ndarray, scene_count: int, seed: int | Sequence[int]
) -> Mixtures:
    """Plan `scene_count` scenes from the source notes in `data`; examples and residual objects are skipped.

    `is_featured` is a boolean mask of shape (rows,). The other notes serve as accompaniment.
    """
    is_source = data.kind == "sound"
    featured, accompanying = select_rows(data, is_source & is_featured), select_rows(data, is_source & ~is_featured)
    return Mixtures(store, featured, accompanying, scene_count, seed)


def separate_mixtures(
    mixtures: Mixtures,
    knowledge: Knowledge | None,
    *,
    with_descriptors: bool,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Sound]:
    """Run the engine on each scene, and yield the featured notes that it detects.

    Each has ``source_id``, ``midi``, ``f0_hz``, ``timbre`` and ``shape``, and its descriptors if `with_descriptors`.
    """
    completed_count = 0
    for featured, accompanying, seeds in mixtures.iter_pools():
        task = partial(_separate_scene, featured, accompanying, mixtures.include_chords, knowledge, with_descriptors)
        for sounds in map_in_workers(task, seeds, workers=workers, scheduler=scheduler):
            completed_count += 1
            if progress:
                progress("separating mixtures", completed_count, mixtures.scenes)
            yield from sounds


def restrict_matches(knowledge: Knowledge, ids: np.ndarray) -> Knowledge:
    """Return `knowledge` with only the matches whose id is in `ids`, and without their audio."""
    matches = knowledge.matches
    mask = np.isin(matches.id, ids)
    columns = {name: getattr(matches, name)[mask] for name in ("id", "instrument", "midi", "timbre", "shape")}
    return replace(
        knowledge, matches=Matches(**columns, user_instruments=matches.user_instruments, user_ids=matches.user_ids)
    )


def _render_scene(
    featured: list[synthesis.Sample], accompanying: list[synthesis.Sample], include_chords: bool, seed: int
) -> synthesis.Scene:
    render = synthesis.make_chords if include_chords and seed % 3 == 0 else synthesis.make_scene
    return render(featured + accompanying, seed, featured=featured)


def _separate_scene(
    featured: list[synthesis.Sample],
    accompanying: list[synthesis.Sample],
    include_chords: bool,
    knowledge: Knowledge | None,
    with_descriptors: bool,
    seed: int,
) -> list[Sound]:
    extracted = synthesis.extract_notes(_render_scene(featured, accompanying, include_chords, seed), knowledge)
    sounds = [
        {"source_id": int(source_id), "midi": int(midi), "f0_hz": float(f0_hz), "timbre": timbre, "shape": shape}
        for source_id, midi, f0_hz, timbre, shape in zip(
            extracted.source_id, extracted.midi, extracted.f0_hz, extracted.timbre, extracted.shape, strict=True
        )
    ]
    featured_ids = {sample.id for sample in featured}
    if with_descriptors:
        for sound, samples in zip(sounds, extracted.iter_audio(), strict=True):
            if sound["source_id"] in featured_ids:
                sound |= descriptors.describe(samples, RATE, f0_hz=sound["f0_hz"])
    return [sound for sound in sounds if sound["source_id"] in featured_ids]


def _sample_note_ids(notes: TrainingData, target_count: int, offset: int, rng: np.random.Generator) -> list[int]:
    """Return about `target_count` ids: a strided sample of each player's notes by pitch, starting at `offset`."""
    player_ids = group_by_player(notes)
    max_stride = -(-len(player_ids) // target_count)
    ids: list[int] = []
    for player_id in rng.permutation(np.unique(player_ids)):
        is_player = player_ids == player_id
        ids_by_pitch = notes.id[is_player][np.argsort(notes.midi[is_player], kind="stable")]
        stride = min(max_stride, max(len(ids_by_pitch) // MIN_NOTES_PER_PLAYER, 1))
        ids += ids_by_pitch[offset % stride :: stride].tolist()
        if len(ids) >= target_count:
            break
    return ids


def _load_samples(store: Store, ids: list[int]) -> list[synthesis.Sample]:
    """Load the notes' audio. A note without audio, such as the starter's, is resynthesised from its stored shape."""
    parameters = read_synthesis_parameters(store, ids)
    samples = []
    for sound_id, audio in load_source_audio(store, parameters):
        instrument, library, f0_hz, shape = parameters[sound_id]
        if audio is None:
            samples.append(
                synthesis.resynthesize_sample(sound_id, instrument, library, f0_hz, np.array(shape, np.float32))
            )
        else:
            samples.append(synthesis.prepare_sample(sound_id, instrument, library, f0_hz, *audio))
    return samples
