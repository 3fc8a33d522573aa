"""The groups of patients that an evaluation compares, by what was true at each one's first decision."""

from itertools import pairwise

import numpy as np
import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name
from forkpoint.base.records import Flags
from forkpoint.features.decisions import Decisions, run_starts
from forkpoint.features.table import NUMERIC

USUAL = ("male", "sex", "age", "ethnicity")
LEAST_PATIENTS = 30
MOST_LEVELS = 8
AGE_EDGES = (-np.inf, 50, 65, 80, np.inf)


def subgroups_of(decisions: Decisions, columns: tuple[str, ...] | None) -> dict[str, Flags]:
    """Each group's rows. Groups with few patients are left out."""
    frame, firsts = decisions.table.frame, run_starts(decisions.patient)
    if columns is None:
        names = [name for name in dict.fromkeys([*USUAL, *decisions.level_columns]) if name in frame]
    else:
        names = list(map(column_name, columns))
    if unknown := [name for name in names if name not in frame]:
        raise ForkpointError(f"the config's subgroups name {unknown[0]}, which is not a column of the table")
    groups = {}
    for name in names:
        levels = _levels(name, frame[name].take(decisions.row[firsts]))
        counts = levels.value_counts().sort_index().nlargest(MOST_LEVELS)
        for level in sorted(counts.index[(counts >= LEAST_PATIENTS) & (counts < len(firsts))]):
            groups[f"{name} {level}"] = np.repeat((levels == level).to_numpy(), np.diff(firsts, append=len(decisions)))
    return groups


def _levels(name: str, values: "pd.Series[float]") -> "pd.Series[str]":
    if values.dtype not in NUMERIC:
        return values.astype("str").str.strip().str.casefold()
    if values.nunique() <= MOST_LEVELS:
        return values.map("{:g}".format, na_action="ignore").astype("str")
    in_years = name == "age" and values.max() > AGE_EDGES[1]
    edges = AGE_EDGES if in_years else (-np.inf, *np.unique(values.quantile([1 / 3, 2 / 3])), np.inf)
    words = [
        f"under {high:.3g}" if low == -np.inf else f"from {low:.3g}" + f" to under {high:.3g}" * bool(high < np.inf)
        for low, high in pairwise(edges)
    ]
    return pd.cut(values, edges, right=False, labels=words, ordered=False).astype("str")
