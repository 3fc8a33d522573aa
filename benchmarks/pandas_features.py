"""The hypotension table in vectorised pandas: the baseline for the feature engine.

It has no loop over stays, rows or events. It leans on what a simulated cohort guarantees, which the engine may not:
no repeated or secondary events, readings that become known in the order taken, vital signs known by the next hour,
and treatments that are known at once.
"""

import numpy as np
import pandas as pd

from forkpoint.features.feature_sets import ACTIONS, BEDSIDE, LIMITS, OCCASIONAL, spec_of

HOUR = pd.Timedelta(hours=1)
LAST_HOUR = 72
WHOLE = 97


def pandas_table(cohort):
    stays = cohort.stays
    left = (stays[["discharged", "died_at"]].min(axis=1) - stays["admitted"]) / HOUR
    rows = (np.ceil(left) - 1).clip(0, LAST_HOUR).astype(int).to_numpy()
    events = _timed(cohort)

    grid = _grid(rows)
    scope = _latest(events, grid, ["map", "comfort_care"])
    lows = events[(events["concept"] == "map") & (events["value"] < 65)]
    lows = _on_grid(lows.groupby(["stay", "hour"]).size(), grid).fillna(0).groupby(grid["stay"]).cumsum().clip(upper=3)
    decided = (scope["value", "map"] < 65) & (grid["hour"] - scope["taken", "map"] < 2) & (lows >= 3)
    decided &= scope["value", "comfort_care"] != 1
    eligible = decided.groupby(grid["stay"]).transform("any")
    grid, decided, lows = (column[eligible].reset_index(drop=True) for column in (grid, decided, lows))

    features = _measurements(events, grid, stays) | _treatments(events, grid) | {"low_map_readings": lows}
    followup = (stays["died_at"].fillna(stays["last_seen"]) - stays["admitted"]) / HOUR
    leading = {
        "subject_id": stays["subject_id"].array.take(grid["stay"]),
        "time": grid["hour"].astype(float),
        "action": pd.Categorical.from_codes(features["action"].where(decided, -1), ACTIONS),
        "died": (stays["died_at"].notna() & (followup <= 720)).to_numpy(float)[grid["stay"]],
        "followup": followup.clip(upper=720).to_numpy()[grid["stay"]],
        "stay_id": stays["stay_id"].array.take(grid["stay"]),
    }
    return pd.DataFrame(leading | {name: features[name] for name in spec_of().names}, copy=False)


def _timed(cohort):
    events = cohort.events
    stay = events["stay_id"].cat.codes.to_numpy()
    admitted = cohort.stays["admitted"].to_numpy()[stay]
    hour = np.ceil((events["available"] - admitted) / HOUR).clip(lower=1).astype(int)
    timed = {"stay": stay, "hour": hour, "taken": (events["time"] - admitted) / HOUR}
    return events[["concept", "value"]].assign(**timed)[hour <= LAST_HOUR + 1]


def _grid(rows):
    grid = pd.DataFrame({"stay": np.repeat(np.arange(len(rows)), rows)})
    return grid.assign(hour=grid.groupby("stay").cumcount() + 1)


def _on_grid(by_stay_and_hour, grid):
    return by_stay_and_hour.reindex(pd.MultiIndex.from_frame(grid)).reset_index(drop=True)


def _latest(events, grid, concepts):
    last = events[events["concept"].isin(concepts)].groupby(["stay", "hour", "concept"], observed=True).last()
    wide = _on_grid(last.unstack(), grid).groupby(grid["stay"]).ffill()
    return wide.reindex(columns=pd.MultiIndex.from_product([["value", "taken"], concepts]))


def _measurements(events, grid, stays):
    latest, hour = _latest(events, grid, [*BEDSIDE, *OCCASIONAL, "comfort_care"]), grid["hour"]
    static = stays[["age", "surgical_icu", "emergency", "urgent", "hours_before_icu"]].assign(male=stays["sex"] == "M")
    features = dict(static.astype(float).take(grid["stay"]).reset_index(drop=True)) | dict(latest["value"])
    for name, taken in latest["taken"].items():
        features[f"{name}_measured_last_hour"] = taken > hour - 1
        if name in OCCASIONAL:
            features[f"{name}_measured_last_8h"], features[f"{name}_measured_ever"] = taken > hour - 8, taken.notna()
    for name, side, limit in LIMITS:
        beyond = features[name] > limit if side == "above" else features[name] < limit
        features[f"{name}_{side}_{limit}"] = beyond.astype(float).where(features[name].notna())
    male = features["male"]
    ratio = features["creatinine"] / (0.7 + 0.2 * male)
    gfr = ratio ** np.where(ratio < 1, -0.241 - 0.061 * male, -1.2) * 0.9938 ** features["age"]
    oxygen = events[events["concept"] == "fio2"]
    return features | {
        "gfr": (142 * gfr * (1.012 - 0.012 * male)).round(1),
        "hours_in_icu": hour.astype(float),
        "icu_day": hour // 24 + 1.0,
        "hours_since_map": hour - latest["taken", "map"],
        "comfort_care": features["comfort_care"].fillna(0),
        "hours_on_oxygen": _area(_steps(oxygen.assign(value=1.0 * (oxygen["value"] > 21))), grid["stay"], hour),
    }


