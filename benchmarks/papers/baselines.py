"""The two families of separation that Lewis, Zhang and Raś review, beside mirkdd, on the ensemble recordings."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.signal import ShortTimeFFT
from sklearn.decomposition import FastICA, non_negative_factorization

import mirkdd
from benchmarks.papers.context import RATE, ExperimentContext, Piece, Table, fit_to_duration
from mirkdd import audio
from mirkdd.evaluation.metrics import compute_stem_scores

NMF_RATE = 16_000
TRANSFORM = ShortTimeFFT.from_window("hann", NMF_RATE, 2048, 1536)
NMF_STEPS = 40
SPARSITY = 0.3
"""The L1 penalty on the activations of atoms that sum to 1."""


def compare_baselines(context: ExperimentContext) -> Iterator[Table]:
    groups: dict[str, list[dict[str, float]]] = {}
    for directory in sorted((context.corpus / "ensembles").iterdir())[:: 5 if context.quick else 1]:
        piece = context.load_piece(directory.name)
        reference, mono = piece.sum_stems_by_instrument(), piece.stems.sum(axis=0)
        right_gains = np.linspace(0.15, 0.85, len(piece.players))
        stereo = piece.stems.T @ np.stack([1 - right_gains, right_gains], axis=1)
        panned = mirkdd.separate(stereo, rate=piece.rate, instruments=piece.players).stems
        estimates = {
            "The mixture itself": {},
            "FastICA, two channels": dict(zip("ab", FastICA(random_state=0).fit_transform(stereo).T, strict=True)),
            "mirkdd, two channels": {name: stem.sum(axis=1) for name, stem in panned.items()},
            "NMF, mono": _separate_with_nmf(context, piece),
            "mirkdd, mono": mirkdd.separate(mono, rate=piece.rate, instruments=piece.players).stems,
        }
        group = (
            "Bach10" if directory.name.startswith("bach10") else f"URMP, {'duo' if len(right_gains) == 2 else 'larger'}"
        )
        scores = {method: compute_stem_scores(reference, stems)["si_sdr_any"] for method, stems in estimates.items()}
        groups.setdefault(group, []).append(scores)
    rows = [
        [
            method,
            *(
                f"{np.mean([piece_scores[method] for piece_scores in group_scores]):.1f}"
                for group_scores in groups.values()
            ),
        ]
        for method in estimates
    ]
    header = ["Method", *(f"{group} ({len(pieces)})" for group, pieces in groups.items())]
    yield Table("si_sdr_any in dB; NMF and mirkdd are given the line-up", header, rows)


def _separate_with_nmf(context: ExperimentContext, piece: Piece) -> dict[str, np.ndarray]:
    """Factorise the magnitude spectrogram over the line-up's stored notes, and return soft-masked stems."""
    mono = piece.stems.sum(axis=0)
    downsampled = audio.resample(mono, piece.rate, NMF_RATE)
    spectrum = TRANSFORM.stft(downsampled).T
    atoms = {name: _compute_atoms(context, name) for name in piece.players}
    dictionary = np.vstack(list(atoms.values()))
    activations, _, _ = non_negative_factorization(
        np.abs(spectrum).astype(np.float32),
        H=dictionary,
        update_H=False,
        solver="mu",
        beta_loss="kullback-leibler",
        alpha_W=SPARSITY / spectrum.shape[1],
        l1_ratio=1,
        max_iter=NMF_STEPS,
        tol=0,
    )
    atom_instruments = np.repeat(list(atoms), [len(instrument_atoms) for instrument_atoms in atoms.values()])
    parts = {
        name: activations[:, atom_instruments == name] @ instrument_atoms for name, instrument_atoms in atoms.items()
    }
    total = sum(parts.values()) + 1e-12
    stems = {name: TRANSFORM.istft((spectrum * part / total).T) for name, part in parts.items()}
    return {name: audio.resample(stem, NMF_RATE, piece.rate)[: len(mono)] for name, stem in stems.items()}


@cache
def _compute_atoms(context: ExperimentContext, instrument: str) -> np.ndarray:
    """Return the mean magnitude spectrum of each stored note of `instrument`, shape (notes, bins)."""
    ids = [
        sound_id
        for (sound_id,) in context.note_store.fetch_rows("SELECT id FROM sounds WHERE instrument = ?", [instrument])
    ]
    waveforms = [
        audio.resample(fit_to_duration(waveform, 1.0), RATE, NMF_RATE)
        for waveform in context.load_samples(ids).values()
    ]
    spectra = np.abs(TRANSFORM.stft(np.stack(waveforms))).mean(axis=2)
    return (spectra / spectra.sum(axis=1, keepdims=True)).astype(np.float32)
