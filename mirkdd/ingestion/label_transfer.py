"""Transfer of labels and corrected pitches from an edited file's previous sounds to its new ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from mirkdd import audio
from mirkdd.ingestion.measurement import Sound, measure_at_pitch
from mirkdd.ingestion.pitch_estimation import is_same_pitch
from mirkdd.ingestion.sources import Source, get_label_priority
from mirkdd.pitch import hz_to_midi

type StoredSound = Mapping[str, Any]


def transfer_labels(
    old: Sequence[StoredSound], new: Sequence[Mapping[str, Any]], source: Source
) -> tuple[list[Sound], int]:
    """Copy the labels and pitch corrections of a file's `old` sounds to its `new` sounds.

    A label is kept unless `source` has one of at least the same priority. A corrected pitch is kept if the pitch
    estimator repeats the same error.

    Returns
    -------
    sounds, transferred_count
        The updated `new` sounds, and how many of them kept a label or a corrected pitch.
    """
    sounds, transferred_count = [], 0
    recording = None
    for sound, previous in zip(new, _match_predecessors(old, new), strict=True):
        details = {column: previous[column] for column in ("library", "technique", "extra") if previous[column]}
        transferred: Sound = {}
        if get_label_priority(previous["label_source"]) > get_label_priority(source.label_source):
            transferred = {"instrument": previous["instrument"], "label_source": previous["label_source"]}
        if _has_same_pitch_error(previous, sound):
            recording = recording or audio.load(source.audio)
            start, stop = (round(sound[edge] * recording.rate) for edge in ("start_s", "end_s"))
            transferred |= measure_at_pitch(recording.read_mono(start, stop), recording.rate, previous["midi"])
        transferred_count += bool(transferred)
        inherited = {column: details[column] for column in details.keys() - source.explicit}
        sounds.append({**sound, **inherited, **transferred})
    return sounds, transferred_count


def _match_predecessors(old: Sequence[StoredSound], new: Sequence[Mapping[str, Any]]) -> Sequence[StoredSound]:
    """Return the old sound for each new one: by position if the counts are equal, otherwise by overlap in time."""
    if len(old) == len(new):
        return old

    def compute_overlap_s(sound: Mapping[str, Any], previous: StoredSound) -> float:
        return min(sound["end_s"], previous["end_s"]) - max(sound["start_s"], previous["start_s"])

    predecessors, index = [], 0
    for sound in new:  # both are sorted by time
        while index + 1 < len(old) and compute_overlap_s(sound, old[index + 1]) >= compute_overlap_s(sound, old[index]):
            index += 1
        predecessors.append(old[index])
    return predecessors


def _has_same_pitch_error(previous: StoredSound, sound: Mapping[str, Any]) -> bool:
    """Return whether `sound` has the named pitch and periodicity of `previous`, whose pitch was then corrected."""
    if previous["midi"] in (None, sound.get("midi")) or previous["named_midi"] != sound["named_midi"]:
        return False
    if previous["fundamental_hz"] is None or sound["fundamental_hz"] is None:
        return previous["fundamental_hz"] == sound["fundamental_hz"]
    estimated_midi = hz_to_midi(sound["fundamental_hz"])
    has_same_periodicity = is_same_pitch(previous["fundamental_hz"], estimated_midi)
    return has_same_periodicity and not is_same_pitch(sound.get("f0_hz"), previous["midi"])