def _treatments(events, grid):
    stay, hour = grid["stay"], grid["hour"].astype(float)
    fluids, urine, pressor, pressure = (
        events[events["concept"] == name] for name in ("fluid_bolus", "urine", "norepinephrine", "map")
    )

    def windows(so_far):
        """From a running total on the grid."""
        return [so_far - so_far.groupby(stay).shift(hours, fill_value=0) for hours in (1, 8)]

    features = {}
    charted = _on_grid(urine.groupby(["stay", "hour"])["value"].agg(["sum", "count"]), grid).fillna(0).groupby(stay)
    for suffix, total, count in zip(("hour", "8h"), *map(windows, dict(charted.cumsum()).values()), strict=True):
        features[f"urine_last_{suffix}"] = total.where(count > 0)

    fluids = fluids.assign(so_far=fluids.groupby("stay")["value"].cumsum())
    bolus, steps = _as_of(fluids, stay, hour), _steps(pressor)
    steps["stopped"] = steps["taken"].where(steps["value"] == 0)
    steps["rose"] = steps["taken"].where(steps["value"] > steps.groupby("stay")["value"].shift(fill_value=0))
    steps["rose"] = steps.groupby("stay")["rose"].ffill()
    step = _as_of(steps, stay, hour)
    rate, fluid, dose = step["value"].fillna(0), bolus["so_far"].fillna(0), 60 * _area_by(step, hour)
    for name, so_far in (("fluid", fluid), ("vasopressor", dose)):
        features[f"{name}_last_hour"], features[f"{name}_last_8h"] = windows(so_far)
        features[f"{name}_total"] = so_far

    ran = hour.where(rate > 0, step["stopped"])
    treated, given = np.fmax(ran, bolus["taken"]), np.fmax(step["rose"], bolus["taken"])
    given = given.where(given > hour - 8)
    before, after = (_as_of(pressure, stay, moment) for moment in (given, np.minimum(given + 1, hour)))
    end, ahead = treated.fillna(hour), _as_of(steps, stay, hour + 1)
    fluid_by = [_as_of(fluids, stay, moment)["so_far"].fillna(0) for moment in (end - 1, end, hour + 1)]
    return features | {
        "vasopressor_running": rate > 0,
        "vasopressor_rate": rate,
        "hours_off_vasopressor": (hour - ran).fillna(WHOLE),
        "hours_since_treatment": hour - treated,
        "fluid_when_last_treated": fluid_by[1] - fluid_by[0],
        "vasopressor_when_last_treated": 60 * (_area(steps, stay, end) - _area(steps, stay, end - 1)),
        "map_response": (after["value"] - before["value"]).where(after["taken"] > before["taken"]),
        "action": (fluid_by[2] - fluid >= 200) + 2 * ((rate > 0) | (ahead["value"] > 0)),
    }


def _steps(changes):
    by_stay = changes.groupby("stay")
    area = (by_stay["value"].shift(fill_value=0) * by_stay["taken"].diff()).fillna(0)
    return changes.assign(area=area.groupby(changes["stay"]).cumsum())


def _area(steps, stay, moment):
    return _area_by(_as_of(steps, stay, moment), moment)


def _area_by(step, moment):
    return (step["area"] + step["value"] * (moment - step["taken"])).fillna(0)


def _as_of(events, stay, moment):
    """The last of each stay's events up to each moment. One sorted key is much faster than `merge_asof` with `by`."""
    events = events.drop(columns=["concept", "hour"]).reset_index(drop=True)
    place = np.searchsorted(events["stay"] * 1000.0 + events["taken"], stay * 1000.0 + moment + 1e-6) - 1
    found = events.take(place).reset_index(drop=True)
    return found.where((found["stay"] == stay) & moment.notna() & (place >= 0))
