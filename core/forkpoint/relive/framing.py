"""Settles a decision problem from the config and the training table."""

import numpy as np

from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import column_name
from forkpoint.features.decisions import Decisions, run_starts
from forkpoint.relive.censoring import Censoring
from forkpoint.relive.config import MOST_DECISIONS, ReliveConfig
from forkpoint.relive.setting import DECIMALS, Setting

STANDARD_NAMES = ("none", "0", "no", "false", "control", "placebo", "standard", "untreated")
LEAST_DECIDING = 0.02


def settle(decisions: Decisions, config: ReliveConfig, censoring: Censoring) -> Setting:
    table, horizon = decisions.table, censoring.usual_horizon if config.horizon is None else config.horizon
    censoring.require_followed(horizon)
    levels = tuple(zip(decisions.level_columns, decisions.level_values, strict=True))
    columns = list(dict.fromkeys(decisions.names + decisions.level_columns))
    if config.baseline is None:
        stays = table.frame.groupby([name for name in ("subject_id", "stay_id") if name in table.frame], dropna=False)
        baseline = [name for name in columns if stays[name].nunique().max() <= 1]
    elif unknown := set(baseline := list(map(column_name, config.baseline))).difference(columns):
        raise ForkpointError(f"the config's baseline names {min(unknown)}, which is not a feature in use")
    return Setting(
        actions=_standard_first(decisions, config.standard),
        decision_times=_decision_times(decisions, config, horizon),
        horizon=horizon,
        goal=config.goal,
        summary=config.summary or ("last" if config.preset else "history"),
        published=bool(config.preset),
        inputs=decisions.names,
        levels=levels,
        complete=decisions.complete_columns,
        source=decisions.source,
        baseline=tuple(baseline),
        spec=table.spec,
    )


def _standard_first(decisions: Decisions, named: str | None) -> tuple[str, ...]:
    labels, plain = decisions.labels, [label.casefold() for label in decisions.labels]
    if named is not None and named.casefold() not in plain:
        raise ForkpointError(f"the config's standard is {named!r}, but the actions are {', '.join(labels)}")
    usual = [name for name in ([named.casefold()] if named else STANDARD_NAMES) if name in plain]
    first = labels[plain.index(usual[0]) if usual else int(np.bincount(decisions.action).argmax())]
    return first, *(label for label in labels if label != first)


def _decision_times(decisions: Decisions, config: ReliveConfig, horizon: float) -> tuple[float, ...]:
    acted, followup = decisions.table.matrix(["time", "followup"], decisions.row).T
    found, counts = np.unique(acted.round(DECIMALS), return_counts=True)
    times = found[found < horizon] if config.decision_times is None else np.round(config.decision_times, DECIMALS)
    if len(times) > MOST_DECISIONS:
        raise ForkpointError(
            f"actions were taken at {len(times):,} different times, but ReLiVE needs at most {MOST_DECISIONS} that all "
            "patients share; put the rows on a grid, and list its decision_times in the config"
        )
    if not len(times) or times[-1] >= horizon:
        raise ForkpointError(f"decisions must come before the horizon, which is {horizon:g}")
    if len(empty := np.setdiff1d(times, found)):
        raise ForkpointError(f"no row has an action at the decision time {empty[0]:g}")
    # One mistyped time would add a decision, and with it change what everyone's life counts for.
    for time, count in zip(times, counts, strict=False) if config.decision_times is None else ():
        if count < LEAST_DECIDING * (followed := np.count_nonzero(followup[run_starts(decisions.stay)] > time)):
            raise ForkpointError(
                f"only {count:,} of the {followed:,} patients at risk have an action at time {time:g}; "
                "mend those rows, or list the decision_times in the config"
            )
    return tuple(times.tolist())
