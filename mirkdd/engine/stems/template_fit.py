"""Fits the templates of all notes jointly, to estimate how much of each partial's power belongs to each note."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd.engine.datatypes import ExactMatch
from mirkdd.engine.dsp.passages import Passages
from mirkdd.engine.dsp.spectrum import Spectrum
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.engine.settings import DEFAULT_SETTINGS, Settings
from mirkdd.engine.timbre.partials import MODELED_PARTIAL_COUNT, Partials, power_to_db
from mirkdd.engine.timbre.templates import interpolate_templates
from mirkdd.nn import Features, load_network, sigmoid

_LEAD_FRAMES = 2  # by which a note's sound precedes its onset
_TAIL_FRAME_RANGE = (6, 22)  # the minimum and the maximum by which it outlasts its offset
_TAIL_END_GAIN = 0.06  # a note's relative amplitude at the end of its tail
_TEMPLATE_WEIGHT = 1  # the match counts as this many columns in which a partial is unshared
_NEIGHBOR_WEIGHTS = (0.6, 0.1)  # of the stem's other notes, in adapting a starter template and a user's template
_USER_TEMPLATE_WEIGHT = 0.3  # against the network ``shares``, which was trained mostly on other players' templates
_EPSILON = np.float32(1e-24)


@dataclass(frozen=True)
class SourceModel:
    """All that is needed to render notes as audio."""

    passages: Passages
    tracks: Tracks
    templates: np.ndarray
    """The template from each note's matches, in dB; shape (notes, stages * harmonics)."""
    exact_matches: tuple[ExactMatch, ...] = ()
    settings: Settings = DEFAULT_SETTINGS
    user_fraction: np.ndarray | float = 0.0
    """The weight, 0 to 1, of the user's notes in each template."""


def _estimate_tail_frames(spectrum: Spectrum) -> int:
    """Estimate the number of frames for which a note reverberates: about the time of a decay by 30 dB."""
    return int(np.clip(240 / (spectrum.dryness_db[0] + 1e-3), *_TAIL_FRAME_RANGE))


