"""Segmenting sources into notes and measuring each note. This runs in the workers, without a store."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, groupby
from typing import Any

import numpy as np

from mirkdd import audio, engine, instruments
from mirkdd.classify import MIN_INLIER_P_VALUE, Model
from mirkdd.descriptors import measure_note, prepare_mono_signal
from mirkdd.engine import SoloNote
from mirkdd.errors import AudioError
from mirkdd.ingestion.pitch_estimation import (
    estimate_first_partial,
    is_same_pitch,
    refine_fundamental,
    resolve_fundamental,
)
from mirkdd.ingestion.sources import Source
from mirkdd.parallel import batch_by_weight
from mirkdd.pitch import hz_to_midi
from mirkdd.store import MAX_SOUND_DURATION_S

type Sound = dict[str, Any]

_MAX_SHORT_RECORDING_S = 4.0
"""Up to this length, a recording with one named pitch or one steady pitch is treated as one note."""
_VARIABLE_PITCH_TECHNIQUES = {"trill", "tremolo", "glissando"}
_MAIN_NOTE_FRACTION = 0.9
_NAMED_MAIN_NOTE_FRACTION = 0.6
_MIN_NOTE_STRENGTH = 0.5
_MAX_F0_HZ = 12_500  # about MIDI 127
_MIN_NOTE_S = 0.08
_MIN_HARMONIC_RATIO = 0.8
_MIN_AUDIBLE_FRACTION = 0.2
_MAX_DECAYING_CENTROID = 0.45  # as a fraction of the length; only a struck or plucked string has stretched partials
_SAMPLES_PER_BATCH = 2**22


@dataclass(frozen=True)
class _Clip:
    """A segment of a recording, with its descriptors measured for harmonics of `f0_hz`."""

    start_s: float
    end_s: float
    samples: np.ndarray
    rate: int
    f0_hz: float | None
    descriptors: dict[str, Any]
    named_midi: int | None = None
    """The pitch from the file name or the manifest."""


def measure_sources(model: Model | None, sources: Sequence[Source]) -> list[list[Sound] | AudioError]:
    """Segment and measure `sources`, as one worker task.

    Decoding, segmentation and the engine each process a batch of short notes at a time. That is 10 % faster than
    passing each note through all three, since the code of one stage stays in the CPU caches.

    Parameters
    ----------
    model
        The classifier that fills the prediction columns, or None to leave them out.

    Returns
    -------
    list
        For each source, its sounds (at least one) as dicts of store columns, or the `AudioError` that it caused.
    """
    sounds: list[list[Sound]] = [[] for _ in sources]
    errors: dict[int, AudioError] = {}

    def decode_sources() -> Iterator[tuple[int, audio.Recording]]:
        for index, source in enumerate(sources):
            try:
                recording = audio.load(source.audio, source.rate)
                audio.require_sound(recording)
                yield index, recording
            except AudioError as error:
                errors[index] = AudioError(str(error))  # without the traceback, which would keep the audio in memory

    recordings = chain.from_iterable(
        batch_by_weight(decode_sources(), lambda item: item[1].frames * item[1].channels, _SAMPLES_PER_BATCH)
    )
    clips = ((index, clip) for index, recording in recordings for clip in _segment_recording(recording, sources[index]))
    for batch in batch_by_weight(clips, lambda item: len(item[1].samples), _SAMPLES_PER_BATCH):
        for (index, clip), columns in zip(batch, _compute_columns([clip for _, clip in batch]), strict=True):
            sounds[index].append(sources[index].columns | columns | _get_position_columns(clip))
    if model is not None:
        add_predictions(list(chain.from_iterable(sounds)), model)
    return [errors.get(index, source_sounds) for index, source_sounds in enumerate(sounds)]


def measure_at_pitch(samples: np.ndarray, rate: int, midi: int) -> Sound:
    """Return the store columns that depend on pitch, for mono `samples` whose pitch is known to be `midi`."""
    f0_hz = refine_fundamental(samples, rate, midi)
    descriptors = measure_note(prepare_mono_signal(samples, rate), f0_hz=f0_hz)
    [columns] = _compute_columns([_Clip(0, len(samples) / rate, samples, rate, f0_hz, descriptors)])
    return columns | {"midi": midi}


def _segment_recording(recording: audio.Recording, source: Source) -> Iterable[_Clip]:
    """Return one clip if `recording` has at most one note, otherwise a clip for each note."""
    if source.instrument and not source.pitches and not instruments.get_instrument(source.instrument).pitched:
        return [_measure_clip(recording, pitched=False)]
    pitches: Sequence[int] = source.pitches or ()
    if len(pitches) > 1:
        return _segment_chromatic_run(recording, pitches)
    if recording.duration_s > MAX_SOUND_DURATION_S:
        return _measure_note_clips(recording, _detect_notes(recording))

    named_midi = pitches[0] if pitches else None
    full_clip = replace(_measure_clip(recording), named_midi=named_midi)
    is_short = recording.duration_s <= _MAX_SHORT_RECORDING_S
    if pitches and not source.phrase and (is_short or source.columns.get("technique") in _VARIABLE_PITCH_TECHNIQUES):
        return [_resolve_clip_pitch(full_clip, named_midi)]
    has_several_notes = source.phrase or _has_second_onset(full_clip)
    if is_short and not has_several_notes and _is_steady(full_clip):
        return [_resolve_clip_pitch(full_clip, named_midi)]
    notes = _detect_notes(recording)
    main_note = _find_main_note(full_clip, notes, _NAMED_MAIN_NOTE_FRACTION if pitches else _MAIN_NOTE_FRACTION)
    if (len(notes) > 1 and (has_several_notes or main_note is None)) or not (notes or pitches or _is_steady(full_clip)):
        return _measure_note_clips(recording, notes)
    return [_resolve_clip_pitch(full_clip, _get_note_midi(main_note) if main_note and not pitches else named_midi)]


def _detect_notes(recording: audio.Recording) -> list[SoloNote]:
    notes = engine.detect_solo_notes(recording)
    return [
        note for note in notes if note.offset_s - note.onset_s >= _MIN_NOTE_S and note.strength >= _MIN_NOTE_STRENGTH
    ]


def _measure_note_clips(recording: audio.Recording, notes: list[SoloNote]) -> Iterable[_Clip]:
    """Return a clip for each of `notes`, or one unpitched clip if there are none."""
    if not notes:
        return [_measure_clip(recording, pitched=False)]
    return (_measure_clip(recording, note.onset_s, note.offset_s, note.f0_hz) for note in notes)


def _segment_chromatic_run(recording: audio.Recording, pitches: Sequence[int]) -> Iterable[_Clip]:
    """Return the clips of a chromatic run. No pitch repeats there, so consecutive notes of one pitch are merged."""
    groups = [list(group) for _, group in groupby(_detect_notes(recording), _get_note_midi)]
    merged = [replace(group[0], offset_s=group[-1].offset_s) for group in groups]
    if len(merged) != len(pitches):
        return _measure_note_clips(recording, merged)
    is_ascending = merged[0].f0_hz < merged[-1].f0_hz
    return (
        _resolve_clip_pitch(
            replace(_measure_clip(recording, note.onset_s, note.offset_s), named_midi=named_midi), named_midi
        )
        for note, named_midi in zip(merged, pitches if is_ascending else pitches[::-1], strict=True)
    )


def _get_note_midi(note: SoloNote) -> int:
    return round(hz_to_midi(note.f0_hz))


def _find_main_note(clip: _Clip, notes: list[SoloNote], min_fraction: float) -> SoloNote | None:
    """Return the strongest note if it and its octave have `min_fraction` of the energy; the others are its decay."""
    if not notes:
        return None
    segments = (clip.samples[round(note.onset_s * clip.rate) : round(note.offset_s * clip.rate)] for note in notes)
    energy = np.array([segment.var() * len(segment) for segment in segments])
    strongest = notes[energy.argmax()]
    midi = hz_to_midi(strongest.f0_hz)
    is_main_pitch = [is_same_pitch(note.f0_hz, midi) or is_same_pitch(note.f0_hz, midi + 12) for note in notes]
    return strongest if energy[is_main_pitch].sum() >= min_fraction * energy.sum() else None


def _has_second_onset(clip: _Clip) -> bool:
    """Return whether the level falls 30 dB below its peak between two frames that are within 10 dB of the peak."""
    hop = min(clip.rate // 20, len(clip.samples))
    power = clip.samples[: len(clip.samples) // hop * hop].reshape(-1, hop).var(axis=1)
    (loud_frames,) = np.nonzero(power >= power.max() / 10)
    return bool(power[loud_frames[0] : loud_frames[-1] + 1].min() < power.max() / 1000)


def _is_steady(clip: _Clip) -> bool:
    """Return whether `clip` has one distinct pitch for as long as it is audible."""
    levels, pitches_hz = clip.descriptors["amplitude_by_interval"], clip.descriptors["fundamental_hz_by_interval"]
    if not (clip.f0_hz and pitches_hz is not None and clip.descriptors["harmonic_ratio"] >= _MIN_HARMONIC_RATIO):
        return False
    audible = (
        f0_hz for f0_hz, level in zip(pitches_hz, levels, strict=True) if level > _MIN_AUDIBLE_FRACTION * max(levels)
    )
    return all(is_same_pitch(f0_hz, hz_to_midi(clip.f0_hz)) for f0_hz in audible)


def _measure_clip(
    recording: audio.Recording,
    start_s: float = 0.0,
    end_s: float = np.inf,
    f0_hz: float | None = None,
    *,
    pitched: bool = True,
) -> _Clip:
    """Measure the segment of `recording` from `start_s` to `end_s`, truncated to the maximum duration of a sound."""
    start_s, end_s = max(start_s, 0.0), min(end_s, start_s + MAX_SOUND_DURATION_S, recording.duration_s)
    samples = recording.read_mono(round(start_s * recording.rate), round(end_s * recording.rate))
    descriptors = measure_note(prepare_mono_signal(samples, recording.rate), f0_hz=f0_hz, pitched=pitched)
    if f0_hz is None and (descriptors["fundamental_hz"] or 0) < _MAX_F0_HZ:
        f0_hz = descriptors["fundamental_hz"]
    return _Clip(start_s, end_s, samples, recording.rate, f0_hz, descriptors)


def _resolve_clip_pitch(clip: _Clip, midi: int | None) -> _Clip:
    """Return `clip` measured at its estimated pitch, with `midi` as the expected pitch."""
    if midi is None:
        return clip
    f0_hz = resolve_fundamental(clip.samples, clip.rate, clip.f0_hz, clip.descriptors["harmonic_ratio"] or 0, midi)
    if f0_hz == clip.f0_hz:
        return clip
    return replace(
        clip, f0_hz=f0_hz, descriptors=measure_note(prepare_mono_signal(clip.samples, clip.rate), f0_hz=f0_hz)
    )


def _get_position_columns(clip: _Clip) -> Sound:
    """Return the time and pitch columns of `clip`."""
    columns: Sound = {"start_s": clip.start_s, "end_s": clip.end_s, "named_midi": clip.named_midi}
    if clip.f0_hz:
        columns["midi"] = (
            clip.named_midi if is_same_pitch(clip.f0_hz, clip.named_midi) else round(hz_to_midi(clip.f0_hz))
        )
    return columns


def _compute_columns(clips: list[_Clip]) -> Iterator[Sound]:
    """Yield the descriptors of each clip, with the engine's vectors if it has a pitch."""
    vectors = engine.measure_notes((clip.samples, clip.rate, clip.f0_hz) for clip in clips if clip.f0_hz)
    for clip in clips:
        if clip.f0_hz:
            timbre, shape = next(vectors)
            is_decaying = (clip.descriptors["temporal_centroid_fraction"] or 0) < _MAX_DECAYING_CENTROID
            f0_hz = estimate_first_partial(clip.samples, clip.rate, clip.f0_hz) if is_decaying else clip.f0_hz
            yield clip.descriptors | {"f0_hz": f0_hz, "timbre": timbre, "shape": shape}
        else:
            yield clip.descriptors


def add_predictions(sounds: list[Sound], model: Model) -> None:
    """Add ``predicted_instrument`` and ``predicted_probability`` to each of `sounds`, in place.

    A sound that has no pitch, or is unlike all training data of `model`, gets ``unknown`` and no probability.
    """
    for sound in sounds:
        sound["predicted_instrument"] = instruments.UNKNOWN
    if pitched := [sound for sound in sounds if "timbre" in sound]:
        timbre = np.stack([sound["timbre"] for sound in pitched])
        is_familiar = model.compute_inlier_p_values(timbre) >= MIN_INLIER_P_VALUE
        for sound, probabilities in compress(zip(pitched, model.predict_proba(timbre), strict=True), is_familiar):
            sound["predicted_instrument"] = str(model.classes_[probabilities.argmax()])
            sound["predicted_probability"] = float(probabilities.max())
