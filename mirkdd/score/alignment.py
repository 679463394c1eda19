"""Align a score with a recording, note by note. docs/score.md explains the steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mirkdd.engine import FRAME_RATE, PITCH_COUNT
from mirkdd.errors import InputError
from mirkdd.rhythm import Rhythm
from mirkdd.score.chord_timing import ChordTiming, align_chords
from mirkdd.score.coarse_alignment import CoarseAlignment, compute_coarse_alignment
from mirkdd.score.evidence import MARGIN_FRAMES, Evidence, midi_to_row
from mirkdd.score.model import Score
from mirkdd.score.note_timing import estimate_offset_frames, estimate_onset_frames
from mirkdd.score.optional_notes import select_played_notes
from mirkdd.score.unfolding import UnfoldedScore, unfold_score
from mirkdd.score.verification import NoteVerifier

_SUFFICIENT_GAIN = 0.3  # above this gain of the coarse alignment, no other transposition is tried
_EXPECTED_PITCH_BONUS = 0.05  # the gain by which another transposition must exceed the expected one
_MIN_GAIN = 0.19
_MIN_DETECTED_FRACTION, _MIN_DETECTED_NOTES = 0.78, 100  # for a score that covers only some of the time or the players
_TYPICAL_DEVIATION, _DEVIATION_WEIGHT = 0.1, 0.5  # of the tempo, as a mean absolute log ratio
_TRANSPOSITION_CANDIDATE_COUNT = 3
_EDGE_FRAMES = 20  # at each end of the recording, where a note may be truncated
_MAX_BEATS_PER_S, _MAX_EXTRA_BEATS = 50, 1000  # the extra beats allow for long bars that are played only in part


class PlayedNote(NamedTuple):
    """A note of the score as it was played. `midi` is its sounding pitch, and `part` indexes `Score.parts`."""

    onset_s: float
    offset_s: float
    midi: int
    part: int
    quarters: float
    """Its score position in `Alignment.rhythm`."""
    is_confident: bool
    """Whether both the written pitch and its attack are clearly detected at the aligned time."""


class Departure(NamedTuple):
    """A written note that was omitted, in which case `played_midi` is None, or played at another pitch."""

    time_s: float
    bar: int
    part: int
    written_midi: int
    played_midi: int | None


@dataclass(frozen=True, eq=False)
class Alignment:
    """A score as it was played. Times count from the start of the evidence."""

    notes: list[PlayedNote]
    """In order of their onsets."""
    rhythm: Rhythm
    """The bars in playing order, with their written keys."""
    departures: list[Departure]
    semitones: int
    """How much higher than written the performance sounds."""
    transposed_parts: dict[int, int]
    """The additional semitones for each part index that the file has at the wrong pitch."""
    bar_ranges: list[tuple[int, int]]
    """The first and last bar number of each segment that is played without a jump."""


def compute_alignment(score: Score, evidence: Evidence, expected_semitones: int = 0) -> Alignment:
    """Align a score with a recording.

    Parameters
    ----------
    score
        A score with at least one note. It may lack parts, and may be longer or shorter than the recording.
    evidence
        The activations of the recording.
    expected_semitones
        How much higher than written the recording is expected to sound. This transposition is tried first and
        preferred.

    Returns
    -------
    Alignment
        The played notes, the tempo map and the departures from the score.

    Raises
    ------
    InputError
        If the score does not match the recording, or its played bars have too many beats.
    """
    if score.notes["optional"].all():
        score = replace(score, notes=score.notes.copy())
        score.notes["optional"] = False
    semitones, coarse = _search_transpositions(score, evidence, expected_semitones)
    score = _transpose_score(score, semitones)
    if not coarse.segments:
        raise _create_mismatch_error(score, evidence, "no passage of it is detected")
    unfolded, timing, verifier = _refine_alignment(score, coarse, evidence)
    part_shifts = [verifier.estimate_transposition(part) for part in range(len(score.parts))]
    if any(part_shifts):
        score = _transpose_score(score, np.array(part_shifts)[score.notes["part"]])
        coarse = max(coarse, compute_coarse_alignment(score, evidence), key=lambda candidate: candidate.gain)
        unfolded, timing, verifier = _refine_alignment(score, coarse, evidence)

    is_recorded = _select_recorded_notes(unfolded, timing, verifier)
    if cause := _diagnose_mismatch(score, coarse, unfolded, timing, verifier.is_detected[is_recorded]):
        raise _create_mismatch_error(score, evidence, cause)

    pitch_errors = verifier.detect_pitch_errors()
    is_played = is_recorded & (~verifier.detect_missing_notes() | (pitch_errors != 0))
    is_departure = is_recorded & ~unfolded.notes["optional"] & (~is_played | (pitch_errors != 0))
    rhythm = _build_rhythm(unfolded, timing, verifier, is_recorded)
    _check_beat_count(score.name, rhythm, evidence.frame_count / FRAME_RATE)
    return Alignment(
        notes=sorted(_build_played_notes(verifier, pitch_errors, is_played)),
        rhythm=rhythm,
        departures=sorted(_build_departures(verifier, pitch_errors, is_departure, rhythm)),
        semitones=semitones,
        transposed_parts={part: shift for part, shift in enumerate(part_shifts) if shift},
        bar_ranges=_list_bar_ranges(unfolded, is_recorded),
    )


def _diagnose_mismatch(
    score: Score, coarse: CoarseAlignment, unfolded: UnfoldedScore, timing: ChordTiming, is_detected: np.ndarray
) -> str | None:
    """Return why the score does not match the recording, or None. `is_detected` has a value per recorded note."""
    detected_count, note_count = int(is_detected.sum()), len(is_detected)
    min_fraction = _MIN_DETECTED_FRACTION
    # A few notes of any line occur in an ensemble by chance, but not at a steady tempo.
    if coarse.is_sparse and note_count < _MIN_DETECTED_NOTES:
        min_fraction += _DEVIATION_WEIGHT * max(_measure_tempo_deviation(unfolded, timing) - _TYPICAL_DEVIATION, 0)
    min_count = min(_MIN_DETECTED_NOTES, 0.6 * np.sum(~score.notes["optional"]))
    has_enough_notes = detected_count >= max(min_fraction * note_count, min_count)
    has_enough_gain = coarse.gain >= _MIN_GAIN and not coarse.is_sparse
    if detected_count and (has_enough_notes or has_enough_gain):
        return None
    if detected_count < _MIN_DETECTED_FRACTION * note_count:
        return f"even in the best-matching passages, only {detected_count:,} of {note_count:,} notes are detected"
    if detected_count < min_fraction * note_count:
        return f"the {note_count:,} best-matching notes would have to be played at an erratic tempo"
    return f"only {detected_count:,} of its {len(score.notes):,} notes are detected, which chance can explain"


def _create_mismatch_error(score: Score, evidence: Evidence, cause: str) -> InputError:
    if not len(evidence.detected_notes):
        return InputError(f"no notes are detected in the recording, so {score.name} cannot be aligned with it")
    return InputError(f"{score.name} seems to be the score of another piece: {cause}; check its movement and its parts")


def _check_beat_count(score_name: str, rhythm: Rhythm, duration_s: float) -> None:
    """Raise `InputError` if the played bars have far too many beats, since every output lists or notates each beat."""
    beat_counts = np.array([bar.quarters / min(bar.metre.beat_quarters, 1) for bar in rhythm.bars])
    limit = _MAX_EXTRA_BEATS + _MAX_BEATS_PER_S * duration_s
    if beat_counts.sum() > limit:
        bar = rhythm.bars[beat_counts.argmax()]
        raise InputError(
            f"the played bars of {score_name} have {beat_counts.sum():,.0f} beats in {duration_s:.0f} s, and the limit "
            f"is {limit:,.0f}; correct bar {bar.number}, which lasts {bar.quarters:g} quarter notes in {bar.metre}"
        )


def _search_transpositions(score: Score, evidence: Evidence, expected: int) -> tuple[int, CoarseAlignment]:
    """Return the best transposition in semitones, and its coarse alignment.

    The candidates are `expected`, the best lags of the cross-correlation of the pitch histograms, 0 and ±1.
    """
    score_histogram = np.bincount(midi_to_row(score.notes["midi"]), score.notes["length"], PITCH_COUNT + 1)[
        :PITCH_COUNT
    ]
    audio_histogram = evidence.activation[:PITCH_COUNT].sum(axis=1)
    correlation = np.correlate(np.pad(np.sqrt(audio_histogram), 12), np.sqrt(score_histogram))
    best_lags = np.argsort(-correlation)[:_TRANSPOSITION_CANDIDATE_COUNT] - 12
    alignments: dict[int, CoarseAlignment] = {}
    for semitones in (expected, *best_lags.tolist(), 0, -1, 1):
        if semitones not in alignments:
            alignments[semitones] = compute_coarse_alignment(_transpose_score(score, semitones), evidence)
        if alignments[semitones].gain > _SUFFICIENT_GAIN:
            break
    return max(alignments.items(), key=lambda item: item[1].gain + _EXPECTED_PITCH_BONUS * (item[0] == expected))


def _transpose_score(score: Score, semitones: int | np.ndarray) -> Score:
    notes = score.notes.copy()
    notes["midi"] += semitones
    return replace(score, notes=notes)


def _refine_alignment(
    score: Score, coarse: CoarseAlignment, evidence: Evidence
) -> tuple[UnfoldedScore, ChordTiming, NoteVerifier]:
    """Unfold the score and time its notes, without the optional notes that are not played."""
    unfolded = unfold_score(score, coarse.segments)
    timing, verifier = _time_notes(unfolded, evidence)
    if unfolded.notes["optional"].any():
        is_selected = select_played_notes(verifier, unfolded.nominal_rhythm)
        if not is_selected.any():
            raise _create_mismatch_error(score, evidence, "only its cue notes are detected")
        unfolded = replace(unfolded, notes=unfolded.notes[is_selected], is_uncertain=unfolded.is_uncertain[is_selected])
        timing, verifier = _time_notes(unfolded, evidence)
    return unfolded, timing, verifier


def _time_notes(unfolded: UnfoldedScore, evidence: Evidence) -> tuple[ChordTiming, NoteVerifier]:
    timing = align_chords(unfolded, evidence)
    onsets = estimate_onset_frames(unfolded.notes, timing, evidence)
    offsets = estimate_offset_frames(unfolded.notes, onsets, timing, evidence)
    return timing, NoteVerifier(unfolded.notes, onsets, offsets, evidence)


def _measure_tempo_deviation(unfolded: UnfoldedScore, timing: ChordTiming) -> float:
    """Return the mean absolute log ratio of the chords' durations to those at the median tempo."""
    written_s, played_frames = np.diff(unfolded.nominal_rhythm.seconds(timing.positions)), np.diff(timing.frames)
    expected_frames = written_s * np.median(played_frames / written_s)
    return float(np.abs(np.log((played_frames + 3) / (expected_frames + 3))).mean())


