"""The job: the validated and resolved options of a separation, created before any audio is read."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from mirkdd.engine import engine_hash
from mirkdd.errors import InputError
from mirkdd.formats import read_score
from mirkdd.notes import KnownNote, Player
from mirkdd.players import (
    assign_players,
    build_lineup,
    match_lineup_to_parts,
    may_select_single_player,
    parse_lineup,
    split_names,
    validate_selection,
)
from mirkdd.resources import STARTER_DIRECTORY
from mirkdd.rhythm import NotePosition
from mirkdd.score import Score
from mirkdd.separation.knowledge import resolve_knowledge
from mirkdd.separation.options import ScalarOptions, SeparationOptions
from mirkdd.separation.provided_notes import load_notes
from mirkdd.store import INDEX_FILENAME, StoredKnowledge, compute_content_hash, open_store, resolve_store_path


@dataclass(frozen=True, kw_only=True)
class Job(ScalarOptions):
    """The options of `separate`, with names made canonical and files read. One job can serve many recordings."""

    knowledge: StoredKnowledge
    store: Path | None
    """The store that records the run; None with `read_only`."""
    lineup: tuple[Player, ...] = ()
    """The players from `instruments`, the notes or the score. It is empty if the line-up must be estimated."""
    notes: tuple[KnownNote, ...] | None = None
    """The `player` of each indexes `lineup`, and its `id` indexes `positions`."""
    positions: tuple[NotePosition | None, ...] = ()
    """The bar and beat that the notes' file states for each note."""
    score: Score | None = None
    score_hash: str | None = None
    unassigned_players: tuple[Player, ...] = ()
    """The players from `instruments` that must still be assigned to the score's unnamed parts."""
    stems: tuple[str, ...] | None = None
    without: tuple[str, ...] | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    """The recording's other cells in a manifest, for ``runs.extra``. They are not part of the receipt."""
    remarks: tuple[str, ...] = ()
    """Messages for the user about how the options were interpreted."""

    @property
    def instruments(self) -> tuple[str, ...] | None:
        """The instrument of each player in the mode ``named``; otherwise None."""
        return tuple(player.instrument for player in self.lineup) if self.mode == "named" else None

    @property
    def mode(self) -> Literal["blind", "named", "notes", "score"]:
        """Which information the user provided besides the recording."""
        if self.score:
            return "score"
        return "notes" if self.notes is not None else "named" if self.lineup else "blind"

    def crop_notes(self, duration_s: float) -> list[KnownNote] | None:
        """Return `notes` cropped to `duration_s` seconds from `start_s`, with times relative to `start_s`.

        Raises
        ------
        InputError
            If there are notes, but none in that range.
        """
        if self.notes is None:
            return None
        cropped = []
        for note in self.notes:
            onset_s, offset_s = max(note.onset_s - self.start_s, 0), min(note.offset_s - self.start_s, duration_s)
            if onset_s < offset_s:
                cropped.append(replace(note, onset_s=onset_s, offset_s=offset_s))
        if not cropped:
            end_s = self.start_s + duration_s
            raise InputError(f"notes (--notes) has no note in the separated range, {self.start_s:g} s to {end_s:.2f} s")
        return cropped

    def build_receipt(self, sha256: str) -> dict[str, Any]:
        """Return the values that identify the results for the recording with the content hash `sha256`.

        The entry ``key`` is the run hash, which covers everything that determines the notes. Stores and output
        directories record it, so any change to its inputs or their order makes their runs count as different.
        """
        inputs: dict[str, Any] = {
            "sha256": sha256,
            "start_s": self.start_s,
            "end_s": self.end_s,
            "instruments": self.instruments,
            "tuning_hz": self.tuning_hz,
            "model": self.knowledge.model_name,
            "engine": engine_hash(),
            "parts": {player.name: player.part for player in self.lineup if player.part},
        }
        notes = None
        if self.score:
            parts = [(part.name, part.instrument) for part in self.score.parts]
            unassigned = [(player.instrument, player.part) for player in self.unassigned_players]
            inputs["score"] = [self.score_hash, parts, unassigned]
            notes = self.score.notes.tolist()
        elif self.notes:
            # The order of a file's rows, which the ids record, does not change the result.
            notes = [(vars(note) | {"id": None}, self.positions[note.id or 0]) for note in self.notes]
        run_hash = hashlib.sha256(json.dumps([inputs, notes]).encode()).hexdigest()
        outputs = {"stems": self.stems, "without": self.without, **self.get_scalars()}
        return inputs | {"mode": self.mode, "key": run_hash} | outputs


