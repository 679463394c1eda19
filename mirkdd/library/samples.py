"""A store's ingested sounds as exportable samples, with their labels, file names and audio."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from mirkdd.audio import Recording, open_stream
from mirkdd.errors import AudioError, InputError
from mirkdd.pitch import midi_to_note_name
from mirkdd.query import read_sample_rows
from mirkdd.store import MAX_SOUND_DURATION_S, Store, find_source, select_ids
from mirkdd.text import to_snake_case

_MAX_NAME_BYTES = 80
_FADE_S = 0.01
_PADDING_S = 0.06  # the largest difference between a lossy file's header length and its decoded length


@dataclass(frozen=True)
class Sample:
    """A stored sound, with the columns that an export needs."""

    id: int
    instrument: str | None
    technique: str | None
    midi: int | None
    f0_hz: float | None
    centroid_hz: float | None
    lead_in_s: float | None
    is_only_sound: bool
    """Whether its file has no other sound."""
    path: str | None
    copies: list[str] | None
    content_hash: str
    size_bytes: int | None
    start_s: float
    end_s: float

    @property
    def directory_name(self) -> str:
        """The instrument and any special technique, in letters, digits and underscores: ``violin_pizzicato``."""
        technique = "" if self.technique == "ordinary" else sanitize_name(self.technique)
        return f"{sanitize_name(self.instrument) or 'unlabelled'}_{technique}".rstrip("_")

    @property
    def file(self) -> tuple[str | None, list[str] | None, str, int | None]:
        """The arguments of `find_source`."""
        return self.path, self.copies, self.content_hash, self.size_bytes

    def is_entire_file(self, duration_s: float) -> bool:
        """Return whether the sample spans a file of `duration_s`. One truncated to the maximum duration also does."""
        return self.is_only_sound and not self.start_s and self.end_s >= min(duration_s, MAX_SOUND_DURATION_S)

    def find_entire_file(self) -> Path | None:
        """Return the file's path if its header shows that the sample spans it, so it can be copied without decoding."""
        with suppress(AudioError, OSError):
            if self.is_entire_file(0) and (source := find_source(*self.file)):
                with open_stream(source) as stream:
                    return source if abs(stream.min_frames / stream.rate - self.end_s) < _PADDING_S else None
        return None

    def read_audio(self, recording: Recording) -> np.ndarray:
        """Return the audio, shape (frames, channels). A note cut from a phrase is faded out, to avoid a click."""
        if self.is_entire_file(recording.duration_s):
            return recording.read()
        samples = recording.read(round(self.start_s * recording.rate), round(self.end_s * recording.rate))
        tail = samples[-round(_FADE_S * recording.rate) :]
        tail *= np.linspace(1, 0, len(tail), dtype=np.float32)[:, None]
        return samples


def select_samples(store: Store, where: str | None) -> list[Sample]:
    """Return the ingested sounds that meet the SQL condition `where`, by file. Raise `InputError` if there are none."""
    samples = [Sample(*row) for row in read_sample_rows(store)]
    if not samples:
        raise InputError(f"{store.root} has no ingested sounds; the starter's notes come without audio")
    if where is None:
        return samples
    ids = set(select_ids(store, where))
    if not (samples := [sample for sample in samples if sample.id in ids]):
        raise InputError(f"no ingested sound meets the condition {where!r}")
    return samples


def group_by_file(samples: list[Sample]) -> Iterator[list[Sample]]:
    """Yield the samples of each file. Those of one file must be consecutive in `samples`."""
    return (list(group) for _, group in groupby(samples, lambda sample: sample.file))


class SampleNameGenerator:
    """Generates a unique path without a suffix for each sample: ``violin_pizzicato/violin_pizzicato_Cs4_02``.

    `ingest` parses the same labels from it. A sharp is written ``s``, since ``#`` begins a directive in SFZ.
    """

    def __init__(self) -> None:
        self._take_counts: Counter[Path] = Counter()

    def generate_path(self, sample: Sample) -> Path:
        pitch = "" if sample.midi is None else "_" + midi_to_note_name(sample.midi).replace("#", "s")
        path = Path(sample.directory_name, sample.directory_name + pitch)
        self._take_counts[path] += 1
        return path.with_name(f"{path.name}_{self._take_counts[path]:02}")


def sanitize_name(text: str | None) -> str:
    """Return the letters and digits of `text` in lower snake case, in at most 80 bytes, for use in a file name."""
    return to_snake_case(text or "").encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