def _select_recorded_notes(unfolded: UnfoldedScore, timing: ChordTiming, verifier: NoteVerifier) -> np.ndarray:
    """Return whether each note is within the recording. An uncertain one needs evidence for most of its chord."""
    onsets, end_frame, chord = verifier.onsets, MARGIN_FRAMES + verifier.evidence.frame_count, timing.chord_index
    is_supported = verifier.has_strong_evidence & ~verifier.detect_reused_attacks()
    is_confirmed = np.bincount(chord, is_supported)[chord] > np.bincount(chord)[chord] / 2
    is_at_edge = (onsets < MARGIN_FRAMES + _EDGE_FRAMES) | (onsets > end_frame - _EDGE_FRAMES)
    is_truncated = verifier.is_detected & is_at_edge
    is_in_range = midi_to_row(verifier.notes["midi"]) < PITCH_COUNT  # the others are mostly a sampler's key switches
    overlaps_recording = (verifier.offsets > MARGIN_FRAMES + 1) & (onsets < end_frame - 2)
    return is_in_range & overlaps_recording & (~unfolded.is_uncertain | is_confirmed | is_truncated)


def _list_bar_ranges(unfolded: UnfoldedScore, is_recorded: np.ndarray) -> list[tuple[int, int]]:
    """Return the first and last bar number of the recorded notes in each segment."""
    starts, rhythm = unfolded.notes["start"][is_recorded], unfolded.nominal_rhythm
    runs = np.split(rhythm.find_bar_indices(starts), starts.searchsorted(unfolded.segment_starts[1:] - 1e-6))
    return [(rhythm.bars[run[0]].number, rhythm.bars[run[-1]].number) for run in runs if len(run)]


