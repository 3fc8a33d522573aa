"""Drift, on other patients of the simulator that the model was trained on."""

import numpy as np
import pytest

from forkpoint.alerting.drift import ADVICE, Drift, agreement
from forkpoint.base.records import HOUR
from forkpoint.cohort import simulate_icu
from forkpoint.cohort.concepts import catalogue
from forkpoint.features import decision_table
from forkpoint.features.events import concept_id
from forkpoint.features.timeline import Timeline
from forkpoint.regions.prediction import predict


@pytest.fixture(scope="module")
def drift(bundle):
    return Drift(bundle.model, bundle.spec, bundle.manifest.training.candidates, bundle.array)


def sampled(drift, cohort, change=lambda events: events):
    events, offsets = Timeline(cohort).events(stays := np.arange(len(cohort.stays)), catalogue().concepts)
    histories = [change(events[offsets[it] : offsets[it + 1]].copy()) for it in stays]
    return np.vstack([drift.sample(histories, stays, cohort.admitted + hour * HOUR) for hour in range(1, 73)])


def drifted(drift, *arguments):
    return {it[:2] for it in drift.shifts(sampled(drift, *arguments)) if it.score >= 1}


@pytest.mark.parametrize(("patients", "wards"), [(3, 15), (40, 15), (1000, 1)])
def test_it_is_quiet_on_wards_of_any_size(drift, patients, wards):
    assert not any(drifted(drift, simulate_icu(patients, seed=100 + seed)) for seed in range(wards))


def test_it_names_a_changed_unit_and_a_vanished_lab(drift):
    def in_millimoles(events):
        events["value"][events["concept"] == concept_id("haemoglobin")] *= 0.6206
        return events

    cohort = simulate_icu(60, seed=7)
    assert drifted(drift, cohort, in_millimoles) == {("values", "haemoglobin")}
    assert ("missing", "lactate") in drifted(drift, cohort, lambda it: it[it["concept"] != concept_id("lactate")])


def test_agreement_is_that_of_the_decision_table(drift, bundle):
    rows = sampled(drift, cohort := simulate_icu(200, seed=8))
    table = decision_table(cohort)
    advice = predict(bundle.model, table)["recommendation"][table.decided].dropna()
    followed = (advice.astype(str) == table.frame["action"][advice.index].astype(str)).sum()
    assert agreement(rows) == pytest.approx((len(advice), followed), rel=0.05)
    assert (rows[:, ADVICE] >= 0).sum() > 50
