"""ReLiVE's estimates and ReLiVE-Q's regimes, beside the simulations' true values."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits

from forkpoint.features import DecisionTable
from forkpoint.relive import Forest, ReLiVE, ReliveConfig, ReLiVEQ, simulate, true_value
from forkpoint.relive.training import Problem
from timing import header, row

MODELS, FIRST_SEED = ("aft", "cox"), 1000
HISTORIES = {
    "Earlier treatment is left out, as published": "omitted",
    "It is a feature": "feature",
    "Only patients who were never treated are fitted": "followers",
}


def measure(scratch):
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:

        def each(title, work, count, *arguments):
            seeds, cells = range(FIRST_SEED, FIRST_SEED + count), []
            for model in MODELS:
                found = [it.result() for it in [pool.submit(work, model, seed, *arguments) for seed in seeds]]
                cells.append(f"{np.mean(found):.2f} ({np.std(found, ddof=1) / np.sqrt(count):.2f})")
            row(title, count, *cells)

        header("Mean (standard error)", "Data sets", "AFT", "Cox")
        for name, regime in (("Never treat", "none"), ("Always treat", "treat"), ("Observed care", None)):
            each(f"{name}: true value", truth, 10, regime)
            each(f"{name}: default estimate", estimate, 50, regime, {})
            each(f"{name}: published estimate", estimate, 10, regime, {"preset": "paper"})
        each("Learned regime's true value: default", learned, 10, {})
        each("Learned regime's true value: published", learned, 10, {"preset": "paper"})

        header("Never treat, by the default recursion and the published forests", "Data sets", "AFT", "Cox")
        for title, how in HISTORIES.items():
            each(title, by_history, 20, how)


def truth(model, seed, regime):
    return true_value(model, regime, 100_000, seed)


def estimate(model, seed, regime, options):
    with threadpool_limits(1):
        return ReLiVE(regime, **options).fit(simulate(model, 10_000, seed)).value_


def learned(model, seed, options):
    return true_value(model, ReLiVEQ(**options).fit(simulate(model, 10_000, seed)).predict, 20_000, seed)


def by_history(model, seed, how):
    """With no shift, which shows what the handling of earlier treatment alone does."""
    problem = Problem.of(DecisionTable.of(simulate(model, 10_000, seed)), ReliveConfig(preset="paper"))
    stages = Problem.of(DecisionTable.of(simulate(model, 10_000, seed)), ReliveConfig()).sample(0).stages()
    later = np.zeros(0)
    for number, published in reversed(list(enumerate(problem.sample(0).stages()))):
        outcome, arms = stages[number].pseudo_outcome(later), problem.histories.actions[published.stays, : number + 1]
        features = np.column_stack([published.features, arms[:, : number * (how == "feature")]])
        rows = (arms == 0).all(axis=1) if how == "followers" else arms[:, -1] == 0
        forest = Forest(250, max_features=1 / 3, min_samples_split=33, random_state=seed, n_jobs=1)
        later = forest.fit(features[rows], outcome[rows]).predict(features)
    return later.mean()
