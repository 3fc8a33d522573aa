"""A model beside the clinicians and every static policy, on patients that it did not learn from."""

from collections.abc import Mapping

import numpy as np

from forkpoint.base.bootstrap import Mapper, bootstrap_sums
from forkpoint.base.errors import ForkpointError
from forkpoint.base.interval import Interval, Z, wilson
from forkpoint.base.progress import Progress, silent
from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.features.decisions import Decisions
from forkpoint.features.screening import screened_decisions
from forkpoint.features.table import DecisionTable
from forkpoint.regions.assignment import Assigner
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.estimators import Policy, Trajectories, effective_size, estimates
from forkpoint.regions.model import RegionModel
from forkpoint.regions.nuisance import Nuisance, cross_fit
from forkpoint.regions.results import Evaluation, Overlap, PolicyValue, Subgroup
from forkpoint.regions.subgroups import subgroups_of

LEAST_PATIENTS = 10


def evaluate_on(
    model: RegionModel,
    table: DecisionTable,
    config: RegionsConfig | None = None,
    *,
    rival: RegionModel | None = None,
    seed: int = 0,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> Evaluation:
    """On new data, whose own clinicians are modelled afresh. With a `rival`, it also has the gain over that model."""
    config = config or RegionsConfig()
    for each in filter(None, (model, rival)):
        table.require_made_as(each.spec)
        table.matrix(each.inputs, np.zeros(0, np.int64))
        table.require_fit_to_judge(each.source)
    decisions = screened_decisions(table, config.features, model.actions + (rival.actions if rival else ()))
    if decisions.patients < LEAST_PATIENTS:
        raise ForkpointError(f"an evaluation needs at least {LEAST_PATIENTS} patients, not {decisions.patients}")
    if not (decisions.action < len(model.actions)).any():
        raise ForkpointError(f"the table has none of the model's actions, which are {', '.join(model.actions)}")
    progress(f"Modelling the choices and outcomes of {decisions.patients:,} patients")
    nuisance, _ = cross_fit(decisions, decisions.take(np.zeros(0, np.int64)), np.random.default_rng(seed))
    progress("Resampling")
    return evaluate_model(model, decisions, nuisance, config, seed, mapper, rival)


def evaluate_model(
    model: RegionModel,
    decisions: Decisions,
    nuisance: Nuisance,
    config: RegionsConfig,
    seed: int,
    mapper: Mapper,
    rival: RegionModel | None = None,
) -> Evaluation:
    learned, subgroups = _policy(model, decisions), subgroups_of(decisions, config.subgroups)
    evaluation = evaluate(decisions, nuisance, learned, config.bootstrap_draws, seed, mapper, subgroups)
    if rival is None:
        return evaluation
    trajectories, other = Trajectories(decisions, nuisance), _policy(rival, decisions)
    usual = Policy(np.full(len(decisions), -1), np.zeros(len(decisions)))
    terms = np.stack([trajectories.terms(policy) for policy in (learned, other, usual)], axis=1)
    differ = np.add.reduceat(learned.action != other.action, trajectories.stays[trajectories.patients]) > 0
    resampled = estimates(_resampled(terms, config.bootstrap_draws, seed, mapper)).doubly_robust
    return evaluation.model_copy(update={"gain_over_rival": _gain(terms, resampled, differ, usual=2)})


def _policy(model: RegionModel, decisions: Decisions) -> Policy:
    assigner = Assigner(model)
    assignment = assigner.assign(decisions.table.matrix(model.inputs, decisions.row))
    advised = assigner.advised(assignment)
    advantages = np.array([0.0] + [region.advantage.value if region.advantage else 0.0 for region in model.regions])
    action = np.array([*map(decisions.labels.index, model.actions), -1])[advised]
    return Policy(action, advantages[assignment.region] * (advised >= 0))


def evaluate(
    decisions: Decisions,
    nuisance: Nuisance,
    learned: Policy,
    draws: int,
    seed: int,
    mapper: Mapper = map,
    subgroups: Mapping[str, Flags] | None = None,
) -> Evaluation:
    """`subgroups` marks each group's rows."""
    trajectories, nothing = Trajectories(decisions, nuisance), np.zeros(len(decisions))
    policies = {"learned": learned, "clinicians": Policy(np.full(len(decisions), -1), nothing)}
    policies |= {
        f"always:{label}": Policy(np.full(len(decisions), n), nothing) for n, label in enumerate(decisions.labels)
    }
    terms = np.stack([trajectories.terms(policy) for policy in policies.values()], axis=1)
    firsts = trajectories.stays[trajectories.patients]
    touched = np.add.reduceat(learned.action >= 0, firsts) > 0

    whole, resampled = estimates(terms.sum(axis=0)), estimates(_resampled(terms, draws, seed, mapper))
    values = {}
    for column, name in enumerate(policies):
        ess = effective_size(terms[:, column, 0, -1])
        robust, wis, per_decision = (
            _survival(value[column], spread[:, column], ess) for value, spread in zip(whole, resampled, strict=True)
        )
        values[name] = PolicyValue(survival=robust, ess=ess, wis=wis, per_decision_wis=per_decision)

    groups = {}
    for name, rows in (subgroups or {}).items():
        own = terms[members := rows[firsts], :2]
        spread = (
            estimates(_resampled(own, draws, seed, map)).doubly_robust if touched[members].any() else np.zeros((1, 2))
        )
        groups[name] = Subgroup(
            patients=len(own),
            advised_patients=int(touched[members].sum()),
            clinicians=estimates(own.sum(axis=0)).wis[1],
            gain=_gain(own, spread, touched[members]),
        )
    return Evaluation(
        estimator="doubly robust estimation",
        patients=len(terms),
        draws=draws,
        policies=values,
        gain=_gain(terms, resampled.doubly_robust, touched),
        advised_patients=int(touched.sum()),
        advised_ess=effective_size(terms[touched, 0, 0, -1]),
        overlap=_overlap(decisions, nuisance, learned.action, terms[:, 0, 0, -1]),
        subgroups=groups,
    )


def _resampled(terms: Floats, draws: int, seed: int, mapper: Mapper) -> Floats:
    return bootstrap_sums(terms.reshape(len(terms), -1), draws, seed, mapper).reshape(draws, *terms.shape[1:])


def _survival(value: float, resampled: Floats, ess: float) -> Interval | None:
    if np.isnan(value):
        return None
    if not ess:
        return Interval(value=value, low=0, high=1)
    low, high = np.nanquantile(np.append(resampled, value), [0.025, 0.975])
    # A few survivors resample to [1, 1]. Wilson's interval for that many patients keeps the doubt in view.
    least, most = wilson(min(max(value, 0), 1), ess)
    low, high = np.clip([min(low, least), max(high, most)], 0, 1)
    return Interval(value=value, low=low, high=high)


def _gain(terms: Floats, resampled: Floats, touched: Flags, usual: int = 1) -> Interval:
    """The first two policies' difference. `usual` is the position of the clinicians'.

    Resamples miss the spread when a few heavy patients all happened to live, so it has a floor.
    """
    if not touched.any():
        return Interval(value=0, low=0, high=0)
    learned, clinicians = estimates(terms[:, :2].sum(axis=0)).doubly_robust
    value, (low, high) = learned - clinicians, np.quantile(resampled[:, 0] - resampled[:, 1], [0.025, 0.975])
    weights, changes = terms[:, :2, 0], terms[:, usual, 1] / terms[:, usual, 0]
    shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
    noise = np.mean(changes[touched, 1:] ** 2, axis=0)
    margin = Z * np.sqrt(np.sum((shares[:, 0, 1:] - shares[:, 1, 1:]) ** 2 * noise))
    if not weights[touched, :, -1].any(axis=0).all():
        margin = max(margin, touched.mean())
    low, high = min(low, value - margin), max(high, value + margin)
    return Interval(value=value, low=max(low, min(value, -clinicians)), high=min(high, max(value, 1 - clinicians)))


def _overlap(decisions: Decisions, nuisance: Nuisance, advised: Ints, weights: Floats) -> Overlap | None:
    if not len(rows := np.flatnonzero(advised >= 0)):
        return None
    chances = nuisance.propensity[rows, advised[rows]]
    return Overlap(
        decisions=len(rows),
        followed=np.mean(decisions.action[rows] == advised[rows]),
        median_propensity=np.median(chances),
        under_1_percent=float(np.mean(chances < 0.01)),
        under_5_percent=float(np.mean(chances < 0.05)),
        largest_weight_share=weights.max() / (weights.sum() or 1),
    )
