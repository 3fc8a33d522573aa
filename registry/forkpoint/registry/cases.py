"""Synthetic cases that a bundle stores with its answers. They come from its rules and ranges, and from no patient."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from forkpoint.alerting.batch import one_stay
from forkpoint.alerting.served import Served, ServedModel
from forkpoint.alerting.served_regime import ServedRegime
from forkpoint.base.records import HOUR, Floats, offsets_of
from forkpoint.cohort.concepts import ADMISSION, DISCHARGE
from forkpoint.features.engine import Engine
from forkpoint.features.events import Events, concept_id, make_events
from forkpoint.features.spec import FeatureSpec
from forkpoint.relive.histories import Histories

Arrays: TypeAlias = dict[str, NDArray[Any]]
ROWS, STAYS, READINGS, HOURS = 96, 12, 6, 12


def made_cases(served: Served) -> Arrays:
    random = np.random.default_rng(0)
    cases: Arrays = {
        "case_rows": _rows(served, random) if isinstance(served, ServedModel) else _histories(served, random)
    }
    if spec := _live_spec(served):
        cases["case_events"] = _events(spec, random)
    return cases | _answers(served, cases.__getitem__)


def differences(served: Served, stored: Callable[[str], NDArray[Any]]) -> list[str]:
    """The kinds of answer that are no longer what was stored."""
    return [
        name.removeprefix("case_")
        for name, now in _answers(served, stored).items()
        if now.shape != stored(name).shape or not np.allclose(now, stored(name), rtol=1e-6, atol=1e-9, equal_nan=True)
    ]


def _answers(served: Served, case: Callable[[str], NDArray[Any]]) -> Arrays:
    answers: Arrays = {}
    if spec := _live_spec(served):
        inputs = served.model.inputs if isinstance(served, ServedModel) else served.regime.setting.inputs
        arrivals = one_stay(case("case_events"), HOUR * np.arange(1, HOURS + 1))
        answers["case_features"] = Engine(spec, inputs).advance([b""], arrivals).features.copy()
    if isinstance(served, ServedModel):
        found = served.assigner.assign(case("case_rows"))
        return answers | {
            "case_advice": np.column_stack([found.region, found.obstacle, served.assigner.advised(found)])
        }
    regime, rows = served.regime, case("case_rows")
    times, stays = np.array(regime.setting.decision_times), np.arange(STAYS)
    actions = np.add.outer(stays, np.arange(len(times))) % len(regime.setting.actions)
    histories = Histories(offsets_of([len(times)] * STAYS), np.tile(times, STAYS), rows, actions, np.arange(len(rows)))
    verdicts = [rule(regime.summariser(histories, stage, stays)) for stage, rule in enumerate(regime.rules)]
    return answers | {"case_advice": np.vstack([np.column_stack([it.q_values, it.arm]) for it in verdicts])}


def _live_spec(served: Served) -> FeatureSpec | None:
    about = served.model if isinstance(served, ServedModel) else served.regime.setting
    return about.spec if about.can_alert else None


def _rows(served: ServedModel, random: np.random.Generator) -> Floats:
    """Each is drawn to meet one region's rule. Half then have one value moved onto a threshold, or left out."""
    model, rows = served.model, []
    scope = [requirement.condition for requirement in model.spec.scope] if model.spec else []
    for number in range(ROWS):
        rule = model.regions[number % len(model.regions)].rule if model.regions else ()
        row: dict[str, Any] = {}
        if model.atlas:
            row = {
                name: random.normal(it.mean, it.spread / 2)
                for name, it in zip(model.atlas.names, model.atlas.scales, strict=True)
            }
        for name in model.inputs:
            bounds = [it.bounds for it in (*model.familiar, *scope, *rule) if it.feature == name] + [(-np.inf, np.inf)]
            low, high = max(it[0] for it in bounds), min(it[1] for it in bounds)
            if low >= high:
                row[name] = np.nan
            elif not low < row.get(name, np.nan) < high:
                low = low if np.isfinite(low) else min(high, 1) - 1
                row[name] = random.uniform(low, high if np.isfinite(high) else low + 1)
        if rule and random.random() < 0.5:
            moved = rule[random.integers(len(rule))]
            row[moved.feature] = [moved.low, moved.high, None][random.integers(3)]
        rows.append([row[name] for name in model.inputs])
    return np.array(rows, float)


def _histories(served: ServedRegime, random: np.random.Generator) -> Floats:
    """A row for each stay and decision, around the middle of each covariate's range."""
    regime = served.regime
    ranges = dict.fromkeys(regime.setting.covariates, (-1.0, 1.0))
    if (familiar := regime.rules[0].familiar) is not None:
        names = [column.name.removesuffix(":last") for column in regime.summariser.columns(0)]
        ranges |= {name: (low, high) for name, low, high in zip(names, *familiar[:2], strict=True) if name in ranges}
    low, high = np.array(list(ranges.values())).reshape(-1, 2).T
    return np.asarray(low + (high - low) * random.uniform(0.2, 0.8, (STAYS * len(regime.rules), len(low))))


def _events(spec: FeatureSpec, random: np.random.Generator) -> Events:
    parts = [make_events([concept_id(ADMISSION)], 1, [0], 0, False)]
    for name, concept in spec.concepts.items():
        if name not in (ADMISSION, DISCHARGE):
            times, (low, high) = random.integers(HOURS * HOUR, size=READINGS), concept.range
            values = low + (high - low) * random.random(READINGS) ** 2
            parts.append(
                make_events(concept_id(name), values, times, times + random.integers(HOUR, size=READINGS), False)
            )
    return np.concatenate(parts)
