"""Sync Toolbox, as its own examples align a score with audio: chroma and onset features, and multiscale DTW."""

from pathlib import Path

from benchmarks.speed.harness import ProcessRun, call_in_subprocess
from benchmarks.speed.peers import ensure_peer_python

_RATE, _FEATURE_RATE = 22_050, 50


def run_alignment(audio_path: Path, score_path: Path, output_path: Path) -> ProcessRun:
    """Time a process that aligns a MIDI file with a recording, and writes the notes as CSV to `output_path`."""
    return call_in_subprocess(
        align_score, audio_path, score_path, output_path, python=ensure_peer_python("synctoolbox")
    )


def align_score(audio_path: str, score_path: str, output_path: str) -> None:
    import librosa
    import numpy as np
    import pandas as pd
    import pretty_midi
    from synctoolbox.dtw.mrmsdtw import sync_via_mrmsdtw
    from synctoolbox.dtw.utils import make_path_strictly_monotonic
    from synctoolbox.feature.chroma import pitch_to_chroma, quantize_chroma
    from synctoolbox.feature.csv_tools import df_to_pitch_features, df_to_pitch_onset_features
    from synctoolbox.feature.dlnco import pitch_onset_features_to_DLNCO
    from synctoolbox.feature.pitch import audio_to_pitch_features
    from synctoolbox.feature.pitch_onset import audio_to_pitch_onset_features
    from synctoolbox.feature.utils import estimate_tuning

    def compute_features(pitches: np.ndarray, onsets: dict) -> tuple[np.ndarray, np.ndarray]:
        return quantize_chroma(pitch_to_chroma(pitches)), pitch_onset_features_to_DLNCO(onsets, pitches.shape[1])

    samples, _ = librosa.load(audio_path, sr=_RATE)
    tuning = estimate_tuning(samples, _RATE)
    audio_features = compute_features(
        audio_to_pitch_features(samples, _RATE, _FEATURE_RATE, tuning_offset=tuning),
        audio_to_pitch_onset_features(samples, _RATE, tuning_offset=tuning),
    )
    parts = pretty_midi.PrettyMIDI(score_path).instruments
    notes = pd.DataFrame(
        [(note.start, note.duration, note.pitch, note.velocity, part.name) for part in parts for note in part.notes],
        columns=["start", "duration", "pitch", "velocity", "instrument"],
    )
    score_features = compute_features(df_to_pitch_features(notes, _FEATURE_RATE), df_to_pitch_onset_features(notes))
    warping_path = sync_via_mrmsdtw(
        audio_features[0],
        score_features[0],
        audio_features[1],
        score_features[1],
        step_weights=np.array([1.5, 1.5, 2.0]),
        threshold_rec=10**6,
    )
    audio_times_s, score_times_s = make_path_strictly_monotonic(warping_path) / _FEATURE_RATE
    onset_s, offset_s = (
        np.interp(times_s, score_times_s, audio_times_s) for times_s in (notes.start, notes.start + notes.duration)
    )
    pd.DataFrame({"onset_s": onset_s, "offset_s": offset_s, "midi": notes.pitch}).to_csv(output_path, index=False)
