"""Coarse alignment: where in its score a performance starts, which repeats it takes, and where it ends.

This is dynamic time warping with jumps, between the engine's activations and the score's piano roll, both cut into
slices of about 160 ms. A filler state outside the score absorbs a lead-in, applause and other music.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mirkdd.engine import PITCH_COUNT, concatenate_ranges
from mirkdd.score.evidence import MARGIN_FRAMES, Evidence, midi_to_row
from mirkdd.score.model import Score

SLICE_FRAMES = 8

_ATTACK_WEIGHT = 0.7
_CHANCE_SIMILARITY = 0.4  # below this, an audio slice scores better in the filler state
_SILENCE_COST = 0.12  # of a silent audio slice where the score has notes
_REST_COST = _CHANCE_SIMILARITY / 2  # of sound in a rest; low, since reverberation continues through a rest
_STEP_COSTS = np.array([0.06, 0.0, 0.08, 0.25, 0.45], np.float32)  # of advancing by 0 to 4 score slices
_MARKED_JUMP_COST = 0.3  # of a jump that a repeat sign allows
_FREE_JUMP_COST = 3.5  # of any other jump: a cut, or a repeat that a MIDI file writes out or omits
_MID_SCORE_COST = 1.5  # of entering the score after its first note, or leaving it before its last
_BEAM_WIDTH = 512  # states retained per audio slice, so that memory is linear in the duration
_BLOCK_SLICES = 128
_MAX_POLYPHONY_RATIO = 1.7  # of detected to written polyphony, which reverberation or the sustain pedal can cause
_SLOWDOWN_FACTORS = (2, 4, 8)
_FULL_SCORE_GAIN = 0.4  # above this gain, no other tempo is tried
_MAX_SCORE_SLICES = 300_000
_MAX_CONTINUOUS_STEP = 4  # in score slices; a larger step is a jump
_MIN_RUN_CHORDS = 8
_MIN_RELATIVE_GAIN = 0.65  # of a run, relative to the main run


@dataclass(frozen=True)
class Segment:
    """A span of the score that is played without a jump. Positions are in quarter notes of the written score."""

    start: float
    stop: float
    positions: np.ndarray
    frames: np.ndarray
    """The approximate frame at which each of `positions` is played, including the margin."""
    is_continuation: bool
    """Whether it follows the previous segment in the recording without a gap."""


@dataclass(frozen=True)
class CoarseAlignment:
    """The segments of a score in playing order, and how well they match the recording."""

    segments: list[Segment]
    gain: float
    """The mean similarity above chance per audio slice, after the transition costs of the path."""
    is_sparse: bool
    """Whether the score's polyphony is far below the recording's. Even a wrong score then matches some notes."""


def compute_coarse_alignment(score: Score, evidence: Evidence) -> CoarseAlignment:
    """Return the best alignment, with or without the optional notes. It has no segments if nothing matches `score`."""
    variants = [score]
    if score.notes["optional"].any():
        variants.append(replace(score, notes=score.notes[~score.notes["optional"]]))
    audio_features = _compute_audio_features(evidence)
    candidates = (_search_tempos(variant, evidence, audio_features) for variant in variants)
    return max(candidates, key=lambda candidate: candidate.gain)


def _search_tempos(score: Score, evidence: Evidence, audio_features: np.ndarray) -> CoarseAlignment:
    """Halve the tempo while that improves the alignment.

    The first estimate counts the notes of all players, so it is too fast for a score that lacks some of their parts.
    """
    frames_per_second = _estimate_frames_per_second(score, evidence)
    best = _align_at_tempo(score, evidence, audio_features, frames_per_second)
    for factor in _SLOWDOWN_FACTORS:
        if best.gain > _FULL_SCORE_GAIN:
            break
        candidate = _align_at_tempo(score, evidence, audio_features, factor * frames_per_second)
        if candidate.gain <= best.gain:
            break
        best = candidate
    return best


def _align_at_tempo(
    score: Score, evidence: Evidence, audio_features: np.ndarray, frames_per_second: float
) -> CoarseAlignment:
    """Slice the score at one tempo, decode the best path, and cut that into segments."""
    edges, bar_starts = _slice_score(score, frames_per_second)
    score_features = _compute_score_features(score.notes, edges)
    first_slice, last_slice = np.flatnonzero(score_features.any(axis=1))[[0, -1]]
    max_similarity = _estimate_max_similarity(score, evidence)
    score_features /= max_similarity
    jump_slices = [(bar_starts[source + 1] - 1, bar_starts[target]) for source, target in score.jumps]
    jumps = np.array(jump_slices, int).reshape(-1, 2)
    rest_cost = _REST_COST if max_similarity == 1 else 0.0  # the parts that the score lacks play during its rests
    slice_gains = _generate_gains(audio_features, score_features, rest_cost)
    path, total_gain = _decode_path(slice_gains, len(score_features), jumps, first_slice, last_slice)

    transition_codes, jump_codes = path[:-1] * len(edges) + path[1:], jumps @ [len(edges), 1]
    is_marked_jump = np.isin(transition_codes, jump_codes) & (path[1:] >= 0)
    similarity = np.einsum("tp,tp->t", audio_features, score_features[path])
    loudness = np.linalg.norm(audio_features, axis=1)
    path_gains = np.where(score_features[path].any(axis=1), similarity - _CHANCE_SIMILARITY * loudness, 0)
    has_onset = score_features[:, PITCH_COUNT:].max(axis=1) > 0
    path = _remove_spurious_runs(path, is_marked_jump, has_onset, path_gains, loudness)
    segments = list(_build_segments(path, is_marked_jump, similarity**2 + 1e-4, edges))
    return CoarseAlignment(segments, float(total_gain / max(loudness.sum(), 1)), max_similarity < 1)


def _compute_audio_features(evidence: Evidence) -> np.ndarray:
    """Return activations and attacks, shape (slices, 2 * pitches), with row norms up to 1. Silence matches nothing."""
    slice_count = -(-evidence.frame_count // SLICE_FRAMES)
    frames = slice(MARGIN_FRAMES, MARGIN_FRAMES + slice_count * SLICE_FRAMES)
    activation, attack = (
        roll[:PITCH_COUNT, frames].reshape(PITCH_COUNT, slice_count, SLICE_FRAMES)
        for roll in (evidence.activation, evidence.attack)
    )
    features = np.concatenate([activation.mean(axis=2), _ATTACK_WEIGHT * attack.max(axis=2)]).T
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 0.5)


def _estimate_max_similarity(score: Score, evidence: Evidence) -> float:
    """Estimate the best attainable cosine similarity, which is below 1 if the score lacks some of the parts."""
    starts, ends = score.notes["start"], score.notes["start"] + score.notes["length"]
    rest_quarters = np.maximum(starts[1:] - np.maximum.accumulate(ends)[:-1], 0).sum()
    score_polyphony = score.notes["length"].sum() / (ends.max() - starts[0] - rest_quarters)
    audio_polyphony = evidence.activation.sum() / max(evidence.max_activation.sum(), 1)
    return float(np.sqrt(score_polyphony / max(score_polyphony, audio_polyphony / _MAX_POLYPHONY_RATIO)))


def _estimate_frames_per_second(score: Score, evidence: Evidence) -> float:
    """Return the frames of the recording per second of the score, at which both have the same note rate."""
    score_onsets = np.unique(score.notes[["start", "midi"]][~score.notes["tied"]])["start"]
    interval_s = np.minimum(np.diff(score.written_rhythm.seconds(score_onsets)), 2).sum() / max(
        len(score_onsets) - 1, 1
    )
    audio_onsets = evidence.detected_notes.start
    interval_frames = np.minimum(np.diff(audio_onsets), 100).sum() / max(len(audio_onsets) - 1, 1)
    return float(np.clip(interval_frames / interval_s, 10, 250)) if interval_frames and interval_s else 50.0


def _slice_score(score: Score, frames_per_second: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges of the score slices in quarter notes, and the index of the slice at each bar line."""
    bar_lines = score.written_rhythm.bar_lines
    bar_lengths = np.diff(score.written_rhythm.seconds(bar_lines)) * frames_per_second / SLICE_FRAMES
    slice_counts = np.maximum(np.rint(bar_lengths * min(1, _MAX_SCORE_SLICES / bar_lengths.sum())), 1).astype(int)
    bar_starts = np.append(0, slice_counts.cumsum())
    return np.interp(np.arange(bar_starts[-1] + 1), bar_starts, bar_lines), bar_starts


