"""The paper's own evaluation: capped weighted importance sampling over visits (equation 5), and on lactate."""

import numpy as np

from forkpoint.base.bootstrap import Mapper, bootstrap_sums
from forkpoint.base.interval import Interval
from forkpoint.base.records import Floats, Ints
from forkpoint.features.decisions import Decisions, run_starts
from forkpoint.regions.estimators import effective_size
from forkpoint.regions.mdp import map_reward
from forkpoint.regions.paper.visits import compress
from forkpoint.regions.results import PublishedValue

CAP_PERCENTILE = 95


def published_values(
    held_out: Decisions,
    region: Ints,
    behaviour: Floats,
    plans: dict[str, Ints],
    discount: float,
    draws: int,
    seed: int,
    mapper: Mapper = map,
) -> dict[str, PublishedValue]:
    """`plans` has an action for each region. A stay that meets no region has weight 1 under every policy."""
    visits, visited = compress(held_out, region)
    firsts = run_starts(held_out.stay)
    stay = np.searchsorted(held_out.stay[firsts], visits.stay)
    lengths, turn = np.bincount(stay, minlength=len(firsts)), np.arange(len(stay)) - np.searchsorted(stay, stay)
    rewards = np.nan_to_num(map_reward(visits.column("map"))) if "map" in visits.names else np.zeros(len(visits))
    returns = np.bincount(stay, discount**turn * rewards, len(firsts)) - discount**lengths * (
        1 - held_out.survived[firsts]
    )

    policies: dict[str, Ints | None] = {"clinicians": None, **plans}
    weights = np.ones((len(firsts), len(policies)))
    for column, plan in enumerate(policies.values()):
        with np.errstate(over="ignore"):
            np.multiply.at(weights[:, column], stay, np.minimum(_ratios(plan, behaviour, visited, visits.action), 1e6))
    weights = np.minimum(
        weights := np.nan_to_num(weights, posinf=1e300), np.percentile(weights, CAP_PERCENTILE, axis=0)
    )
    tops, bottoms = np.split(
        bootstrap_sums(np.hstack([weights * returns[:, None], weights]), draws, seed, mapper), 2, axis=1
    )

    values = {}
    for column, (name, plan) in enumerate(policies.items()):
        interval, own, drawn = None, weights[:, column], bottoms[:, column] > 0
        if own.any():
            low, high = np.quantile(tops[drawn, column] / bottoms[drawn, column], [0.025, 0.975])
            interval = Interval(value=np.average(returns, weights=own), low=low, high=high)
        fall = _lactate_fall(held_out, region, behaviour, plan)
        values[name] = PublishedValue(value=interval, ess=effective_size(own), lactate_fall=fall)
    return values


def _ratios(plan: Ints | None, behaviour: Floats, region: Ints, action: Ints) -> Floats:
    if plan is None:
        return np.ones(len(region))
    return np.asarray((plan[region] == action) / np.maximum(behaviour[region, action], 1e-12))


def _lactate_fall(held_out: Decisions, region: Ints, behaviour: Floats, plan: Ints | None) -> float | None:
    """Over the steps in a region after which lactate changed, weighted by the action of that one step."""
    if "lactate" not in held_out.names:
        return None
    rows = np.flatnonzero((region >= 0) & (held_out.steps_left > 0))
    fall = (
        held_out.column("lactate")[rows]
        - held_out.table.matrix(["lactate"], held_out.in_order(held_out.step[rows] + 1))[:, 0]
    )
    rows, fall = rows[changed := np.abs(fall) > 0], fall[changed]
    weights = _ratios(plan, behaviour, region[rows], held_out.action[rows])
    return float(np.average(fall, weights=weights)) if weights.any() else None
