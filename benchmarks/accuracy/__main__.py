"""Print the tables of docs/accuracy.md."""

import argparse
from pathlib import Path

from benchmarks.accuracy import ablations, conditions, ensembles, real, textures

SECTIONS = {
    "lineups": lambda corpus: (
        real.measure_recordings(args.lineups) if args.lineups else print("Skipped: this section requires --lineups.")
    ),
    "recordings": lambda corpus: real.measure_recordings(corpus / "recordings"),
    "clips": real.measure_clips,
    "hall": real.measure_hall,
    "modes": ensembles.measure_modes,
    "basic-pitch": ensembles.measure_basic_pitch,
    "solos": ensembles.measure_solos,
    "conditions": conditions.measure_conditions,
    "stereo": conditions.measure_stereo,
    "late": conditions.measure_late_entries,
    "intruders": conditions.measure_interference,
    "textures": textures.measure_textures,
    "ablations": ablations.measure_ablations,
    "rounds": ablations.measure_rounds,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description="Print the accuracy tables.")
parser.add_argument(
    "corpus", type=Path, help="the directory that contains ensembles/, recordings/, solos/, notes/ and hall.flac"
)
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
parser.add_argument("--lineups", type=Path, help="a directory of excerpts; see `real.measure_recordings`")
args = parser.parse_args()
for name in args.sections or SECTIONS:
    print(f"\n## {name}\n")
    SECTIONS[name](args.corpus)
