import numpy as np
import pandas as pd
import pytest
import torch

from forkpoint.features import DecisionTable
from forkpoint.relive.autoencoders import Autoencoders
from forkpoint.relive.context import UNITS, Encoders
from forkpoint.relive.histories import Histories
from forkpoint.relive.setting import Setting
from forkpoint.relive.summaries import Summariser

TIMES = (0, 3, 6)


def ragged(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame([(s, t) for s in range(10, 40) for t in range(-1, 9)], columns=["subject_id", "time"])
    rows = rows.assign(action=random.choice(["none", "a", "b", None], len(rows)), fixed=rows["subject_id"] / 7)
    rows["z"] = np.where(random.random(len(rows)) < 0.4, np.nan, random.normal(size=len(rows)))
    return rows[(random.random(len(rows)) < 0.7) | (rows["time"] == 8)].sample(frac=1, random_state=seed)


def summarised(rows, summary, stage, encoders=None, published=False):
    about = {"actions": ("none", "a", "b"), "decision_times": TIMES, "horizon": 9, "goal": "survival"}
    setting = Setting(**about, summary=summary, published=published, inputs=("fixed", "z"), baseline=("fixed",))
    summariser = Summariser(setting, encoders)
    values = summariser(Histories.of(DecisionTable.of(rows), setting), stage, np.arange(30))
    return pd.DataFrame(values, range(10, 40), [column.name for column in summariser.columns(stage)])


@pytest.mark.parametrize("seed", range(5))
def test_summaries_equal_pandas_on_ragged_histories(seed):
    rows = ragged(seed)

    def up_to(time):
        return rows[rows["time"] <= time].sort_values("time").groupby("subject_id")

    z, earlier = up_to(6)["z"], rows[rows["time"] == 3].set_index("subject_id")["action"].reindex(range(10, 40))
    expected = {"fixed": up_to(6)["fixed"].first(), "z:last": z.last(), "z:average": z.mean(), "z:baseline": z.first()}
    expected |= {"z:change": z.last() - up_to(3)["z"].last(), "b@3": earlier == "b", "no decision@3": earlier.isna()}
    found = summarised(rows, "history", 2)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values.reindex(found.index).astype(float))
    for summary in ("baseline", "average", "last"):
        pd.testing.assert_frame_equal(summarised(rows, summary, 2, published=True), found[["fixed", f"z:{summary}"]])


def test_a_context_vector_is_what_torchs_own_lstm_makes_of_the_measured_values():
    torch.manual_seed(0)
    rows, lstm = ragged(0), torch.nn.LSTM(1, UNITS).double().requires_grad_(False)
    weights = torch.column_stack([lstm.weight_hh_l0, lstm.weight_ih_l0, lstm.bias_ih_l0 + lstm.bias_hh_l0])
    weights = weights.reshape(4, UNITS, -1)[[0, 1, 3, 2]].reshape(1, 1, 4 * UNITS, -1).numpy()
    found = summarised(rows, "context", 1, Encoders(weights, np.array([[-2.0], [4.0]]))).filter(like="context")
    for subject, vector in found.iterrows():
        values = rows[(rows["subject_id"] == subject) & (rows["time"] <= 3)].sort_values("time")["z"].dropna()
        expected = lstm(torch.tensor((values.to_numpy()[:, None] + 2) / 4))[0][-1] if len(values) else [np.nan] * UNITS
        np.testing.assert_allclose(vector, expected)
    assert found.isna().any(axis=None)


def test_stacked_autoencoders_learn_ragged_series_and_do_not_affect_each_other():
    random = np.random.default_rng(0)
    series = (
        random.random((1, 2, 1, 2000)) / 2
        + random.random((1, 2, 1, 2000)) * np.linspace(0, 0.5, 6)[:, None, None, None]
    )
    series[:3, :, :, ::2] = np.nan
    first, second = Autoencoders(2, 0), Autoencoders(2, 0)
    first.fit(series, 300, -np.inf)
    second.fit(series * np.array([1, 0])[:, None, None], 300, -np.inf)
    assert (first.losses(series) < 0.1 * np.nanvar(series)).all()
    assert first.losses(series)[0] == pytest.approx(second.losses(series)[0], rel=1e-3)
