"""The procedure of Lewis, Zhang and Raś, from a recording to notes with instruments and players.

1. Estimate the active pitches, and link them into proposed notes (`multipitch`).
2. Select the dominant note, classify its timbre, retrieve its closest stored match, subtract that, and repeat
   (`subtraction`, which encodes each note with `timbre`).
3. Estimate the line-up and assign each note to a player (`assignment`). Then track each player again (`retracking`).
4. Retrieve each note's match for its final instrument. From those matches, `render` computes the `stems`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from mirkdd.audio import Recording
from mirkdd.engine.assignment import ordering
from mirkdd.engine.assignment.fragments import compute_note_spans
from mirkdd.engine.assignment.observations import Observations
from mirkdd.engine.assignment.players import Assignment, PlayerAssigner
from mirkdd.engine.datatypes import Knowledge
from mirkdd.engine.dsp.panning import estimate_panning
from mirkdd.engine.dsp.passages import Passages
from mirkdd.engine.multipitch.proposals import estimate_cells, track_known_notes
from mirkdd.engine.multipitch.salience import Cells
from mirkdd.engine.multipitch.tracks import Tracks, link_cells
from mirkdd.engine.retracking.combining import combine_notes
from mirkdd.engine.retracking.first_pass import FirstPassResult
from mirkdd.engine.retracking.lines import retrack_lines
from mirkdd.engine.retracking.voice_and_piano import retrack_voice_or_piano
from mirkdd.engine.settings import DEFAULT_SETTINGS, Settings
from mirkdd.engine.stems.template_fit import SourceModel
from mirkdd.engine.subtraction.exact import find_exact_matches
from mirkdd.engine.subtraction.loop import SUBTRACTION_THRESHOLD, Extraction, run_loop
from mirkdd.engine.subtraction.retrieval import blend_templates, retrieve_matches
from mirkdd.engine.timbre.vector import append_unknown_probability
from mirkdd.engine.transcription import AssignedNotes, Transcription, build_notes
from mirkdd.instruments import UNKNOWN, get_instrument
from mirkdd.notes import KnownNote, Player
from mirkdd.progress import Progress


def transcribe(
    recording: Recording,
    knowledge: Knowledge,
    *,
    instruments: Sequence[str] | None = None,
    notes: Sequence[KnownNote] | None = None,
    lineup: Sequence[Player] | None = None,
    tuning_hz: float | None = None,
    settings: Settings = DEFAULT_SETTINGS,
    progress: Progress | None = None,
    passages: Passages | None = None,
    cells: Cells | None = None,
) -> Transcription:
    """Estimate the notes of a recording and the player of each.

    Parameters
    ----------
    knowledge
        The classifier, and the stored matches that are retrieved and subtracted.
    instruments
        One name for each player, among the classifier's classes. By default the line-up is estimated.
    notes
        Known notes, which are then only measured and matched. The result lists them by onset; see `Note.id`.
    lineup
        The players of the `notes`, indexed by `KnownNote.player`. The result keeps their order, names and confidences,
        and omits those without notes. By default, each part of each instrument is one player.
    tuning_hz
        The approximate frequency of A4; 440 by default. The audio determines the tuning only modulo a semitone.
    passages, cells
        The spectra and the pitch activations of `recording`, if the caller has already computed them.

    Returns
    -------
    Transcription
        The notes by onset, the line-up, the measured tuning, and the source model that `render` needs.
    """
    passages, matches = passages or Passages(recording), knowledge.matches
    shift = round(12 * np.log2((tuning_hz or 440) / 440) - passages.tuning)
    tuning_hz = 440 * 2 ** ((passages.tuning + shift) / 12)

    analysis = Analysis(recording, passages, knowledge, settings, progress)
    if notes is None:
        assigned = analysis.estimate_notes(instruments, cells)
    elif lineup is None:
        assigned = analysis.analyze_known_notes(*ordering.derive_lineup(notes), shift)
    else:
        assigned = analysis.analyze_known_notes(notes, lineup, shift)
    if assigned is None:
        players = tuple(Player(name, get_instrument(name).family, 1.0, 0) for name in instruments or ())
        timbre, templates = matches.timbre[:0], matches.shape[:0]
        return Transcription(
            (), players, tuning_hz, timbre, templates, SourceModel(passages, Tracks.create_empty(), templates)
        )
    tracks, extraction, assignment = assigned.tracks, assigned.extraction, assigned.assignment
    smaller_lineup = assignment.smaller_lineup

    closest_rows = retrieve_matches(matches, tracks.midi, assignment.instrument_names, extraction.timbre)
    exact_matches, exact_rows = find_exact_matches(recording, assigned.spans, tracks.midi, extraction, matches)
    is_exact = exact_rows >= 0
    match_rows = np.where(is_exact, exact_rows, closest_rows)
    if exact_matches and notes is None and not instruments:  # the label of an exact match overrides the prediction
        assignment = assignment.relabel_notes(np.flatnonzero(is_exact), matches.instrument[match_rows[is_exact]])
    if lineup is None:
        assignment = ordering.sort_players_by_pitch(assignment, tracks)

    final_notes = build_notes(assigned._replace(assignment=assignment), knowledge, match_rows, is_exact, shift)
    templates, user_fraction = blend_templates(matches, tracks.midi, assignment.instrument_names, extraction.timbre)
    sources = SourceModel(passages, tracks, templates, exact_matches, settings, user_fraction)
    return Transcription(
        final_notes, assignment.lineup, tuning_hz, extraction.timbre, extraction.template, sources, smaller_lineup
    )


def classify_notes(
    passages: Passages, knowledge: Knowledge, onsets_s: ArrayLike, offsets_s: ArrayLike, midi: ArrayLike
) -> np.ndarray:
    """Return the classifier's instrument probabilities for notes whose times and pitches are known.

    Only the subtraction loop runs: no player is assigned, and no match is retrieved for rendering.

    Parameters
    ----------
    passages
        The spectra of the recording.
    knowledge
        The classifier, and the stored matches that the loop subtracts.
    onsets_s, offsets_s
        Shape (notes,), in seconds from the start of `passages`, in any order. Include the notes of all players, so that
        shared partials are subtracted.
    midi
        Shape (notes,): the sounding pitches as MIDI numbers, relative to the measured `Passages.tuning`.

    Returns
    -------
    np.ndarray
        Shape (notes, classes). Rows are in the input order, and columns follow ``knowledge.classifier.classes_``.
    """
    order = np.lexsort((np.asarray(midi), np.asarray(onsets_s)))
    if not len(order):
        return np.empty((0, len(knowledge.classifier.classes_)))
    midi, onsets_s, offsets_s = (np.asarray(values)[order] for values in (midi, onsets_s, offsets_s))
    tracks = track_known_notes(passages, midi, onsets_s, offsets_s, passages.tuning)
    return run_loop(passages, tracks, knowledge).probabilities[order.argsort()]


@dataclass(frozen=True)
class Analysis:
    """Steps 1 to 3 of the pipeline, for one recording."""

    recording: Recording
    passages: Passages
    knowledge: Knowledge
    settings: Settings = DEFAULT_SETTINGS
    progress: Progress | None = None

    def run_first_pass(self, instruments: Sequence[str] | None, cells: Cells | None = None) -> FirstPassResult | None:
        """Propose notes, run the subtraction loop on them, and assign them to players.

        `instruments` and `cells` are as in `transcribe`. Return None if the recording has no notes.
        """
        cells = cells or estimate_cells(self.passages, self.progress)
        tracks = link_cells(cells)
        if not len(tracks):
            return None

        extraction = run_loop(self.passages, tracks, self.knowledge, self.settings, self.progress)
        is_audible = extraction.level_db > extraction.level_db.max() - self.settings.dynamic_range_db
        (selected,) = np.nonzero(is_audible & (extraction.presence > self.settings.min_presence))
        tracks, extraction = tracks.take(selected), extraction.take(selected)
        if not (extraction.presence > SUBTRACTION_THRESHOLD).any():
            return None
        return FirstPassResult(cells, tracks, extraction, *self._assign_players(tracks, extraction, instruments))

    def estimate_notes(self, instruments: Sequence[str] | None, cells: Cells | None = None) -> AssignedNotes | None:
        """Run the first pass, retrack its players, and return the final notes, or None if there are none."""
        first_pass = self.run_first_pass(instruments, cells)
        if first_pass is None:
            return None
        proposals = first_pass.proposals
        retracked: dict[int, Tracks] = {}
        if self.settings.retrack:
            retracked |= retrack_voice_or_piano(self.passages, first_pass.cells, proposals, first_pass.assignment)
        if self.settings.hear_lines:
            retracked |= retrack_lines(self.passages, first_pass)
        has_onset = first_pass.onset_probability > self.settings.onset_threshold
        tracks, origin, assignment = combine_notes(proposals, first_pass.assignment, has_onset, retracked)
        if not len(tracks):
            return None
        extraction = first_pass.extraction.take(origin)
        # A note that was detected in another note's proposal belongs to an additional round, one for each player.
        is_late = (first_pass.player[origin] != assignment.player) | (tracks.midi > proposals.midi[origin] + 2)
        _, player_rank = np.unique(assignment.player[is_late], return_inverse=True)
        extraction.round[is_late] = extraction.round[~is_late].max(initial=0) + 1 + player_rank
        spans = compute_note_spans(tracks, assignment.player, assignment.lineup, self.recording.duration_s)
        return AssignedNotes(tracks, spans, extraction, assignment, range(len(tracks)))

    def analyze_known_notes(
        self, notes: Sequence[KnownNote], lineup: Sequence[Player], shift: int
    ) -> AssignedNotes | None:
        """Run the subtraction loop on known `notes` of the players in `lineup`. Return None if `notes` is empty.

        Each note sounds `shift` semitones above its `KnownNote.midi`.
        """
        if not notes:
            return None
        indexed = sorted(enumerate(notes), key=lambda pair: _get_sort_key(pair[1]))
        ids = [index if note.id is None else note.id for index, note in indexed]
        notes = [note for _, note in indexed]
        spans = np.array([(note.onset_s, note.offset_s) for note in notes])
        midi = np.array([note.midi + shift for note in notes])
        tracks = track_known_notes(self.passages, midi, spans[:, 0], spans[:, 1], self.passages.tuning)
        extraction = run_loop(self.passages, tracks, self.knowledge, self.settings, self.progress)
        return AssignedNotes(tracks, spans, extraction, ordering.assign_known_notes(notes, lineup), ids)

    def _assign_players(
        self, tracks: Tracks, extraction: Extraction, instruments: Sequence[str] | None
    ) -> tuple[Assignment, np.ndarray, np.ndarray]:
        """Run `PlayerAssigner.assign_notes` over the classifier's classes and, where it is allowed, UNKNOWN."""
        names, probabilities = self.knowledge.classifier.classes_.tolist(), extraction.probabilities
        if not instruments or UNKNOWN in instruments:
            names, probabilities = (
                [*names, UNKNOWN],
                append_unknown_probability(self.knowledge, extraction.timbre, probabilities),
            )
        user_instruments = self.knowledge.matches.user_instruments
        classes = [
            replace(get_instrument(name), rarity=0) if name in user_instruments else get_instrument(name)
            for name in names
        ]
        middle_cell = tracks.first_cell + tracks.length // 2
        note_panning = estimate_panning(self.recording, tracks.frame[middle_cell], tracks.f0_hz[middle_cell])
        observations = Observations(
            tracks, extraction.presence, extraction.level_db, extraction.timbre, note_panning, probabilities
        )
        columns = np.array([names.index(name) for name in instruments]) if instruments else None
        return PlayerAssigner(observations, classes, self.settings).assign_notes(columns)


def _get_sort_key(note: KnownNote) -> tuple[float, int, str, int | None]:
    return note.onset_s, note.midi, note.instrument, note.player
