"""The commands ``train``, ``grow``, ``rollback`` and ``evaluate``."""

from dataclasses import asdict, astuple
from pathlib import Path
from typing import Annotated

import typer

import mirkdd
from mirkdd.cli.options import Format, FormatOption, RequiredStoreOption, SchedulerOption, StoreOption, WorkersOption
from mirkdd.cli.output import exit_on_failures, print_arrow, print_remark, print_rows, progress_bar
from mirkdd.errors import InputError
from mirkdd.evaluation import CLASSIFIERS, DEFAULT_FOLD_COUNT, FEATURE_SETS, SPLITS
from mirkdd.learning import DEFAULT_ROUND_COUNT, DEFAULT_SCENES_PER_ROUND
from mirkdd.text import format_count
lazy from mirkdd.evaluation import check_picture_path
lazy from mirkdd.formats import NOTES_FILE

app = typer.Typer()

SeedOption = Annotated[int, typer.Option(ge=0, metavar="N", description="The random seed.")]
PictureOption = Annotated[
    Path | None, typer.Option(metavar="FILE", description="Also plot the result: .png, .svg or .pdf.")
]


@app.command()
def train(
    store: RequiredStoreOption,
    scenes: Annotated[
        int | None,
        typer.Option(metavar="N", description="Mixtures for augmentation; by default scaled to the new notes."),
    ] = None,
    seed: SeedOption = 0,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Train on the labelled notes of a store, and save a new model.

    \b
    Example:
      mirkdd ingest erhu_notes --instrument erhu --store mine
      mirkdd train --store mine
    """
    with progress_bar() as progress:
        result = mirkdd.train(store, scenes=scenes, seed=seed, workers=workers, scheduler=scheduler, progress=progress)
    print(f"Model {result.model_id}: {len(result.instruments)} instruments, from {result.objects:,} objects.")
    if result.new_examples:
        print(f"Augmentation added {result.new_examples:,} examples.")
    if result.guesses:
        print(f"{result.guesses:,} of the objects are pseudo-labels from stored separations, with a low weight.")
    if result.refused_guesses:
        print(
            f"{result.refused_guesses:,} pseudo-labels from stored separations were excluded: they failed validation."
        )
    if result.new_instruments:
        print(f"New: {', '.join(result.new_instruments)}.")
    if result.accuracy is not None:
        comparison = "" if result.previous_accuracy is None else f", against {result.previous_accuracy:.1%} before"
        print(f"Accuracy on held-out notes: {result.accuracy:.1%}{comparison}.")
    if result.is_default:
        print("It is now the default.")
    else:
        if result.forgotten and result.forgotten >= 0.001:
            print(f"On the previous model's notes, it loses {100 * result.forgotten:.1f} points.")
        rollback_command = f"rollback --to {result.model_id}"
        print(f"That is worse, so the default stays. Check the labels, or use it with `{rollback_command}`.")


@app.command()
def grow(
    store: RequiredStoreOption,
    rounds: Annotated[
        int, typer.Option(metavar="N", description="Rounds of mixing, separating and retraining.")
    ] = DEFAULT_ROUND_COUNT,
    scenes: Annotated[
        int, typer.Option(metavar="N", description="Mixtures per round, of 8 s each.")
    ] = DEFAULT_SCENES_PER_ROUND,
    picture: PictureOption = None,
    seed: SeedOption = 0,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Mix stored notes, separate them, and retrain on the result.

    Prints the learning curve: the accuracy on held-out notes after each round.

    \b
    Example:
      mirkdd grow --store mine --rounds 3 --picture curve.png
    """
    if picture:
        check_picture_path(picture)
    with progress_bar() as progress:
        growth = mirkdd.grow(
            store, rounds=rounds, scenes=scenes, seed=seed, workers=workers, scheduler=scheduler, progress=progress
        )
    print_rows(list(asdict(growth.rounds[0])), map(astuple, growth.rounds), format)
    if picture:
        growth.figure().savefig(picture)


@app.command()
def rollback(
    store: RequiredStoreOption,
    to: Annotated[
        int | None, typer.Option(metavar="ID", description="Any stored model; by default the previous one.")
    ] = None,
) -> None:
    """Make an earlier model the default again.

    \b
    Example:
      mirkdd sql "SELECT id, is_default, scores FROM models" --store mine
      mirkdd rollback --store mine --to 1
    """
    print(f"Model {mirkdd.rollback(store, to=to)} is now the default.")


@app.command()
def evaluate(
    separation: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", description="A result of `separate`, or a directory of them, to score."),
    ] = None,
    notes: Annotated[
        Path | None, typer.Option(metavar="PATH", description="With DIR: the reference notes, or a directory of them.")
    ] = None,
    stems: Annotated[
        Path | None,
        typer.Option(metavar="PATH", description="With DIR: the reference stems, or a subdirectory per piece."),
    ] = None,
    store: StoreOption = None,
    where: Annotated[str | None, typer.Option(metavar="SQL", description="A condition on the view `sounds`.")] = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            description=f"The groups held out together: {', '.join(SPLITS)}, or a manifest's column such as fold. "
            "By default the strictest of the three that is possible.",
        ),
    ] = None,
    classifier: Annotated[str, typer.Option(metavar="NAME", description=f"{', '.join(CLASSIFIERS)}.")] = CLASSIFIERS[0],
    features: Annotated[str, typer.Option(metavar="NAME", description=f"{', '.join(FEATURE_SETS)}.")] = FEATURE_SETS[0],
    folds: Annotated[
        int, typer.Option(metavar="N", description="Folds by note or pitch; a library is one fold.")
    ] = DEFAULT_FOLD_COUNT,
    confusion: Annotated[bool, typer.Option("--confusion", description="Print the confusion matrix instead.")] = False,
    picture: PictureOption = None,
    seed: SeedOption = 0,
    format: FormatOption = Format.table,
) -> None:
    """Cross-validate a classifier on a store, or score separations.

    \b
    Example:
      mirkdd evaluate --by pitch --where "family = 'brass'" --picture confusion.png
      mirkdd evaluate --store tinysol --by fold
      mirkdd evaluate quartet --notes reference.csv --stems reference_stems
      mirkdd evaluate results --notes references --format csv
    """
    if separation:
        if where or by or confusion or picture:
            raise InputError("--where, --by, --confusion and --picture are for cross-validation; omit DIR")
        _print_separation_scores(separation, notes, stems, format)
        return
    if notes or stems:
        raise InputError("--notes and --stems score a separation: also pass DIR, the output directory of `separate`")

    if picture:
        check_picture_path(picture)
    with progress_bar() as progress:
        result = mirkdd.evaluate(
            store,
            where=where,
            by=by,
            classifier=classifier,
            features=features,
            folds=folds,
            seed=seed,
            progress=progress,
        )
    if confusion:
        names, counts = result.confusion()
        print_rows(["true", *names], ([name, *row] for name, row in zip(names, counts.tolist(), strict=True)), format)
    else:
        print_arrow(result.scores(), format)
    print_remark(f"Split by {result.by}{'' if by else ', the strictest split that this selection allows'}.")
    if result.untested:
        print_remark(f"{result.untested} sounds were not tested: no other {result.by} has their instrument")
    if result.without_fold:
        print_remark(f"Excluded {format_count(result.without_fold, 'sound')} with no {result.by}.")
    if picture:
        result.figure().savefig(picture)


def _print_separation_scores(results: Path, notes: Path | None, stems: Path | None, format: Format) -> None:
    if (results / NOTES_FILE).is_file():
        metrics = mirkdd.score_separation(results, notes=notes, stems=stems)
        print_rows(list(metrics), [list(metrics.values())], format)
        return
    with progress_bar() as progress:
        scores = mirkdd.score_all(results, notes=notes, stems=stems, progress=progress)
    rows = [list(row.values()) for row in scores.pieces.to_pylist()]
    mean = [["mean", *scores.mean.values()]] if format == Format.table else []
    print_rows(scores.pieces.column_names, rows + mean, format)
    if missing := scores.without_result:
        print_remark(f"No result for {format_count(len(missing), 'reference')}, not in the mean: {', '.join(missing)}")
    exit_on_failures([f"{piece}: {cause}" for piece, cause in scores.failed.items()])
