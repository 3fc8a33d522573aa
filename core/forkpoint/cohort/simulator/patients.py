"""What is really going on in each patient, which nobody on the ward can see.

Pressure falls from too little volume, from dilated vessels, or from a weak heart. Organs are injured by a pressure
under the patient's own need, and by a lack of volume whatever the pressure. A bolus replaces volume, and beyond the
deficit overloads, most of all a weak heart or sick lungs. A vasopressor raises pressure, but strains the heart and
starves the organs of a patient who is short of volume. Injury and frailty cause death.
"""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from forkpoint.base.records import Flags, Floats

CaseMix: TypeAlias = Literal["hypotension", "sepsis"]
CAUSES = ("infection", "volume loss", "surgery", "heart failure", "usually low")
SHARES = {"hypotension": (0.33, 0.24, 0.16, 0.12, 0.15), "sepsis": (1.0, 0, 0, 0, 0)}
HALF_EFFECT_DOSE = 0.09
"""Of norepinephrine, in mcg/kg/min."""


@dataclass
class Patients:
    infected: Flags
    operated: Flags
    bleeding: Flags
    age: Floats
    weight: Floats
    frailty: Floats
    """It adds to the logarithm of the hazard."""
    usual_map: Floats
    needed_map: Floats
    weak_heart: Floats
    sick_lungs: Floats
    """Both from 0 to about 1."""
    retention: Floats
    """The share of a bolus that stays in the vessels."""
    sensitivity: Floats
    """The most that a vasopressor can add, in mmHg."""
    worst_hour: Floats
    duration: Floats
    loss: Floats
    """At the illness's worst, in litres an hour."""
    worst_dilation: Floats
    deficit: Floats
    overload: Floats
    """Both in litres."""
    dilation: Floats
    drift: Floats
    pressure: Floats
    shortfall: Floats
    """Of flow to the organs, over the last few hours."""
    injury: Floats

    @classmethod
    def admit(cls, count: int, case_mix: CaseMix, random: np.random.Generator) -> Self:
        cause = random.choice(len(CAUSES), count, p=SHARES[case_mix])
        infected, emptied, operated, failing, usually_low = (cause == number for number in range(len(CAUSES)))
        severity = random.lognormal(0.25 * (case_mix == "sepsis"), 0.25, count).clip(max=2)
        age = (random.normal(65, 15, count) + 6 * failing - 8 * usually_low).clip(18, 90).round()

        def mixed(*by_cause: float) -> Floats:
            """Few patients have one trouble alone."""
            return np.asarray(np.array(by_cause)[cause] * severity * random.lognormal(-0.08, 0.4, count))

        usual_map = random.normal(78.72 - 7 * usually_low, 2.2, count)
        loss = mixed(0.08, 0.24, 0.07, 0.006, 0.01)
        return cls(
            infected=infected,
            operated=operated | (emptied & (random.random(count) < 0.4)),
            bleeding=emptied & (random.random(count) < 0.6),
            age=age,
            weight=random.lognormal(4.37, 0.21, count).clip(40, 180).round(1),
            frailty=0.025 * (age - 65) + 0.3 * infected + random.normal(0, 0.4, count),
            usual_map=usual_map,
            needed_map=random.normal(64 + 0.08 * (age - 65) - 10 * usually_low, 2.5),
            weak_heart=np.minimum(mixed(0.1, 0.05, 0.15, 0.8, 0.05) * (age / 65), 1.4),
            sick_lungs=np.minimum(mixed(0.35, 0.1, 0.2, 0.35, 0.1) * random.lognormal(-0.1, 0.45, count), 1.5),
            retention=random.beta(8, 3, count) * np.where(infected, 0.8, 1),
            sensitivity=random.lognormal(2.5, 0.25, count),
            worst_hour=2 + random.gamma(2, 4, count).clip(max=34),
            duration=random.lognormal(1.45, 0.35, count) * np.where(infected, 1.4, 1),
            loss=loss,
            worst_dilation=mixed(1.2, 0.2, 1.25, 0.6, 0.45),
            deficit=1.5 * loss,
            overload=0.5 * failing * severity,
            dilation=np.zeros(count),
            # A fall in pressure is what brings these patients to the ICU.
            drift=random.normal(-24, 3, count),
            pressure=usual_map,
            shortfall=np.zeros(count),
            injury=np.zeros(count),
        )

    def pass_hour(self, hour: int, bolus_ml: Floats, dose: Floats, random: np.random.Generator) -> None:
        """`dose` is of norepinephrine, in mcg/kg/min."""
        count = len(dose)
        illness = np.exp(-0.5 * ((hour - self.worst_hour) / self.duration) ** 2)
        sudden_loss = (random.random(count) < 0.003) * 0.9
        self.deficit = 0.93 * self.deficit + self.loss * illness + sudden_loss
        replaced = np.minimum(self.deficit, self.retention * bolus_ml / 1000)
        self.deficit -= replaced
        self.overload = 0.96 * self.overload + (bolus_ml / 1000 - replaced)
        self.dilation += 0.35 * (self.worst_dilation * illness - self.dilation)
        self.drift = 0.7 * self.drift + 2.9 * random.standard_normal(count)

        squeeze = dose / (dose + HALF_EFFECT_DOSE)
        support = self.sensitivity * squeeze / (1 + 0.4 * self.deficit)
        unsupported = (
            self.usual_map - 7.5 * self.deficit - 10 * self.dilation - 8 * self.weak_heart * (0.25 + 1.1 * illness)
        )
        self.pressure = (unsupported + support + self.drift).clip(25)

        starved = 0.014 * (self.needed_map - self.pressure).clip(0) + 0.09 * (self.deficit - 0.35).clip(0)
        starved += squeeze * 0.05 * self.deficit
        strained = squeeze * (0.006 + 0.03 * self.weak_heart)
        flooded = self.overload * (0.003 + 0.03 * self.weak_heart + 0.02 * self.sick_lungs)
        self.shortfall += 0.3 * (starved - self.shortfall)
        self.injury += starved + strained + flooded

    @property
    def hourly_hazard(self) -> Floats:
        return np.asarray(np.exp(-10.1 + self._risk + 4 * self.shortfall.clip(max=0.5)))

    @property
    def later_hazard(self) -> Floats:
        """In all, from the end of the simulated hours until the hospital discharge."""
        return np.asarray(np.exp(-5.41 + self._risk))

    @property
    def _risk(self) -> Floats:
        return np.asarray(self.frailty + 4.5 * np.tanh(self.injury / 2.7))
