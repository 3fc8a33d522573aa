"""Which features clinicians go by: a random forest's importances for predicting the action."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from forkpoint.base.records import Flags, Floats
from forkpoint.regions.decisions import Decisions

TREES = 100
ROWS_PER_TREE = 5000
TWIN_CORRELATION = 0.9
FARTHEST = 4.0


def varying(features: Floats) -> Flags:
    """The columns with at least two different measured values."""
    return np.asarray(np.fmax.reduce(features, axis=0) > np.fmin.reduce(features, axis=0))


def standardised(features: Floats) -> Floats:
    """Columns that vary, in standard deviations. Outliers are pulled in, and what is missing sits at the mean."""
    scaled = (features - np.nanmean(features, axis=0)) / np.nanstd(features, axis=0)
    return np.asarray(np.nan_to_num(scaled).clip(-FARTHEST, FARTHEST))


def rank_features(decisions: Decisions, seed: int) -> Floats:
    """The importance of each feature; 0 for one that never varies."""
    importance = np.zeros(len(decisions.names))
    usable = varying(decisions.features)
    if usable.any():
        forest = RandomForestClassifier(
            TREES,
            max_depth=5,
            class_weight="balanced",
            max_samples=min(len(decisions), ROWS_PER_TREE),
            random_state=seed,
            n_jobs=-1,
        )
        importance[usable] = forest.fit(
            standardised(decisions.features[:, usable]), decisions.action
        ).feature_importances_
    return importance


def select_features(decisions: Decisions, importance: Floats, count: int, named: list[str]) -> list[str]:
    """The `named` features, and the `count` most important others that are no near copy of one before them."""
    usable = np.flatnonzero(varying(decisions.features))
    scaled = standardised(decisions.features[:, usable])
    chosen = [place for place, column in enumerate(usable) if decisions.names[column] in named]
    wanted = count + len(chosen)
    for place in np.argsort(-importance[usable], kind="stable"):
        twins = (abs(np.corrcoef(scaled[:, place], scaled[:, other])[0, 1]) >= TWIN_CORRELATION for other in chosen)
        if len(chosen) < wanted and not any(twins):
            chosen.append(int(place))
    return [decisions.names[usable[place]] for place in chosen]
