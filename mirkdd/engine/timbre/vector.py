"""The timbre vector, which is the classifier's input for a note: its measurements, and the logits of two networks.

The timbre network convolves the note's cells over time. The context network reads the note's measurements, and attends
to those of the surrounding notes.
"""

import numpy as np

from mirkdd.engine.datatypes import Knowledge
from mirkdd.engine.dsp.spectrum import RATE, SHORT_WINDOW
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.engine.timbre.context import NoteBatch, compute_context_logits
from mirkdd.engine.timbre.measurements import MEASUREMENT_COUNT, compute_measurements
from mirkdd.engine.timbre.partials import HARMONIC_NUMBERS
from mirkdd.engine.timbre.view import NoteView, interpolate_at_bands
from mirkdd.instruments import UNKNOWN
from mirkdd.nn import Features, load_network, sigmoid, softmax

LEARNED_COLUMNS = slice(MEASUREMENT_COUNT, None)
"""The columns of a timbre vector that hold the networks' logits. The preceding columns are measurements."""

_ENVELOPE_FRAMES = np.array([0, 1, 2, 3, 5, 8, 12, 18, 27, 40])  # after the onset, at which the envelope is sampled
_OCTAVE_BAND_EDGES = np.array([1, 4, 8, 16, 32, 64, 128, 240])  # in bins of the short window
_MAX_CONTEXT_NOTES = 256  # that attend to one another
_CONTEXT_WEIGHT = 0.65  # of the context network's logits against the timbre network's
_NETWORK_WEIGHT = 0.5  # of the networks against the classifier
_LOGIT_RANGE = 8  # in nats below the maximum logit, at which the others are clipped
_LOGIT_SCALE = np.float32(0.8)  # converts nats to the units of the measurements


def compute_cell_features(view: NoteView) -> Features:
    """Return the input of the timbre network, with one row per cell of `view`."""
    partials, tracks, cells = view.partials, view.tracks, view.cells
    frame = partials.frame[cells]
    level = view.relative_db / 15 + 2
    short_bins = np.minimum(
        tracks.f0_hz[:, None] * (HARMONIC_NUMBERS[:6] * SHORT_WINDOW / RATE) + 0.5, SHORT_WINDOW // 2
    )
    short_db = partials.spectrum.short_db[frame[:, None], short_bins.astype(np.int32)]
    blocks = {
        "level": level[:, :20],
        "reliability": view.reliability[:, :20] * 2 - 1,
        "band_level": interpolate_at_bands(level, tracks.f0_hz),
        "band_reliability": interpolate_at_bands(view.reliability, tracks.f0_hz) * 2 - 1,
        "subtracted": (partials.level_db[cells, :8] - view.remaining_db[:, :8]) / 5,
        "level_delta": view.compute_deltas(view.relative_db[:, :10]) / 3,
        "peak_distance": np.abs(partials.offset_bins[cells, :10]) * 2 - 1,
        "short_level": np.clip((short_db - partials.level_db[cells, :6]) / 3, -4, 4),
        "interharmonic_level": view.interharmonic_db / 15 + 2,
        "prominence": view.prominence_db / 10 - 1,
        "rise": np.arcsinh(view.rise_db / 6) - 1,
        "pitch": (tracks.midi[tracks.note] - 60) / 12,
        "bend": view.bend * 8,
        "bend_delta": view.compute_deltas(view.bend) * 20,
        "envelope": view.envelope_db / 6 + 1,
        "loudness_delta": view.compute_deltas(view.loudness_db),
        "loudness": (view.loudness_db - partials.spectrum.reference_db[frame]) / 10,
        "since_onset": np.log(view.frames_since_onset + 1) - 2,
        "until_offset": np.log(tracks.length[tracks.note] - view.frames_since_onset) - 2,
        "activation": tracks.activation * 4 - 3,
        "onset": tracks.onset_activation * 3,
        "dryness": partials.spectrum.dryness_db[frame] / 10 - 2,
    }
    return Features.from_blocks(blocks, limit=5)


