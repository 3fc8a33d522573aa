"""The smooth part of the default Q-model: a logistic curve along a linear score."""

import numpy as np
from scipy.special import expit, logit

from forkpoint.base.records import Flags, Floats
from forkpoint.relive.q_models import Target

PENALTIES = np.geomspace(1, 100_000, 11)
"""In rows."""
STEPS = 6
FOLDS = 10
LEAST_TANGENT = 0.02
HAZARD_PENALTY, HAZARD_STEPS = 10.0, 4
DEATHS_PER_COLUMN = 5
TRUST = 30.0
"""How much longer than any other the column of risk is made, which all but frees it from the penalty."""
PAIRING_Z = 3.0


def fit_curve(columns: Floats, target: Target, scale: float) -> tuple[Floats, float, Floats]:
    """The slopes, the offset, and each row's score from a fit without it.

    Weighting for censoring makes an outcome noisy. Where deaths are given, a hazard model finds the direction of risk
    from their times, and the curve leaves that direction only as far as the outcome insists.
    """
    used, slopes = np.ptp(columns, axis=0) > 0, np.zeros(columns.shape[1])
    columns = columns[:, used]
    if (hazard := fit_hazard(columns, target)) is None:
        slopes[used], offset, score = _least_squares(columns, target.outcome / scale)
    else:
        risk = TRUST * hazard[0] / (np.std(columns @ hazard[0]) or 1)
        found, offset, score = _least_squares(np.column_stack([columns, columns @ risk]), target.outcome / scale)
        slopes[used] = found[:-1] + found[-1] * risk
    return slopes, offset, score


def fit_hazard(columns: Floats, target: Target) -> tuple[Floats, Floats] | None:
    """Cox's model with a ridge penalty and Breslow's rule for ties: the slopes, and the martingale residuals."""
    if target.followed is None or target.died is None or target.died.sum() < DEATHS_PER_COLUMN * columns.shape[1]:
        return None
    order = np.argsort(-target.followed, kind="stable")
    columns, died, falling = columns[order], target.died[order], -target.followed[order]
    last_at_risk, slopes = np.searchsorted(falling, falling[died], "right") - 1, np.zeros(columns.shape[1])
    for _ in range(HAZARD_STEPS):
        rates = np.exp((columns @ slopes).clip(-20, 20))
        totals = np.cumsum(rates)[last_at_risk]
        means = np.cumsum(rates[:, None] * columns, axis=0)[last_at_risk] / totals[:, None]
        expected = rates * np.cumsum(np.bincount(last_at_risk, 1 / totals, len(rates))[::-1])[::-1]
        curvature = (columns.T * expected) @ columns - means.T @ means + HAZARD_PENALTY * np.eye(len(slopes))
        step = np.linalg.solve(curvature, (died - expected) @ columns - HAZARD_PENALTY * slopes)
        slopes += step / max(1, np.std(columns @ step))
    return slopes, (died - expected)[np.argsort(order)]


def telling_partner(values: Floats, candidates: Flags, target: Target) -> int | None:
    """The yes-or-no feature, such as an earlier treatment, that most clearly changes what the others mean for risk."""
    if not candidates.any() or (hazard := fit_hazard(values[:, np.ptp(values, axis=0) > 0], target)) is None:
        return None
    others, best, partner = values[:, ~candidates & (np.ptp(values, axis=0) > 0)], PAIRING_Z, None
    for candidate in np.flatnonzero(candidates).tolist() if others.shape[1] else ():
        products = others * values[:, [candidate]]
        scores = (products - values @ np.linalg.lstsq(values.T @ values, values.T @ products)[0]) * hazard[1][:, None]
        solved, _, freedom, _ = np.linalg.lstsq(scores.T @ scores, scores.sum(axis=0), rcond=1e-8)
        if (z := (solved @ scores.sum(axis=0) - freedom) / np.sqrt(2 * max(freedom, 1))) > best:
            best, partner = z, candidate
    return partner


def _least_squares(columns: Floats, shares: Floats) -> tuple[Floats, float, Floats]:
    """Weighting can take a share past 1, which a likelihood would not allow.

    Each step is a ridge regression on the curve's tangent, whose penalty is chosen by generalised cross-validation.
    """
    score = np.full(len(shares), logit(np.clip(shares.mean(), 1e-3, 1 - 1e-3)))
    for _ in range(STEPS):
        tangent = np.maximum((fitted := expit(score)) * (1 - fitted), LEAST_TANGENT)
        weights, working = tangent**2, score + (shares - fitted) / tangent
        centre, level = weights @ columns / weights.sum(), weights @ working / weights.sum()
        design, response = (columns - centre) * tangent[:, None], (working - level) * tangent
        sizes, directions = np.linalg.eigh(design.T @ design)
        pulls = directions.T @ (design.T @ response)
        inverses = 1 / (sizes.clip(0) + PENALTIES[:, None] * weights.mean())
        errors = (response @ response - (pulls**2 * inverses * (2 - sizes * inverses)).sum(axis=1)).clip(0)
        inverse = inverses[np.argmin(errors / (len(shares) - 1 - inverses @ sizes).clip(1e-9) ** 2)]
        slopes = directions @ (inverse * pulls)
        score = level + (columns - centre) @ slopes
    # Leaving out one row at a time would write its outcome into its score, for a forest to read.
    fold, rotated = np.random.default_rng(0).permutation(len(shares)) % FOLDS, design @ directions
    for rows in (fold == number for number in range(FOLDS)):
        left = np.linalg.solve(
            np.diag(1 / inverse) - rotated[rows].T @ rotated[rows], pulls - response[rows] @ rotated[rows]
        )
        score[rows] = level + rotated[rows] @ left / tangent[rows]
    return slopes, float(level - centre @ slopes), score
