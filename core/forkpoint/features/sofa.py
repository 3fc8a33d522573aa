"""The SOFA score (Vincent et al. 1996), by table 1 of Singer et al. 2016. An organ with no measurement scores 0."""

import numpy as np

from forkpoint.base.records import HOUR, Floats
from forkpoint.cohort.concepts import ADMISSION
from forkpoint.features import windows
from forkpoint.features.history import History
from forkpoint.features.spec import SOFA_DRUGS

FRESH_FIO2_HOURS = 6


def sofa(history: History, hours: float) -> Floats:
    since = history.ago(hours)

    def lowest(concept: str) -> Floats:
        return windows.extreme(history.series(concept), since, -1.0, False)

    def highest(concept: str) -> Floats:
        return windows.extreme(history.series(concept), since, 1.0, concept in SOFA_DRUGS)

    po2, fio2, ventilation = (history.series(concept) for concept in ("po2", "fio2", "ventilation"))
    ratio, ventilated_ratio = windows.lowest_oxygenation(po2, fio2, ventilation, since, FRESH_FIO2_HOURS * HOUR)
    lungs = _under(ratio, 400, 300) + _under(ventilated_ratio, 200, 100)
    clotting = _under(lowest("platelets"), 150, 100, 50, 20)
    liver = _from(highest("bilirubin"), 1.2, 2, 6, 12)
    brain = _under(lowest("gcs"), 15, 13, 10, 6)

    dopamine, catecholamine = highest("dopamine"), np.fmax(highest("epinephrine"), highest("norepinephrine"))
    circulation = np.select(
        [
            (dopamine > 15) | (catecholamine > 0.1),
            (dopamine > 5) | (catecholamine > 0),
            (dopamine > 0) | (highest("dobutamine") > 0),
            lowest("map") < 70,
        ],
        [4, 3, 2, 1],
    )

    # A day's urine can be judged only after a whole day in the ICU.
    urine = windows.total(history.series("urine"), since, history.now)
    oliguria = np.where((history.hours_since(history.taken(ADMISSION)) >= hours) & (urine < 500), 3 + (urine < 200), 0)
    kidneys = np.maximum(_from(highest("creatinine"), 1.2, 2, 3.5, 5), oliguria)
    return np.asarray(lungs + clotting + liver + brain + circulation + kidneys, np.float64)


def _under(values: Floats, *limits: float) -> Floats:
    return np.asarray(np.sum([values < limit for limit in limits], axis=0, dtype=np.float64))


def _from(values: Floats, *limits: float) -> Floats:
    return np.asarray(np.sum([values >= limit for limit in limits], axis=0, dtype=np.float64))
