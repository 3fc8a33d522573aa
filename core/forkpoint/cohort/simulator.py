"""A simulated ICU, for users with no records. It is a teaching model, and says nothing about real patients.

Blood pressure falls for two hidden reasons: too little volume, which a bolus mends, and dilated vessels, which a
vasopressor offsets. Low pressure, low volume and fluid overload cause injury, and injury causes death. Clinicians see
only the chart. They treat sicker patients more, and where the picture is mixed they differ.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import HOUR, MINUTE, Flags, Floats, Ints
from forkpoint.cohort.cohort import TIME, Cohort
from forkpoint.cohort.concepts import catalogue

MOST_PATIENTS = 1_000_000
LONGEST_STAY_HOURS = 72
FIRST_ADMISSION = np.datetime64("2100-01-01", "us").astype(np.int64)


def simulate_icu(patients: int, seed: int = 0, *, effects: bool = True) -> Cohort:
    """Simulate one stay for each patient. With `effects` off, treatments are given but change nothing."""
    if not 1 <= patients <= MOST_PATIENTS:
        raise ForkpointError(f"the number of patients must be from 1 to {MOST_PATIENTS:,}, not {patients:,}")
    random = np.random.default_rng(seed)
    ward = _Ward.admit(patients, random)
    chart = _Chart(FIRST_ADMISSION + np.cumsum(random.integers(30, 210, patients)) * MINUTE)
    hours = np.clip(random.lognormal(3.5, 0.5, patients), 8, LONGEST_STAY_HOURS).astype(np.int64)
    died = np.zeros(patients, bool)
    chart.write("weight", np.ones(patients, bool), 0, random.normal(80, 15, patients).clip(40, 180).round())
    for hour in range(LONGEST_STAY_HOURS):
        present = hour < hours
        if hour:
            bolus = _treat(ward, chart, present, hour, random)
            if effects:
                ward.take_bolus(bolus)
        ward.pass_hour(present, effects, random)
        _observe(ward, chart, present, hour, random)
        dying = present & (random.random(patients) < ward.risk / 150)
        died |= dying
        hours[dying] = hour + 1
    discharged = chart.admitted + hours * HOUR
    last_seen = discharged + np.where(died, 0, random.integers(12, 400, patients)) * HOUR
    died |= random.random(patients) < ward.risk
    names = [f"sim{seed}-{number + 1:06d}" for number in range(patients)]
    stays = pd.DataFrame(
        {
            "stay_id": names,
            "subject_id": names,
            "admitted": chart.admitted.view(TIME),
            "discharged": discharged.view(TIME),
            "died_at": np.where(died, last_seen.view(TIME), np.datetime64("NaT")),
            "last_seen": last_seen.view(TIME),
            "age": ward.age,
            "sex": random.choice(["F", "M"], patients),
        }
    )
    return Cohort.build(stays, chart.events(names), source="simulated ICU", simulated=True)


@dataclass
class _Ward:
    """What is really going on in each patient."""

    age: Floats
    usual_map: Floats
    dryness: Floats
    dilation: Floats
    overload: Floats
    injury: Floats
    norepinephrine: Floats
    pressure: Floats

    @classmethod
    def admit(cls, count: int, random: np.random.Generator) -> "_Ward":
        usual_map = random.normal(78, 4, count)
        return cls(
            age=random.normal(65, 15, count).clip(18, 90).round(),
            usual_map=usual_map,
            dryness=(random.random(count) < 0.45) * random.uniform(0.6, 1.5, count),
            dilation=(random.random(count) < 0.45) * random.uniform(0.5, 1.5, count),
            overload=np.zeros(count),
            injury=np.zeros(count),
            norepinephrine=np.zeros(count),
            pressure=usual_map,
        )

    def take_bolus(self, given: Flags) -> None:
        self.overload += given * np.maximum(0.6 - self.dryness, 0)
        self.dryness *= np.where(given, 0.3, 1)

    def pass_hour(self, present: Flags, effects: bool, random: np.random.Generator) -> None:
        count = len(present)
        self.dryness = 0.99 * self.dryness + (random.random(count) < 0.004) * random.uniform(0.4, 1, count)
        self.dilation = (0.985 * self.dilation + random.normal(0, 0.03, count)).clip(0)
        support = effects * 14 * np.tanh(self.norepinephrine / 0.15)
        self.pressure = self.usual_map - 15 * self.dryness - 16 * self.dilation + support
        shortfall = np.maximum(65 - self.pressure, 0)
        self.injury += present * (0.004 * shortfall + 0.13 * self.dryness + 0.015 * self.overload)

    @property
    def risk(self) -> Floats:
        return np.asarray(expit(-3.9 + 0.025 * (self.age - 65) + self.injury))


class _Chart:
    """What has been written down: all that the clinicians go by."""

    def __init__(self, admitted: Ints) -> None:
        self.admitted = admitted
        self.latest: dict[str, Floats] = {}
        self._rows: list[tuple[ArrayLike, ...]] = []

    def write(self, concept: str, who: Flags, minute: int | Ints, value: Floats, delay_minutes: int = 0) -> None:
        concepts = catalogue().concepts
        value = value.clip(*concepts[concept].range)
        self.latest[concept] = np.where(who, value, self.latest.get(concept, np.nan))
        stay = np.flatnonzero(who)
        time = (self.admitted + minute * MINUTE)[stay]
        code = np.full(len(stay), list(concepts).index(concept), np.int8)
        self._rows.append((stay, time, time + delay_minutes * MINUTE, code, value[stay]))

    def events(self, names: list[str]) -> pd.DataFrame:
        stay, time, available, concept, value = (np.concatenate(column) for column in zip(*self._rows, strict=True))
        return pd.DataFrame(
            {
                "stay_id": pd.Categorical.from_codes(stay, pd.Index(names)),
                "time": time.view(TIME),
                "available": available.view(TIME),
                "concept": pd.Categorical.from_codes(concept, pd.Index(catalogue().concepts)),
                "value": value,
                "secondary": False,
            }
        )


def _observe(ward: _Ward, chart: _Chart, present: Flags, hour: int, random: np.random.Generator) -> None:
    """Chart this hour. Every result is known before the next hour's decision."""
    count = len(present)

    def around(mean: Floats, spread: float, decimals: int = 0) -> Floats:
        return random.normal(mean, spread).round(decimals)

    minute = 60 * hour + random.integers(45, 60, count)
    charted = present & (random.random(count) < 0.97)
    pressure = around(ward.pressure, 2.5)
    pulse_pressure = around(48 - 8 * ward.dryness + 6 * ward.dilation, 8)
    chart.write("map", charted, minute, pressure)
    chart.write("systolic", charted, minute, (pressure + 2 * pulse_pressure / 3).round())
    chart.write("diastolic", charted, minute, (pressure - pulse_pressure / 3).round())
    chart.write("heart_rate", charted, minute, around(78 + 28 * ward.dryness + 6 * ward.dilation, 6))
    chart.write("respiratory_rate", charted, minute, around(17 + 3 * ward.dilation + 2 * ward.overload, 3))
    chart.write("spo2", charted, minute, around(97 - 1.5 * ward.overload, 1.5))
    chart.write("temperature", present & (hour % 4 == 0), minute, around(36.8 + 1.3 * ward.dilation, 0.3, 1))
    drawn = present & (random.random(count) < np.where(pressure < 65, 0.2, 0.04))
    lactate = (0.9 + 1.1 * ward.dryness + 0.5 * ward.dilation + 0.7 * ward.injury) * random.lognormal(0, 0.15, count)
    chart.write("lactate", drawn, 60 * hour + 20, lactate.round(1), delay_minutes=35)


