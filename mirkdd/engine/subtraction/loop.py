"""The loop of Lewis, Zhang and Raś: classify the dominant note, retrieve its stored match, subtract it, and repeat."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mirkdd.engine.datatypes import Knowledge
from mirkdd.engine.dsp.passages import Passage, Passages
from mirkdd.engine.dsp.spectrum import FRAME_RATE
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.engine.settings import DEFAULT_SETTINGS, Settings
from mirkdd.engine.subtraction.retrieval import retrieve_matches
from mirkdd.engine.timbre import vector
from mirkdd.engine.timbre.partials import GENERIC_TEMPLATE_DB, Partials, power_to_db
from mirkdd.engine.timbre.templates import interpolate_templates, measure_templates
from mirkdd.engine.timbre.view import NoteView
from mirkdd.progress import Progress

SUBTRACTION_THRESHOLD = 0.5
"""The loop subtracts a proposed note only if its presence exceeds this."""
_OVERLAP_TOLERANCE_FRAMES = 3  # at each end of a note, which may overlap another note of the same round


@dataclass(frozen=True)
class Extraction:
    """The measurements and decisions of the subtraction loop. Every field has one row per proposed note."""

    round: np.ndarray
    """The round in which the note was processed, counted from 1."""
    timbre: np.ndarray
    """The timbre vector, shape (notes, values)."""
    template: np.ndarray
    """The template that was measured from the note itself, shape (notes, stages * harmonics)."""
    presence: np.ndarray
    """The probability that the proposal is a real note."""
    level_db: np.ndarray
    """The RMS level of the power attributed to the note, relative to full scale."""
    f0_ratio: np.ndarray
    """See `Partials.estimate_f0_ratio`."""
    round_probabilities: np.ndarray
    """The classifier's output in that round, shape (notes, classes). Without a classifier it has no columns."""
    probabilities: np.ndarray
    """The class probabilities after all rounds, from the timbre vector in context; shape (notes, classes)."""
    match_row: np.ndarray
    """The row of `Matches` that was retrieved in that round, or -1 where the generic template was used."""

    def take(self, notes: np.ndarray) -> Extraction:
        """Return the rows with the indices `notes`, in that order."""
        return Extraction(*(getattr(self, name)[notes] for name in type(self).__annotations__))

    @classmethod
    def concatenate(cls, parts: Sequence[Extraction]) -> Extraction:
        """Concatenate the rows of `parts`."""
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__))


