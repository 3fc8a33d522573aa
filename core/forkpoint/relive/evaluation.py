"""A frozen regime beside observed care and the static regimes, on patients that it did not learn from."""

from collections.abc import Mapping

import numpy as np

from forkpoint.base.bootstrap import Mapper, bootstrap_sums
from forkpoint.base.interval import Interval, Z
from forkpoint.base.progress import Progress, silent
from forkpoint.base.records import Floats, Ints
from forkpoint.relive.fitting import Fitter
from forkpoint.relive.histories import Outcomes
from forkpoint.relive.results import Evaluation, RegimeValue
from forkpoint.relive.rules import Rule
from forkpoint.relive.setting import Setting
from forkpoint.relive.stages import Stage
from forkpoint.relive.valuation import EmptyArmError, Valued, value_regime

RIVAL = "rival"


def compared_regimes(stages: list[Stage], setting: Setting, rules: list[Rule]) -> dict[str, list[Ints]]:
    """Each one's choices at each stage."""
    regimes = {"learned": [rule(stage.features).arm for rule, stage in zip(rules, stages, strict=True)]}
    names = {-1: "clinicians"} | {arm: f"always:{label}" for arm, label in enumerate(setting.actions)}
    return regimes | {name: [np.full(len(stage.stays), arm) for stage in stages] for arm, name in names.items()}


def evaluate(
    fitter: Fitter,
    setting: Setting,
    outcomes: Outcomes,
    regimes: Mapping[str, list[Ints]],
    draws: int,
    seed: int,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> Evaluation:
    """Patients are resampled with the regime and the Q-models frozen. The gain is `learned` over `clinicians`."""
    valued, policies = dict[str, Valued](), dict[str, RegimeValue]()
    for name, arms in regimes.items():
        progress(f"Valuing {name}")
        try:
            valued[name] = value_regime(fitter, setting, arms)
        except EmptyArmError as error:
            policies[name] = RegimeValue(estimate=None, ess=0, why_not=str(error))
    stays, most = fitter.stages[0].stays, setting.most_to_gain(0)
    patient = np.unique(outcomes.patient[stays], return_inverse=True)[1]
    pulls = np.column_stack(
        [np.bincount(patient, it.pulls) for it in valued.values()],
    ).astype(np.float64)
    shifts = dict(zip(valued, bootstrap_sums(pulls, draws, seed, mapper).T, strict=True))

    for name, it in valued.items():
        estimate = _interval(it.value, shifts[name], it, it.leverages, (0, most))
        quartiles = np.clip(estimate.value + np.quantile(shifts[name], [0.25, 0.75]), estimate.low, estimate.high)
        policies[name] = RegimeValue(estimate=estimate, ess=it.ess, quartiles=tuple(quartiles))

    def gain_over(name: str) -> Interval | None:
        if not ((learned := valued.get("learned")) and (other := valued.get(name))):
            return None
        leverages = list(map(np.subtract, learned.leverages, other.leverages))
        bounds = -min(other.value, most), max(most - other.value, 0)
        return _interval(learned.value - other.value, shifts["learned"] - shifts[name], learned, leverages, bounds)

    deaths = int(np.sum(outcomes.died[stays] & (outcomes.followup[stays] < setting.horizon)))
    ordered = {name: policies[name] for name in regimes}
    left_out = int(np.sum(outcomes.followup <= setting.decision_times[0]))
    return Evaluation(
        patients=len(pulls),
        left_out=left_out,
        deaths=deaths,
        draws=draws,
        policies=ordered,
        gain=gain_over("clinicians"),
        gain_over_rival=gain_over(RIVAL),
    )


def _interval(
    value: float, shifts: Floats, regime: Valued, leverages: list[Floats], bounds: tuple[float, float]
) -> Interval:
    """Resamples miss the spread when a few heavy patients all happened to fare as expected, so it has a floor."""
    floor = Z * np.sqrt(sum(noise * (it @ it) for noise, it in zip(regime.noises, leverages, strict=True)))
    low, high = np.quantile(shifts, [0.025, 0.975]) if regime.ess else (-np.inf, np.inf)
    value, low, high = np.clip(value + np.array([0, min(low, -floor), max(high, floor)]), *bounds)
    return Interval(value=value, low=low, high=high)
