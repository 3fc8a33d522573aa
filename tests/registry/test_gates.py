import pytest

from forkpoint.alerting.reviews import Standing
from forkpoint.base.errors import ForkpointError
from forkpoint.base.interval import Interval
from forkpoint.features import engine
from forkpoint.features.conditions import Condition
from forkpoint.regions.model import Burden
from forkpoint.regions.results import Evaluation
from forkpoint.registry.gates import Gates, Trial, fitness, soundness
from forkpoint.registry.models import Registry
from forkpoint.registry.promotion import RefusedError, promote
from forkpoint.registry.references import Version
from support.models import plain_bundle
from support.regimes import sepsis_bundle


def gain(low, high=0.05):
    return Interval(value=(low + high) / 2, low=low, high=high)


def evaluated(ess=150, low=0.0, high=0.05):
    return Evaluation(
        patients=999, draws=1000, policies={}, gain=gain(low, high), advised_patients=500, advised_ess=ess
    )


def failed(evaluation=None, alerts=10, standing=None, trial=None, advice=("fluids", None, None), **gates):
    bundle = plain_bundle(advice, evaluation=evaluation, burden=Burden(patient_days=100, alerts=(alerts, 0, 0)))
    checks = fitness(bundle, standing or Standing(), Gates(**gates), trial or Trial(), with_advice=True)
    return [check.gate for check in checks if not check.passed]


@pytest.mark.parametrize(
    ("case", "gates"),
    [
        ({"evaluation": evaluated(100, -0.01)}, []),
        ({"evaluation": evaluated(99.9)}, ["ess"]),
        ({"evaluation": evaluated(99), "least_ess": 50}, []),
        ({"evaluation": evaluated(low=-0.011)}, ["clinicians"]),
        ({"evaluation": evaluated(low=-0.011), "margin_points": 2}, []),
        ({}, ["ess"]),
        ({"advice": [None] * 3, "require_review": True}, []),
        ({"evaluation": evaluated(), "alerts": 601}, ["burden"]),
        ({"evaluation": evaluated(), "trial": Trial(alert_rate=601)}, ["burden"]),
        ({"evaluation": evaluated(), "require_review": True}, ["review"]),
        ({"evaluation": evaluated(), "require_review": True, "standing": Standing(1, {1: "vetoed"})}, []),
        ({"evaluation": evaluated(20, -0.1), "trial": Trial(evaluated(200))}, []),
        ({"evaluation": evaluated(500), "trial": Trial(evaluated(20, -0.3, -0.02))}, ["clinicians"]),
        ({"evaluation": evaluated(), "trial": Trial(None, Version("m", 1), gain(-0.02))}, ["champion"]),
        ({"evaluation": evaluated(), "trial": Trial(None, Version("m", 1), gain(-0.005))}, []),
    ],
)
def test_each_gate(case, gates):
    assert failed(**case) == gates


@pytest.mark.parametrize("made", [plain_bundle, sepsis_bundle])
def test_the_stored_cases_show_when_features_would_be_computed_otherwise(made, monkeypatch):
    bundle, measure = made(), engine.measure
    assert [check.passed for check in soundness(bundle)] == [True, True]
    monkeypatch.setattr(engine, "measure", lambda *asked: measure(*asked) + 0.01)
    assert "other features" in soundness(bundle)[1].finding


def test_the_stored_cases_cover_every_region_and_show_when_a_rule_would_be_read_otherwise(monkeypatch):
    bundle, bounds = plain_bundle(), Condition.bounds.fget
    assert set(bundle.array("case_advice")[:, 0]) == {0, 1, 2, 3}
    monkeypatch.setattr(Condition, "bounds", property(lambda it: (bounds(it)[0] + 1e-9, bounds(it)[1])))
    assert "other advice" in soundness(bundle)[1].finding


def test_the_terms_of_a_promotion_reach_serving_and_an_override_needs_its_reason(home):
    registry = Registry()
    bundle = plain_bundle(origin="simulated", burden=Burden(patient_days=100, alerts=(10, 0, 0)))
    version = registry.register("m", bundle, 0)

    def advice(simulated_feed):
        return bundle.served(registry.standing(version)).guidance(1, False, simulated_feed).advice

    with pytest.raises(RefusedError, match="never been evaluated"):
        promote(registry, version)
    for terms in ({"override": " "}, {"for_patients": True}):
        with pytest.raises(ForkpointError, match="needs a reason"):
            promote(registry, version, **terms)
    seen = []
    for terms in ({"with_advice": False}, {"override": "a pilot"}, {"override": "a pilot", "for_patients": True}):
        promote(registry, version, **terms)
        seen.append((advice(True), advice(False)))
    assert seen == [("", ""), ("fluids", ""), ("fluids", "fluids")]
    (home / "site.toml").write_text("[gates]\nmost_alerts_per_100_days = 5")
    with pytest.raises(RefusedError, match="burden"):
        promote(registry, version, with_advice=False)
