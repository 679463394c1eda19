"""The peers' virtual environments, each created on first use and cached.

Not every peer supports mirkdd's Python version, so the environments use `PEER_PYTHON`. The modules that they import
(`harness`, `peers` and `peer_*`) must therefore be valid Python 3.11, and import each peer's library inside a function,
because no environment has them all.
"""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.speed.harness import BenchmarkError, run_command

CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mirkdd" / "peers"
PEER_PYTHON = os.environ.get("MIRKDD_PEER_PYTHON", "python3.11")

_PIP_INSTALLS = {
    "audioflux": ["audioflux==0.1.9"],
    "essentia": ["essentia"],
    "librosa": ["librosa==0.11.0"],
    # Without its own requirements, which would bring TensorFlow, Basic Pitch runs its model on ONNX.
    "basic-pitch": [
        "--no-deps basic-pitch==0.4.0",
        "onnxruntime librosa mir_eval pretty_midi resampy<0.4.3 scikit-learn typing_extensions setuptools<81",
    ],
    "synctoolbox": ["synctoolbox==1.4.2"],
    "transkun": ["torch==2.13.0", "transkun==2.0.1"],
}


def ensure_peer_python(name: str) -> Path:
    """Return the interpreter of the peer `name`, creating its environment if it is missing or outdated."""
    python, recipe_path = CACHE_DIRECTORY / name / "bin" / "python", CACHE_DIRECTORY / name / "recipe.txt"
    if not shutil.which(PEER_PYTHON):
        raise BenchmarkError(f"{PEER_PYTHON} was not found: install it, or set MIRKDD_PEER_PYTHON to an interpreter")
    version = run_command([PEER_PYTHON, "-VV"]).output.strip()
    expected_recipe = "\n".join([version, *_PIP_INSTALLS[name]])
    if not recipe_path.exists() or recipe_path.read_text() != expected_recipe:
        print(f"Installing {name} in {CACHE_DIRECTORY / name}", file=sys.stderr)
        run_command([PEER_PYTHON, "-m", "venv", "--clear", CACHE_DIRECTORY / name])
        for arguments in _PIP_INSTALLS[name]:
            run_command([python, "-m", "pip", "install", "--quiet", *arguments.split()])
        recipe_path.write_text(expected_recipe)
    return python
