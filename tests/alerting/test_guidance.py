import pytest

from forkpoint.alerting.guidance import guide
from forkpoint.features.feature_sets import spec_of
from forkpoint.features.studies import study_of
from support.models import plain_model


def guidance(advice, region, **circumstances):
    usual = {"from_records": True, "simulated_feed": False, "unfamiliar": False}
    return guide(plain_model([advice] * 3), region, **usual | circumstances)


@pytest.mark.parametrize(
    ("advice", "region", "circumstances"),
    [
        ("none", 1, {}),
        ("fluids", 2, {}),
        ("both", 3, {}),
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
    ],
)
def test_advice_is_withheld_but_colleagues_choices_are_still_shown(advice, region, circumstances, why):
    found = guidance(advice, region, **circumstances)
    assert (found.advice, found.advantage, len(found.choices)) == ("", None, 4)
    assert why in found.why_no_advice


def test_a_model_whose_patients_were_chosen_by_their_future_advises_only_simulated_feeds():
    model = plain_model().model_copy(update={"spec": spec_of(study_of("hypotension", "paper"))})
    advice = [
        guide(model, 1, from_records=True, simulated_feed=feed, unfamiliar=False).advice for feed in (False, True)
    ]
    assert advice == ["", "fluids"]
