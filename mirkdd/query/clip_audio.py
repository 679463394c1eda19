"""The samples of clips: cut from their recordings, or separated from them with a run's stored notes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mirkdd import audio, engine
from mirkdd.errors import AudioError
from mirkdd.instruments import RESIDUAL
from mirkdd.notes import KnownNote
from mirkdd.query.clip_selection import AudioFile, Clip, RunNote, RunTranscription, read_run_transcription
from mirkdd.store import Store, find_source, load_knowledge

CONTEXT_S = 1.0
"""The engine analyses this much of the recording on each side of a note."""
_MAX_WINDOW_S = 60.0  # of the clips' onsets in one call of the engine, which bounds the memory
_MAX_CLIP_SAMPLES = 2**28  # 1 GiB, over all channels
_MIN_NOTE_S = 0.03  # a note that a window's edge shortens further is omitted
_FADE_IN_S, _FADE_OUT_S = 0.002, 0.01

type _RangeReader = Callable[[float, float | None], audio.Recording]


class ClipAudio(NamedTuple):
    """The audio of one clip."""

    samples: np.ndarray
    """float32, shape (frames, channels), at the level that it has in the recording."""
    rate: int


def read_clips(
    store: Store, clips: Sequence[Clip], *, knowledge_store: Store, seek: bool = False
) -> Iterator[tuple[int, ClipAudio | str]]:
    """Yield the index of each clip with its audio, or with the reason why it has none, file by file.

    Parameters
    ----------
    store
        The store that the clips were selected from.
    knowledge_store
        The store whose templates the engine separates notes with.
    seek
        Whether to decode only around each clip, which in a lossy file may shift it by up to 0.1 s. By default each
        file is decoded once, as far as its last clip, and the times are exact.
    """
    get_knowledge = cache(partial(load_knowledge, knowledge_store))
    clips_by_content: dict[str, dict[int, Clip]] = defaultdict(dict)
    for index, clip in enumerate(clips):
        if clip.problem or not clip.file:
            yield index, clip.problem or "the row refers to no audio"
        else:
            clips_by_content[clip.file.content_hash][index] = clip
    for pending in clips_by_content.values():
        try:
            read_range = _open_recording(list(pending.values()), seek)
            for index, result in _read_recording(store, dict(pending), read_range, get_knowledge):
                del pending[index]
                yield index, result
        except AudioError as error:
            yield from ((index, str(error)) for index in pending)


def _open_recording(clips: list[Clip], seek: bool) -> _RangeReader:
    """Locate the file of `clips`, which all have the same content, and return a reader of its time ranges."""
    path = _locate_file(list({clip.file.path: clip.file for clip in clips if clip.file}.values()))
    if seek:
        return partial(audio.load_excerpt, path)
    offset_s = math.floor(max(min(clip.start_s for clip in clips) - CONTEXT_S, 0))  # a whole number of frames
    end_s = max(math.inf if clip.end_s is None else clip.end_s for clip in clips) + CONTEXT_S
    recording = audio.load(path, start_s=offset_s, end_s=None if math.isinf(end_s) else end_s)

    def read_range(start_s: float, end_s: float | None) -> audio.Recording:
        rate, duration_s = recording.rate, offset_s + recording.duration_s
        start = round((start_s - offset_s) * rate)
        stop = round((min(duration_s if end_s is None else end_s, duration_s) - offset_s) * rate)
        if start >= stop:
            raise AudioError(f"{path}: has no samples from start_s {start_s:g}; it ends at {duration_s:.2f} s")
        if (stop - start) * recording.channels > _MAX_CLIP_SAMPLES:
            limit_s = _MAX_CLIP_SAMPLES // (recording.channels * rate)
            raise AudioError(f"{path}: a clip may last at most {limit_s} s at this sample rate; give start_s and end_s")
        return audio.Recording.from_array(recording.read(start, stop), rate)

    return read_range


def _locate_file(files: list[AudioFile]) -> Path:
    for file in files:
        if path := find_source(*file):
            return path
    raise AudioError(f"{files[0].path}: is missing or has changed; if it was moved, run `mirkdd relink DIRECTORY`")


def _read_recording(
    store: Store, clips: Mapping[int, Clip], read_range: _RangeReader, get_knowledge: Callable[[], engine.Knowledge]
) -> Iterator[tuple[int, ClipAudio | str]]:
    clips_by_run: dict[int, dict[int, Clip]] = defaultdict(dict)
    for index, clip in clips.items():
        if clip.is_separated and clip.run_id is not None:
            clips_by_run[clip.run_id][index] = clip
            continue
        try:
            cut = read_range(clip.start_s, clip.end_s)
        except AudioError as error:
            yield index, str(error)
            continue
        is_truncated = clip.end_s is not None and cut.duration_s > clip.end_s - clip.start_s - _FADE_OUT_S
        yield index, _apply_fades(ClipAudio(cut.read(), cut.rate), fade_in=clip.start_s > 0, fade_out=is_truncated)
    for run_id, run_clips in clips_by_run.items():
        run = read_run_transcription(store, run_id)
        for window in _group_into_windows(run_clips):
            yield from _separate_window(run, window, read_range, get_knowledge())


def _group_into_windows(clips: Mapping[int, Clip]) -> Iterator[dict[int, Clip]]:
    """Group the clips whose contexts overlap, so that the engine analyses each part of a recording about once."""
    window: dict[int, Clip] = {}
    start_s = end_s = 0.0
    for index, clip in sorted(clips.items(), key=lambda item: item[1].start_s):
        if window and clip.start_s > min(end_s + 2 * CONTEXT_S, start_s + _MAX_WINDOW_S):
            yield window
            window = {}
        if not window:
            start_s = end_s = clip.start_s
        window[index] = clip
        end_s = max(end_s, clip.end_s or 0)
    yield window


def _separate_window(
    run: RunTranscription, clips: Mapping[int, Clip], read_range: _RangeReader, knowledge: engine.Knowledge
) -> Iterator[tuple[int, ClipAudio]]:
    """Separate the time range of `clips` with the run's notes as given notes, and cut each clip from its stem."""
    start_s = max(min(clip.start_s for clip in clips.values()) - CONTEXT_S, run.start_s)
    recording = read_range(start_s, min(max(clip.end_s or 0 for clip in clips.values()) + CONTEXT_S, run.end_s))
    rate, end_s = recording.rate, start_s + recording.duration_s
    steps = {clip.step for clip in clips.values()}
    notes = [
        note
        for note in run.notes
        if note.step in steps or (note.onset_s < end_s - _MIN_NOTE_S and note.offset_s > start_s + _MIN_NOTE_S)
    ]
    voices = assign_voices(notes)
    known_notes = [
        KnownNote(
            max(note.onset_s - start_s, 0),
            min(note.offset_s, end_s) - start_s,
            note.midi,
            note.instrument,
            voices[note.step],
        )
        for note in notes
    ]
    transcription = engine.transcribe(recording, knowledge, notes=known_notes, tuning_hz=run.tuning_hz)
    ranges = {
        index: (round((clip.start_s - start_s) * rate), round((min(clip.end_s or 0, end_s) - start_s) * rate))
        for index, clip in clips.items()
    }
    blocks: dict[int, list[np.ndarray]] = defaultdict(list)
    position = 0
    for stems in engine.render(recording, transcription, stems=[player.part or "" for player in transcription.lineup]):
        for index, (start, stop) in ranges.items():
            step = clips[index].step
            stem = stems[RESIDUAL if step is None else voices[step]]
            blocks[index].append(stem[max(start - position, 0) : max(stop - position, 0)].copy())
        position += len(stems[RESIDUAL])
    for index in clips:
        yield index, _apply_fades(ClipAudio(np.concatenate(blocks.pop(index)), rate), fade_in=True, fade_out=True)


