"""The trajectories of patients for whom the advice and the clinician differed. They are patient data."""

from collections.abc import Iterator
from string import ascii_uppercase

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from forkpoint.base.headers import require_columns
from forkpoint.base.records import Flags, Ints
from forkpoint.features.decisions import in_stay_order, plain_label
from forkpoint.features.table import DecisionTable
from forkpoint.pipelines.report.drawing import COLOURS, canvas, short
from forkpoint.regions.model import naming
from forkpoint.registry.bundle import Bundle

EXAMPLES, FEATURES, MOST_ROWS = 3, 3, 100


def examples(bundle: Bundle, table: DecisionTable) -> Iterator[tuple[str, Figure]]:
    """For each of the commonest disagreements, a stay of the longer half with the median number of them."""
    require_columns("the examples' table", list(table.frame.columns), ["action"])
    advised, given = bundle.predict(table)["recommendation"], table.frame["action"].where(table.decided)
    plain = [labels.map({it: plain_label(it) for it in labels.dropna().unique()}) for labels in (advised, given)]
    differs = (advised.notna() & given.notna() & (plain[0] != plain[1])).to_numpy()
    stay, order = in_stay_order(table.frame)
    cases = pd.DataFrame({"stay": stay, "advised": advised, "given": given})[differs]
    for letter, (advice, action) in zip(
        ascii_uppercase[:EXAMPLES], cases.value_counts(["advised", "given"]).index, strict=False
    ):
        counts = cases.loc[(cases["advised"] == advice) & (cases["given"] == action), "stay"].value_counts()
        if counts.empty:
            continue
        lengths = np.bincount(stay)[counts.index]
        typical = counts.index[lengths >= np.median(lengths)]
        rows = order[stay[order] == (chosen := typical[len(typical) // 2])]
        cases, first = cases[cases["stay"] != chosen], max(0, int(differs[rows].argmax()) - MOST_ROWS // 2)
        rows = rows[first : first + MOST_ROWS]
        died = table.frame["died"].iloc[rows[0]] if "died" in table.frame else np.nan
        fate = "" if np.isnan(died) else f" The patient {'died' if died else 'lived'}."
        figure = _trajectory(
            bundle, table, rows, {"given": given.take(rows), "advised": advised.take(rows)}, differs[rows]
        )
        yield f"Patient {letter}: the advice was {advice}, and the clinician chose {action}.{fate}", figure


def _trajectory(
    bundle: Bundle, table: DecisionTable, rows: Ints, marks: dict[str, "pd.Series[str]"], differs: Flags
) -> Figure:
    manifest = bundle.manifest
    if manifest.method == "regions":
        wanted, actions = (
            [it.feature for region in bundle.model.regions if region.advice for it in region.rule],
            bundle.model.actions,
        )
        wanted += bundle.model.inputs
    else:
        wanted, actions = list(manifest.model.findings.importance), manifest.model.setting.actions
    names = [
        name for name in dict.fromkeys(["map", *wanted]) if name in table.features and not naming(bundle.spec, name)[2]
    ][:FEATURES]
    labels = list(dict.fromkeys([*actions[:8], *marks["given"].dropna(), *marks["advised"].dropna()]))
    time, (figure, panels) = (
        table.matrix(["time"], rows)[:, 0],
        canvas(1.5 + 0.95 * len(names), len(names) + 1, sharex=True),
    )
    for panel, name in zip(panels, names, strict=False):
        label, unit, _ = naming(bundle.spec, name)
        panel.plot(time, table.matrix([name], rows)[:, 0], ".-", color=COLOURS[0])
        panel.set_title(short(f"{label} ({unit})" if unit else label, 70), size=9, loc="left")
    for (who, chosen), shape, colour in zip(marks.items(), ".o", ("black", COLOURS[5]), strict=True):
        levels, fill = list(map(labels.index, chosen.dropna())), colour if shape == "." else "none"
        panels[-1].plot(time[chosen.notna()], levels, shape, color=colour, markerfacecolor=fill, label=who)
    for panel in panels:
        panel.vlines(
            time[differs], 0, 1, transform=panel.get_xaxis_transform(), color=COLOURS[5], alpha=0.15, linewidth=4
        )
    panels[-1].set_yticks(range(len(labels)), [short(label, 20) for label in labels])
    panels[-1].set(xlabel="Hours" if bundle.spec else "Time", ylim=(-0.6, len(labels) - 0.4))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
