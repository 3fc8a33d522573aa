"""How the hidden state shows on the chart: vital signs about hourly, and blood tests irregularly and late."""

from collections.abc import Callable

import numpy as np

from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.cohort.simulator.chart import Chart
from forkpoint.cohort.simulator.patients import Patients


class Observer:
    """Every random number is drawn for every patient, so that two runs differ only where their treatments do."""

    def __init__(self, patients: Patients, chart: Chart, random: np.random.Generator) -> None:
        self._patients, self._chart, self._random = patients, chart, random
        self._count = count = len(patients.age)
        self._own = {name: random.standard_normal(count) for name in ("pulse", "stiffness", "blood", "liver", "salts")}
        self._kidneys = random.lognormal(-0.1 + 0.004 * (patients.age - 65), 0.3)
        self._morning = random.integers(0, 24, count)
        self.ventilated = np.zeros(count, bool)

    def chart_hour(self, hour: int, present: Flags) -> None:
        """The hour that begins at `hour`."""
        self._airway(hour, present)
        self._vital_signs(hour, present)
        worried = self._chart.seen("map", 60 * hour, 80) < 65
        first, morning = hour == 0, hour % 24 == self._morning
        self._draw(
            hour, present, "lactate", 0.6 * first + 0.03 + 0.13 * worried + 0.06 * self.ventilated, 12, self._gas
        )
        self._draw(hour, present, "creatinine", 0.85 * (first | morning) + 0.035, 65, self._chemistry)
        rechecked = 0.02 + 0.1 * self._patients.bleeding
        self._draw(hour, present, "haemoglobin", 0.85 * (first | morning) + rechecked, 40, self._blood_count)
        self._draw(hour, present, "bilirubin", 0.5 * first + 0.3 * morning, 75, self._liver)

    def _airway(self, hour: int, present: Flags) -> None:
        p, minute = self._patients, 60 * hour + 25
        distress = p.sick_lungs + 0.2 * p.overload + 0.15 * p.injury
        chance = np.where(self.ventilated, 0.09 * np.exp(-2.5 * distress), 0.012 * distress**2)
        changed = self._chance(np.where(p.operated, 0.75, 0.5 * distress) if hour == 0 else chance)
        self.ventilated ^= changed
        self._chart.write("ventilation", present & changed, minute, self.ventilated.astype(float))
        self._fio2 = np.where(self.ventilated, 5 * np.round(7 + 5 * distress), np.where(distress > 0.45, 30, 21))
        self._chart.write("fio2", present & (changed | (self.ventilated & (hour % 4 == 0))), minute, self._fio2)

    def _vital_signs(self, hour: int, present: Flags) -> None:
        p, own = self._patients, self._own
        minute = 60 * hour + self._random.integers(40, 56, self._count)
        delay, charted = self._random.integers(0, 5, self._count), present & self._chance(0.97)

        def write(concept: str, value: Floats, who: Flags = charted) -> None:
            self._chart.write(concept, who, minute, value, delay)

        pressure = self._around(p.pressure, 3.2)
        pulse_pressure = self._around(
            50 + 6 * own["stiffness"] + 0.2 * (p.age - 65) - 9 * p.deficit + 7 * p.dilation - 12 * p.weak_heart, 5
        ).clip(12)
        # An alarm brings the nurse, who looks again.
        for earlier in (18, 9):
            alarm = self._around(p.pressure, 3.2)
            self._chart.write("map", charted & (np.minimum(alarm, pressure) < 65), minute - earlier, alarm)
        write("map", pressure)
        write("systolic", (pressure + 2 * pulse_pressure / 3).round())
        write("diastolic", (pressure - pulse_pressure / 3).round())
        write("heart_rate", self._around(78 + 7 * own["pulse"] + 20 * p.deficit + 6 * p.dilation + 5 * p.weak_heart, 5))
        wet = p.sick_lungs + p.overload * (0.2 + 0.5 * p.weak_heart)
        write("respiratory_rate", self._around(16 + 5 * wet + 10 * p.shortfall, 2.5).clip(6))
        write("spo2", self._around(97.6 - 3.6 * wet + 1.2 * self.ventilated, 1.3).clip(60))
        flow = 1.05 * p.weight * np.exp(-0.75 * p.deficit - 0.22 * p.injury - 0.5 * p.weak_heart) / self._kidneys**0.4
        write("urine", 5 * self._about(flow / 5, 0.35, 0), present & self._chance(0.9))
        if hour % 4 == 0:
            write("temperature", self._around(36.8 + (1.3 * p.infected - 0.2) * p.dilation, 0.35, 1))
            write("gcs", self._around(15.2 - 5.5 * self.ventilated - 1.1 * p.injury - 0.8 * p.infected, 0.9))

    def _draw(
        self,
        hour: int,
        present: Flags,
        first: str,
        chance: Floats | float,
        minutes: int,
        panel: Callable[[], dict[str, Floats]],
    ) -> None:
        """A panel is not sent again while its last results are awaited. `minutes` is their usual delay."""
        drawn = present & self._chance(chance) & ~self._chart.awaited(first, 60 * hour)
        minute = 60 * hour + self._random.integers(20, 60, self._count)
        delay: Ints = self._about(np.full(self._count, minutes), 0.45, 0).astype(np.int64)
        for concept, value in panel().items():
            self._chart.write(concept, drawn, minute, value, delay)

    def _gas(self) -> dict[str, Floats]:
        p = self._patients
        lactate = self._about(1 + 11 * p.shortfall + 0.45 * p.infected * p.dilation + 0.3 * p.injury, 0.2, 1)
        bicarbonate = self._around(26 + 2 * self._own["salts"] - 1.1 * lactate, 1).clip(6)
        pco2 = self._around(40 + 0.9 * (bicarbonate - 24) + 5 * p.sick_lungs, 3.5).clip(15)
        return {
            "lactate": lactate,
            "total_co2": (bicarbonate + 0.03 * pco2).round(),
            "pco2": pco2,
            "ph": (6.1 + np.log10(bicarbonate / (0.03 * pco2))).round(2),
            "po2": self._about(self._fio2 * 4.6 * np.exp(-0.8 * p.sick_lungs - 0.12 * p.overload), 0.15, 0).clip(40),
        }

    def _chemistry(self) -> dict[str, Floats]:
        p, salts = self._patients, self._own["salts"]
        creatinine = self._about(self._kidneys * (1 + 0.45 * p.injury + 0.15 * p.deficit), 0.07, 1)
        return {
            "creatinine": creatinine,
            "bun": self._about(creatinine * (16 + 7 * p.deficit + 6 * p.weak_heart), 0.18, 0),
            "bicarbonate": self._around(25 + 2 * salts - 12 * p.shortfall - 0.5 * p.injury, 1.2).clip(6),
            "sodium": self._around(139 + 2.5 * salts + 1.5 * p.deficit - 3 * p.weak_heart, 2),
            "potassium": self._around(3.85 + 0.2 * creatinine, 0.4, 1),
            "magnesium": self._around(1.9 + 0.08 * creatinine, 0.25, 1),
            "calcium": self._around(8.6 - 0.35 * p.infected - 0.1 * p.injury, 0.5, 1),
            "glucose": self._about(118 + 22 * p.dilation + 8 * p.injury, 0.25, 0),
        }

    def _blood_count(self) -> dict[str, Floats]:
        p, blood = self._patients, self._own["blood"]
        haemoglobin = self._around(
            11.2 + 1.3 * blood - p.bleeding * (1 + 1.3 * p.deficit) - 0.3 * p.overload, 0.4, 1
        ).clip(3)
        return {
            "haemoglobin": haemoglobin,
            "haematocrit": self._around(3 * haemoglobin, 0.8, 1),
            "platelets": self._about(
                220 * np.exp(-0.3 * self._own["liver"] - 0.15 * p.injury - 0.3 * p.infected), 0.1, 0
            ),
            "wbc": self._about(8.5 + p.infected * (3 + 5 * p.dilation) + 2 * p.operated, 0.28, 1),
        }

    def _liver(self) -> dict[str, Floats]:
        p, liver = self._patients, self._own["liver"]
        alt = self._about(28 * np.exp(0.5 * liver + 0.55 * p.injury.clip(max=7)), 0.25, 0)
        return {
            "bilirubin": self._about(
                0.65 * np.exp(0.55 * liver + 0.2 * p.injury.clip(max=7) + 0.25 * p.infected), 0.15, 1
            ),
            "alt": alt,
            "ast": self._about(1.25 * alt, 0.25, 0),
            "albumin": self._around(3.4 - 0.45 * p.infected - 0.3 * p.frailty - 0.1 * p.overload, 0.35, 1).clip(1),
        }

    def _chance(self, probability: Floats | float) -> Flags:
        return np.asarray(self._random.random(self._count, np.float32) < probability)

    def _around(self, mean: Floats, spread: float, decimals: int = 0) -> Floats:
        return np.asarray((mean + spread * self._random.standard_normal(self._count, np.float32)).round(decimals))

    def _about(self, median: Floats, spread: float, decimals: int) -> Floats:
        return np.asarray(
            (median * np.exp(spread * self._random.standard_normal(self._count, np.float32))).round(decimals)
        )
