"""How the row of a recording in a manifest modifies the options of `separate`."""

from dataclasses import replace

from mirkdd.collection import RecordingEntry
from mirkdd.separation.job import Job
from mirkdd.separation.options import SeparationOptions

METADATA_NOT_STORED = "The manifest's metadata is recorded only in a store: give --store, without --read-only."


def apply_players[Options: SeparationOptions](options: Options, entry: RecordingEntry | None) -> Options:
    """Return `options` with the row's `instruments` and `score`, unless `notes` already gives the players.

    A row's score also discards the option `instruments`, which was not written for that score's parts.
    """
    if entry is None or options.notes is not None:
        return options
    if entry.score:
        return replace(options, instruments=entry.instruments, score=entry.score)
    return replace(options, instruments=entry.instruments or options.instruments)


def attach_metadata(job: Job, entry: RecordingEntry, *, warn: bool = True) -> Job:
    """Return `job` with the row's metadata. With `warn`, add a remark if no store will record it."""
    is_lost = warn and entry.extra and not job.store
    return replace(job, metadata=entry.extra, remarks=(*job.remarks, METADATA_NOT_STORED) if is_lost else job.remarks)
