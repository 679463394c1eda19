"""Compare mirkdd's score readers with independent ones: music21 for MusicXML, and mido for MIDI.

    python -m benchmarks.score_readers DIRECTORY... [--cache DIRECTORY] [--verbose]

MusicXML is compared for each bar of each part, as a set of (onset, length, concert pitch, tied). A bar with notation
that mirkdd expands and music21 leaves as printed, such as a tremolo, is counted separately. Also compared are the bar
lengths, and whether mirkdd allows every jump of music21's repeat expansion. MIDI is compared by its timed note events.
"""

import argparse
import hashlib
import json
import time
import warnings
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import mido
import numpy as np
from music21 import exceptions21, repeat
from music21.musicxml.xmlToM21 import MusicXMLImporter

from mirkdd.errors import InputError
from mirkdd.formats.midi.events import DRUM_CHANNEL, read_sequence
from mirkdd.formats.midi.parser import Kind
from mirkdd.formats.musicxml.document import SUFFIXES, open_musicxml
from mirkdd.formats.score_files import read_score

DECIMALS = 3
MAX_EXPANDED_BARS = 200
"""music21 expands repeats slowly, and ignores the movement boundaries of longer files."""
LAYOUT_TAGS = {"print", "harmony", "figured-bass", "lyric", "beam", "stem", "staff", "staves", "staff-details", "clef"}
LAYOUT_TAGS |= {"slur", "articulations", "technical", "wedge", "dynamics", "pedal", "octave-shift", "arpeggiate"}
"""Without these, music21 is faster, keeps a piano's staves in one part, and reads no chord symbol as notes."""
EXPANDED_NOTATION = (
    "note/grace",
    "note/notations/ornaments/tremolo",
    "note[notehead='diamond']",
    "attributes/measure-style/measure-repeat",
    "attributes/measure-style/beat-repeat",
    "note[cue][pitch]",
    "note[@print-object='no'][pitch]",
    "note[notehead='none']",
    "note/type[@size='cue']",
)


def read_with_music21(path: Path) -> dict:
    """Return the notes by part id and bar, the bar lengths, the jumps and the CPU time; or the error."""
    start_s = time.process_time()
    root = open_musicxml(path)
    for parent in root.iter():
        parent[:] = [child for child in parent if child.tag not in LAYOUT_TAGS]
    importer = MusicXMLImporter()
    try:
        importer.xmlRootToScore(root, importer.stream)
    except Exception as error:  # music21 raises many types on a file that it cannot read
        return {"error": repr(error)}
    notes, lengths = defaultdict(list), defaultdict(float)
    for part_id, part in importer.m21PartObjectsById.items():
        changes = [(each.offset, each.transposition) for each in part.getElementsByClass("Instrument")]
        for index, measure in enumerate(part.getElementsByClass("Measure")):
            interval = next((interval for offset, interval in reversed(changes) if offset <= measure.offset), None)
            notes[part_id].append(list_measure_notes(measure, interval.semitones if interval else 0))
            lengths[index] = max(lengths[index], float(measure.highestTime))
    cpu_s = time.process_time() - start_s
    jumps = expand_repeats(importer.stream.parts[0]) if len(lengths) <= MAX_EXPANDED_BARS else []
    return {"notes": notes, "lengths": list(lengths.values()), "jumps": jumps, "cpu_s": cpu_s}


def list_measure_notes(measure, transposition: int) -> list[tuple]:
    return [
        (
            float(note.offset),
            float(note.quarterLength),
            round(head.pitch.ps + transposition),
            head.tie is not None and head.tie.type in ("stop", "continue"),
        )
        for voice in (measure, *measure.voices)
        for note in voice.notes
        for head in getattr(note, "group_by_note", [note])
        if hasattr(head, "pitch") and note.quarterLength
    ]


def expand_repeats(part) -> list[tuple[int, int]]:
    """Return the jumps of music21's playing order, as bar indices; none if it cannot expand the part."""
    for index, measure in enumerate(part.getElementsByClass("Measure")):
        measure.removeByClass(["GeneralNote", "Voice"])  # the expansion copies every measure
        measure.editorial.index = index
    try:
        order = [measure.editorial.index for measure in repeat.Expander(part).process().getElementsByClass("Measure")]
    except exceptions21.Music21Exception:
        return []
    return sorted({(source, target) for source, target in pairwise(order) if target != source + 1})


def load_reference(path: Path, cache_directory: Path | None) -> dict:
    if cache_directory is None:
        return read_with_music21(path)
    cache_path = cache_directory / f"{hashlib.sha256(path.read_bytes()).hexdigest()}.json"
    if not cache_path.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        cache_path.write_text(json.dumps(read_with_music21(path)))
    return json.loads(cache_path.read_text())


def round_notes(notes) -> set[tuple]:
    return {(round(start + 1e-6, DECIMALS), round(length + 1e-6, DECIMALS), *rest) for start, length, *rest in notes}


def remove_transposition(notes: set[tuple]) -> set[tuple]:
    lowest = min((midi for _, _, midi, _ in notes), default=0)
    return {(start, length, midi - lowest, tied) for start, length, midi, tied in notes}


