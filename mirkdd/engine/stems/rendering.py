"""Renders notes as audio, by filtering the recording passage by passage."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise

import numpy as np

from mirkdd.audio import Recording
from mirkdd.engine.dsp.passages import Passage
from mirkdd.engine.dsp.spectrum import FRAME_RATE
from mirkdd.engine.dsp.stft import OVERLAP, TILE_COLUMNS, Stft, choose_hop, columns_to_samples, split_into_tiles
from mirkdd.engine.stems import spatial
from mirkdd.engine.stems.initial_estimate import InitialEstimate
from mirkdd.engine.stems.refinement import LoudBins
from mirkdd.engine.stems.template_fit import SourceModel, TemplateFit
from mirkdd.engine.subtraction.exact import render_exact_match
from mirkdd.progress import Progress

_BLOCK_SAMPLES = 2**24  # over all stems and channels; enough for a whole passage of ten stems in stereo at 48 kHz


@dataclass(frozen=True)
class StemLayout:
    """The stems to render, and the notes that each contains."""

    stem_of_note: np.ndarray
    """The stem index of each note."""
    stem_count: int
    only_during_notes: bool = False
    """Whether a stem may be skipped where none of its notes sounds."""


def _add_exact_matches(sources: SourceModel, stem_of_note: np.ndarray, stems: np.ndarray, start: int) -> np.ndarray:
    """Add the waveforms of the exact matches to `stems`, which begin at sample `start`, and return `stems`."""
    stop = start + stems.shape[1]
    for match in sources.exact_matches:
        if match.start < stop and match.start + len(match.samples) > start:
            stems[stem_of_note[match.note]] += render_exact_match(match, start, stop)
    return stems


@dataclass(frozen=True)
class _UnmatchedAudio:
    """The recording minus its exact matches, read on demand. Index 0 is the sample `start`."""

    recording: Recording
    sources: SourceModel
    start: int

    def __getitem__(self, span: slice) -> np.ndarray:
        start = self.start + span.start
        samples = self.recording.read(start, self.start + span.stop)
        if self.sources.exact_matches:
            single_stem = np.zeros(len(self.sources.tracks), int)
            samples -= _add_exact_matches(self.sources, single_stem, 0 * samples[None], start)[0]
        return samples


def _mark_unmatched_cells(sources: SourceModel, fit: TemplateFit, cell_sample: np.ndarray, radius: int) -> np.ndarray:
    """Flag, in shape (cells, 1), the cells whose `cell_sample` is `radius` or more outside their note's exact match.

    A note may outlast its match.
    """
    note, is_unmatched = fit.notes[fit.partials.tracks.note], np.ones(len(cell_sample), bool)
    for match in sources.exact_matches:
        length = len(match.samples)
        is_outside = np.abs(2 * (cell_sample - match.start) - length) >= length + 2 * radius
        is_unmatched &= (note != match.note) | is_outside
    return is_unmatched[:, None]


def _synthesize_columns(estimate: InitialEstimate, columns: slice, stems: np.ndarray, only_during_notes: bool) -> None:
    """Add the audio of `columns` to `stems`, of shape (stems, samples, channels).

    A stem is the sinusoids of its notes, plus its masked part of the remainder: the mixture minus all sinusoids.
    """
    stft, sinusoids, amplitudes = estimate.stft, estimate.sinusoids, estimate.amplitudes
    tracks, bin_count = estimate.fit.partials.tracks, stft.low_bin_count
    for tile in split_into_tiles(columns):
        (points,) = np.nonzero((sinusoids.column >= tile.start) & (sinusoids.column < tile.stop))
        remainder, high_bins, masks = stft.values[:, tile].copy(), stft.get_high_bins(tile), estimate.masks[:, tile]
        # Above the engine's maximum frequency, each stem gets the fraction that it has in the octave below.
        top_octave_power = estimate.mixture_power[tile, bin_count // 2 :]
        top_octave_sums = np.einsum("stf,tf->st", masks[..., bin_count // 2 :], top_octave_power)
        high_fractions = top_octave_sums / (top_octave_power.sum(axis=1) + 1e-30)
        sinusoids.add_to_stft(-amplitudes[:, points], points, remainder, tile.start)
        spectra = np.empty((*remainder.shape[:2], bin_count + high_bins.shape[2]), remainder.dtype)
        filter_stem = spatial.build_wiener_filter(remainder, masks, estimate.covariances)
        is_sounding = (tracks.start < tile.stop + OVERLAP // 2) & (tracks.stop > tile.start - OVERLAP // 2)
        for stem in set(estimate.fit.stem[is_sounding].tolist()) if only_during_notes else range(len(stems)):
            stem_points = points[estimate.stem_of_point[points] == stem]
            spectra[..., :bin_count] = filter_stem(stem)
            sinusoids.add_to_stft(amplitudes[:, stem_points], stem_points, spectra, tile.start)
            high_output = spectra[..., bin_count:].view(np.float32)
            np.multiply(high_bins.view(np.float32), high_fractions[stem, :, None], out=high_output)
            stft.overlap_add(spectra, stems[stem, (tile.start - columns.start) * stft.hop :])


def _render_passage(
    recording: Recording, sources: SourceModel, layout: StemLayout, passage: Passage
) -> Iterable[tuple[int, np.ndarray]]:
    """Render the columns centred in `passage` as blocks: the first sample, and shape (stems, samples, channels).

    There is usually one block. If that would exceed `_BLOCK_SAMPLES`, there are several, which are computed lazily.
    """
    rate, hop, spectrum = recording.rate, choose_hop(recording.rate), passage.spectrum
    edges = (spectrum.start, passage.start, passage.stop, spectrum.stop)
    fit_start, output_start, output_stop, fit_stop = (frame * rate // FRAME_RATE // hop for frame in edges)
    # At the ends of the recording, also output the columns that are centred outside it and overlap it.
    output_start -= OVERLAP // 2 * (passage.start == 0)
    output_stop += OVERLAP * (passage.stop == sources.passages.frame_count)
    fit_start, fit_stop = min(fit_start, output_start), max(fit_stop, output_stop)
    start, _ = columns_to_samples(range(fit_start, fit_stop), hop)
    stft = Stft(_UnmatchedAudio(recording, sources, start), recording, range(fit_start, fit_stop))
    fit = TemplateFit.from_spectrum(
        spectrum, stft.analysis_frames, sources.tracks, layout.stem_of_note, sources.templates, sources.user_fraction
    )
    estimate = None
    if fit:
        cell_sample = (fit.partials.tracks.frame + fit_start) * hop
        power = fit.estimate_power() * _mark_unmatched_cells(sources, fit, cell_sample, hop * OVERLAP // 2)
        estimate = InitialEstimate.from_template_fit(
            stft, fit, power, layout.stem_count, sources.settings.sinusoid_iterations
        )
        LoudBins(estimate).refine()

    def render_block(columns: tuple[int, int]) -> tuple[int, np.ndarray]:
        sample_count = (columns[1] - columns[0] + OVERLAP - 1) * hop
        stems = np.zeros((layout.stem_count, sample_count, recording.channels), np.float32)
        if estimate:
            _synthesize_columns(estimate, slice(*columns), stems, layout.only_during_notes)
        return start + columns[0] * hop, stems

    max_columns = max(_BLOCK_SAMPLES // (max(layout.stem_count, 1) * recording.channels * hop), TILE_COLUMNS)
    block_count = -((output_start - output_stop) // max_columns)
    boundaries = np.linspace(output_start - fit_start, output_stop - fit_start, block_count + 1).astype(int).tolist()
    blocks = map(render_block, pairwise(boundaries))
    return list(blocks) if block_count == 1 else blocks


def render_stem_blocks(
    recording: Recording, sources: SourceModel, layout: StemLayout, progress: Progress | None = None
) -> Iterator[tuple[int, np.ndarray]]:
    """Render the stems of `layout`. Passages are joined by overlap-add, so their boundaries are inaudible.

    Yields
    ------
    start, block
        Consecutive blocks that cover `recording`: the index of the first sample, and float32 samples of shape
        (stems, samples, channels).
    """
    overlap = choose_hop(recording.rate) * (OVERLAP - 1)
    tail, render_passage = np.zeros(1, np.float32), partial(_render_passage, recording, sources, layout)
    for start, stems in chain.from_iterable(sources.passages.map(render_passage, "Rendering stems", progress)):
        stems[:, :overlap] += tail
        tail = stems[:, -overlap:]
        block = stems[:, :-overlap][:, max(-start, 0) : recording.frames - start]
        yield max(start, 0), _add_exact_matches(sources, layout.stem_of_note, block, max(start, 0))


def isolate_tracks(
    recording: Recording, sources: SourceModel, round_of_note: np.ndarray, max_duration_s: float = np.inf
) -> Iterator[tuple[int, np.ndarray]]:
    """Separate each note of `sources` from the mono mix of `recording`.

    The notes of one round do not overlap, so each round is rendered as one stem. A round mixes players, so it has no
    stereo position that a spatial filter could use.

    Parameters
    ----------
    round_of_note
        Shape (notes,): each note's round in the subtraction loop.
    max_duration_s
        The duration to which each note is truncated.

    Yields
    ------
    index, samples
        An index into ``sources.tracks``, and that note's mono samples at the recording's rate.
    """
    matches = (replace(match, gains=match.gains @ recording.downmix[:, None]) for match in sources.exact_matches)
    sources, recording = replace(sources, exact_matches=tuple(matches)), recording.to_mono()
    rounds, stem_of_note = np.unique(round_of_note, return_inverse=True)
    edges = (np.stack([sources.tracks.start - 1, sources.tracks.stop]) * recording.rate) // FRAME_RATE
    note_start, note_stop = np.clip(edges, 0, recording.frames)
    note_stop = np.minimum(note_stop, note_start + np.rint(max_duration_s * recording.rate)).astype(int)
    chunks_by_note: dict[int, list[np.ndarray]] = {}
    for start, stems in render_stem_blocks(
        recording, sources, StemLayout(stem_of_note, len(rounds), only_during_notes=True)
    ):
        stop = start + stems.shape[1]
        for note in np.nonzero((note_start < stop) & (note_stop > start))[0].tolist():
            chunk = stems[stem_of_note[note], max(note_start[note] - start, 0) : note_stop[note] - start, 0]
            chunks_by_note.setdefault(note, []).append(chunk.copy())
            if note_stop[note] <= stop:
                yield note, np.concatenate(chunks_by_note.pop(note))
