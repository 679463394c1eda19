"""The commands `separate` and `identify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import mirkdd
from mirkdd.cli.options import EndOption, Format, FormatOption, SchedulerOption, StartOption, StoreOption, WorkersOption
from mirkdd.cli.output import (
    print_error,
    print_remark,
    print_resume_hint_on_interrupt,
    print_rows,
    print_text,
    progress_bar,
    report_new_store,
)
from mirkdd.errors import AudioError, InputError
lazy from mirkdd.audio import AUDIO_SUFFIXES, find_files
lazy from mirkdd.instruments import find_alias
lazy from mirkdd.separation import Outcome, identify_with_knowledge, resolve_knowledge, separate_all

app = typer.Typer()

_COMMAND_PARAMETERS = ("audio", "out", "workers", "scheduler", "format")
"""The parameters of the command `separate` that are not fields of `SeparationOptions`."""

AudioArgument = Annotated[
    list[Path], typer.Argument(metavar="AUDIO...", description="Audio files, or directories of them.")
]


@app.command()
def separate(
    context: typer.Context,
    out: Annotated[
        Path,
        typer.Option(
            "--out", "-o", metavar="DIR", description="The output directory; several inputs get a subdirectory each."
        ),
    ],
    audio: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="AUDIO", description="Audio files, or directories of them; by default those of --manifest."
        ),
    ] = None,
    instruments: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES", description="Every player, as in violin,violin,cello; by default they are detected."
        ),
    ] = None,
    notes: Annotated[
        Path | None, typer.Option(metavar="FILE", description="The notes, if known: a notes.csv, or aligned MIDI.")
    ] = None,
    score: Annotated[
        Path | None, typer.Option(metavar="FILE", description="The score, as MusicXML or MIDI; it need not be aligned.")
    ] = None,
    manifest: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", description="A CSV with each recording's path, instruments, score and any metadata."
        ),
    ] = None,
    store: StoreOption = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", description="Use the store's model and matches, and write nothing to it.")
    ] = False,
    start_s: StartOption = None,
    end_s: EndOption = None,
    tuning_hz: Annotated[
        float | None,
        typer.Option("--tuning", metavar="HZ", description="The players' A, if far from 440: 415 for baroque pitch."),
    ] = None,
    stems: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES",
            description="Write stems for only these instruments or players; the others stay in the residual.",
        ),
    ] = None,
    without: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES",
            description="Make a practice track of all but these instruments or players, as in violin_2.",
        ),
    ] = None,
    down_db: Annotated[
        float | None,
        typer.Option(
            "--down", metavar="DB", description="Attenuate the players of --without instead of removing them."
        ),
    ] = None,
    speed: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", description="Write the audio at this speed and the same pitch, as in 0.75."),
    ] = None,
    per_player: Annotated[
        bool,
        typer.Option("--per-player", description="A stem and a MIDI track for each player: violin_1, violin_2, viola."),
    ] = False,
    flac: Annotated[bool, typer.Option("--flac", description="Write 24-bit FLAC instead of float WAV.")] = False,
    notes_only: Annotated[bool, typer.Option("--notes-only", description="Write no audio.")] = False,
    musicxml: Annotated[bool, typer.Option("--musicxml", description="Also write a score, notes.musicxml.")] = False,
    contours: Annotated[
        bool, typer.Option("--contours", description="Also save each note's pitch and loudness over time.")
    ] = False,
    jams: Annotated[
        bool, typer.Option("--jams", description="Also write notes, contours and beats as notes.jams.")
    ] = False,
    salience: Annotated[
        bool, typer.Option("--salience", description="Also write each pitch's probability in each frame, salience.npz.")
    ] = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Separate recordings into notes and a stem for each instrument or player.

    With a store, its knowledge is used and the run is saved in it. Run a batch again to resume it.

    \b
    Example:
      mirkdd separate quartet.wav --out quartet
      mirkdd separate quartet.wav --out practice --instruments violin,violin,viola,cello --without "Violin II"
      mirkdd separate quartet.wav --out slow --score quartet.mxl --without "Violin II" --speed 0.75
      mirkdd separate concerts/ --out results --notes-only --store my-store
      mirkdd separate --manifest concerts.csv --out results --store my-store
    """
    # The parameters are named as those of the API, which supplies the defaults.
    options = {name: value for name, value in context.params.items() if name not in _COMMAND_PARAMETERS}
    options = {name: value for name, value in options.items() if value is not None}
    if not (audio or manifest):
        context.fail("Missing argument 'AUDIO...': pass recordings, or list them with --manifest.")
    _reject_misplaced_arguments(audio or [], out)
    with report_new_store(store):
        if audio and len(audio) == 1 and not audio[0].is_dir():
            if scheduler:
                raise InputError("--scheduler spreads a batch: pass several recordings, or a directory")
            _separate_file(audio[0], out, options, format)
        else:
            _separate_batch(audio or None, out, options | {"workers": workers, "scheduler": scheduler}, format)


