"""Which features clinicians go by: a random forest's importances for predicting the action."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name
from forkpoint.base.records import Flags, Floats
from forkpoint.features.decisions import Decisions
from forkpoint.regions.additive import FARTHEST
from forkpoint.regions.config import RegionsConfig

USUALLY_NAMED = ("map", "lactate")
PAPERS_NAMED = ("total_co2_above_30", "total_co2_below_20")
TREES = 100
ROWS_PER_TREE = 5000
MOST_ROWS = 40_000
TWIN_CORRELATION = 0.9


def varying(features: Floats) -> Flags:
    """The columns with at least two different measured values."""
    return np.asarray(np.fmax.reduce(features, axis=0) > np.fmin.reduce(features, axis=0))


def can_be_compared(decisions: Decisions) -> bool:
    """Whether outcomes differ, and something is recorded that tells patients apart."""
    return bool(np.ptp(decisions.survived) and varying(decisions.confounders).any())


def standardised(features: Floats) -> Floats:
    """Columns that vary, in standard deviations. Outliers are pulled in, and what is missing sits at the mean."""
    scaled = (features - np.nanmean(features, axis=0)) / np.nanstd(features, axis=0)
    return np.asarray(np.nan_to_num(scaled).clip(-FARTHEST, FARTHEST))


def named_features(decisions: Decisions, config: RegionsConfig) -> list[str]:
    """Those that clinicians want in, whatever their rank."""
    if config.clinician_features is None:
        return [*USUALLY_NAMED, *PAPERS_NAMED * bool(config.preset)]
    names = list(map(column_name, config.clinician_features))
    if unknown := [name for name in names if name not in decisions.names]:
        raise ForkpointError(f"the config's clinician_features name {unknown[0]}, which is not a feature in use")
    return names


def rank_features(decisions: Decisions, seed: int, trees: int = TREES) -> Floats:
    """The importance of each feature; 0 for one that never varies."""
    importance = np.zeros(len(decisions.names))
    usable = varying(decisions.features)
    if usable.any():
        forest = RandomForestClassifier(
            trees,
            max_depth=5,
            class_weight="balanced",
            max_samples=min(len(decisions), ROWS_PER_TREE),
            random_state=seed,
            n_jobs=-1,
        )
        rows = slice(None, None, len(decisions) // MOST_ROWS + 1)
        features = standardised(decisions.features[:, usable])[rows]
        importance[usable] = forest.fit(features, decisions.action[rows]).feature_importances_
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
