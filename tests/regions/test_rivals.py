import numpy as np
import pytest

from forkpoint.features import DecisionTable
from forkpoint.regions import DecisionRegions
from forkpoint.regions.evaluation import evaluate_on
from forkpoint.relive import ReLiVEQ
from forkpoint.relive.training import evaluate_regime
from support.trials import one_decision, ward, ward_value


def trial(seed, effect):
    """The drug changes survival by `effect` where the marker is positive, and by as much the other way elsewhere."""
    marker, *draws = np.random.default_rng(seed).uniform(-1, 1, (3, 6000))
    given = draws[0] > 0
    lived = (draws[1] + 1) / 2 < 0.6 + effect * np.sign(marker) * given
    return one_decision(np.ones(6000), 1 * ~lived, np.where(given, "drug", "none"), marker=marker)


def test_the_gain_over_a_rival_is_the_difference_of_their_true_values():
    right, wrong = (DecisionRegions().fit(trial(0, effect)).model_ for effect in (0.2, -0.2))
    new = DecisionTable.of(trial(1, 0.2))
    gain = evaluate_on(right, new, rival=wrong).gain_over_rival
    assert (gain.low < 0.2 < gain.high, gain.high - gain.low < 0.06) == (True, True)
    assert evaluate_on(right, new, rival=right).gain_over_rival.low == 0


def test_so_it_is_for_regimes():
    right, wrong = (ReLiVEQ().fit(ward(4000, 0, effect)) for effect in (1, -1))
    gain = evaluate_regime(
        right.regime_, DecisionTable.of(ward(8000, 1)), right.config_, rival=wrong.regime_
    ).gain_over_rival
    assert gain.value == pytest.approx(ward_value(right.predict) - ward_value(wrong.predict), abs=gain.high - gain.low)
    assert gain.low > 0
