"""Puts the report together."""

import base64
from collections.abc import Iterable
from typing import Any

import jinja2
from matplotlib.figure import Figure

from forkpoint.alerting.reviews import WHOLE
from forkpoint.base.interval import LEAST_TELLING_ESS
from forkpoint.features.table import DecisionTable
from forkpoint.pipelines.report import cards, small_counts
from forkpoint.pipelines.report.drawing import style, svg
from forkpoint.pipelines.report.examples import examples
from forkpoint.pipelines.report.regime_figures import regime_figures, stage_shares
from forkpoint.pipelines.report.region_figures import RegionFigures, policy_name
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.history import History
from forkpoint.registry.manifest import ORIGINS
from forkpoint.registry.references import Version
from forkpoint.relive.config import GOALS

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("forkpoint.pipelines.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "shown": small_counts.count,
    "percent": small_counts.percent,
    "effect": cards.effect,
    "points": cards.points,
    "policy": policy_name,
    "embedded": lambda image: "data:image/svg+xml;base64," + base64.b64encode(image).decode(),
}


def report_files(
    version: Version, bundle: Bundle, history: History | None = None, table: DecisionTable | None = None
) -> dict[str, bytes]:
    """`report.html`, and each of its figures. With a `table`, the report also shows some of its patients."""
    manifest, history = bundle.manifest, history or History([], [], [])
    standing, about = history.standing(bundle.hash), dict[str, Any]()
    with style():
        if manifest.method == "regions":
            model, drawn = manifest.model, RegionFigures(bundle)
            figures, made = _drawn(drawn), [cards.card(model, region, standing) for region in model.regions]
            about = {"model": model, "cards": made, "guideline": cards.guideline(made), "drawn": len(drawn.regions)}
            about |= {
                "scope": cards.scope_in_words(model),
                "familiar": cards.familiar_in_words(model, about["guideline"]),
            }
        else:
            regime = manifest.model
            figures = _drawn(regime_figures(regime))
            about = {"setting": regime.setting, "findings": regime.findings, "goal": GOALS[regime.setting.goal]}
            about |= {"shares": list(map(stage_shares, regime.findings.stages)), "review": standing.review(WHOLE)}
        shown = None if table is None else _drawn(examples(bundle, table))
    page = TEMPLATES.get_template(f"{manifest.method}.html").render(
        about,
        version=version,
        bundle_hash=bundle.hash,
        training=manifest.training,
        origin=ORIGINS[manifest.training.origin],
        flow=small_counts.flow(manifest.training.flow),
        unfit="" if standing.for_patients else (bundle.served().unfit or "").removeprefix("withheld: "),
        silenced=standing.silenced.removeprefix("withheld: "),
        aliases=[alias.alias for alias, holder in history.current.items() if holder == version],
        reviews=[review for review in history.reviews if review.bundle_hash == bundle.hash],
        figures=figures,
        examples=shown,
        telling=LEAST_TELLING_ESS,
    )
    return {"report.html": page.encode(errors="replace")} | {
        f"figures/{name}.svg": image for name, image in figures.items()
    }


def _drawn(figures: Iterable[tuple[str, Figure]]) -> dict[str, bytes]:
    return {name: svg(figure) for name, figure in figures}