def _frames_to_seconds(frames: np.ndarray, evidence: Evidence) -> np.ndarray:
    return np.clip(frames - MARGIN_FRAMES, 0, evidence.frame_count - 1) / FRAME_RATE


def _build_played_notes(
    verifier: NoteVerifier, pitch_errors: np.ndarray, is_played: np.ndarray
) -> Iterator[PlayedNote]:
    """Yield the played notes, with each ornament expanded to its detected notes."""
    notes, evidence = verifier.notes, verifier.evidence
    is_confident = verifier.has_strong_evidence & ~notes["ornament"] & ~notes["grace"] & ~notes["optional"]
    times_s = _frames_to_seconds(verifier.onsets, evidence), _frames_to_seconds(verifier.offsets, evidence)
    columns = (*times_s, notes["midi"] + pitch_errors, notes["part"], notes["start"], is_confident)
    rows = map(PlayedNote, *(column[is_played].tolist() for column in columns), strict=True)
    for index, note in zip(np.flatnonzero(is_played).tolist(), rows, strict=True):
        ornament_notes = verifier.detect_ornament_notes(index) if notes["ornament"][index] else []
        if not ornament_notes:
            yield note
            continue
        start_frame, stop_frame = ornament_notes[0][0], ornament_notes[-1][1]
        for onset, offset, midi in ornament_notes:
            onset_s, offset_s = _frames_to_seconds(np.array([onset, offset]), evidence).tolist()
            elapsed_quarters = float(notes["length"][index]) * (onset - start_frame) / (stop_frame - start_frame)
            yield note._replace(
                onset_s=onset_s, offset_s=offset_s, midi=midi, quarters=note.quarters + elapsed_quarters
            )


