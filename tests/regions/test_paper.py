import numpy as np
import pandas as pd
import pytest

from forkpoint.alerting.served import ServedModel
from forkpoint.regions import RegionModel, RegionsConfig, learn_regions, predict
from forkpoint.regions.mdp import estimate_mdp
from forkpoint.regions.paper.atlas import Atlas, Scale
from forkpoint.regions.paper.clusters import cluster_points
from forkpoint.regions.paper.sampling import published_values
from forkpoint.regions.paper.search import search_thresholds
from forkpoint.regions.paper.visits import compress
from support.decisions import decisions_of, stays
from support.toy_ward import toy_ward

PAPER = RegionsConfig(preset="paper")


def test_a_visit_is_a_run_in_one_region_and_its_action_is_all_that_was_given():
    first = [("fluids", 60), ("vasopressors", 50), ("none", 70), ("none", 60), ("none", 45)]
    decisions = stays((1, *first), (0, ("both", 60)), (0, ("none", 62), ("none", 58)))
    visits, region = compress(decisions, np.array([0, 0, -1, 0, 1, 0, 0, 0]))
    assert [visits.labels[action] for action in visits.action] == ["both", "none", "none", "both", "none"]
    assert (region.tolist(), visits.column("map").tolist()) == ([0, 0, 1, 0, 0], [55, 60, 45, 60, 60])

    mdp = estimate_mdp(visits, region, 2)
    np.testing.assert_allclose(mdp.behaviour, [[0.5, 0, 0, 0.5], [1, 0, 0, 0]])
    np.testing.assert_allclose(mdp.transitions[0, [0, 3]], [[0, 0.5, 0.5, 0], [0.5, 0, 0.5, 0]])
    np.testing.assert_allclose(mdp.transitions[1, 0], [0, 0, 0, 1])


def test_with_other_labels_a_visit_takes_its_rarest_action():
    visits, _ = compress(stays((0, ("wait", 1), ("drug", 1), ("wait", 1))), np.zeros(3, int))
    assert visits.labels[visits.action[0]] == "drug"


def test_equation_5_by_hand_with_its_cap():
    decisions = stays((0, ("a", 55), ("a", 60)), (1, ("a", 40)), (0, ("b", 55)), (1, ("b", 70)))
    behaviour = np.array([[0.5, 0.5], [0.25, 0.75]])
    found = published_values(decisions, np.array([0, 1, 0, 0, -1]), behaviour, {"plan": np.zeros(2, int)}, 0.9, 1000, 0)
    returns = np.array([-0.15 - 0.9 * 0.05, -1 - 0.9, -0.15, -1])
    # The weights are 8, 2, 0 and 1, and their 95th percentile is 7.1.
    assert found["plan"].value.value == pytest.approx(returns @ [7.1, 2, 0, 1] / 10.1)
    assert found["plan"].ess == pytest.approx(10.1**2 / (7.1**2 + 5))
    assert (found["clinicians"].value.value, found["clinicians"].ess) == pytest.approx((returns.mean(), 4))


def test_the_fall_in_lactate_is_over_the_steps_in_which_it_changed():
    columns = {
        "action": list("abaa"),
        "lactate": [5, 3, 4, 4],
        "time": range(4),
        "subject_id": 1,
        "died": 0,
        "followup": 9,
    }
    decisions = decisions_of(pd.DataFrame(columns))
    found = published_values(
        decisions, np.zeros(4, int), np.array([[0.75, 0.25]]), {"a": np.zeros(1, int)}, 0.9, 1000, 0
    )
    assert (found["clinicians"].lactate_fall, found["a"].lactate_fall) == (0.5, 2)


def test_the_authors_ranges_and_defaults_apply_only_inside_the_model():
    scale = Scale.fit("map", np.array([34, 60, np.nan]), clinical=True)
    assert (scale(np.array([34, np.nan])) * scale.spread + scale.mean).tolist() == pytest.approx([40, 85])
    assert Scale.fit("map", np.array([3.0, 5.0, np.nan]), clinical=False).default == 4


def test_a_new_row_needs_two_allowed_actions_and_takes_its_five_nearest_points_region():
    points = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 5, 5.1, 5.2])[:, None]
    action, region = np.array([0, 1, 0, 1, 0, 1, 0, 0, 0, 0]), np.array([1, 1, 2, 2, 2, 1, 1, 0, 0, 0])
    atlas = Atlas(
        names=("x",),
        scales=(Scale(low=None, high=None, default=0, mean=0, spread=1),),
        weights=(1,),
        radius=1,
        least_patients=2,
        rows=Atlas.pack(points, action, np.arange(10), region),
    )
    assert atlas.regions_of(np.array([[0.0], [5.0], [99.0]])).tolist() == [2, 0, 0]


def test_a_cluster_is_split_while_its_actions_differ_in_a_feature():
    random = np.random.default_rng(0)
    side = np.arange(600) % 2
    frame = pd.DataFrame({"x": 6.0 * side, "action": random.random(600) < 0.2 + 0.6 * side})
    decisions = decisions_of(frame.assign(subject_id=range(600), time=0, died=0, followup=1))
    points = decisions.features + random.normal(0, 0.1, (600, 1))
    clusters = cluster_points(points, decisions, np.arange(600), 25, 0)
    assert sorted(np.unique(decisions.column("x")[rows]).tolist() for rows in clusters) == [[0], [6]]
    assert len(cluster_points(points / 9, decisions, np.arange(600), 25, 0)) == 1


def test_the_search_prefers_the_neighbourhood_that_predicts_the_action():
    decisions = decisions_of(toy_ward(1500, 0, 0))
    config = RegionsConfig(similarity_grid=(1e-40, 0.8, 1 - 1e-9), least_patients_grid=(3, 5000))
    found = search_thresholds(decisions.columns(["marker", "severity"]), decisions, config, np.random.default_rng(0))
    assert (found.similarity, found.least_patients, found.auc > 0.75) == (0.8, 3, True)


def test_as_published_it_takes_confounding_for_harm_and_advises_only_simulated_feeds():
    frame = toy_ward(2500, 0, effect=0)
    model = RegionModel.model_validate_json(learn_regions(frame, PAPER).model.model_dump_json())
    assert (predict(model, frame)["recommendation"] == "wait").mean() > 0.3
    assert set(model.published.policies) == {"clinicians", "outcome", "mortality"}
    advice = [ServedModel(model, "", from_records=True).guidance(1, False, feed).advice for feed in (False, True)]
    assert advice == ["", model.regions[0].advice]


@pytest.mark.parametrize(
    "frame",
    [
        toy_ward(1, 0, 0),
        toy_ward(100, 0, 0).assign(action="wait"),
        toy_ward(100, 0, 0).assign(severity=1, marker=0, noise=0, died=0),
    ],
    ids=["one patient", "one action", "nothing varies"],
)
def test_too_little_to_learn_from_gives_no_advice(frame):
    assert predict(learn_regions(frame, PAPER).model, frame)["recommendation"].isna().all()