def _treat(ward: _Ward, chart: _Chart, present: Flags, hour: int, random: np.random.Generator) -> Flags:
    """Decide on the chart as it stands on the hour, and return who gets a bolus."""
    count = len(present)
    shortfall = 65 - np.nan_to_num(chart.latest["map"], nan=80)
    tachycardia = np.nan_to_num(chart.latest["heart_rate"], nan=80) - 95
    lactate = np.nan_to_num(chart.latest["lactate"], nan=1.5)
    low, running = shortfall > 0, ward.norepinephrine > 0

    def chance(log_odds: Floats) -> Flags:
        return np.asarray(present & (random.random(count) < expit(log_odds)))

    bolus = chance(np.where(low, -2.3 + 0.04 * shortfall + 0.05 * tachycardia + 0.1 * lactate, -6))
    start = ~running & chance(np.where(low, -4.6 + 0.2 * shortfall + 0.1 * lactate, -9))
    stop = running & chance(np.where(low, -2.6, -1.8 - 0.12 * shortfall))
    raised = running & ~stop & chance(np.where(low, -0.5, -9))
    rate = np.where(stop, 0, np.minimum(ward.norepinephrine + 0.08 * start + 0.04 * raised, 0.6)).round(2)
    minute = 60 * hour + random.integers(2, 30, count)
    chart.write("fluid_bolus", bolus, minute, random.choice([250.0, 500.0, 500.0, 1000.0], count))
    chart.write("norepinephrine", rate != ward.norepinephrine, minute, rate)
    ward.norepinephrine = rate
    return bolus