def make_job(options: SeparationOptions, knowledge: StoredKnowledge | None = None) -> Job:
    """Validate the options of `separate`, and read the files that they name.

    Parameters
    ----------
    options
        The options as the caller provided them.
    knowledge
        The result of `load_job_knowledge`, if several jobs share it.

    Raises
    ------
    MirkddError
        For an invalid option, notes file, score or store.
    """
    options.validate()
    knowledge = knowledge or load_job_knowledge(options)
    scalars: dict[str, Any] = options.get_scalars() | {"contours": options.contours or options.jams}
    scalars["down_db"] = scalars["down_db"] and abs(scalars["down_db"])
    job = Job(**scalars, knowledge=knowledge, store=None if options.read_only else resolve_store_path(options.store))
    class_names = knowledge.classifier.classes_.tolist()
    return _resolve_selection(_resolve_players(job, options, class_names), options, class_names)


def load_job_knowledge(options: SeparationOptions) -> StoredKnowledge:
    """Load the model and matches that the options name. For a store that does not exist yet, load the starter's."""
    root = resolve_store_path(options.store)
    if options.read_only:
        return resolve_knowledge(root or STARTER_DIRECTORY, options.classifier, read_only=True)
    store = open_store(root).require_writable() if root and (root / INDEX_FILENAME).exists() else STARTER_DIRECTORY
    return resolve_knowledge(store, options.classifier)


def _resolve_players(job: Job, options: SeparationOptions, class_names: list[str]) -> Job:
    """Return `job` with the line-up, notes and score that `instruments`, `notes` and `score` describe."""
    if options.notes is not None:
        notes, positions = load_notes(options.notes, class_names)
        strict = options.per_player or may_select_single_player(options.without or options.stems, class_names)
        assignment = assign_players(notes, strict=strict)
        return replace(
            job,
            lineup=assignment.lineup,
            notes=assignment.notes,
            positions=tuple(positions),
            remarks=assignment.remarks,
        )
    lineup = () if options.instruments is None else parse_lineup(options.instruments, class_names)
    if options.score is None:
        return replace(job, lineup=lineup)
    score = read_score(options.score, class_names)
    score, unassigned = match_lineup_to_parts(score, lineup) if lineup else (score, ())
    lineup = build_lineup(score.parts) if all(part.instrument for part in score.parts) else ()
    return replace(
        job, lineup=lineup, score=score, score_hash=compute_content_hash(options.score), unassigned_players=unassigned
    )


def _resolve_selection(job: Job, options: SeparationOptions, class_names: list[str]) -> Job:
    """Return `job` with the canonical names of the players that `stems` or `without` selects."""
    if (names := options.stems if options.without is None else options.without) is None:
        return job
    if job.score and not job.lineup:  # the players of unnamed parts are known only after classification
        selected = tuple(split_names(names))
    else:
        selected = validate_selection(names, job.lineup, class_names)
    if options.without is None:
        return replace(job, stems=selected)
    if job.mode == "named" and all({player.name, player.instrument} & {*selected} for player in job.lineup):
        raise InputError(
            "without (--without) would leave no player; "
            "instruments (--instruments) must name all who play, including the players that remain"
        )
    return replace(job, without=selected)