def _measure_onset_transient_db(view: NoteView) -> np.ndarray:
    """Return the level change of octave bands at each onset and just after it. A hammer or a pluck excites all."""
    short_db = view.partials.spectrum.short_db
    onset_frame = view.partials.frame[view.cells[view.tracks.first_cell]]
    frames = np.clip(onset_frame[:, None] + np.array([-2, 0, 1]), 0, len(short_db) - 1)
    band_db = np.add.reduceat(short_db[frames], _OCTAVE_BAND_EDGES, axis=2)[..., :-1] / np.diff(_OCTAVE_BAND_EDGES)
    return np.diff(band_db, axis=1).reshape(len(onset_frame), -1)


def compute_note_features(view: NoteView, measurements: np.ndarray) -> Features:
    """Return the input of the context network, with one row per note of `view`.

    It consists of `measurements`, from `compute_measurements`, and of features that indicate their reliability.
    """
    tracks, frame = view.tracks, view.partials.frame[view.cells]
    cell_mixture_db = view.partials.spectrum.loudness_db[frame] - view.loudness_db
    cell_free_fraction = view.partials.noise_floor[1].mean(axis=1)[frame]
    mixture_db, free_fraction = view.pool_cells(np.stack([cell_mixture_db, cell_free_fraction], axis=1)).T
    envelope_cells = tracks.first_cell[:, None] + np.minimum(_ENVELOPE_FRAMES, tracks.length[:, None] - 1)
    blocks = {
        "measurements": measurements,
        "high_partials": (view.mean_db[:, 16::2] + view.mean_db[:, 17::2]) / 32 + 2.5,
        "noise_floor": view.noise_floor_db[:, ::3] / 12 + 4,
        "reliability": view.pool_cells(view.reliability[:, :8]) * 2 - 1,
        "prominence": view.pool_cells(view.prominence_db) / 8 - 1,
        "rise": np.arcsinh(view.pool_cells(view.rise_db) / 6) - 1,
        "fluctuation": view.fluctuation,
        "envelope": view.envelope_db[envelope_cells] / 5 + 1,
        "strike": _measure_onset_transient_db(view) / 3,
        "activation": tracks.average_by_note(tracks.activation) * 5 - 3,
        "attack": tracks.onset_strength * 3 - 1.5,
        "mixture_level": 0.3 * mixture_db - 1,
        "free_bins": 2 * np.log(free_fraction) + 2,
        "duration": np.log(tracks.length) - 3,
        "dryness": view.partials.spectrum.dryness_db[frame[tracks.first_cell]] / 10 - 2,
    }
    return Features.from_blocks(blocks, limit=5)


