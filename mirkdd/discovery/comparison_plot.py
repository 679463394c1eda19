"""The picture of `compare`."""

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mirkdd.query import Performance

_PANELS = {"tempo_bpm": "Tempo (bpm)", "level_db": "Level (dB above median)", "cents": "Intonation (cents)"}
_LINE_STYLES = {"a": {"color": "#0072b2", "marker": "o"}, "b": {"color": "#d55e00", "marker": "s"}}
_MIN_CENTS_RANGE = 10


def plot_comparison(table: pa.Table, a: Performance, b: Performance) -> Figure:
    """Plot the rows of `compare` in four panels, with the bars in playing order on a shared axis."""
    figure = Figure(figsize=(10, 8.5), dpi=150, layout="constrained")
    panels = figure.subplots(len(_PANELS) + 1, sharex=True, height_ratios=[3, 2, 3, 2])
    tempo_axes, ratio_axes, *other_axes = panels
    ratio_axes.plot(table["tempo_ratio"].to_numpy(), color="black", marker=".", linewidth=1.4)
    ratio_axes.axhline(1, color="gray", linewidth=1)
    ratio_axes.set_ylabel("Tempo of B over A")
    ratio_axes.grid(alpha=0.3)
    for axes, (measure, title) in zip([tempo_axes, *other_axes], _PANELS.items(), strict=True):
        for name, performance in zip("ab", (a, b), strict=True):
            tuning = f", A4 = {performance.tuning_hz:.1f} Hz" if performance.tuning_hz else ""
            label = f"{name.upper()}: {performance.label}{tuning}"
            values = table[f"{name}_{measure}"].to_numpy()
            axes.plot(values, label=label, markersize=3, linewidth=1.4, **_LINE_STYLES[name])
        axes.set_ylabel(title)
        axes.grid(alpha=0.3)
    bottom_cents, top_cents = panels[-1].get_ylim()
    panels[-1].set_ylim(min(bottom_cents, -_MIN_CENTS_RANGE), max(top_cents, _MIN_CENTS_RANGE))

    bars, passes = table["bar"].to_numpy(), table["pass"].to_numpy()
    labels = {row: f"{bars[row]}" + f" ({passes[row]})" * bool(passes[row] > 1) for row in range(len(bars))}
    for row in np.flatnonzero(np.diff(bars) != 1):
        for axes in panels:
            axes.axvline(row + 0.5, color="gray", linestyle=":", linewidth=1)
    panels[-1].xaxis.set_major_locator(MaxNLocator(16, integer=True))
    panels[-1].xaxis.set_major_formatter(FuncFormatter(lambda row, _: labels.get(row, "")))
    source = "of the score" if a.has_score or b.has_score else "as estimated in A"
    panels[-1].set_xlabel(f"Bar {source}" + ", with the pass of a repeat in parentheses" * bool((passes > 1).any()))
    legend = figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # A file name may contain dollar signs.
    return figure
