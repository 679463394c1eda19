"""The command that trains the networks and builds the starter."""

import logging
import os
import shutil
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

import typer

from training.manifest import MANIFEST_DIRECTORY

# Lazy, because importing the engine reads MIRKDD_DATA, which `main` sets.
lazy from training.workspace import Workspace

STAGES = {
    "rooms": "starter:write_room_decays",
    "screen_data": "multipitch:write_screen_data",
    "screen": "multipitch:train_screen",
    "notes_data": "multipitch:write_notes_data",
    "notes": "multipitch:train_notes",
    "piano_data": "piano:write_piano_data",
    "piano": "piano:train_piano",
    "singing_data": "singing:write_singing_data",
    "singing": "singing:train_singing",
    "timbre_data": "timbre:write_timbre_data",
    "timbre": "timbre:train_timbre",
    "context": "context:train_context",
    "starter": "starter:build_starter",
    "streaming": "assignment:train_streaming",
    "lineup": "assignment:train_lineup",
    "prior": "assignment:write_lineup_prior",
    "lines_data": "lines:write_lines_data",
    "lines": "lines:train_lines",
    "shares_data": "shares:write_shares_data",
    "shares": "shares:train_shares",
    "refinement_data": "refinement:write_refinement_data",
    "refinement": "refinement:train_refinement",
    "rhythm": "rhythm:train_rhythm",
    "key": "rhythm:fit_key_model",
}
"""Each stage in execution order, with its ``module:function`` in `training.stages`."""


def main(
    audio_directory: Annotated[
        Path, typer.Argument(exists=True, description="The audio directory that `python -m training.gather` filled.")
    ],
    output_directory: Annotated[
        Path, typer.Argument(description="The working directory. The result is written to its `data`.")
    ],
    stage: Annotated[list[str] | None, typer.Option(description=f"Run only these stages: {', '.join(STAGES)}.")] = None,
    fonts: Annotated[Path, typer.Option(description="The directory of soundfonts.")] = Path("/usr/share/sounds/sf2"),
    soundfonts: Annotated[bool, typer.Option(description="Whether to use the soundfonts, and eSpeak NG.")] = True,
    manifest_directory: Annotated[
        Path, typer.Option("--manifest", exists=True, description="The manifest directory.")
    ] = MANIFEST_DIRECTORY,
    seed: Annotated[int, typer.Option(description="Seeds the scenes, the initial weights and the batches.")] = 0,
    scale: Annotated[
        float, typer.Option(ge=0, description="A factor on the default numbers of scenes and steps.")
    ] = 1.0,
    warm: Annotated[
        bool, typer.Option("--warm/--fresh", description="Start from the current weights, or from random ones.")
    ] = True,
) -> None:
    """Train the engine's networks and build the starter. A run in the same output directory resumes."""
    if unknown := set(stage or ()) - set(STAGES):
        raise typer.BadParameter(
            f"must be among {', '.join(STAGES)}, got {', '.join(sorted(unknown))}", param_hint="--stage"
        )
    if not (data_directory := output_directory.resolve() / "data").exists():
        shutil.copytree(Path(__file__).parent.parent / "data", data_directory)
    os.environ["MIRKDD_DATA"] = str(data_directory)  # worker processes inherit it
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    workspace = Workspace(
        output_directory, audio_directory, fonts if soundfonts else None, seed, scale, warm, manifest_directory
    )
    for name in (name for name in STAGES if not stage or name in stage):
        logging.info("stage %s", name)
        resolve_name(f"training.stages.{STAGES[name]}")(workspace)


if __name__ == "__main__":
    typer.run(main)
