import numpy as np
import pandas as pd
import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.relive import ReLiVE, ReLiVEQ
from support.trials import one_decision, two_coins, ward


def by_protocol(seed):
    """A useless treatment goes to exactly those whose six markers sum to over 0, who are the sicker."""
    random = np.random.default_rng(seed)
    markers = random.normal(size=(6, 4000))
    score = markers.sum(axis=0) / 6**0.5
    lifetime = random.exponential(5 * np.exp(-score.clip(0)))
    columns = {f"x{number}": marker for number, marker in enumerate(markers)}
    return one_decision(lifetime.clip(max=10), 1 * (lifetime < 10), 1 * (score > 0), **columns)


@pytest.mark.parametrize("seed", range(3))
def test_a_treatment_that_is_given_by_protocol_is_neither_advised_nor_valued(seed):
    fitted = ReLiVEQ().fit(table := by_protocol(seed))
    assert fitted.predict(table).notna().mean() < 0.1
    assert not fitted.regime_.findings.shows_gain
    with pytest.raises(ForkpointError, match="positivity fails"):
        ReLiVE(1).fit(table)


def test_a_word_that_training_never_saw_gets_no_advice():
    random = np.random.default_rng(0)
    sex, action = random.choice(["F", "M"], 2000), random.integers(2, size=2000)
    lifetime = random.exponential(np.where((sex == "F") == action, 10, 3))
    fitted = ReLiVEQ().fit(one_decision(lifetime.clip(max=10), 1 * (lifetime < 10), action, sex=sex))
    rows = pd.DataFrame({"subject_id": range(4), "time": [0, 0, 0, 1], "sex": [" f", "M", "Female", "F"]})
    assert fitted.predict(rows).fillna("").tolist() == ["1", "0", "", ""]
    assert fitted.regime_.predict(rows)["why_no_advice"][3] == "not at a decision time"


def test_one_mistyped_time_is_no_decision():
    table = two_coins(lambda first, second: 2 + second).astype({"time": float})
    table.loc[1, "time"] = 0.5
    with pytest.raises(ForkpointError, match=r"only 1 of the 2,000 patients at risk have an action at time 0\.5"):
        ReLiVE(horizon=3).fit(table)


def test_a_function_may_answer_in_another_order():
    def regime(rows):
        return (rows["marker"] > 0).map({True: "drug", False: "none"})

    table = ward(600, 0)
    assert ReLiVE(lambda rows: regime(rows.sort_values("marker"))).fit(table).value_ == ReLiVE(regime).fit(table).value_


def test_those_who_never_reached_a_decision_are_counted_and_the_training_table_is_refused():
    table = ward(600, 0).query("time == 0")
    table.loc[:49, ["followup", "died"]] = 0, 1
    fitted = ReLiVEQ().fit(table)
    assert fitted.evaluate().left_out == 50
    with pytest.raises(ForkpointError, match="was trained on"):
        fitted.evaluate(table[::-1])
