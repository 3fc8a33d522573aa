"""ReLiVE's estimates and ReLiVE-Q's regimes, beside the simulations' true values."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits

from forkpoint.relive import ReLiVE, ReLiVEQ, simulate, true_value
from timing import header, row

MODELS, FIRST_SEED = ("aft", "cox"), 1000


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

        header("Never treat, by group means", "Data sets", "AFT", "Cox")
        each("Grouped by the present arm", by_groups, 50, False)
        each("Grouped by every arm so far", by_groups, 50, True)


def truth(model, seed, regime):
    return true_value(model, regime, 100_000, seed)


def estimate(model, seed, regime, options):
    with threadpool_limits(1):
        return ReLiVE(regime, **options).fit(simulate(model, 10_000, seed)).value_


def learned(model, seed, options):
    return true_value(model, ReLiVEQ(**options).fit(simulate(model, 10_000, seed)).predict, 20_000, seed)


def by_groups(model, seed, remembers):
    """The default recursion with no regression and no shift, which shows what the grouping alone does."""
    from forkpoint.features import DecisionTable
    from forkpoint.relive import ReliveConfig
    from forkpoint.relive.training import Problem

    problem = Problem.of(DecisionTable.of(simulate(model, 10_000, seed)), ReliveConfig())
    later = 0.0
    for number, stage in reversed(list(enumerate(problem.sample(0).stages()))):
        arms = problem.histories.actions[stage.stays, 0 if remembers else number : number + 1]
        later = (stage.reward + stage.carry * later)[(arms == 0).all(axis=1)].mean()
    return later
