"""The MDP over regions (equations 2 and 3 of the paper), its three rewards, and value iteration.

States are the regions, then alive, then dead. A step leads to the stay's next row in any region, or to its outcome.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.features.decisions import Decisions

MAP_KNOTS, MAP_REWARDS = (40, 55, 60, 65), (-1, -0.15, -0.05, 0)
DISCOUNTS = (0.98, 0.95, 0.9)
LEAST_VISITS = 3
LEAST_SHARE = 0.1
MOST_WEIGHT = 20.0


@dataclass(frozen=True)
class RegionMdp:
    behaviour: Floats
    """(regions, actions)"""
    transitions: Floats
    """(regions, actions, regions + 2). An action never seen in a region has a row of zeros."""
    allowed: Flags
    rewards: dict[str, Floats]
    """The expected reward of each region and action."""


def estimate_mdp(decisions: Decisions, region: Ints, regions: int, propensity: Floats | None = None) -> RegionMdp:
    """`decisions` are those in a region, `region` counts from 0, and `propensity` is that of the action taken.

    With it, rows are weighted so that each action's patients resemble the whole region's. Without, they are counted.
    """
    shape = (regions, len(decisions.labels))
    cell = (region, decisions.action)

    def summed(values: Floats | float) -> Floats:
        totals = np.zeros(shape)
        np.add.at(totals, cell, values)
        return totals

    visits = summed(1.0)
    behaviour = _shares(visits)
    weight = np.ones(len(region)) if propensity is None else np.minimum(behaviour[cell] / propensity, MOST_WEIGHT)
    continues = np.diff(decisions.stay, append=-1) == 0
    following = np.where(continues, np.roll(region, -1), regions + (decisions.survived == 0))
    moves = np.zeros((*shape, regions + 2))
    np.add.at(moves, (*cell, following), weight)
    transitions = _shares(moves)

    outcomes = _shares(np.stack([summed(weight * decisions.survived), summed(weight * (1 - decisions.survived))], -1))
    rewards = {"outcome": transitions[:, :, regions], "mortality": -outcomes[:, :, 1]}
    if "map" in decisions.names:
        measured = ~np.isnan(pressure := decisions.column("map"))
        if (counts := np.bincount(region[measured], minlength=regions)).all():
            mean_map = np.bincount(region[measured], pressure[measured], regions) / counts
            rewards["map"] = transitions @ np.append(map_reward(mean_map), [0, -1])
    commonest = (visits == visits.max(axis=1, keepdims=True)) & (visits > 0)
    return RegionMdp(
        behaviour, transitions, commonest | ((visits >= LEAST_VISITS) & (behaviour >= LEAST_SHARE)), rewards
    )


def map_reward(pressure: Floats) -> Floats:
    return np.asarray(np.interp(pressure, MAP_KNOTS, MAP_REWARDS))


def plan(mdp: RegionMdp, discount: float) -> dict[str, Floats]:
    """Q under each reward, and as `REWARD@DISCOUNT` under the paper's other discounts."""
    others = [other for other in DISCOUNTS if other != discount]
    plans = {name: value_iteration(mdp, reward, discount) for name, reward in mdp.rewards.items()}
    return plans | {
        f"{name}@{other}": value_iteration(mdp, reward, other)
        for name, reward in mdp.rewards.items()
        for other in others
    }


def value_iteration(mdp: RegionMdp, reward: Floats, discount: float) -> Floats:
    """Q for each region and action (equation 4); minus infinity where the action is not allowed."""
    regions = len(reward)
    onward = csr_array(discount * mdp.transitions[:, :, :regions].reshape(reward.size, regions))
    value = np.zeros(regions)
    while True:
        q = np.where(mdp.allowed, reward + (onward @ value).reshape(reward.shape), -np.inf)
        value, previous = np.where(mdp.allowed.any(axis=1), q.max(axis=1), 0), value
        if np.allclose(value, previous, rtol=0, atol=1e-10):
            return q


def _shares(counts: Floats) -> Floats:
    totals = counts.sum(axis=-1, keepdims=True)
    return np.asarray(counts / np.where(totals > 0, totals, 1))
