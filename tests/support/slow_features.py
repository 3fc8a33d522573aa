"""The hypotension features, worked out from all of a stay's events each time. Times are whole minutes."""

import math
from typing import NamedTuple

from forkpoint.cohort.concepts import catalogue

EQUIVALENTS = {
    "norepinephrine": 1,
    "epinephrine": 1,
    "dopamine": 0.01,
    "phenylephrine": 0.1,
    "vasopressin": 2.5,
    "angiotensin_ii": 10,
}


class Seen(NamedTuple):
    time: int
    known: int
    concept: str
    value: float
    secondary: bool


def slow_features(events, now):
    concepts = catalogue().concepts

    def possible(event):
        low, high = concepts[event.concept].range
        return low <= event.value <= high

    known = [event for event in events if event.known <= now]
    rates = [e if possible(e) else e._replace(value=math.inf) for e in known if e.concept in EQUIVALENTS]
    known = [event for event in known if possible(event)]

    def latest(concept):
        mine = [event for event in known if event.concept == concept]
        return max(mine, key=lambda e: (e.time, not e.secondary, e.known, -e.value), default=None)

    def total(concept, hours, otherwise=math.nan):
        recent = {(e.time, e.known, e.value) for e in known if e.concept == concept and e.time > now - 60 * hours}
        return sum(value for *_, value in recent) if recent else otherwise

    def rate_at(minute):
        rate = 0
        for drug, factor in EQUIVALENTS.items():
            if set_by_then := [(e.time, e.known, e.value) for e in rates if e.concept == drug and e.time <= minute]:
                rate += factor * max(set_by_then)[2]
        return rate

    def pieces(hours):
        edges = sorted({now - 60 * hours, now, *(e.time for e in rates if e.time > now - 60 * hours)})
        return [(start, end, rate_at(start)) for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007

    features = {
        name: latest(name).value if latest(name) else math.nan
        for name, concept in concepts.items()
        if concept.kind == "reading" and name not in ("admission", "discharge")
    }
    features["comfort_care"] = latest("comfort_care").value if latest("comfort_care") else 0
    in_icu = latest("admission") and not latest("discharge")
    features["hours_in_icu"] = (now - latest("admission").time) / 60 if in_icu else math.nan
    features["hours_since_map"] = (now - latest("map").time) / 60 if latest("map") else math.nan
    features["low_map_readings"] = min(3, len({e.time for e in known if e.concept == "map" and e.value < 65}))
    features["urine_last_hour"], features["urine_last_8h"] = total("urine", 1), total("urine", 8)
    for suffix, hours in (("last_hour", 1), ("last_8h", 8), ("last_72h", 72)):
        features[f"fluid_{suffix}"] = total("fluid_bolus", hours, 0)
        features[f"vasopressor_{suffix}"] = sum(rate * (end - start) for start, end, rate in pieces(hours))
    features["vasopressor_rate"], features["vasopressor_running"] = rate_at(now), float(rate_at(now) > 0)
    last_ran = now if rate_at(now) else max((end for _, end, rate in pieces(72) if rate), default=now - 72 * 60)
    features["hours_off_vasopressor"] = (now - last_ran) / 60
    return {name: math.nan if value == math.inf else value for name, value in features.items()}
