"""Plots of results. They need the optional dependency matplotlib."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
lazy from matplotlib.figure import Figure

from mirkdd.errors import InputError

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_picture_path(path: str | Path) -> None:
    """Check that a plot can be saved at `path`. Call this before computing the result to plot.

    Raises
    ------
    InputError
        If the suffix is unsupported, the directory is missing, the file exists, or matplotlib is not installed.
    """
    path = Path(path)
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError(f"{path}: picture (--picture) must end in {', '.join(PICTURE_SUFFIXES)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the directory {path.parent} does not exist")
    if path.exists():
        raise InputError(f"{path} exists; remove it, or choose another name")
    _create_figure(1, 1)


def plot_confusion_matrix(names: Sequence[str], counts: np.ndarray, title: str) -> Figure:
    """Plot a confusion matrix. `counts` has shape (true classes, predicted classes), both in the order of `names`."""
    size_inches = 3 + 0.35 * len(names)
    figure = _create_figure(size_inches, size_inches)
    axes = figure.add_subplot(xlabel="predicted instrument", ylabel="true instrument", title=title)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.set_yticks(range(len(names)), names)
    for row, column in zip(*np.nonzero(counts), strict=True):
        color = "white" if fractions[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=color, fontsize=8)
    return figure


def plot_learning_curve(object_counts: Sequence[int], accuracies: Sequence[float | None]) -> Figure:
    """Plot the held-out accuracy of each round, labelled with its cumulative count of residual objects."""
    figure = _create_figure(6, 4)
    axes = figure.add_subplot(xlabel="round, and residual objects trained on", ylabel="held-out accuracy")
    axes.plot(np.array(accuracies, float), marker="o")
    axes.set_xticks(range(len(object_counts)), [f"{index}\n{count:,}" for index, count in enumerate(object_counts)])
    axes.grid(alpha=0.3)
    return figure


def _create_figure(width_inches: float, height_inches: float) -> Figure:
    try:
        return Figure(figsize=(width_inches, height_inches), dpi=150, layout="constrained")
    except ImportError as error:
        raise InputError("pictures need matplotlib: in mirkdd's directory, run pip install '.[plot]'") from error
