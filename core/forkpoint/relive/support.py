"""Where an arm is never given. A forest finds that along one feature, and a logistic model along a weighted sum."""

import numpy as np
from scipy.special import expit, log_expit, logit

from forkpoint.base.records import Flags, Floats
from forkpoint.relive.q_models import Blend, scales_of, terms

PENALTIES = np.geomspace(300, 0.003, 6)
STEPS = 3
MOST_ROWS = 6000
LEAST_ROWS = 20
"""With the arm, and without."""


def fit_boundary(features: Floats, given: Flags) -> Blend:
    """The penalty falls for as long as that helps on a quarter of the rows, which are kept aside."""
    step = len(given) // MOST_ROWS + 1
    features, given = features[::step], given[::step]
    if min(given.sum(), (~given).sum()) < LEAST_ROWS:
        return Blend(1)
    centres, spreads = scales_of(features)
    columns = terms(features, centres, spreads, None)
    used, aside = np.ptp(columns, axis=0) > 0, np.random.default_rng(0).random(len(given)) < 0.25
    design = np.column_stack([columns[:, used], np.ones(len(given))])
    fitted_on, outcome, signs = design[~aside], given[~aside], 2.0 * given[aside] - 1
    best = slopes = np.append(np.zeros(used.sum()), logit(given.mean()))
    for penalty in PENALTIES:
        ridge = np.append(np.full(used.sum(), penalty), 1e-6)
        for _ in range(STEPS):
            chance = expit(fitted_on @ slopes)
            curvature = (fitted_on.T * (chance * (1 - chance))) @ fitted_on + np.diag(ridge)
            slopes = slopes + np.linalg.solve(curvature, (outcome - chance) @ fitted_on - ridge * slopes)
        if log_expit(signs * (design[aside] @ slopes)).sum() <= log_expit(signs * (design[aside] @ best)).sum():
            break
        best = slopes
    line = np.zeros(len(used))
    line[used] = best[:-1]
    return Blend(1, None, np.vstack([centres, spreads, line.reshape(2, -1)]), float(best[-1]))
