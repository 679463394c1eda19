"""Key profiles, fitted by logistic regression to the pieces whose titles state their key."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from mirkdd.rhythm.features import Chords
from mirkdd.rhythm.key import compute_key_features

_KEY_PATTERN = re.compile(r" in ([A-G])(-flat|-sharp)? (major|minor)", re.IGNORECASE)
_HOME_KEY_MOVEMENT_PATTERN = re.compile(r"WTK|Partita|, 1\. |, 4\. (?!Impromptu)")
"""Inner movements are often in another key."""
_WEIGHT_DECAY = 2e-3


def generate_key_excerpts(pieces: Iterable[dict[str, np.ndarray]]) -> Iterator[tuple[Chords, int]]:
    """Yield each piece, its start, its end and its opening melody, with the key index ``2 * tonic + is_minor``."""
    for piece in pieces:
        title = piece["title"][0]
        if not (title_keys := _KEY_PATTERN.findall(title)) or not _HOME_KEY_MOVEMENT_PATTERN.search(title):
            continue
        letter, accidental, mode = title_keys[-1]
        tonic = ("C D EF G A B".index(letter) + {"": 0, "-flat": -1, "-sharp": 1}[accidental]) % 12
        onset_s, midi = piece["onset_ms"] / 1000, piece["midi"].astype(int)
        offset_s = onset_s + piece["duration_ms"] / 1000
        opening_melody = (onset_s < 40) & (midi >= np.quantile(midi, 0.6))
        for rows in (onset_s >= 0, onset_s < 20, onset_s < 45, onset_s > onset_s[-1] - 40, opening_melody):
            if rows.any():
                yield (
                    Chords.from_arrays(onset_s[rows], offset_s[rows], midi[rows]),
                    2 * tonic + (mode.lower() == "minor"),
                )


def fit_profiles(pieces: Iterable[dict[str, np.ndarray]]) -> np.ndarray:
    """Return the weights for major and minor, shape (features, 2)."""
    chords, keys = zip(*generate_key_excerpts(pieces), strict=True)
    features, truth = np.array([compute_key_features(excerpt) for excerpt in chords]), np.eye(24)[list(keys)]

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax((features @ weights.reshape(-1, 2)).reshape(-1, 24), axis=1)
        gradient = np.einsum(
            "ntf,ntm->fm", features, (np.exp(log_probabilities) - truth).reshape(-1, 12, 2)
        ).ravel() / len(keys)
        return -(log_probabilities * truth).sum() / len(
            keys
        ) + _WEIGHT_DECAY * weights @ weights / 2, gradient + _WEIGHT_DECAY * weights

    return minimize(compute_loss, np.zeros(2 * features.shape[2]), jac=True, method="L-BFGS-B").x.reshape(-1, 2)
