"""The API function `export`: samples as SFZ instruments or renamed copies, or any stored audio as clips."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mirkdd.audio import Recording
from mirkdd.errors import InputError
from mirkdd.formats import PEAK_AMPLITUDE, Region, format_sfz, measure_max_level_db
from mirkdd.library.samples import Sample, SampleNameGenerator, group_by_file, select_samples
from mirkdd.library.wav import write_wav
from mirkdd.paths import validate_path
from mirkdd.pitch import hz_to_midi
from mirkdd.progress import Progress
from mirkdd.store import Store, open_source, open_store
from mirkdd.tables import write_table
lazy from mirkdd.library.clip_export import plan_clips, write_clips
lazy from mirkdd.upgrading import open_upgraded

_MANIFEST_NAME = "samples.csv"
_MANIFEST_COLUMNS = ("path", "instrument", "technique", "midi", "sound_id", "original", "original_start_s")
_PRE_ATTACK_S = 0.01


@dataclass(frozen=True)
class Exported:
    """What `export` wrote."""

    samples: int
    instruments: tuple[Path, ...]
    """The SFZ files."""
    unpitched: int
    """The number of sounds that were omitted from the SFZ files because they have no pitch."""
    failures: tuple[str, ...]
    """A line for each file that could not be read. All the others were exported."""
    skipped: tuple[str, ...] = ()
    """For clips, a line for each kind of selected sound that never had audio, such as the starter's."""


def export(
    out: str | Path,
    store: Store | str | Path | None = None,
    *,
    as_: str,
    where: str | None = None,
    rows: Any = None,
    progress: Progress | None = None,
) -> Exported:
    """Write audio that a store refers to, under names that state its instrument and sounding pitch.

    The originals are only read, and no file is ever replaced. ``samples.csv`` or ``clips.csv`` lists the sources.

    Parameters
    ----------
    out
        A new or empty directory.
    as_
        ``"sfz"`` for a playable instrument for each instrument and technique, or ``"folders"`` for plain copies; both
        take the ingested sounds. ``"clips"`` for a WAV file of each sound or row, and of a separated note by itself.
    where
        An SQL condition on the view ``sounds``.
    rows
        For clips, in place of `where`: a result of `search`, `sql` or another function, a DataFrame, or a CSV file.

    Raises
    ------
    InputError
        If `out` is not empty or is inside the store, or if nothing exportable is selected.
    """
    if as_ not in ("sfz", "folders", "clips"):
        raise InputError(f"as_ (--as) must be 'sfz', 'folders' or 'clips', got {as_!r}")
    if rows is not None and as_ != "clips":
        raise InputError(f"rows (--rows) can be exported only as 'clips', not as {as_!r}")
    store, out = open_store(store), validate_path(out)
    if out.resolve().is_relative_to(store.root):
        raise InputError(f"{out} is inside the store; choose another directory")
    if out.exists() and not (out.is_dir() and all(path.name.startswith(".") for path in out.iterdir())):
        raise InputError(f"{out} exists and is not an empty directory; choose another, since export replaces nothing")
    if as_ == "clips":
        plan = plan_clips(store, where, rows)
        if any(clip.is_separated for clip in plan.clips.values()):  # the engine needs the store's templates
            store = open_upgraded(store)
        count, failures = _write_staged(out, partial(write_clips, store=store, plan=plan, progress=progress))
        return Exported(count, (), 0, tuple(failures), plan.skipped)
    selected = select_samples(store, where)
    samples = [sample for sample in selected if as_ == "folders" or sample.midi is not None]
    if not samples:
        raise InputError("none of the sounds has a pitch, which an SFZ instrument needs; export them with --as folders")
    count, failures = _write_staged(
        out, partial(_write_samples, samples=samples, as_sfz=as_ == "sfz", progress=progress)
    )
    return Exported(count, tuple(sorted(out.glob("[!.]*.sfz"))), len(selected) - len(samples), tuple(failures))


def _write_staged[Result](output_directory: Path, write: Callable[[Path], Result]) -> Result:
    """Call `write` on a staging directory, and move its files to `output_directory` only if it returns."""
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".mirkdd-", dir=output_directory) as staging_directory:
        result = write(Path(staging_directory))
        for path in list(Path(staging_directory).iterdir()):
            path.rename(output_directory / path.name)
    return result


def _write_samples(
    directory: Path, samples: list[Sample], as_sfz: bool, progress: Progress | None
) -> tuple[int, list[str]]:
    """Write `samples` and their manifest to `directory`, and return the number written and the failure messages."""
    name_generator, rows, failures, processed_count = SampleNameGenerator(), [], [], 0
    regions: dict[str, list[Region]] = defaultdict(list)
    for file_samples in group_by_file(samples):
        processed_count += len(file_samples)
        if progress:
            progress("exporting", processed_count, len(samples))
        verbatim_path = None if as_sfz else file_samples[0].find_entire_file()
        recording = None if verbatim_path else open_source(*file_samples[0].file)
        if not (source := Path(recording.name) if recording else verbatim_path):
            missing_message = (
                f"{file_samples[0].path}: is missing or has changed; if it was moved, run `mirkdd relink DIRECTORY`"
            )
            failures.append(
                missing_message
                if file_samples[0].path
                else f"sound {file_samples[0].id} was ingested from an array, and has no file"
            )
            continue
        for sample in file_samples:
            path = name_generator.generate_path(sample).with_suffix(".wav")
            (directory / path.parent).mkdir(exist_ok=True)
            if recording and as_sfz:
                regions[sample.directory_name].append(_write_sfz_sample(directory, path, sample, recording))
            elif recording and not sample.is_entire_file(recording.duration_s):
                write_wav(directory / path, sample.read_audio(recording), recording.rate, "FLOAT")
            else:
                path = path.with_suffix(source.suffix.lower())
                shutil.copyfile(source, directory / path)
            labels = sample.instrument, sample.technique, sample.midi
            rows.append((path.as_posix(), *labels, sample.id, str(source), sample.start_s))
    for name, instrument_regions in regions.items():
        (directory / f"{name}.sfz").write_text(format_sfz(instrument_regions), encoding="utf-8")
    if rows:
        with (directory / _MANIFEST_NAME).open("w", encoding="utf-8", newline="") as file:
            write_table(file, _MANIFEST_COLUMNS, sorted(rows))
    return len(rows), failures


def _write_sfz_sample(directory: Path, path: Path, sample: Sample, recording: Recording) -> Region:
    """Write a sample that any SFZ player reads: 24-bit mono or stereo WAV, peak-normalised, without leading silence."""
    assert sample.midi is not None and sample.f0_hz is not None
    start = round(max((sample.lead_in_s or 0) - _PRE_ATTACK_S, 0) * recording.rate)
    samples = sample.read_audio(recording)[start:]
    if recording.channels > 2:
        samples = samples @ recording.downmix[:, None]
    gain = PEAK_AMPLITUDE / max(float(np.abs(samples).max()), 1e-9)
    write_wav(directory / path, samples * gain, recording.rate, "PCM_24")
    cents = 100 * (hz_to_midi(sample.f0_hz) - sample.midi)
    level_db = measure_max_level_db(samples, recording.rate)
    return Region(path, sample.midi, cents, level_db, 20 * np.log10(gain), sample.centroid_hz or 0)
