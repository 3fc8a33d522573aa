"""A ReLiVE study's figures, and its run in MLflow."""

import json
from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from forkpoint.base.files import staged
from forkpoint.pipelines.replicates import Result
from forkpoint.pipelines.report.drawing import COLOURS, style
from forkpoint.registry.models import Registry
from forkpoint.relive.config import GOALS

TITLES = {"validation": "Validation: true values", "testing": "Testing: held-out estimates"}
MOST_COVARIATES = 25


def report(
    study: str, design: Mapping[str, object], parts: Mapping[str, Result], folder: Path, registry: Registry
) -> Result:
    """Write each part's boxplots and importances into `folder`, with all the numbers, and log them."""
    files, summary = [], {"design": design, "results": parts}
    with style():
        for name, part in parts.items():
            for kind, figure in (("values", _boxplots(name, part)), ("importance", _importances(name, part))):
                files.append(folder / f"{name}-{kind}.png")
                with staged(files[-1]) as draft:
                    figure.savefig(draft, dpi=100)
    files.append(folder / "summary.json")
    with staged(files[-1]) as draft:
        draft.write_text(json.dumps(summary))
    medians = {
        f"{name}_{kind}_{procedure}_{regime}": spread["median"]
        for name, part in parts.items()
        for kind, found in part["summaries"].items()
        for procedure in TITLES
        for regime, spread in found.get(procedure, {}).items()
        if spread["values"]
    }
    seconds = {f"{name}_seconds": part["seconds"] for name, part in parts.items()}
    run_id = registry.store.log_study(study, design, medians | seconds, files)
    return summary | {"run_id": run_id, "files": list(map(str, files))}


def _boxplots(name: str, part: Result) -> Figure:
    summaries = part["summaries"]
    procedures = [procedure for procedure in TITLES if procedure in next(iter(summaries.values()))]
    figure = Figure(figsize=(1 + 5 * len(procedures), 4.2), layout="constrained")
    panels = figure.subplots(1, len(procedures), sharey=True, squeeze=False)[0]
    for panel, procedure in zip(panels, procedures, strict=True):
        _boxes(panel, {summary: found[procedure] for summary, found in summaries.items()})
        panel.set_title(TITLES[procedure])
    panels[0].set_ylabel(GOALS[part["goal"]].capitalize())
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(summaries), frameon=False
    )
    figure.suptitle(f"{name}: {part['replicates']} half splits of {part['patients']:,} patients")
    return figure


def _boxes(panel: Axes, by_summary: Mapping[str, Result]) -> None:
    regimes, width = list(next(iter(by_summary.values()))), 0.8 / len(by_summary)
    for number, (summary, spreads) in enumerate(by_summary.items()):
        panel.boxplot(
            [spread["values"] for spread in spreads.values()],
            positions=[place - 0.4 + (number + 0.5) * width for place in range(len(regimes))],
            widths=0.8 * width,
            patch_artist=True,
            boxprops={"facecolor": COLOURS[number]},
            medianprops={"color": "black"},
            flierprops={"markersize": 2},
            label=summary,
        )
    panel.set_xticks(range(len(regimes)), [regime[:24] for regime in regimes])


def _importances(name: str, part: Result) -> Figure:
    shares = {summary: found["importance"] for summary, found in part["summaries"].items()}
    covariates = list(dict.fromkeys(covariate for found in shares.values() for covariate in found))[:MOST_COVARIATES]
    figure, height = Figure(figsize=(6, 2 + 0.25 * len(covariates)), layout="constrained"), 0.8 / len(shares)
    panel = figure.subplots()
    for number, (summary, found) in enumerate(shares.items()):
        places = [place - 0.4 + (number + 0.5) * height for place in range(len(covariates))]
        panel.barh(places, [found.get(it, 0) for it in covariates], height, color=COLOURS[number], label=summary)
    panel.set_yticks(range(len(covariates)), [covariate[:40] for covariate in covariates])
    panel.set(title=f"{name}: covariate importance", xlabel="Share in the Q-models")
    panel.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=len(shares), frameon=False)
    return figure
