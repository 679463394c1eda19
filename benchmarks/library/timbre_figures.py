"""Clusters and injected outliers among real notes. Run as ``python -m benchmarks.library.timbre_figures CORPUS``."""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import butter, sosfilt
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import mirkdd
from mirkdd import audio, discover_clusters, discover_outliers

INSTRUMENTS = ("bassoon", "cello", "flute", "trumpet")
NOTES_PER_INSTRUMENT = 60
FAULTS = {
    "noise": lambda samples, rate: samples + np.random.default_rng(0).normal(0, samples.std() / 3, len(samples)),
    "clipping": lambda samples, rate: np.clip(samples, -samples.std() / 2, samples.std() / 2),
    "low-pass": lambda samples, rate: sosfilt(butter(8, 800, fs=rate, output="sos"), samples),
    "hum": lambda samples, rate: samples + samples.std() * np.sin(2 * np.pi * 50 * np.arange(len(samples)) / rate),
}


def build_store(corpus: Path, directory: Path) -> Path:
    """Ingest Philharmonia notes. Each instrument gets one note with each fault, and one note of another instrument."""
    notes = list(csv.DictReader((corpus / "notes" / "notes.csv").read_text(encoding="utf-8").splitlines()))
    generator, rows = np.random.default_rng(0), ["path,instrument,fault"]
    for index, instrument in enumerate(INSTRUMENTS):
        paths = [n["path"] for n in notes if (n["library"], n["instrument"]) == ("philharmonia", instrument)]
        faults = [*FAULTS, "label", *["clean"] * NOTES_PER_INSTRUMENT]
        for path, fault in zip(generator.permutation(paths), faults, strict=False):
            recording = audio.load(corpus / "notes" / path, end_s=3)
            samples = FAULTS[fault](recording.read_mono(), recording.rate) if fault in FAULTS else recording.read_mono()
            soundfile.write(directory / f"{len(rows)}.wav", samples, recording.rate, "FLOAT")
            rows.append(f"{len(rows)}.wav,{INSTRUMENTS[index - 1] if fault == 'label' else instrument},{fault}")
    (directory / "manifest.csv").write_text("\n".join(rows), encoding="utf-8")
    mirkdd.ingest(directory, manifest=directory / "manifest.csv", store=directory / ".store", workers=1)
    return directory / ".store"


def measure_discovery(store: Path) -> None:
    """Print how the injected outliers rank, and how the clusters of the clean notes agree with their instruments."""
    query = """SELECT any_value(extra['fault']) AS fault, max(score) AS score,
        arg_max(descriptors, score) AS descriptors
        FROM outliers JOIN sounds ON id = sound_id GROUP BY file_id ORDER BY score DESC"""
    files = mirkdd.sql(query, store, tables={"outliers": discover_outliers(store, limit=10_000)}).to_pylist()
    is_injected = np.array([file["fault"] != "clean" for file in files])
    for rank in np.flatnonzero(is_injected):
        print(rank + 1, files[rank]["fault"], files[rank]["descriptors"])
    count, area = is_injected.sum(), roc_auc_score(is_injected, [file["score"] for file in files])
    print(f"{is_injected[:count].sum()} of {count} injected in the first {count} of {len(files)}; ROC AUC {area:.2f}")
    for cluster_count in (len(INSTRUMENTS), None):
        members = discover_clusters(store, where="extra['fault'] = 'clean'", count=cluster_count, members=True)
        rows = mirkdd.sql("FROM members JOIN sounds ON id = sound_id", store, tables={"members": members})
        clusters = rows["cluster"].to_pylist()
        agreement = adjusted_rand_score(rows["instrument"].to_pylist(), clusters)
        print(f"count={cluster_count}: {max(clusters)} clusters, adjusted Rand index {agreement:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    with tempfile.TemporaryDirectory() as name:
        measure_discovery(build_store(parser.parse_args().corpus, Path(name)))
