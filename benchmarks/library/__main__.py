"""Run as ``python -m benchmarks.library CORPUS``. It takes about three minutes of one core."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.library.figures import print_figures

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", type=Path)
corpus = parser.parse_args().corpus.resolve()
with tempfile.TemporaryDirectory() as temp_directory:
    print_figures(corpus, Path(temp_directory).resolve())
