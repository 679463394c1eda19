"""Measure beats, bars and keys on the held-out works: ``python -m training.rhythm.measure FILE``."""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from mir_eval.beat import f_measure

from mirkdd.rhythm.estimation import estimate_rhythm_from_chords
from mirkdd.rhythm.key import estimate_key
from training.rhythm.accompaniments import PATTERNS, generate_accompaniment
from training.rhythm.examples import Example, make_example
from training.rhythm.keys import generate_key_excerpts
from training.rhythm.passages import is_held_out, read_performances, split_passages

_EXAMPLES_PER_PATTERN = 16


def score_beats(labeled: Example) -> dict[str, float]:
    """Return F-measures within 70 ms. The beat's is the best at the reference level, its half and its double."""
    rhythm = estimate_rhythm_from_chords(labeled.chords)
    reference_s = labeled.beats_s
    estimated_s = np.array([beat.time_s for beat in rhythm.beats])
    estimated_s = estimated_s[(estimated_s > reference_s[0] - 0.1) & (estimated_s < reference_s[-1] + 0.1)]
    subdivision = 3 if rhythm.metre == (3, 8) else 2
    subdivided_s = np.interp(
        np.arange(subdivision * (len(reference_s) - 1) + 1) / subdivision, np.arange(len(reference_s)), reference_s
    )
    scores = {
        "beat F": max(
            f_measure(level, estimated_s) for level in (reference_s, subdivided_s, reference_s[::2], reference_s[1::2])
        )
    }
    if labeled.downbeats_s is not None:
        scores["downbeat F"] = f_measure(labeled.downbeats_s, np.array([b.time_s for b in rhythm.beats if b.beat == 1]))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path)
    pieces = [piece for piece in read_performances(parser.parse_args().scores) if is_held_out(piece["title"][0])]
    rng = np.random.default_rng(0)
    results = defaultdict(list)
    for passage in (passage for piece in pieces for passage in split_passages(piece)):
        if labeled := make_example(passage, rng, augment=False):
            for name, score in score_beats(labeled).items():
                results[name].append(score)
    for pattern_name in PATTERNS:
        for _ in range(_EXAMPLES_PER_PATTERN):
            results[f"beat F, {pattern_name}"].append(score_beats(generate_accompaniment(pattern_name, rng))["beat F"])
    for chords, truth in generate_key_excerpts(pieces):
        key = estimate_key(chords)
        results["key accuracy"].append(2 * (7 * (key.fifths + 3 * key.minor) % 12) + key.minor == truth)
    print(f"{len(pieces)} recordings")
    for name, scores in results.items():
        print(f"{name}: {np.mean(scores):.3f} over {len(scores)}")


if __name__ == "__main__":
    main()