def _adapt_templates(
    partials: Partials,
    stem: np.ndarray,
    user_fraction: np.ndarray,
    stored_db: np.ndarray,
    expected_power: np.ndarray,
    reliability: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Shift `stored_db` towards the unshared partials of each note, and of its stem's notes of similar pitch.

    Return the adapted levels, shape (cells, harmonics), and `TemplateFit.certainty`.
    """
    tracks = partials.tracks
    neighbor_weight = np.interp(user_fraction, (0, 1), _NEIGHBOR_WEIGHTS)[:, None]
    pitch_similarity = np.exp(-np.abs(tracks.midi - tracks.midi[:, None]))
    affinity = neighbor_weight * (stem == stem[:, None]) * pitch_similarity + np.eye(len(stem))
    relative_db = partials.level_db - power_to_db(expected_power.sum(axis=1, keepdims=True))
    note_weight, note_sum_db = tracks.sum_by_note(reliability), tracks.sum_by_note(reliability * relative_db)
    observed_sum_db, weight = (
        affinity.astype(np.float32) @ (values / (1 + note_weight / 5)) for values in (note_sum_db, note_weight)
    )
    mean_stored_db = tracks.sum_by_note(stored_db) / tracks.length[:, None].astype(np.float32)
    shift_db = (observed_sum_db - weight * mean_stored_db) / (weight + _TEMPLATE_WEIGHT)
    return stored_db + shift_db[tracks.note], weight / (weight + 3 * _TEMPLATE_WEIGHT)


@dataclass(frozen=True)
class TemplateFit:
    """The notes that sound in a spectrum, each with its template fitted to that spectrum."""

    notes: np.ndarray
    """The indices of those notes among all the recording's tracks."""
    stem: np.ndarray
    """The stem index of each of the `notes`."""
    partials: Partials
    expected_power: np.ndarray
    """The power of each partial according to the adapted template, shape (cells, harmonics)."""
    template_error_db: np.ndarray
    """The stored template minus the adapted one, shape (cells, harmonics)."""
    certainty: np.ndarray
    """How far each adapted level is determined by the recording, 0 to 1; shape (notes, harmonics)."""
    age: np.ndarray
    """The number of frames from its note's onset to each cell."""
    since_offset: np.ndarray
    """The number of frames from its note's offset to each cell. It is negative within the note."""
    user_fraction: np.ndarray
    """`SourceModel.user_fraction` of each of the `notes`."""

    @classmethod
    def from_spectrum(
        cls,
        spectrum: Spectrum,
        frames: np.ndarray,
        tracks: Tracks,
        stem: np.ndarray,
        templates: np.ndarray,
        user_fraction: np.ndarray | float = 0.0,
    ) -> TemplateFit | None:
        """Fit a template to each note that sounds in `frames`. Return None if no note does.

        Parameters
        ----------
        frames
            The frames of `spectrum` at which the notes are sampled; usually one for each column of an STFT.
        tracks, templates, user_fraction
            As in `SourceModel`, for all the recording's notes.
        stem
            The stem index of each of `tracks`. Only notes of different stems compete for a partial.
        """
        notes, cropped = tracks.crop_to_frames(spectrum.start, spectrum.stop)
        tail_frames = _estimate_tail_frames(spectrum)
        extended = cropped.resize_spans(
            np.maximum(cropped.start - _LEAD_FRAMES, spectrum.start),
            np.minimum(cropped.stop + tail_frames, spectrum.stop),
        )
        sampled_notes, sampled = extended.sample_frames(frames)
        notes = notes[sampled_notes]
        if not len(notes):
            return None
        user_fraction = np.broadcast_to(user_fraction, len(tracks))[notes]
        age, since_offset = (frames[sampled.frame] - edge[notes][sampled.note] for edge in (tracks.start, tracks.stop))
        partials = Partials(spectrum, sampled, stem[notes], frames)
        template_db = stored_db = interpolate_templates(templates[notes], sampled, age)
        fade_position = np.maximum(since_offset + 1, 0) / tail_frames + np.maximum(-age, 0) / (4 * _LEAD_FRAMES)
        fade_gain = (_TAIL_END_GAIN**fade_position).astype(np.float32)[:, None]
        expected_power = partials.fit_template(template_db, partials.level_db, partials.audible) * fade_gain**2
        for iteration in range(3):
            fraction = partials.compute_power_fractions(expected_power) * partials.audible
            reliability = fraction * fraction
            if iteration:
                adaptation_weight = reliability * fraction * (fade_gain == 1)
                template_db, certainty = _adapt_templates(
                    partials, stem[notes], user_fraction, stored_db, expected_power, adaptation_weight
                )
            note_level_db = partials.level_db + power_to_db(fraction + np.float32(0.01))
            expected_power = partials.fit_template(template_db, note_level_db, reliability) * fade_gain
        partials.refine_frequencies(reliability * reliability)
        error_db = stored_db - template_db
        return cls(notes, stem[notes], partials, expected_power, error_db, certainty, age, since_offset, user_fraction)

    @cached_property
    def max_power(self) -> np.ndarray:
        """An upper bound on a note's power in each modelled partial, even while another note cancels it."""
        tracks, power = self.partials.tracks, self.partials.power[:, :MODELED_PARTIAL_COUNT]
        cells, first_cell = np.arange(len(power)), tracks.first_cell[tracks.note]
        last_cell = first_cell + tracks.length[tracks.note] - 1
        neighbors = (np.clip(cells + offset, first_cell, last_cell) for offset in (-3, -1, 1, 3))
        return power + sum(power[neighbor] for neighbor in neighbors) / 2

    def compute_features(self) -> Features:
        """Compute the input of the network ``shares``, with a row for each cell."""
        partials, tracks = self.partials, self.partials.tracks
        interference, first_moment, second_moment = (
            partials.compute_interference(self.expected_power, moment)[:, :MODELED_PARTIAL_COUNT] for moment in range(3)
        )
        # The mean and the RMS distance, in bins, from each partial to its interference.
        mean_distance = first_moment / (interference + _EPSILON)
        rms_distance = np.sqrt(second_moment / (interference + _EPSILON))
        level_db = partials.level_db[:, :MODELED_PARTIAL_COUNT]
        expected_db = power_to_db(self.expected_power[:, :MODELED_PARTIAL_COUNT])
        interference_db = np.maximum(power_to_db(interference), level_db - 30)
        offset_bins = partials.offset_bins[:, :MODELED_PARTIAL_COUNT]
        # The peak's position between the note's frequency (0) and that of the interference (1).
        peak_position = offset_bins * mean_distance / (mean_distance * mean_distance + np.float32(0.004))
        loudness_db = power_to_db(self.expected_power.sum(axis=1))
        peak_db = np.maximum.reduceat(loudness_db, tracks.first_cell)[tracks.note]
        blocks = {
            "level": (level_db - peak_db[:, None]) / 12 + 2,
            "expected": np.maximum(expected_db - level_db, -30) / 8,
            "interference": (interference_db - level_db) / 8 + 1,
            "interference_spread": np.sqrt(rms_distance) * 2 - 1,
            "peak_distance": np.sqrt(np.abs(offset_bins)) * 3 - 1.5,
            "peak_position": np.clip(peak_position, -1, 2) * 1.5,
            "template_error": self.template_error_db[:, :10] / 6,
            "certainty": self.certainty[tracks.note, :10] * 3 - 1.5,
            "pitch": (tracks.midi[tracks.note] - 60) / 12,
            "envelope": (loudness_db - peak_db) / 8 + 1,
            "loudness": (peak_db - partials.spectrum.reference_db[partials.frame]) / 10,
            "since_onset": np.arcsinh(self.age) - 2,
            "since_offset": np.arcsinh(self.since_offset) / 2,
            "activation": tracks.activation * 2 - 1,
            "headroom": (level_db - power_to_db(self.max_power) + 5) / 2,
        }
        return Features.from_blocks(blocks, limit=5)

    def estimate_power(self) -> np.ndarray:
        """Estimate the power that each note contributes to each of its partials, shape (cells, harmonics).

        The network ``shares`` estimates the modelled partials. Higher ones are divided in proportion to the templates.
        """
        partials = self.partials
        power = partials.compute_power_fractions(self.expected_power) * partials.power
        logits = load_network("shares").compute_logits(self.compute_features(), partials.tracks.position)
        network_power = self.max_power * np.square(sigmoid(logits))
        # The network may attribute an unusual spectrum to a missed second note, so unshared partials have a minimum.
        min_power = 0.15 * power * (power / partials.power) * (self.since_offset < 0)[:, None]
        power[:, :MODELED_PARTIAL_COUNT] = np.maximum(network_power, min_power[:, :MODELED_PARTIAL_COUNT])
        template_weight = (_USER_TEMPLATE_WEIGHT * self.user_fraction).astype(np.float32)[partials.tracks.note, None]
        # Two partials in antiphase may each exceed their sum.
        template_power = np.minimum(self.expected_power, 4 * partials.power)
        return power * ((template_power + _EPSILON) / (power + _EPSILON)) ** template_weight * partials.audible