def compare_musicxml(path: Path, cache_directory: Path | None, counts: Counter) -> list[str]:
    """Add the file's results to `counts`, and return a description of each difference."""
    start_s = time.process_time()
    score = read_score(path, ())
    cpu_s = time.process_time() - start_s
    reference = load_reference(path, cache_directory)
    if "error" in reference:
        counts["MusicXML files that music21 refuses"] += 1
        return [f"music21: {reference['error']}"]
    counts.update({"MusicXML files compared": 1, "CPU s, mirkdd": cpu_s, "CPU s, music21": reference["cpu_s"]})
    parts = [part for part in open_musicxml(path).iterfind("part") if part.find("measure/note/pitch") is not None]
    if len(parts) != len(score.parts):
        counts["files with a merged or dropped part"] += 1
        return [f"{len(score.parts)} parts, music21 {len(parts)}"]
    notes, actual = score.notes[~score.notes["grace"]], defaultdict(list)
    indices = score.written_rhythm.find_bar_indices(notes["start"])
    notes["start"] -= score.written_rhythm.bar_lines[indices]
    for index, (start, length, midi, part_index, tied, *_) in zip(indices.tolist(), notes.tolist(), strict=True):
        actual[part_index, index].append((start, length, midi, tied))
    differences = []
    for part_index, part in enumerate(parts):
        is_concert_pitch = part.find("measure/attributes/transpose") is None
        for index, (measure, expected) in enumerate(zip(part, reference["notes"][part.get("id")], strict=False)):
            ours, theirs = round_notes(actual[part_index, index]), round_notes(expected)
            counts["notes"] += len(theirs)
            if ours == theirs:
                counts["part bars with equal notes"] += bool(ours)
            elif is_concert_pitch and remove_transposition(ours) == remove_transposition(theirs):
                counts["part bars that music21 transposes without <transpose>"] += 1
            elif any(measure.find(pattern) is not None for pattern in EXPANDED_NOTATION):
                counts["part bars that differ and have expanded notation"] += 1
            else:
                counts["part bars that differ otherwise"] += 1
                differences.append(f"notes {part.get('id')} [{index}]: {sorted(ours - theirs)} {sorted(theirs - ours)}")
    for index, (bar, quarters) in enumerate(zip(score.written_rhythm.bars, reference["lengths"], strict=False)):
        is_equal = abs(bar.quarters - quarters) < 10**-DECIMALS
        counts["bars of equal length" if is_equal else "bars of different length"] += 1
        differences += [] if is_equal else [f"length [{index}] in {bar.metre}: {bar.quarters:g} {quarters:g}"]
    for jump in map(tuple, reference["jumps"] if len(score.written_rhythm.bars) <= MAX_EXPANDED_BARS else ()):
        counts["music21's jumps, allowed" if jump in score.jumps else "music21's jumps, not allowed"] += 1
        differences += [] if jump in score.jumps else [f"jump {jump}"]
    return differences


def compare_midi(path: Path, counts: Counter) -> list[str]:
    """Add the file's results to `counts`, and return a description of the difference, if any."""
    events = sorted(event for events in read_sequence(path).channels.values() for event in events)
    actual = [(e.time_s, e.number, e.kind == Kind.NOTE_ON) for e in events if e.kind in (Kind.NOTE_ON, Kind.NOTE_OFF)]
    try:
        messages = list(mido.MidiFile(path))
    except (OSError, EOFError, ValueError, mido.KeySignatureError) as error:
        counts["MIDI files that mido refuses"] += 1
        return [f"mido: {error!r}"]
    expected = [
        (time_s, message.note, message.type == "note_on" and message.velocity > 0)
        for time_s, message in zip(np.cumsum([message.time for message in messages]), messages, strict=True)
        if message.type in ("note_on", "note_off") and message.channel != DRUM_CHANNEL
    ]
    is_equal = len(actual) == len(expected) and np.allclose(actual, expected, rtol=0, atol=1e-6)
    counts["MIDI files with equal note events" if is_equal else "MIDI files that differ"] += 1
    return [] if is_equal else ["the note events differ"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path, help="searched recursively for scores")
    parser.add_argument("--cache", type=Path, help="a directory that keeps music21's results between runs")
    parser.add_argument("--verbose", action="store_true", help="print each difference")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="music21")
    counts: Counter = Counter()
    for path in sorted(path for directory in arguments.directories for path in directory.rglob("*")):
        differences = []
        try:
            if path.suffix.lower() in SUFFIXES:
                differences = compare_musicxml(path, arguments.cache, counts)
            elif path.suffix.lower() in (".mid", ".midi"):
                differences = compare_midi(path, counts)
        except InputError as error:
            counts["files that mirkdd refuses"] += 1
            differences = [f"mirkdd: {error}"]
        for difference in differences if arguments.verbose else ():
            print(f"{path.name}: {difference}", flush=True)
    for name, count in sorted(counts.items()):
        print(f"{count:12,.0f}  {name}")


if __name__ == "__main__":
    main()