def assign_voices(notes: Sequence[RunNote]) -> dict[int, str]:
    """Split each player's notes, which are in order of onset, into the fewest voices in which no two notes overlap.

    A voice is rendered as one stem, so within a note's time range its stem holds no other note.

    Returns
    -------
    dict
        The name of each note's voice, by step.
    """
    offsets_by_player: dict[tuple[int | None, str], list[float]] = defaultdict(list)
    voices = {}
    for note in notes:
        offsets_s = offsets_by_player[note.player, note.instrument]
        voice = next((i for i, offset_s in enumerate(offsets_s) if offset_s <= note.onset_s + 1e-6), len(offsets_s))
        offsets_s[voice : voice + 1] = [note.offset_s]
        voices[note.step] = f"{note.instrument} {note.player} {voice}"
    return voices


def _apply_fades(clip: ClipAudio, *, fade_in: bool, fade_out: bool) -> ClipAudio:
    """Fade the ends of a clip in place, so that a cut does not click."""
    head = clip.samples[: round(_FADE_IN_S * clip.rate) * fade_in]
    tail = clip.samples[::-1][: round(_FADE_OUT_S * clip.rate) * fade_out]
    for edge in (head, tail):
        edge *= np.linspace(0, 1, len(edge), dtype=np.float32)[:, None]
    return clip
