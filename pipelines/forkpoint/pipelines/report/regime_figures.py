"""The figures of Rhodes, Davidian and Lu for one regime."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from forkpoint.pipelines.report import small_counts
from forkpoint.pipelines.report.drawing import COLOURS, canvas, importances, short
from forkpoint.pipelines.report.region_figures import policy_name
from forkpoint.regions.model import naming
from forkpoint.relive.config import GOALS
from forkpoint.relive.results import Evaluation, StageSummary
from forkpoint.relive.stored import StoredRegime


def regime_figures(regime: StoredRegime) -> Iterator[tuple[str, Figure]]:
    if regime.findings.evaluation:
        yield "values", _values(regime.findings.evaluation, GOALS[regime.setting.goal])
    yield "rates", _rates(regime)
    if any(regime.findings.importance.values()):
        yield (
            "importance",
            importances({naming(regime.setting.spec, name)[0]: it for name, it in regime.findings.importance.items()}),
        )


def stage_shares(stage: StageSummary) -> tuple[list[float | None], list[float | None]]:
    """What was given, and what is advised, among those who faced the decision."""
    advised = [*stage.advised, sum(stage.given) - sum(stage.advised)]
    return small_counts.shares(stage.given, stage.given), small_counts.shares(advised, advised)[:-1]


def _values(found: Evaluation, goal: str) -> Figure:
    boxes = [
        {
            "label": short(policy_name(name), 22),
            "med": it.estimate.value,
            "whislo": it.estimate.low,
            "whishi": it.estimate.high,
        }
        | dict(zip(("q1", "q3"), it.quartiles, strict=True))
        for name, it in list(found.policies.items())[:8]
        if it.estimate and it.quartiles
    ]
    figure, [panel] = canvas(1 + 0.4 * len(boxes))
    looks = {"boxprops": {"facecolor": COLOURS[4]}, "medianprops": {"color": "black"}}
    panel.bxp(boxes[::-1], orientation="horizontal", showfliers=False, patch_artist=True, widths=0.6, **looks)  # type: ignore[arg-type]
    panel.set_xlabel(f"Mean {goal}")
    return figure


def _rates(regime: StoredRegime) -> Figure:
    times, arms = regime.setting.decision_times, regime.setting.actions[: len(COLOURS)]
    figure, panels = canvas(2.8, 1, 2, sharey=True)
    shares = 100 * np.nan_to_num(np.array([stage_shares(stage) for stage in regime.findings.stages], float))
    for panel, title, own in zip(panels, ("Clinicians gave", "The regime advises"), shares.swapaxes(0, 1), strict=True):
        for arm in range(len(arms)):
            panel.bar(range(len(times)), own[:, arm], bottom=own[:, :arm].sum(axis=1), color=COLOURS[arm])
        ticks = range(0, len(times), len(times) // 11 + 1)
        panel.set_xticks(ticks, [f"{times[n]:g}" for n in ticks])
        panel.set(title=title, xlabel="Decision time", ylim=(0, 100))
    panels[0].set_ylabel("Share of patients, %")
    patches = [Patch(color=colour, label=short(arm, 24)) for colour, arm in zip(COLOURS, arms, strict=False)]
    figure.legend(handles=patches, loc="outside lower center", ncols=4, frameon=False)
    return figure
