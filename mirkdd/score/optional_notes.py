"""Decide from the recording which optional notes (cue, cue-sized, hidden or ossia) are played."""

import numpy as np

from mirkdd.rhythm import Rhythm
from mirkdd.score.verification import NoteVerifier

_MAX_GAP_QUARTERS = 1.0  # between the notes of one passage
_CHANCE_COUNT, _CHANCE_RATE = 1.5, 0.1  # bound the false detections in a passage: a constant, plus a rate per note
_MIN_EXPLAINED_FRACTION = 0.75
_UNISON_FRAMES = 4


def select_played_notes(verifier: NoteVerifier, rhythm: Rhythm) -> np.ndarray:
    """Select the notes to keep once the optional passages are decided.

    A passage is a run of optional notes of one part in one bar. Of its notes that no required note explains, more
    must be detected than chance allows. It then replaces the part's undetected required notes, as an ossia does.
    In a partial score, cue notes show what the absent parts play, so a passage must also account for most of the
    detected onsets, as a cadenza does.

    Parameters
    ----------
    verifier
        All notes of the unfolded score, optional ones included, in order of their starts.
    rhythm
        The bars of the unfolded score.

    Returns
    -------
    np.ndarray
        Boolean, shape (notes,).
    """
    notes, is_optional = verifier.notes, verifier.notes["optional"]
    is_masked = verifier.measure_overlap(~is_optional & verifier.is_detected) > 0.5
    has_onset = verifier.is_detected & verifier.has_attack
    overlaps_optional = verifier.measure_overlap(is_optional & has_onset) > 0.5
    is_undetected = ~verifier.is_detected | (~verifier.has_attack & overlaps_optional)

    is_selected = ~is_optional
    for passage in _split_passages(notes, rhythm):
        if verifier.is_partial_score and verifier.explained_fraction[passage].mean() < _MIN_EXPLAINED_FRACTION:
            continue
        votes = has_onset[passage[~is_masked[passage]]]
        if votes.sum() <= min(len(votes) / 2, _CHANCE_COUNT + _CHANCE_RATE * len(votes)):
            continue
        stop = (notes["start"][passage] + notes["length"][passage]).max()
        concurrent = np.arange(*notes["start"].searchsorted([notes["start"][passage[0]] - 1e-6, stop - 1e-6]))
        required = concurrent[~is_optional[concurrent]]
        is_selected[required] &= ~(is_undetected[required] & (notes["part"][required] == notes["part"][passage[0]]))
        required = required[is_selected[required]]
        is_unison = notes["midi"][passage, None] == notes["midi"][required]
        is_unison &= np.abs(verifier.onsets[passage, None] - verifier.onsets[required]) < _UNISON_FRAMES
        is_selected[passage] = ~is_unison.any(axis=1)
    return is_selected


def _split_passages(notes: np.ndarray, rhythm: Rhythm) -> list[np.ndarray]:
    """Return the note indices of each run of optional notes within one part and one bar."""
    passages = []
    for part in np.unique(notes["part"][notes["optional"]]):
        indices = np.flatnonzero(notes["optional"] & (notes["part"] == part))
        starts = notes["start"][indices]
        gaps = starts[1:] - np.maximum.accumulate(starts + notes["length"][indices])[:-1]
        is_boundary = (gaps > _MAX_GAP_QUARTERS) | (np.diff(rhythm.find_bar_indices(starts)) > 0)
        passages += np.split(indices, np.flatnonzero(is_boundary) + 1)
    return passages
