"""Keeping one label for each note when several runs cover the same time range of a recording.

A label from `label` outranks all others. Among runs, provided notes outrank a score, and then the newer run wins.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import permutations

import pyarrow as pa

from mirkdd.store.edits import apply_sound_updates, apply_updates, remove_where
from mirkdd.store.transaction import Transaction

MIN_OVERLAP_FRACTION = 0.5
"""Two notes of equal pitch are the same note if they overlap for this fraction of the shorter one."""


@dataclass(frozen=True)
class ResolvedLabels:
    """The numbers of sounds that `resolve_label_conflicts` changed."""

    removed_count: int = 0
    """Sounds of an earlier run that a later run replaced."""
    unlabeled_count: int = 0
    """Sounds that lost their label to a correction, or to an earlier run of higher rank."""


@dataclass(frozen=True)
class _Sound:
    id: int
    step: int | None
    label_source: str | None
    start_s: float
    end_s: float


@dataclass
class _Run:
    id: int
    has_labels: bool
    """Whether its mode is ``notes``."""
    outranks_score: bool
    start_s: float
    end_s: float
    sounds: list[_Sound] = field(default_factory=list)

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """The same order as the view ``parts.preferred``."""
        return self.has_labels, self.outranks_score, self.id

    def overlaps(self, other: _Run | _Sound) -> bool:
        return self.start_s < other.end_s and other.start_s < self.end_s


def resolve_label_conflicts(changes: Transaction, run_ids: Collection[int]) -> ResolvedLabels:
    """Remove or unlabel the outranked sounds in all runs of the recordings that `run_ids` belong to."""
    removed_ids: set[int] = set()
    unlabeled_ids: set[int] = set()
    for runs in _read_repeated_runs(changes, run_ids):
        for winner, loser in permutations(runs, 2):
            candidates = [sound for sound in loser.sounds if sound.label_source != "user" and winner.overlaps(sound)]
            corrected_steps = {sound.step for sound in winner.sounds if sound.label_source == "user"}
            is_outranked = winner.rank > loser.rank
            if not (loser.has_labels and candidates and (is_outranked or corrected_steps)):
                continue
            matches = _match_notes(changes, loser.id, winner.id)
            lost_steps = {step for step, winner_step in matches.items() if winner_step in corrected_steps}
            if is_outranked:
                lost_steps |= matches.keys() | _list_steps_of_covered_players(changes, loser.id, winner, matches)
            if is_outranked and winner.id > loser.id:
                removed_ids |= {sound.id for sound in candidates if sound.step is None or sound.step in lost_steps}
            else:
                unlabeled_ids |= {sound.id for sound in candidates if sound.label_source and sound.step in lost_steps}
    unlabeled_ids -= removed_ids
    if removed_ids:
        changes.con.register("outranked", pa.table({"id": pa.array(removed_ids, pa.int64())}))
        remove_where(changes, "id IN (FROM outranked)")
    if unlabeled_ids:
        no_label = dict.fromkeys(("instrument", "family", "label_source"), pa.nulls(len(unlabeled_ids), pa.string()))
        apply_updates(changes, pa.table({"id": pa.array(unlabeled_ids, pa.int64()), **no_label}))
    return ResolvedLabels(len(removed_ids), len(unlabeled_ids))


def restore_outranked_labels(changes: Transaction, content_hashes: Collection[str]) -> None:
    """Label again the sounds of the recordings `content_hashes` that lost their label to a run since removed."""
    labels = changes.execute(
        f"""SELECT s.id, n.instrument, run_id FROM {changes.scan("sounds")} s JOIN idx.notes n USING (run_id, step)
        WHERE s.label_source IS NULL AND run_id IN (
            SELECT id FROM idx.runs WHERE mode = 'notes' AND content_hash IN (SELECT unnest(?::VARCHAR[])))""",
        [list(content_hashes)],
    )
    apply_sound_updates(changes, [{"id": id_, "instrument": name, "label_source": "notes"} for id_, name, _ in labels])
    resolve_label_conflicts(changes, {run_id for *_, run_id in labels})


def list_runs_of_sounds(changes: Transaction, sound_ids: Collection[int]) -> list[int]:
    """Return the ids of the runs that made any of `sound_ids`."""
    changes.con.register("listed_sounds", pa.table({"id": pa.array(sound_ids, pa.int64())}))
    sql = f"SELECT DISTINCT run_id FROM {changes.scan('sounds')} WHERE id IN (FROM listed_sounds) AND run_id NOT NULL"
    return [run_id for (run_id,) in changes.execute(sql)]


def _read_repeated_runs(changes: Transaction, run_ids: Collection[int]) -> Iterator[list[_Run]]:
    """Yield all runs of each recording of `run_ids` that has several, at least one of them with labels."""
    recordings = changes.execute(
        """SELECT list((id, mode = 'notes', mode = 'notes' AND from_score IS NOT TRUE, start_s,
            start_s + coalesce(duration_s, 'inf')) ORDER BY id)
        FROM idx.runs WHERE content_hash IN (SELECT content_hash FROM idx.runs WHERE id IN (SELECT unnest(?::BIGINT[])))
        GROUP BY content_hash HAVING count(*) > 1 AND bool_or(mode = 'notes')""",
        [list(run_ids)],
    )
    for (rows,) in recordings:
        runs = {row[0]: _Run(*row) for row in rows}
        for run_id, *sound in changes.execute(
            f"""SELECT run_id, id, step, label_source, coalesce(start_s, ?), coalesce(end_s, ?)
            FROM {changes.scan("sounds")} WHERE run_id IN (SELECT unnest(?))""",
            [-math.inf, math.inf, list(runs)],
        ):
            runs[run_id].sounds.append(_Sound(*sound))
        yield list(runs.values())


def _match_notes(changes: Transaction, run_id: int, other_run_id: int) -> dict[int, int]:
    """Match the steps of two runs one to one. In a unison, notes of the same instrument and part are paired first."""
    pairs = changes.execute(
        """WITH run_notes AS (
            SELECT n.*, part FROM idx.notes n LEFT JOIN idx.players USING (run_id, player) WHERE run_id IN ($1, $2))
        SELECT a.step, b.step, least(a.offset_s, b.offset_s) - greatest(a.onset_s, b.onset_s) AS overlap_s
        FROM run_notes a JOIN run_notes b USING (midi) WHERE a.run_id = $1 AND b.run_id = $2
            AND overlap_s >= $3 * least(a.offset_s - a.onset_s, b.offset_s - b.onset_s)
        ORDER BY a.instrument <> b.instrument, a.part IS DISTINCT FROM b.part, overlap_s DESC, a.step, b.step""",
        [run_id, other_run_id, MIN_OVERLAP_FRACTION],
    )
    matches: dict[int, int] = {}
    matched_other_steps = set()
    for step, other_step, _ in pairs:
        if step not in matches and other_step not in matched_other_steps:
            matches[step] = other_step
            matched_other_steps.add(other_step)
    return matches


def _list_steps_of_covered_players(
    changes: Transaction, run_id: int, other: _Run, matches: Collection[int]
) -> set[int]:
    """Return the steps of run `run_id`, within the time range of `other`, whose player `other` also has.

    It has the player if it has one of the same name and part, or if most of the player's notes are in `matches`.
    """
    notes = changes.execute(
        """SELECT step, player, EXISTS (
            FROM idx.players o WHERE o.run_id = $2 AND o.instrument = p.instrument
            AND coalesce(o.part = p.part, o.name = p.name))
        FROM idx.notes LEFT JOIN idx.players p USING (run_id, player)
        WHERE run_id = $1 AND onset_s < $4 AND $3 < offset_s""",
        [run_id, other.id, other.start_s, other.end_s],
    )
    note_counts = Counter(player for _, player, _ in notes)
    match_counts = Counter(player for step, player, _ in notes if step in matches)
    return {step for step, player, is_named in notes if is_named or 2 * match_counts[player] > note_counts[player]}
