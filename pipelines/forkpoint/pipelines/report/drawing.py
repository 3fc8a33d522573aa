"""Figures as SVG. Their text stays text, so it is sharp in print and shows in any script."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from forkpoint.base.records import Floats

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555")
"""They differ to the colour-blind."""
STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "forkpoint",
    "font.size": 9,
}
WIDTH = 7.4
MOST_WRITTEN = 400
"""Cells of one heat map that get their number."""


@contextmanager
def style() -> Iterator[None]:
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support|constrained_layout")
        yield


def canvas(height: float, rows: int = 1, columns: int = 1, **sharing: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **sharing).ravel())


def svg(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def short(text: str, most: int = 34) -> str:
    """It also leaves out what XML cannot hold, and the mark by which a legend would skip a label."""
    text = "".join(letter if letter.isprintable() else "?" for letter in re.sub("^_", " _", text))
    return text if len(text) <= most else text[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"


def heat_map(
    panel: Axes,
    shades: Floats,
    words: Sequence[Sequence[str]],
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    signed: bool,
) -> None:
    """Shades run from 0, or if `signed` from -1, to 1. A cell with none is left blank."""
    panel.pcolormesh(shades, cmap="RdBu_r" if signed else "Blues", vmin=-1.4 * signed, vmax=1.4, edgecolors="white")
    panel.set_xticks(np.arange(len(columns)) + 0.5, list(map(short, columns)))
    panel.set_yticks(np.arange(len(rows)) + 0.5, [short(row, 48) for row in rows])
    panel.set_ylim(len(rows), 0)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    for row, column in np.argwhere(np.isfinite(shades)) if np.isfinite(shades).sum() <= MOST_WRITTEN else ():
        ink, size = "white" if abs(shades[row, column]) > 0.85 else "black", 8 if len(columns) < 14 else 6
        panel.text(
            column + 0.5, row + 0.5, words[row][column], ha="center", va="center", color=ink, size=size, in_layout=False
        )


def importances(shares: Mapping[str, float], most: int = 20) -> Figure:
    names = sorted((name for name in shares if shares[name] > 0), key=lambda name: -shares[name])[:most]
    figure, [panel] = canvas(0.8 + 0.2 * len(names))
    panel.barh(range(len(names)), [100 * shares[name] for name in names], color=COLOURS[0])
    panel.set_yticks(range(len(names)), [short(name, 48) for name in names])
    panel.set(xlabel="Share of all importance, %", ylim=(len(names) - 0.4, -0.6))
    return figure