def _compute_score_features(notes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the score in the layout of `_compute_audio_features`, with rows of unit norm, or zero in a rest."""
    slice_count = len(edges) - 1
    start, stop = (
        np.interp(positions, edges, np.arange(slice_count + 1))
        for positions in (notes["start"], notes["start"] + notes["length"])
    )
    first_slice = np.minimum((start + 1e-6).astype(int), slice_count - 1)
    lengths = np.maximum(np.ceil(stop - 1e-6).astype(int) - first_slice, 1)
    rows, slices = midi_to_row(notes["midi"]), concatenate_ranges(first_slice, lengths)
    coverage = np.minimum(slices + 1, stop.repeat(lengths)) - np.maximum(slices, start.repeat(lengths))
    rolls = np.zeros((slice_count, 2, PITCH_COUNT + 1), np.float32)
    np.add.at(rolls[:, 0], (slices, rows.repeat(lengths)), coverage)
    np.minimum(rolls, 1, out=rolls)
    rolls[first_slice[~notes["tied"]], 1, rows[~notes["tied"]]] = _ATTACK_WEIGHT
    features = rolls[:, :, :PITCH_COUNT].reshape(slice_count, -1)
    features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-6)
    return features


def _decode_path(
    slice_gains: Iterable[np.ndarray], state_count: int, jumps: np.ndarray, first_state: int, last_state: int
) -> tuple[np.ndarray, float]:
    """Run a Viterbi beam search whose states are the score slices.

    Parameters
    ----------
    slice_gains
        For each audio slice, the gain of each state, shape (state_count,).
    jumps
        The source and target state of each marked jump, shape (jumps, 2).
    first_state, last_state
        The states at which the score is entered and left at no cost.

    Returns
    -------
    path : np.ndarray
        The state of each audio slice, or -1 for the filler state.
    gain : float
        The total gain of the path.
    """
    max_step = len(_STEP_COSTS) - 1
    entry_costs = np.full(state_count, _MID_SCORE_COST, np.float32)
    entry_costs[first_state] = 0
    exit_costs = np.full(state_count, _MID_SCORE_COST, np.float32)
    exit_costs[last_state] = 0
    padded = np.full(max_step + state_count, -np.inf, np.float32)
    totals = padded[max_step:]
    filler_total = 0.0
    beams: list[tuple[np.ndarray, np.ndarray, float]] = []
    for gains in slice_gains:
        # The first entry into the score pays only the entry cost. A later re-entry is also a free jump.
        best = max(totals.max() - _FREE_JUMP_COST, filler_total - _FREE_JUMP_COST, 0) - entry_costs
        for step, cost in enumerate(_STEP_COSTS):
            np.maximum(best, padded[max_step - step : max_step - step + state_count] - cost, out=best)
        np.maximum.at(best, jumps[:, 1], totals[jumps[:, 0]] - np.float32(_MARKED_JUMP_COST))
        filler_total = max(filler_total, float((totals - exit_costs).max()))
        np.add(best, gains, out=totals)
        threshold = np.partition(totals, -_BEAM_WIDTH)[-_BEAM_WIDTH] if state_count > _BEAM_WIDTH else -np.inf
        (states,) = np.nonzero(totals > threshold)
        beam_totals = totals[states]
        beams.append((states.astype(np.int32), beam_totals, filler_total))
        totals.fill(-np.inf)
        totals[states] = beam_totals

    # Backtracking recomputes each transition from the totals, which is cheaper than storing backpointers.
    path = np.full(len(beams), -1)
    state, gain = -1, max(filler_total, float((totals - exit_costs).max()))
    for time in reversed(range(len(beams))):
        states, beam_totals, filler_total = beams[time]
        if state < 0:
            costs, from_filler = exit_costs[states], filler_total
        else:
            steps, jump_cost = state - states, _FREE_JUMP_COST + entry_costs[state]
            costs = np.where((steps >= 0) & (steps <= max_step), _STEP_COSTS[steps.clip(0, max_step)], jump_cost)
            for source in jumps[jumps[:, 1] == state, 0]:
                costs[states == source] = _MARKED_JUMP_COST
            from_filler = filler_total - jump_cost
        incoming = np.append(beam_totals - costs, [from_filler])
        if state >= 0 and -entry_costs[state] >= incoming.max():
            break
        path[time] = state = np.append(states, [-1])[incoming.argmax()]
    return path, float(gain)


def _generate_gains(audio_features: np.ndarray, score_features: np.ndarray, rest_cost: float) -> Iterator[np.ndarray]:
    """Yield, for each audio slice, its cosine similarity above chance to every score slice."""
    is_rest = ~score_features.any(axis=1)
    for start in range(0, len(audio_features), _BLOCK_SLICES):
        block = audio_features[start : start + _BLOCK_SLICES]
        loudness = np.linalg.norm(block, axis=1, keepdims=True)
        gains = block @ score_features.T
        gains -= _CHANCE_SIMILARITY * loudness + _SILENCE_COST * (1 - loudness)
        gains[:, is_rest] = -rest_cost * loudness
        yield from gains


def _split_runs(path: np.ndarray, is_marked_jump: np.ndarray) -> list[np.ndarray]:
    """Return the audio slice indices of each run between jumps. Resuming nearby after a pause is not a jump."""
    (times,) = np.nonzero(path >= 0)
    steps, has_pause = np.diff(path[times]), np.diff(times) > 1
    is_jump = (steps < -_MAX_CONTINUOUS_STEP * has_pause) | (steps > _MAX_CONTINUOUS_STEP) | is_marked_jump[times[:-1]]
    return np.split(times, np.flatnonzero(is_jump) + 1) if len(times) else []


def _remove_spurious_runs(
    path: np.ndarray, is_marked_jump: np.ndarray, has_onset: np.ndarray, gains: np.ndarray, loudness: np.ndarray
) -> np.ndarray:
    """Return `path` without the runs that touch no marked jump and have few chords or far less gain than the main run.

    Tuning before a concert matches some long note, and another piece on the programme may have a phrase in common.
    """
    runs, path = _split_runs(path, is_marked_jump), path.copy()
    chord_counts = [has_onset[path[run[0]] : path[run[-1]] + 1].sum() for run in runs]
    main_run = max(runs, key=lambda run: gains[run].sum(), default=path[:0])
    min_gain = _MIN_RELATIVE_GAIN * gains[main_run].sum() / (loudness[main_run].sum() + 1e-6)
    for run, chord_count in zip(runs, chord_counts, strict=True):
        is_short = chord_count < min(_MIN_RUN_CHORDS, max(*chord_counts, 1))
        is_weak = gains[run].sum() < min_gain * loudness[run].sum()
        if (is_short or is_weak) and not is_marked_jump[max(run[0] - 1, 0) : run[-1] + 1].any():
            path[run] = -1
    return path


def _build_segments(
    path: np.ndarray, is_marked_jump: np.ndarray, weights: np.ndarray, edges: np.ndarray
) -> Iterator[Segment]:
    """Yield a segment per run. A score slice is timed by the weighted mean of its audio slices, so never in a pause."""
    for run in _split_runs(path, is_marked_jump):
        slices, inverse = np.unique(np.maximum.accumulate(path[run]), return_inverse=True)
        mean_times = np.bincount(inverse, weights[run] * run) / np.bincount(inverse, weights[run])
        frames = mean_times * SLICE_FRAMES + MARGIN_FRAMES
        is_continuation = bool(run[0] and path[run[0] - 1] >= 0)
        yield Segment(edges[slices[0]], edges[slices[-1] + 1], edges[slices], frames, is_continuation)
