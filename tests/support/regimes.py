"""Regimes for the sepsis study, with their evaluation set by hand so that tests know what the bedside is due."""

from dataclasses import replace
from functools import cache

from forkpoint.base.interval import Interval
from forkpoint.cohort import simulate_icu
from forkpoint.features import decision_table
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.manifest import RegimeTraining
from forkpoint.relive import ReliveConfig, ReLiVEQ
from forkpoint.relive.storage import pack


@cache
def _learned():
    table = decision_table(simulate_icu(3000, 3, study="sepsis"), "sepsis")
    return ReLiVEQ(settings={"trees": 10, "least_propensity": 0.005}).fit(table).regime_


def sepsis_bundle(least_gain=0.1, origin="simulated"):
    findings = _learned().findings
    policies = {name: it.model_copy(update={"ess": 500}) for name, it in findings.evaluation.policies.items()}
    gain = Interval(value=1, low=least_gain, high=2)
    evaluation = findings.evaluation.model_copy(update={"gain": gain, "deaths": 50, "policies": policies})
    stored, arrays = pack(replace(_learned(), findings=findings.model_copy(update={"evaluation": evaluation})))
    about = {"flow": {}, "counts": {"training_patients": 1, "training_decisions": 1}, "candidates": (), "seed": 0}
    training = RegimeTraining(data_hash="", origin=origin, config=ReliveConfig(), forkpoint_version="0", **about)
    return Bundle.of(stored, training, arrays)
