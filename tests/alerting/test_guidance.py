import pytest

from forkpoint.alerting.reviews import Standing
from forkpoint.alerting.served import ServedModel
from forkpoint.features.feature_sets import spec_of
from forkpoint.features.studies import study_of
from support.models import plain_model


def guidance(advice, region, **circumstances):
    served = ServedModel(plain_model([advice] * 3), "", from_records=circumstances.get("from_records", True))
    served.standing = circumstances.get("standing", Standing())
    return served.guidance(region, circumstances.get("unfamiliar", False), circumstances.get("simulated_feed", False))


@pytest.mark.parametrize(
    ("advice", "region", "circumstances"),
    [
        ("none", 1, {}),
        ("fluids", 2, {}),
        ("both", 3, {}),
        ("none", 2, {"standing": Standing(1, {2: "approved"})}),
        ("fluids", 3, {"standing": Standing(1, {3: "approved"})}),
        ("fluids", 1, {"from_records": False, "standing": Standing(for_patients=True)}),
        ("fluids", 1, {"from_records": False, "simulated_feed": True}),
    ],
)
def test_advice_is_served(advice, region, circumstances):
    assert guidance(advice, region, **circumstances).advice == advice


@pytest.mark.parametrize(
    ("advice", "region", "circumstances", "why"),
    [
        ("none", 2, {}, "MAP can be under 55"),
        ("none", 3, {}, "stop a running vasopressor"),
        ("fluids", 3, {}, "stop a running vasopressor"),
        ("fluids", 1, {"from_records": False}, "real records"),
        ("fluids", 1, {"unfamiliar": True}, "outside the range"),
        ("fluids", 1, {"standing": Standing(1, {1: "vetoed"})}, "vetoed"),
        ("fluids", 1, {"standing": Standing(1, {1: "approved"}, silenced="no advice")}, "no advice"),
        ("fluids", 1, {"from_records": False, "standing": Standing(1, {1: "approved"})}, "real records"),
        ("fluids", 3, {"standing": Standing(1, {1: "approved"})}, "stop a running vasopressor"),
    ],
)
def test_advice_is_withheld_but_colleagues_choices_are_still_shown(advice, region, circumstances, why):
    found = guidance(advice, region, **circumstances)
    assert (found.advice, found.advantage, len(found.choices)) == ("", None, 4)
    assert why in found.why_no_advice


def test_a_model_whose_patients_were_chosen_by_their_future_advises_only_simulated_feeds():
    model = plain_model().model_copy(update={"spec": spec_of(study_of("hypotension", "paper"))})
    advice = [ServedModel(model, "", from_records=True).guidance(1, False, feed).advice for feed in (False, True)]
    assert advice == ["", "fluids"]