def _reject_misplaced_arguments(paths: list[Path], out: Path) -> None:
    if out.suffix.lower() in AUDIO_SUFFIXES and not out.is_dir():
        raise InputError(f"--out must be a directory, got the audio file name {out}: try --out {out.with_suffix('')}")
    for path in paths[1:]:
        if find_alias([str(path).lower().partition(",")[0]]) and not path.exists():
            raise InputError(f"there is no file {path}; join instruments with commas alone, like violin,viola,cello")


def _separate_file(path: Path, out: Path, options: dict[str, Any], format: Format) -> None:
    with progress_bar() as progress:
        result = mirkdd.separate(path, out, **options, progress=progress)
    if format == Format.table:
        run_message = "" if result.run_id is None else f" It is run {result.run_id} in the store {options['store']}."
        print_text(f"{result.summary(remarks=False)}\nOpen {out / 'report.html'} to see and hear it.{run_message}")
        if "without" in options:
            print_text(f"The practice track is {out / list(result.stems)[-1]}.{'flac' if options['flac'] else 'wav'}")
    else:
        _print_players([(path, player) for player in result.lineup], format)
    for remark in result.remarks:
        print_remark(remark)


def _separate_batch(paths: list[Path] | None, out: Path, options: dict[str, Any], format: Format) -> None:
    def print_outcome(outcome: Outcome) -> None:
        if outcome.status == "failed":
            print_error(outcome.message)
        elif outcome.status == "separated" and format == Format.table:
            print_text(outcome.message)
        for remark in outcome.remarks:
            print_remark(remark)

    with print_resume_hint_on_interrupt(), progress_bar() as progress:
        outcomes = separate_all(paths, out, **options, progress=progress, on_outcome=print_outcome)
    statuses = [outcome.status for outcome in outcomes]
    if format == Format.table:
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses), reverse=True))
        print_text(f"{counts}." + f" The results are in {out}." * (set(statuses) != {"failed"}))
    else:
        _print_players([(outcome.path, player) for outcome in outcomes for player in outcome.lineup], format)
    if "failed" in statuses:
        raise typer.Exit(1)


def _print_players(players: list[tuple[Path, Any]], format: Format) -> None:
    columns = ("instrument", "family", "notes", "confidence", "alternative", "alternative_confidence", "name", "part")
    rows = [(str(path), *(getattr(player, column) for column in columns)) for path, player in players]
    print_rows(("path", *columns), rows, format)


@app.command()
def identify(audio: AudioArgument, store: StoreOption = None, format: FormatOption = Format.table) -> None:
    """Identify the instrument in single notes or solo excerpts.

    \b
    Example:
      mirkdd identify note.wav solos/ --format csv
    """
    unreadable: dict[Path, str] = {}
    paths, knowledge = find_files(audio, unreadable.__setitem__), resolve_knowledge(store)
    columns = ("path", "instrument", "family", "midi", "probability")
    rows = []
    for problem in unreadable.values():
        print_error(problem)
    with progress_bar() as progress:
        for index, path in enumerate(paths):
            if progress:
                progress("Identifying", index, len(paths))
            try:
                identification = identify_with_knowledge(knowledge, path)
                rows.append([getattr(identification, column) for column in columns])
            except AudioError as error:
                print_error(error)
    if rows:
        print_rows(columns, rows, format)
    if unreadable or len(rows) < len(paths):
        raise typer.Exit(1)
