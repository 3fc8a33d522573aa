"""Every feature of both studies, worked out in pandas from all of a stay's events. Times are whole minutes."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from forkpoint.cohort.concepts import catalogue

EQUIVALENTS = {
    "norepinephrine": 1,
    "epinephrine": 1,
    "dopamine": 0.01,
    "phenylephrine": 0.1,
    "vasopressin": 2.5,
    "angiotensin_ii": 10,
}
FLUIDS = ["fluid_bolus", "blood_product"]
WHOLE = 97 * 60
NAN = math.nan


class Seen(NamedTuple):
    time: int
    known: int
    concept: str
    value: float
    secondary: bool


class Known:
    """What had been learned by `now`. An unknown rate is infinite here."""

    def __init__(self, events, now):
        concepts = catalogue().concepts
        table = pd.DataFrame(events, columns=Seen._fields).astype({"time": int, "known": int, "value": float})
        table = table[table["known"] <= now]
        self.now, self._by_concept = now, {}
        for name, rows in table.groupby("concept"):
            possible = rows["value"].between(*concepts[name].range)
            if concepts[name].kind == "reading":
                ranked = rows[possible].sort_values(
                    ["time", "secondary", "known", "value"], ascending=[True, False, True, False]
                )
            else:
                rows = rows.assign(value=rows["value"].where(possible, math.inf))
                rows = rows[possible] if concepts[name].kind == "amount" else rows
                ranked = rows.drop_duplicates(["time", "known", "value"]).sort_values(["time", "known", "value"])
            if len(ranked):
                self._by_concept[name] = ranked.set_index("time")["value"]

    def between(self, concept, since=-math.inf, until=math.inf):
        """The values after `since` and up to `until`, by time, with the one that stands last."""
        values = self._by_concept.get(concept)
        return NOTHING if values is None else values[(values.index > since) & (values.index <= until)]

    def at(self, concept, minute=math.inf, otherwise=NAN):
        values = self.between(concept, until=minute)
        return values.iloc[-1] if len(values) else otherwise

    def taken(self, concept, minute=math.inf):
        return self.between(concept, until=minute).index.max()

    def by_minute(self, concept, since, until):
        """The value in force in each minute."""
        if concept not in self._by_concept:
            return np.zeros(until - since)
        values = self.between(concept).groupby(level=0).last()
        return values.reindex(range(since, until), method="ffill").fillna(0).to_numpy()

    def pressors(self, since, until):
        return sum(factor * self.by_minute(drug, since, until) for drug, factor in EQUIVALENTS.items())

    def fluid(self, since, until):
        return sum(self.between(name, since, until).sum() for name in FLUIDS)


NOTHING = pd.Series([], index=pd.Index([], dtype=int), dtype=float)


def slow_features(events, now):
    known = Known(events, now)
    features = _measurements(known) | _treatments(known) | {"sofa": _sofa(known), "gfr": _gfr(known)}
    return {name: NAN if value == math.inf else float(value) for name, value in features.items()}


def _measurements(known):
    now, features = known.now, {}
    for name in catalogue().concepts:
        features[name], age = known.at(name), now - known.taken(name)
        features[f"{name}_measured_last_hour"], features[f"{name}_measured_last_8h"] = age < 60, age < 480
        features[f"{name}_measured_ever"] = not math.isnan(age)
    for name in ("comfort_care", "ventilation"):
        features[name] = known.at(name, otherwise=0)
    hours = NAN if features["discharge"] == 1 else (now - known.taken("admission")) / 60
    features["hours_in_icu"], features["icu_day"] = hours, hours // 24 + 1
    features["hours_since_map"] = (now - known.taken("map")) / 60
    features["hours_since_onset"] = (
        now - np.max([known.between("sepsis_onset").index.min(), np.nan_to_num(known.taken("admission"), nan=-np.inf)])
    ) / 60
    maps = known.between("map")
    features["low_map_readings"] = min(3, maps[maps < 65].index.nunique())
    for name, limit in (("total_co2", 30), ("map", 65), ("fio2", 21)):
        features[f"{name}_above_{limit}"] = NAN if math.isnan(features[name]) else features[name] > limit
    features["total_co2_below_20"] = NAN if math.isnan(features["total_co2"]) else features["total_co2"] < 20
    features["hours_on_oxygen"] = (known.by_minute("fio2", now - WHOLE, now) > 21).sum() / 60
    for suffix, minutes in (("last_hour", 60), ("last_8h", 480)):
        features[f"urine_{suffix}"] = known.between("urine", now - minutes).sum(min_count=1)
    return features


def _treatments(known):
    now, features = known.now, {}
    rates = pd.Series(known.pressors(now - WHOLE, now + 1), range(now - WHOLE, now + 1))
    for suffix, minutes in (("last_hour", 60), ("last_8h", 480), ("total", WHOLE)):
        features[f"fluid_{suffix}"] = known.fluid(now - minutes, now)
        features[f"vasopressor_{suffix}"] = rates.loc[now - minutes : now - 1].sum()
    features["vasopressor_rate"], features["vasopressor_running"] = rates[now], rates[now] > 0
    ran_until = min(now, rates[rates > 0].index.max() + 1) if rates.any() else now - WHOLE
    features["hours_off_vasopressor"] = (now - ran_until) / 60

    boluses = [time for name in FLUIDS for time in known.between(name).index]
    last = max([ran_until, *boluses])
    treated = last > now - WHOLE
    features["hours_since_treatment"] = (now - last) / 60 if treated else NAN
    features["fluid_when_last_treated"] = known.fluid(last - 60, last) if treated else 0
    features["vasopressor_when_last_treated"] = known.pressors(last - 60, last).sum() if treated else 0

    rises = [
        time
        for drug in EQUIVALENTS
        for time in known.between(drug).index
        for new, old in [(known.at(drug, time), known.at(drug, time - 1, 0))]
        if old == 0 < new or old < new < math.inf
    ]
    given = max([*boluses, *rises], default=-math.inf)
    answered = given > now - 480 and len(known.between("map", given, given + 60))
    features["map_response"] = known.at("map", given + 60) - known.at("map", given) if answered else NAN
    return features


def _gfr(known):
    creatinine, age, male = (known.at(name) for name in ("creatinine", "age", "male"))
    if math.isnan(creatinine + age + male):
        return NAN
    kappa, alpha, factor = (0.9, -0.302, 1) if male else (0.7, -0.241, 1.012)
    ratio = creatinine / kappa
    return round(142 * min(ratio, 1) ** alpha * max(ratio, 1) ** -1.2 * 0.9938**age * factor, 1)


def _sofa(known):
    now, since = known.now, known.now - 24 * 60

    def score(*tests):
        """The tests are those for 1 to 4 points."""
        return max((points for points, passed in enumerate(tests, 1) if passed), default=0)

    lungs = 0
    for time, po2 in known.between("po2", since).items():
        ratio = 100 * po2 / (known.at("fio2", time) if time - known.taken("fio2", time) <= 360 else 21)
        supported = known.at("ventilation", time) == 1
        lungs = max(lungs, score(ratio < 400, ratio < 300, ratio < 200 and supported, ratio < 100 and supported))
    platelets, gcs, pressure = (known.between(name, since).min() for name in ("platelets", "gcs", "map"))
    bilirubin, creatinine = (known.between(name, since).max() for name in ("bilirubin", "creatinine"))
    dopamine, dobutamine, epinephrine, norepinephrine = (
        np.nan_to_num(known.by_minute(drug, since, now + 1), posinf=1e-9).max()
        for drug in ("dopamine", "dobutamine", "epinephrine", "norepinephrine")
    )
    whole_day = now - known.taken("admission") >= 24 * 60
    urine = known.between("urine", since).sum(min_count=1) if whole_day else NAN
    return (
        lungs
        + score(platelets < 150, platelets < 100, platelets < 50, platelets < 20)
        + score(bilirubin >= 1.2, bilirubin >= 2, bilirubin >= 6, bilirubin >= 12)
        + score(gcs <= 14, gcs <= 12, gcs <= 9, gcs <= 5)
        + score(creatinine >= 1.2, creatinine >= 2, creatinine >= 3.5 or urine < 500, creatinine >= 5 or urine < 200)
        + score(
            pressure < 70,
            dopamine > 0 or dobutamine > 0,
            dopamine > 5 or epinephrine > 0 or norepinephrine > 0,
            dopamine > 15 or epinephrine > 0.1 or norepinephrine > 0.1,
        )
    )