def schedule_rounds(tracks: Tracks, dominance: np.ndarray) -> Iterator[np.ndarray]:
    """Partition the notes into rounds, and yield the sorted note indices of each.

    In descending order of `dominance`, shape (notes,), each note joins the first round in which it overlaps no other.
    The number of rounds therefore grows with the polyphony, not with the duration.
    """
    start, stop = (tracks.start - tracks.start.min()).tolist(), (tracks.stop - tracks.start.min()).tolist()
    round_masks: list[int] = []  # for each round, a bit mask of its occupied frames
    round_notes: list[list[int]] = []
    for note in np.argsort(-dominance, kind="stable").tolist():
        margin = min(_OVERLAP_TOLERANCE_FRAMES, (stop[note] - start[note] - 1) // 2)
        note_mask = (1 << stop[note] - margin) - (1 << start[note] + margin)
        round_index = next((i for i, mask in enumerate(round_masks) if not mask & note_mask), len(round_masks))
        if round_index == len(round_masks):
            round_masks.append(0)
            round_notes.append([])
        round_masks[round_index] |= note_mask
        round_notes[round_index].append(note)
    return (np.sort(notes) for notes in round_notes)


def run_rounds(
    partials: Partials,
    knowledge: Knowledge | None,
    encode_notes: Callable[[NoteView], tuple[np.ndarray, np.ndarray]],
    settings: Settings = DEFAULT_SETTINGS,
) -> Extraction:
    """Run the loop over the notes of one spectrum. It subtracts power, at the notes' partials.

    Parameters
    ----------
    knowledge
        The classifier and the stored matches. With None, no note is classified, and the generic template is subtracted.
    encode_notes
        Called once per round, like `TimbreEncoder.encode_notes`. Returns the timbre vectors of the round's notes,
        shape (notes, values), and their presence, shape (notes,).

    Returns
    -------
    Extraction
        One row per note of ``partials.tracks``, in the same order. Both fields of probabilities are those of the round.
    """
    tracks = partials.tracks
    generic_db = np.broadcast_to(GENERIC_TEMPLATE_DB, partials.power.shape)
    # Until a note is processed, the fitted generic template estimates its power in the partials that it shares.
    pending_power = partials.fit_template(generic_db, partials.level_db, partials.audible) * tracks.activation[:, None]
    subtracted_power = np.zeros_like(pending_power)
    initial_fraction = partials.compute_power_fractions(pending_power)
    initial_level_db = power_to_db(tracks.average_by_note((partials.power * initial_fraction).sum(axis=1)))
    dominance = initial_level_db + 60 * tracks.average_by_note(tracks.activation)
    f0_ratio = partials.estimate_f0_ratio(initial_fraction * partials.audible)

    round_notes = list(schedule_rounds(tracks, dominance)) if settings.subtract else [np.arange(len(tracks))]
    extractions = []
    for round_number, notes in enumerate(round_notes, start=1):
        cells = tracks.get_cell_indices(notes)
        power, removed_power = partials.power[cells], partials.compute_interference(subtracted_power, cells=cells)
        remaining_power = np.maximum(power - removed_power, 0.03 * power)
        note_fraction = partials.compute_power_fractions(pending_power, cells)
        reliability = note_fraction * (remaining_power / power) * partials.audible[cells]
        view = NoteView(partials, notes, power_to_db(remaining_power), reliability)
        vectors, presence = encode_notes(view)

        template_db, probabilities, rows = generic_db[cells], np.empty((len(notes), 0)), np.full(len(notes), -1)
        if knowledge:
            probabilities = knowledge.classifier.predict_proba(vectors)
        if knowledge and len(knowledge.matches.id):
            instruments = knowledge.classifier.classes_[probabilities.argmax(axis=1)]
            rows = retrieve_matches(knowledge.matches, view.tracks.midi, instruments, vectors)
            template_db = interpolate_templates(knowledge.matches.shape[rows], view.tracks, view.frames_since_onset)
        # An unshared partial is subtracted entirely. From a shared one, only the fitted template is subtracted.
        fitted_power = np.minimum(partials.fit_template(template_db, view.remaining_db, reliability), remaining_power)
        note_power = fitted_power + np.square(np.square(note_fraction)) * (remaining_power - fitted_power)
        subtracted_power[cells] = note_power * (presence > SUBTRACTION_THRESHOLD)[view.tracks.note, None]
        pending_power[cells] = 0

        extractions.append(
            Extraction(
                round=np.full(len(notes), round_number),
                timbre=vectors,
                template=measure_templates(view),
                presence=presence,
                level_db=power_to_db(view.tracks.average_by_note(note_power.sum(axis=1)) / 2),
                f0_ratio=f0_ratio[notes],
                round_probabilities=probabilities,
                probabilities=probabilities,
                match_row=rows,
            )
        )
    return Extraction.concatenate(extractions).take(np.concatenate(round_notes).argsort())


def run_loop(
    passages: Passages,
    tracks: Tracks,
    knowledge: Knowledge | None,
    settings: Settings = DEFAULT_SETTINGS,
    progress: Progress | None = None,
) -> Extraction:
    """Run the subtraction loop on every passage, and then classify its notes in context.

    Parameters
    ----------
    tracks
        The proposed notes; at least one. A note that spans two passages is measured in the one that contains its
        midpoint, or the frame 0.5 s after its onset if that is earlier.
    knowledge
        The classifier and the stored matches. With None, no note is classified, and the generic template is subtracted.

    Returns
    -------
    Extraction
        One row per note of `tracks`, in the same order.
    """
    anchor_frame = tracks.start + np.minimum(tracks.length // 2, FRAME_RATE // 2)

    def run_passage(passage: Passage) -> tuple[np.ndarray, Extraction] | None:
        notes, cropped_tracks = tracks.crop_to_frames(passage.spectrum.start, passage.spectrum.stop)
        (anchored,) = np.nonzero((anchor_frame[notes] >= passage.start) & (anchor_frame[notes] < passage.stop))
        if not len(anchored):
            return None
        encoder = vector.TimbreEncoder()
        extraction = run_rounds(Partials(passage.spectrum, cropped_tracks), knowledge, encoder.encode_notes, settings)
        extraction = replace(extraction, timbre=encoder.encode_in_context(cropped_tracks)).take(anchored)
        if knowledge:
            extraction = replace(extraction, probabilities=vector.predict_probabilities(knowledge, extraction.timbre))
        return notes[anchored], extraction

    notes, extractions = zip(*filter(None, passages.map(run_passage, "Naming notes", progress)), strict=True)
    return Extraction.concatenate(extractions).take(np.concatenate(notes).argsort())