class TimbreEncoder:
    """Computes the timbre vectors of the notes of one spectrum.

    Call `encode_notes` for each round of the subtraction loop, and then `encode_in_context` once.
    """

    def __init__(self) -> None:
        self._rounds: list[tuple[np.ndarray, np.ndarray, np.ndarray, Features]] = []

    def encode_notes(self, view: NoteView) -> tuple[np.ndarray, np.ndarray]:
        """Encode each note of `view` without context, and store its features for `encode_in_context`.

        Returns
        -------
        vectors
            Shape (notes, values): the timbre vectors.
        presence
            Shape (notes,): the probability that each proposal is a real note.
        """
        measurements = compute_measurements(view)
        cell_logits = load_network("timbre").compute_logits(compute_cell_features(view), view.tracks.position)
        logits = view.pool_cells(cell_logits[:, 1:])
        self._rounds.append((view.notes, measurements, logits, compute_note_features(view, measurements)))
        return build_timbre_vectors(measurements, logits), view.tracks.average_by_note(sigmoid(cell_logits[:, 0]))

    def encode_in_context(self, tracks: Tracks, *, independent: bool = False) -> np.ndarray:
        """Return the timbre vectors of `tracks` with the context network's logits blended in, shape (notes, values).

        Parameters
        ----------
        tracks
            All notes of the spectrum, each of which has been passed to `encode_notes` once.
        independent
            Whether the notes are from different recordings, and thus must not attend to one another.
        """
        round_notes, round_measurements, round_logits, round_features = zip(*self._rounds, strict=True)
        note_order = np.concatenate(round_notes).argsort()
        measurements = np.concatenate(round_measurements)[note_order]
        logits = np.concatenate(round_logits)[note_order]
        feature_values = np.concatenate([features.values for features in round_features])[note_order]

        note_count = len(note_order)
        attention_group = np.arange(note_count) * independent
        batch_fields = (
            tracks.start,
            tracks.length,
            tracks.midi,
            tracks.average_by_note(tracks.activation),
            attention_group,
        )
        batch_count = -(-note_count // _MAX_CONTEXT_NOTES)
        for notes in np.array_split(tracks.start.argsort(kind="stable"), batch_count):
            batch = NoteBatch(*(field[None, notes] for field in batch_fields))
            context_logits = compute_context_logits(Features(feature_values[notes], round_features[0].layout), batch)
            logits[notes] = blend_logits(logits[notes], context_logits)
        return build_timbre_vectors(measurements, logits)


def blend_logits(timbre_logits: np.ndarray, context_logits: np.ndarray) -> np.ndarray:
    """Return the weighted mean of the logits of the timbre and the context network, each of shape (notes, classes)."""
    return timbre_logits + _CONTEXT_WEIGHT * (context_logits - timbre_logits)


def build_timbre_vectors(measurements: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return timbre vectors, shape (notes, values), from `measurements` and the instrument `logits` of the networks."""
    relative_logits = np.maximum(logits - logits.max(axis=1, keepdims=True), -_LOGIT_RANGE)
    return np.hstack([measurements, relative_logits * _LOGIT_SCALE])


def predict_probabilities(knowledge: Knowledge, vectors: np.ndarray) -> np.ndarray:
    """Return the instrument probabilities of the timbre `vectors`, from an ensemble of the classifier and the networks.

    The classifier was trained on few rooms, and the networks on none of the user's players. The classifier's total
    probability of the instruments that the user has not taught is therefore redistributed among them, by the geometric
    mean of the two predictions. `knowledge` can disable this, so that the classifier decides alone.

    Returns
    -------
    np.ndarray
        Shape (notes, classes). The columns follow ``knowledge.classifier.classes_``.
    """
    probabilities = knowledge.classifier.predict_proba(vectors).copy()
    classes, network_classes = knowledge.classifier.classes_.tolist(), load_network("timbre").classes[1:]
    columns = [
        i
        for i, name in enumerate(classes)
        if name in network_classes and name not in knowledge.matches.user_instruments
    ]
    if columns and knowledge.blend_networks:
        network_columns = [network_classes.index(classes[i]) for i in columns]
        network_logits = vectors[:, LEARNED_COLUMNS][:, network_columns] / _LOGIT_SCALE
        classifier_probabilities = probabilities[:, columns]
        classifier_logits = np.log(classifier_probabilities + 1e-9)
        ensemble = softmax(_NETWORK_WEIGHT * network_logits + (1 - _NETWORK_WEIGHT) * classifier_logits)
        probabilities[:, columns] = ensemble * classifier_probabilities.sum(axis=1, keepdims=True)
    return probabilities


def append_unknown_probability(knowledge: Knowledge, vectors: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Append the probability of an unknown instrument to `probabilities`, and rescale the other columns.

    The networks have one class for all instruments that the starter lacks. Its probability is multiplied by that of
    the instruments that the user has not taught, so that a taught instrument is not reported as unknown.

    Parameters
    ----------
    vectors
        Shape (notes, values): the timbre vectors.
    probabilities
        Shape (notes, classes), as from `predict_probabilities`.

    Returns
    -------
    np.ndarray
        Shape (notes, classes + 1).
    """
    network_probabilities = softmax(vectors[:, LEARNED_COLUMNS] / _LOGIT_SCALE)
    unknown_column = load_network("timbre").classes.index(UNKNOWN) - 1
    is_untaught = ~np.isin(knowledge.classifier.classes_, list(knowledge.matches.user_instruments))
    unknown_probability = network_probabilities[:, unknown_column] * (probabilities @ is_untaught)
    return np.column_stack([probabilities * (1 - unknown_probability[:, None]), unknown_probability])
