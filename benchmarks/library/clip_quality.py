"""The SI-SDR of exported notes against the true stems. Run as ``python -m benchmarks.library.clip_quality CORPUS``."""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import mirkdd


def compute_si_sdr_db(reference: np.ndarray, estimate: np.ndarray) -> float:
    """Return the scale-invariant signal-to-distortion ratio of Le Roux et al. (2019)."""
    target = reference * (reference @ estimate) / (reference @ reference + 1e-20)
    return float(10 * np.log10((target @ target + 1e-20) / (np.sum((estimate - target) ** 2) + 1e-20)))


def read_stems(piece: Path) -> tuple[np.ndarray, int]:
    """Return the true stems of a piece, shape (players, frames), and their sample rate."""
    stems = [soundfile.read(path) for path in sorted(piece.glob("*.flac"))]
    frame_count = max(len(samples) for samples, _ in stems)
    return np.array([np.pad(samples, (0, frame_count - len(samples))) for samples, _ in stems]), stems[0][1]


def score_clips(piece: Path, clip_directory: Path) -> list[tuple[float, float, bool]]:
    """Return, for each clip that matches an annotated note, the SI-SDR of the clip and of a plain cut, and unison.

    A clip matches a note of its pitch that covers its midpoint. The reference is that player's stem, cut alike.
    """
    stems, rate = read_stems(piece)
    annotations = np.loadtxt(piece / "notes.csv", delimiter=",", skiprows=1, usecols=(0, 1, 2))
    players = np.cumsum(np.diff(annotations[:, 0], prepend=0) < -5)  # the parts are listed one after another
    assert players[-1] + 1 == len(stems)
    scores = []
    for row in csv.DictReader((clip_directory / "clips.csv").read_text(encoding="utf-8").splitlines()):
        clip, start_s = soundfile.read(clip_directory / row["path"])[0], float(row["original_start_s"])
        midpoint_s = start_s + len(clip) / rate / 2
        covers = (annotations[:, 0] <= midpoint_s) & (midpoint_s < annotations[:, 1])
        candidates = np.unique(players[covers & (annotations[:, 2] == int(row["midi"]))])
        cuts = stems[:, round(start_s * rate) :][:, : len(clip)]
        if len(candidates):
            clip = clip[: cuts.shape[1]]
            reference = max(cuts[candidates], key=lambda cut: compute_si_sdr_db(cut, clip))
            cut_db = compute_si_sdr_db(reference, cuts.sum(axis=0))
            scores.append((compute_si_sdr_db(reference, clip), cut_db, len(candidates) > 1))
    return scores


def measure_clips(corpus: Path, store: Path, directory: Path) -> None:
    """Export the notes of each ensemble from `store`, which has a run of ``PIECE.wav``, and print the figures."""
    scores, clip_count = [], 0
    for piece in sorted((corpus / "ensembles").iterdir()):
        rows = mirkdd.sql("FROM notes WHERE parse_filename(path, true) = ?", store, parameters=[piece.name])
        clip_count += mirkdd.export(directory / piece.name, store, as_="clips", rows=rows).samples
        scores += score_clips(piece, directory / piece.name)
    values = np.array(scores)
    print(f"{clip_count} clips, of which {len(values)} match an annotated note")
    for name, selected in (("all", values), ("unisons", values[values[:, 2] == 1])):
        clip_db, cut_db = np.percentile(selected[:, :2], [50, 10], axis=0).T.round(1)
        print(f"{name}, {len(selected)}: median and 10th percentile SI-SDR {clip_db} dB; of a plain cut {cut_db} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--store", type=Path, help="a store that has the runs already")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        store = arguments.store or directory / "store"
        for piece in () if arguments.store else sorted((arguments.corpus / "ensembles").iterdir()):
            stems, rate = read_stems(piece)
            soundfile.write(directory / f"{piece.name}.wav", stems.sum(axis=0), rate, "FLOAT")
            mirkdd.separate(directory / f"{piece.name}.wav", store=store, notes_only=True)
        measure_clips(arguments.corpus, store, directory)


if __name__ == "__main__":
    main()
