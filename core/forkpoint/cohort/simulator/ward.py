"""One group of patients, hour by hour. Times are minutes from each patient's admission."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Ints
from forkpoint.cohort.simulator.chart import Chart, Recorder
from forkpoint.cohort.simulator.clinicians import DEFER, Clinicians
from forkpoint.cohort.simulator.observations import Observer
from forkpoint.cohort.simulator.patients import SHARES, CaseMix, Patients

HOURS = 80
"""Everyone has left the ICU by then."""
LAST_ONSET_HOUR = 36
HOURS_BETWEEN_ROUNDS = 4
PATIENTS_PER_WARD = 4096
MOST_PATIENTS = 1_000_000


def ward_sizes(patients: int, case_mix: str) -> list[int]:
    if not 1 <= patients <= MOST_PATIENTS:
        raise ForkpointError(f"the number of patients must be from 1 to {MOST_PATIENTS:,}, not {patients:,}")
    if case_mix not in SHARES:
        raise ForkpointError(f"there is no study {case_mix!r}; use {' or '.join(SHARES)}")
    return [min(PATIENTS_PER_WARD, patients - first) for first in range(0, patients, PATIENTS_PER_WARD)]


class Ward:
    """Nobody dies while it runs. It adds up each patient's hazard, from which a death is drawn or a chance is read.

    With `effects` off, treatments are given and charted but change nothing in the patient.
    """

    def __init__(
        self, count: int, seed: tuple[int, int], case_mix: CaseMix, record: Recorder, *, effects: bool
    ) -> None:
        self.random, self._body, seeing, deciding = np.random.default_rng(seed).spawn(4)
        self.patients, self.chart = Patients.admit(count, case_mix, self._body), Chart(count, record)
        self._observer = Observer(self.patients, self.chart, seeing)
        self._clinicians, self._effects = Clinicians(count, self.chart, deciding), effects
        self._planned_hours = self.random.lognormal(3.65, 0.45, count).clip(14)
        self._rounds = case_mix == "sepsis"
        self.facts = self._facts(count, case_mix)
        self.present = np.ones(count, bool)
        self.left_at = np.full(count, HOURS)
        self.sepsis_known_at = np.full(count, -1)
        self.hazard = np.zeros((HOURS + 1, count))
        """In all, up to each hour."""
        self.fluids: Ints = np.full(count, DEFER)
        self.vasopressor: Ints = np.full(count, DEFER)
        """A policy sets these two at each pause, as `Clinicians.decide` takes them."""

    def hours(self) -> Iterator[int]:
        """Pauses on each hour from the first, when the chart is up to date and nothing is decided yet."""
        nothing = np.zeros(len(self.present))
        self.chart.write("weight", self.present, 0, self.patients.weight)
        self.chart.write("antibiotic", self.patients.operated, 0, 1)
        for hour in range(HOURS):
            orders = nothing, nothing
            if hour:
                self._discharge(hour)
                self._recognise_sepsis(hour)
                self.fluids[:] = self.vasopressor[:] = DEFER
                yield hour
                given = self._clinicians.decide(hour, self.present, self._span(hour), self.fluids, self.vasopressor)
                orders = given if self._effects else orders
            self.patients.pass_hour(hour, *orders, self._body)
            self.hazard[hour + 1] = self.hazard[hour] + self.patients.hourly_hazard
            self._observer.chart_hour(hour, self.present)

    def _span(self, hour: int) -> Ints:
        """In the sepsis mix, vasopressors are started on rounds that fall on the sepsis study's grid.

        A start between two rows would be a reply to something that the first row does not show, and would confound it.
        """
        on_rounds = self._rounds & (self.sepsis_known_at >= 0)
        return np.where(
            on_rounds, HOURS_BETWEEN_ROUNDS * ((hour - self.sepsis_known_at) % HOURS_BETWEEN_ROUNDS == 0), 1
        )

    def _discharge(self, hour: int) -> None:
        settled = (
            (self.chart.seen("map", 60 * hour, 0) >= 68) & (self._clinicians.dose == 0) & ~self._observer.ventilated
        )
        leaving = self.present & settled & (hour >= self._planned_hours)
        self.left_at[leaving] = hour
        self.present = self.present & ~leaving

    def _recognise_sepsis(self, hour: int) -> None:
        """Cultures are taken, and antibiotics given, once an infected patient's organs are seen to fail."""
        new = self.present & self.patients.infected & (self.sepsis_known_at < 0) & (hour <= LAST_ONSET_HOUR)
        new &= self._clinicians.see_organ_failure(hour)
        self.sepsis_known_at[new] = hour
        self.chart.write("culture", new, 60 * hour, 1)
        self.chart.write("antibiotic", new, 60 * hour, 1)

    def _facts(self, count: int, case_mix: CaseMix) -> pd.DataFrame:
        """What is known on admission."""
        random, operated = self.random, self.patients.operated
        route = random.random(count) + 0.45 * operated
        facts = {
            "age": self.patients.age,
            "surgical_icu": operated | (random.random(count) < 0.1),
            "emergency": route < 0.85,
            "urgent": (route >= 0.85) & (route < 1),
            "readmission": (case_mix == "sepsis") & (random.logistic(size=count) < self.patients.frailty - 2.8),
            "hours_before_icu": random.lognormal(1 + 1.3 * operated, 1.2).round(1),
        }
        return pd.DataFrame(facts, dtype=np.float64).assign(sex=random.choice(["F", "M"], count, p=[0.44, 0.56]))
