"""Spotify's Basic Pitch on ONNX, run in its own environment."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed.harness import ProcessRun, call_in_subprocess, run_command, time_warm_calls
from benchmarks.speed.peers import ensure_peer_python


def transcribe_files(paths: Sequence[str | Path]) -> list[list[tuple[float, float, int]]]:
    """Return Basic Pitch's notes for each file, with default settings: (onset_s, offset_s, midi), sorted by onset."""
    estimated = call_in_subprocess(
        predict_notes, [Path(path).resolve() for path in paths], python=ensure_peer_python("basic-pitch")
    ).result
    return [sorted(map(tuple, notes)) for notes in estimated]


def run_cli(path: Path, output_directory: Path) -> ProcessRun:
    """Time the `basic-pitch` command, which writes a MIDI file into `output_directory`."""
    return run_command([ensure_peer_python("basic-pitch").with_name("basic-pitch"), output_directory, path])


def run_warm(path: Path, repeats: int) -> ProcessRun:
    """Run a process whose result is the warm, single-threaded time in seconds from file to notes."""
    return call_in_subprocess(
        time_predict, path, repeats, python=ensure_peer_python("basic-pitch"), single_threaded=True
    )


def predict_notes(paths: list[str]) -> list[list[tuple[float, float, int]]]:
    from basic_pitch import ICASSP_2022_MODEL_PATH
    from basic_pitch.inference import Model, predict

    model = Model(ICASSP_2022_MODEL_PATH)
    return [
        [(float(onset_s), float(offset_s), int(midi)) for onset_s, offset_s, midi, *_ in predict(path, model)[2]]
        for path in paths
    ]


def time_predict(path: str, repeats: int) -> float:
    import onnxruntime
    from basic_pitch import ICASSP_2022_MODEL_PATH
    from basic_pitch.inference import Model, predict

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    model = Model(ICASSP_2022_MODEL_PATH)
    model.model = onnxruntime.InferenceSession(ICASSP_2022_MODEL_PATH, options, providers=["CPUExecutionProvider"])
    return time_warm_calls(lambda: predict(path, model), repeats)
