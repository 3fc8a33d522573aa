"""The simulated clinicians. They go by the chart alone, and treat sicker patients more.

Where a patient with no vasopressor looks clearly unwell they disagree: some shifts reach for fluids, some for a
vasopressor, and some wait. Which shift is on duty has nothing to do with the patient.
"""

from typing import NamedTuple

import numpy as np

from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.cohort.simulator.chart import Chart

DEFER = -1
SHIFT_HOURS = 12
LOW_MAP = 65
BOLUSES_ML = np.array([250.0, 500.0, 500.0, 1000.0])
FIRST_DOSE, DOSE_STEP, HIGHEST_DOSE = 0.06, 0.03, 0.8
"""Of norepinephrine, in mcg/kg/min."""


class Orders(NamedTuple):
    bolus_ml: Floats
    dose: Floats
    """The rate that is left running."""


class Clinicians:
    def __init__(self, count: int, chart: Chart, random: np.random.Generator) -> None:
        self._count, self._chart, self._random = count, chart, random
        self._taste = np.zeros(count)
        """Above 0 for fluids first, and below it for a vasopressor first."""
        self._last_bolus = np.zeros(count)
        self.dose = np.zeros(count)
        self.comfort_care = np.zeros(count, bool)

    def decide(self, hour: int, present: Flags, span: Ints, fluids: Ints, vasopressor: Ints) -> Orders:
        """The last two are 1 or 0 where a policy says whether to give each, and `DEFER` elsewhere.

        `span` is the number of hours for which they now settle whether to start a vasopressor; 0 if that is settled.
        How much to give, and when to wean a vasopressor, is always left to the clinicians.
        """
        count, random, now = self._count, self._random, 60 * hour
        if hour % SHIFT_HOURS == 1:
            self._taste = random.normal(0, 0.6, count)
        gap = LOW_MAP - self._chart.seen("map", now, 80)
        tachycardia = (self._chart.seen("heart_rate", now, 85) - 95) / 15
        lactate = np.log(self._chart.seen("lactate", now, 1.5) / 1.5)
        hypoxia = (94 - self._chart.seen("spo2", now, 97)).clip(0)
        low, running = gap > 0, self.dose > 0
        unwell = (gap.clip(0) / 8 + tachycardia.clip(0) / 2 + lactate.clip(0)).clip(max=3)

        def chance(log_odds: Floats | float) -> Flags:
            return np.asarray(random.logistic(size=count) < log_odds)

        torn = (0.5 + 0.5 * np.tanh(3 * (unwell - 1.5))) * ~running
        for_fluids = (
            -4.92 + 0.3 * unwell + 0.4 * tachycardia - 0.15 * hypoxia + 2.15 * running + torn * (2.2 + self._taste)
        )
        bolus = chance(np.where(low, for_fluids + 0.6 * (self._last_bolus > 0), -5.5 + 0.5 * tachycardia))
        for_vasopressor = -4.92 + 0.4 * unwell + 0.5 * (self._last_bolus > 0) + torn * (1.8 - self._taste)
        start = chance(np.where(low, for_vasopressor, -8) + np.log(span.clip(1))) & (span > 0)
        raised = chance(np.where(low, -1.3 + 0.12 * gap, -6))
        lowered = chance(np.where(low, -3.5, -2.2 - 0.22 * gap))
        giving_up = chance(-11 + 2.2 * lactate + 0.25 * (15 - self._chart.seen("gcs", now, 15))) & (hour > 12)

        bolus = np.where(fluids == DEFER, bolus, fluids == 1)
        start = np.where(vasopressor == DEFER, start, vasopressor == 1)
        changed = np.where(raised, self.dose + DOSE_STEP, np.where(lowered, self.dose - DOSE_STEP, self.dose))
        dose = np.where(running, changed.clip(0, HIGHEST_DOSE), FIRST_DOSE * start).round(2)
        treated = present & ~self.comfort_care
        dose = dose * treated * (vasopressor != 0)
        bolus_ml = random.choice(BOLUSES_ML, count) * bolus * treated

        minute = now + random.integers(2, 18, count)
        self._chart.write("fluid_bolus", bolus_ml > 0, minute, bolus_ml)
        self._chart.write("norepinephrine", present & (dose != self.dose), minute, dose)
        self._chart.write("comfort_care", treated & giving_up, now + 50, 1)
        self.comfort_care |= treated & giving_up
        self.dose, self._last_bolus = dose, bolus_ml
        return Orders(bolus_ml, dose)

    def see_organ_failure(self, hour: int) -> Flags:
        """Signs that add up to a SOFA of at least 2."""

        def seen(concept: str, normal: float) -> Floats:
            return self._chart.seen(concept, 60 * hour, normal)

        return np.asarray((self.dose > 0) | (seen("gcs", 15) < 13) | ((seen("map", 80) < 70) & (seen("gcs", 15) < 15)))
