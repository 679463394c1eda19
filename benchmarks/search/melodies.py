"""Measure melody search with random ten-note phrases of annotated recordings.

    python -m benchmarks.search.melodies CORPUS STORE [--phrases PHRASES.csv]

If STORE does not exist, the measuring sets ``together`` and ``recordings`` are separated into it. A run's notes are
read from ``notes.csv`` beside its audio, or from ``training/aligned``; runs without notes only serve as distractors.
``--phrases`` writes the lead phrases for ``training.melody.path_weights`` instead of searching for them.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

import mirkdd
from mirkdd.retrieval import MATCH_CONFIDENCE
from training.melody.lines import extract_top_line, read_lead_line

_MAX_ONSET_INTERVAL_S = 6
_MIN_PITCH_COUNT = 4
_POSITION_TOLERANCE_S = 3


@dataclass(frozen=True)
class Phrase:
    """Consecutive notes of a line. `starts_s` has each time at which the line has these intervals."""

    midi: np.ndarray
    durations_s: np.ndarray
    starts_s: np.ndarray


def draw_phrases(rng: np.random.Generator, line: np.ndarray, note_count: int = 10) -> Iterator[Phrase]:
    """Yield the phrases of `line`, shape (notes, 3), in random order. The durations have an error of about 20 %."""
    onset_s, midi = line[:, 0], line[:, 2].astype(int)
    for start in rng.permutation(max(len(line) - note_count, 0)):
        pitches, durations_s = midi[start : start + note_count], np.diff(onset_s[start : start + note_count + 1])
        if durations_s.max() < _MAX_ONSET_INTERVAL_S and len(set(pitches)) >= _MIN_PITCH_COUNT:
            (starts,) = np.nonzero((sliding_window_view(np.diff(midi), note_count - 1) == np.diff(pitches)).all(axis=1))
            yield Phrase(pitches, durations_s.clip(0.06) * rng.lognormal(0, 0.2, note_count), onset_s[starts])


def list_phrases(corpus: Path, store: Path, count: int) -> Iterator[tuple[str, str, int, Phrase]]:
    """Yield the material, the line, the run id and the phrase, for `count` phrases of each lead line and bass line."""
    rng = np.random.default_rng(0)
    for run in mirkdd.sql("SELECT id, path FROM runs ORDER BY path", store).to_pylist():
        path = Path(run["path"])
        notes_path, material = path.with_name("notes.csv"), path.parent.name.partition("-")[0]
        if not notes_path.exists():
            notes_path, material = corpus / f"training/aligned/{path.stem}.csv", "aligned"
        if notes_path.exists():
            inverted = pd.read_csv(notes_path)[["onset_s", "offset_s", "midi"]].to_numpy(float) * [1, 1, -1]
            for name, line in (("lead", read_lead_line(notes_path)), ("bass", extract_top_line(inverted) * [1, 1, -1])):
                yield from ((material, name, run["id"], phrase) for phrase in islice(draw_phrases(rng, line), count))


def measure_phrase(store: Path, run_id: int, phrase: Phrase) -> dict[str, bool]:
    """Search for a phrase with the default options."""
    rows = mirkdd.search(melody=phrase.midi.tolist(), store=store, limit=50).to_pylist()
    near = [np.abs(phrase.starts_s - row["start_s"]).min() <= _POSITION_TOLERANCE_S for row in rows]
    right = [row["run_id"] == run_id for row in rows]
    matches = [row["run_id"] == run_id for row in rows if row["confidence"] >= MATCH_CONFIDENCE]
    return {
        "top1": any(right[:1]),
        "position": any(map(min, right[:5], near[:5], strict=True)),
        "right_match": any(matches),
        "wrong_match": not all(matches),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("store", type=Path)
    parser.add_argument("--count", type=int, default=4, help="phrases for each line")
    parser.add_argument("--phrases", type=Path)
    args = parser.parse_args()
    if not args.store.exists():
        for path in sorted([*args.corpus.glob("together/*/mix.*"), *args.corpus.glob("recordings/*/mix.*")]):
            mirkdd.separate(path, store=args.store, notes_only=True)
    phrases = list(list_phrases(args.corpus, args.store, args.count))
    if args.phrases:
        rows = [
            {"run_id": run_id} | {name: " ".join(map(str, values)) for name, values in vars(phrase).items()}
            for _, line, run_id, phrase in phrases
            if line == "lead"
        ]
        pd.DataFrame(rows).to_csv(args.phrases, index=False)
        return
    results = pd.DataFrame(
        {"line": line, "material": material} | measure_phrase(args.store, run_id, phrase)
        for material, line, run_id, phrase in phrases
    )
    for keys in (["line", "material"], ["line"]):
        groups = results.groupby(keys)
        print(groups.mean(numeric_only=True).round(2).assign(queries=groups.size()))


if __name__ == "__main__":
    main()
