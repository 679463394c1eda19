"""Score the files that `separate` wrote against reference notes and stems."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mirkdd import audio, instruments
from mirkdd.errors import InputError
from mirkdd.evaluation.metrics import compute_note_scores, compute_stem_scores
from mirkdd.formats import NOTES_FILE, RECEIPT_FILE, is_stem, read_notes
from mirkdd.ingestion import parse_path_labels
from mirkdd.notes import KnownNote
from mirkdd.paths import validate_path

_MIXTURE_PATTERN = re.compile(r"(^|[\W_])(au)?mix(ture)?($|[\W_\d])", re.IGNORECASE)
_PLAYER_SUFFIX_PATTERN = re.compile(r"_\d+$")
_DURATION_TOLERANCE_S = 0.1
"""The maximum difference in duration between files of one recording."""


def score_separation(
    separation: str | Path, *, notes: str | Path | None = None, stems: str | Path | None = None
) -> dict[str, float]:
    """Score one result of `separate` against reference notes, reference stems, or both.

    If only a time range was separated, only that range of the reference is scored.

    Parameters
    ----------
    separation
        The output directory of `separate`.
    notes
        The reference notes, as CSV or aligned MIDI, timed from the start of the recording.
    stems
        A directory of reference stems that sum to the recording, each named after its instrument, such as
        ``1_violin.flac``. Stems of one instrument are summed, and a file named ``mix`` is skipped.

    Returns
    -------
    dict
        With `notes`, the precisions, recalls and F-measures of `compute_note_scores`; with `stems`, the ratios in dB
        of `compute_stem_scores`.

    Raises
    ------
    InputError
        If there is no reference, `separation` is not a result, or the references do not match its format or range.
    """
    directory = validate_path(separation)
    require_references(notes, stems)
    if not (directory / NOTES_FILE).is_file():
        raise InputError(f"{directory} contains no {NOTES_FILE}; pass an output directory of `mirkdd separate`")
    start_s, end_s = _read_separated_range(directory / RECEIPT_FILE)
    scores = {} if notes is None else _score_notes(validate_path(notes), directory / NOTES_FILE, start_s, end_s)
    return scores if stems is None else scores | _score_stems(validate_path(stems), directory, start_s, end_s)


def require_references(notes: str | Path | None, stems: str | Path | None) -> None:
    """Raise `InputError` if both `notes` and `stems` are None."""
    if notes is None and stems is None:
        raise InputError("nothing to score against: pass notes (--notes), stems (--stems), or both")


def is_mixture(name: str) -> bool:
    """Return whether `name`, a file name without its suffix, denotes the sum of a data set's stems."""
    return bool(_MIXTURE_PATTERN.search(name))


def _read_separated_range(receipt_path: Path) -> tuple[float, float]:
    """Return start and end in seconds. Without a receipt, as in another program's results, it is the full recording."""
    if not receipt_path.exists():
        return 0, math.inf
    try:
        receipt = json.loads(receipt_path.read_bytes())
        return float(receipt["start_s"]), float(receipt["end_s"] or math.inf)
    except KeyError, TypeError, ValueError:
        raise InputError(f"{receipt_path} has no valid start_s and end_s; separate the recording again") from None


def _score_notes(reference_path: Path, estimate_path: Path, start_s: float, end_s: float) -> dict[str, float]:
    reference = _crop_notes(read_notes(reference_path), start_s, end_s)
    if not reference:
        raise InputError(f"{reference_path} has no note in the separated range, which starts at {start_s:g} s")
    has_rows = len(estimate_path.read_bytes().strip().splitlines()) > 1
    return compute_note_scores(reference, read_notes(estimate_path) if has_rows else [])


def _crop_notes(notes: Iterable[KnownNote], start_s: float, end_s: float) -> list[KnownNote]:
    return [
        replace(note, onset_s=max(note.onset_s, start_s), offset_s=min(note.offset_s, end_s))
        for note in notes
        if note.onset_s < end_s and note.offset_s > start_s
    ]


def _score_stems(reference_directory: Path, directory: Path, start_s: float, end_s: float) -> dict[str, float]:
    # Subdirectories are skipped because one holds the report's copy of the recording.
    paths = [path for path in audio.find_files(directory) if path.parent == directory]
    paths = [path for path in paths if is_stem(path)] or paths
    if not paths:
        raise InputError(f"{directory} contains no stems to score; separate without --notes-only, or omit --stems")
    first_stem = audio.load(paths[0])
    reference_paths = [path for path in audio.find_files(reference_directory) if not is_mixture(path.stem)]
    reference_stems = [(_infer_instrument(path, reference_directory), audio.load(path)) for path in reference_paths]
    # The references may span the full recording, or be cropped to the range already.
    is_full_length = any(stem.duration_s >= first_stem.duration_s + start_s / 2 for _, stem in reference_stems)
    start_frame = round(start_s * first_stem.rate) if is_full_length else 0
    reference = _sum_by_name(reference_stems, first_stem, start_frame, allow_longer=end_s < math.inf)
    if not any(samples.any() for samples in reference.values()):
        raise InputError(f"{reference_directory} contains no reference stem that is not silent")
    estimated_stems = ((_PLAYER_SUFFIX_PATTERN.sub("", path.stem), audio.load(path)) for path in paths)
    return compute_stem_scores(reference, _sum_by_name(estimated_stems, first_stem))


def _infer_instrument(path: Path, root: Path) -> str:
    instrument = parse_path_labels(path.absolute(), root.absolute()).instrument
    return instrument or instruments.canonicalize_name(
        path.stem.strip("0123456789_-. ") or path.stem, {instruments.UNKNOWN}
    )


def _sum_by_name(
    stems: Iterable[tuple[str, audio.Recording]],
    template: audio.Recording,
    start_frame: int = 0,
    *,
    allow_longer: bool = False,
) -> dict[str, np.ndarray]:
    """Sum the stems of each name from `start_frame`, for the length of `template`. Shorter stems are zero-padded."""
    sums: dict[str, np.ndarray] = {}
    stop_frame = start_frame + template.frames
    for name, stem in stems:
        is_too_long = not allow_longer and stem.frames > stop_frame + _DURATION_TOLERANCE_S * template.rate
        if is_too_long or (stem.rate, stem.channels) != (template.rate, template.channels):
            raise InputError(f"{_describe_recording(stem)} does not match {_describe_recording(template)}")
        sums[name] = sums.get(name, 0) + stem.read(start_frame, stop_frame)
    return sums


def _describe_recording(recording: audio.Recording) -> str:
    return f"{recording.name} ({recording.duration_s:.1f} s, {recording.rate} Hz, channels: {recording.channels})"
