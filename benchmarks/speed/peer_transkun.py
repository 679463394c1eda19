"""Transkun, a transcriber of piano alone, run in its own environment."""

import time
from pathlib import Path

from benchmarks.speed.harness import ProcessRun, call_in_subprocess
from benchmarks.speed.peers import ensure_peer_python


def run_warm(path: Path) -> ProcessRun:
    """Run a process whose result is the warm, single-threaded time in seconds from file to notes."""
    python = ensure_peer_python("transkun")
    # PyPI's torchaudio cannot load its compiled part beside a CPU build of PyTorch. Transkun uses none of that part.
    for library in python.parents[1].glob("lib/*/site-packages/torchaudio/lib/*.so"):
        library.unlink()
    return call_in_subprocess(time_transcribe, path, python=python, single_threaded=True)


def time_transcribe(path: str) -> float:
    """Time one call, after a second of sound to warm up. The file has the model's rate, 44.1 kHz."""
    import moduleconf
    import torch
    import transkun
    from scipy.io import wavfile

    pretrained = Path(transkun.__file__).parent / "pretrained"
    settings = moduleconf.parseFromFile(str(pretrained / "2.0.conf"))["Model"]
    model, checkpoint = settings.module.TransKun(conf=settings.config), torch.load(pretrained / "2.0.pt", "cpu")
    model.load_state_dict(checkpoint.get("best_state_dict") or checkpoint["state_dict"], strict=False)
    model.eval()
    torch.set_grad_enabled(False)

    def transcribe(frames: int | None) -> None:
        samples = wavfile.read(path)[1][:frames]
        model.transcribe(torch.from_numpy(samples.reshape(len(samples), -1) / 2**15).float())

    transcribe(model.fs)
    start = time.perf_counter()
    transcribe(None)
    return time.perf_counter() - start