def _build_departures(
    verifier: NoteVerifier, pitch_errors: np.ndarray, is_departure: np.ndarray, rhythm: Rhythm
) -> Iterator[Departure]:
    notes, times_s = verifier.notes[is_departure], _frames_to_seconds(verifier.onsets[is_departure], verifier.evidence)
    rows = zip(notes, times_s, pitch_errors[is_departure], rhythm.find_bar_indices(notes["start"]), strict=True)
    for note, time_s, pitch_error, bar_index in rows:
        written_midi = int(note["midi"])
        played_midi = written_midi + int(pitch_error) if pitch_error else None
        yield Departure(float(time_s), rhythm.bars[bar_index].number, int(note["part"]), written_midi, played_midi)


def _build_rhythm(
    unfolded: UnfoldedScore, timing: ChordTiming, verifier: NoteVerifier, is_recorded: np.ndarray
) -> Rhythm:
    """Return the tempo map, with an anchor at each chord's mean onset and one at the last chord's expected end."""
    chords, inverse = np.unique(timing.chord_index[is_recorded], return_inverse=True)
    weights = 0.1 + verifier.has_strong_evidence[is_recorded]
    frames = np.bincount(inverse, weights * verifier.onsets[is_recorded]) / np.bincount(inverse, weights)
    end_frame = timing.frames[chords[-1] + 1]
    frames = np.append(frames, min(end_frame, MARGIN_FRAMES + verifier.evidence.frame_count))
    positions = timing.positions[np.append(chords, chords[-1] + 1)]
    if frames[-1] < end_frame:
        positions[-1] = max(np.interp(frames[-1], timing.frames, timing.positions), positions[-2] + 1e-3)
    ramp_s = np.arange(len(frames)) * 1e-3  # keeps consecutive anchors at least 1 ms apart
    times_s = np.maximum.accumulate(np.maximum(frames - MARGIN_FRAMES, 0) / FRAME_RATE - ramp_s) + ramp_s
    return Rhythm(unfolded.nominal_rhythm.bars, times_s, positions)
