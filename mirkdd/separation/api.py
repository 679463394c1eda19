"""`separate`: the entry point for one recording."""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import numpy as np

from mirkdd.audio import load
from mirkdd.collection import read_recordings_manifest
from mirkdd.errors import InputError
from mirkdd.paths import validate_path
from mirkdd.progress import Progress
from mirkdd.separation.job import Job, make_job
from mirkdd.separation.manifest_rows import apply_players, attach_metadata
from mirkdd.separation.options import SeparationOptions
from mirkdd.separation.output_directory import delete_staging_directories, require_available
from mirkdd.separation.pipeline import RecordingSource, commit_separation, compute_separation
from mirkdd.separation.result import Separation
from mirkdd.separation.signatures import accept_fields
from mirkdd.store import open_store


@dataclass(frozen=True)
class SeparateArguments(SeparationOptions):
    """The arguments of `separate`."""

    audio: str | Path | np.ndarray = field(doc="A file, or an array of shape (frames,) or (frames, channels).")
    out: str | Path | None = field(
        default=None,
        doc="""The output directory for the stems, the notes and the report. It must not contain results.
        Without it, the stems stay in memory.""",
    )
    _: KW_ONLY
    rate: int | None = field(default=None, doc="The sample rate in Hz, if `audio` is an array.")
    progress: Progress | None = field(default=None, doc="Called with a stage's name, the work done and its total.")


@accept_fields(SeparateArguments)
def separate(arguments: SeparateArguments) -> Separation:
    """Detect the notes and players of a recording, and render a stem for each instrument or player.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Separation
        The line-up, the notes, the bars and the stems.

    Raises
    ------
    MirkddError
        For an invalid recording, option, output directory or store. Nothing has been written then.
    """
    output_directory = None if arguments.out is None else validate_path(arguments.out, "the output directory")
    file_formats = {"FLAC": arguments.flac, "MusicXML": arguments.musicxml, "JAMS": arguments.jams}
    if output_directory:
        require_available(output_directory)
    elif requested := [name for name, is_requested in file_formats.items() if is_requested]:
        raise InputError(f"{requested[0]} is a format for files: give an output directory (`out`) too")
    job = _make_recording_job(arguments)
    recording = load(arguments.audio, arguments.rate, start_s=job.start_s, end_s=job.end_s)
    if job.store:
        open_store(job.store, create=True)
    try:
        source = RecordingSource.from_audio(arguments.audio, arguments.rate)
        return commit_separation(job, compute_separation(job, recording, source, output_directory, arguments.progress))
    finally:
        if output_directory:
            delete_staging_directories(output_directory)


def _make_recording_job(arguments: SeparateArguments) -> Job:
    if arguments.manifest is None:
        return make_job(arguments)
    if isinstance(arguments.audio, np.ndarray) or Path(arguments.audio).is_dir():
        raise InputError("with `manifest`, `audio` must be the path of one file; for several, call separate_all")
    [entry], _ = read_recordings_manifest(arguments.manifest, arguments.audio)
    return attach_metadata(make_job(apply_players(arguments, entry)), entry)
