"""A model written by hand, so that tests know which alerts are due."""

from forkpoint.alerting.served import LocalDecider, ServedModel
from forkpoint.base.interval import Interval
from forkpoint.features.conditions import ANY, Condition
from forkpoint.features.feature_sets import ACTIONS, spec_of
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.model import Choice, Region, RegionModel, rule_in_words
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.manifest import RegionsTraining
from forkpoint.registry.promotion import promote

OFF, ON = Condition(feature="vasopressor_running", high=ANY), Condition(feature="vasopressor_running", low=ANY)
RULES = (
    (Condition(feature="map", low=55, high=65), OFF),
    (Condition(feature="map", high=55), OFF, Condition(feature="lactate", low=2, missing=True)),
    (Condition(feature="map", high=65), ON),
)


def plain_model(advice=("fluids", None, None)):
    spec = spec_of()
    gain = Interval(value=0.03, low=0.01, high=0.05)
    choices = tuple(Choice(action=action, decisions=100, patients=50, share=0.25, advantage=gain) for action in ACTIONS)
    regions = tuple(
        Region(
            number=number,
            rule=rule,
            words=rule_in_words(rule, spec),
            decisions=400,
            patients=120,
            death_rate=(0.1, 0.3, 0.2)[number - 1],
            choices=choices,
            advice=advised,
            why_no_advice=None if advised else "no evidence",
            plans={},
        )
        for number, (rule, advised) in enumerate(zip(RULES, advice, strict=True), 1)
    )
    inputs = dict.fromkeys(["map", "vasopressor_running", "lactate", *(r.condition.feature for r in spec.scope)])
    familiar = (Condition(feature="lactate", high=20, missing=True),)
    return RegionModel(
        actions=ACTIONS, inputs=tuple(inputs), spec=spec, regions=regions, familiar=familiar, evaluation=None
    )


def plain_decider():
    served = ServedModel(plain_model(), "hash", from_records=True)
    decider = LocalDecider(lambda model: served)
    decider.begin, decider.forget, decider.served = str, str, served
    return decider


def promoted(registry, name, bundle, **terms):
    """A new version, as champion whatever the gates say."""
    return promote(registry, registry.register(name, bundle, 0), **{"override": "a test"} | terms).version


def plain_bundle(advice=("fluids", None, None), origin="records", **changes):
    about = {"flow": {}, "counts": {"training_patients": 1, "training_decisions": 1}, "candidates": (), "selected": ()}
    training = RegionsTraining(
        adjusted_text=(), data_hash="", origin=origin, config=RegionsConfig(), seed=0, forkpoint_version="0", **about
    )
    return Bundle.of(plain_model(advice).model_copy(update=changes), training, {})
