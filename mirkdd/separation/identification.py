"""`identify`: classify the instrument of a single note or a solo excerpt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mirkdd import engine, instruments
from mirkdd.audio import Recording, load, require_sound
from mirkdd.classify import MIN_INLIER_P_VALUE, Model
from mirkdd.engine import Classifier, Knowledge
from mirkdd.nn import softmax
from mirkdd.notes import Note
from mirkdd.separation.knowledge import resolve_knowledge

_FFT_SIZE = 1024
_MIN_CONFIDENT_PROBABILITY = 0.9
_WHITE_NOISE_MEDIAN_POWER = 0.375 * np.log(2)  # the median bin of white noise of unit power, under a Hann window


@dataclass(frozen=True)
class Identification:
    """The result for one recording. For a sound unlike any stored instrument, `instrument` is ``unknown``."""

    path: str | None
    instrument: str
    family: str | None = None
    midi: int | None = None
    """The pitch; of several, the one with the largest sum of duration times amplitude."""
    probability: float | None = None
    pitches: tuple[int, ...] = ()
    """The pitch of each note, in order."""
    probabilities: dict[str, float] = field(default_factory=dict, repr=False)
    """The probability of each class of the classifier, in descending order."""


def identify(
    audio: str | Path | np.ndarray,
    *,
    rate: int | None = None,
    store: str | Path | None = None,
    classifier: Classifier | None = None,
) -> Identification:
    """Identify the instrument of a single note, or of an excerpt with one player.

    Parameters
    ----------
    audio
        A file, or an array of shape (frames,) or (frames, channels).
    rate
        The sample rate in Hz, if `audio` is an array.
    store
        The store whose model and matches are used. Without it and ``MIRKDD_STORE``, the starter is used.
    classifier
        A scikit-learn classifier with probabilities, to use instead of the store's model. If it is unfitted, a copy is
        first fitted to the store's `training_set`.

    Raises
    ------
    AudioError
        If the recording cannot be read, or is silent.
    """
    return identify_with_knowledge(resolve_knowledge(store, classifier), audio, rate)


def identify_with_knowledge(
    knowledge: Knowledge, audio: str | Path | np.ndarray, rate: int | None = None
) -> Identification:
    """Return the result of `identify`, using `knowledge` from `resolve_knowledge` instead of loading a store."""
    recording = load(audio, rate)
    require_sound(recording)
    path = str(audio) if isinstance(audio, str | Path) else None
    transcription = engine.transcribe(recording, knowledge)
    if not transcription.notes or _is_mostly_noise(recording, transcription):
        return Identification(path, instruments.UNKNOWN)
    weights = _compute_note_weights(transcription.notes)
    names = list(transcription.notes[0].probabilities)
    log_probabilities = weights @ np.log(
        [[note.probabilities[name] + 1e-9 for name in names] for note in transcription.notes]
    )
    rarity = [
        instruments.get_instrument(name).rarity * (name not in knowledge.matches.user_instruments) for name in names
    ]
    pooled = softmax(log_probabilities - rarity)
    probabilities = {names[index]: float(pooled[index]) for index in np.argsort(-pooled)}
    name, probability = next(iter(probabilities.items()))
    # The mapped vectors of an upgraded store bias the familiarity, so a confident user instrument is always accepted.
    is_confident_user_class = name in knowledge.matches.user_instruments and probability > _MIN_CONFIDENT_PROBABILITY
    if not is_confident_user_class and _is_unfamiliar(transcription, knowledge.classifier):
        return Identification(path, instruments.UNKNOWN)
    weight_by_pitch: Counter[int] = Counter()
    for note, weight in zip(transcription.notes, weights, strict=True):
        weight_by_pitch[note.midi] += weight
    [(midi, _)] = weight_by_pitch.most_common(1)
    pitches = tuple(note.midi for note in transcription.notes)
    return Identification(
        path, name, instruments.get_instrument(name).family, midi, probability, pitches, probabilities
    )


def _is_unfamiliar(transcription: engine.Transcription, classifier: Classifier) -> bool:
    """Return whether over half of the notes, by weight, are classed as unknown or are unlike the training data."""
    weights = _compute_note_weights(transcription.notes)
    if weights @ [note.instrument == instruments.UNKNOWN for note in transcription.notes] > 0.5:
        return True
    if not isinstance(classifier, Model):
        return False
    return bool(weights @ (classifier.compute_inlier_p_values(transcription.timbre) < MIN_INLIER_P_VALUE) > 0.5)


def _is_mostly_noise(recording: Recording, transcription: engine.Transcription) -> bool:
    """Return whether the residual has more energy than the notes, as for a drum or cymbal with a pitched resonance.

    Stationary noise is excluded from the residual. Its power is the median of the spectrum in the quieter frames.
    """
    note_energy, residual_energy, frame_medians = 0.0, 0.0, [np.zeros(1)]
    for block in engine.render(recording, transcription):
        residual = block.pop("residual")
        note_energy += float(np.square(sum(block.values())).sum())
        residual_energy += float(residual.var(axis=0).sum()) * len(residual)  # the variance excludes any DC offset
        frames = residual[: len(residual) // _FFT_SIZE * _FFT_SIZE].T.reshape(-1, _FFT_SIZE)
        power = np.abs(np.fft.rfft(frames * np.hanning(_FFT_SIZE), norm="ortho")) ** 2 / _WHITE_NOISE_MEDIAN_POWER
        frame_medians.append(np.sort(power)[:, _FFT_SIZE // 4])
    sorted_medians = np.sort(np.concatenate(frame_medians))
    noise_energy = sorted_medians[len(sorted_medians) // 4] * recording.frames * recording.channels
    return bool(residual_energy - noise_energy > note_energy)


def _compute_note_weights(notes: Sequence[Note]) -> np.ndarray:
    """Return each note's duration times its amplitude, normalised to a sum of 1."""
    weights = np.array([(note.offset_s - note.onset_s) * 10 ** (note.level_db / 20) for note in notes])
    return weights / weights.sum()
