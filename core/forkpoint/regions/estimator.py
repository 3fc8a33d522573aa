"""Decision regions as a scikit-learn style estimator over pandas."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from forkpoint.base.errors import ForkpointError
from forkpoint.base.toml_files import validated
from forkpoint.features.table import DecisionTable
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.evaluation import evaluate_on
from forkpoint.regions.learning import learn_regions
from forkpoint.regions.prediction import predict
from forkpoint.regions.results import Evaluation

Table = DecisionTable | pd.DataFrame


class DecisionRegions(BaseEstimator):  # type: ignore[misc]
    """Learns from a decision table with any action labels. `settings` takes any other key of the config.

    After `fit`, `model_` is the model, and `regions_` has its rules and advice as a table.
    """

    def __init__(
        self,
        *,
        preset: Literal["paper"] | None = None,
        features: Sequence[str] | None = None,
        max_regions: int = 25,
        evidence: Literal["region", "policy"] = "region",
        settings: Mapping[str, object] | None = None,
        random_state: int = 0,
    ) -> None:
        self.preset, self.features, self.max_regions, self.evidence = preset, features, max_regions, evidence
        self.settings, self.random_state = settings, random_state

    def fit(self, table: Table, y: None = None) -> Self:
        """The outcome is the table's column `died`."""
        if y is not None:
            raise ForkpointError("fit takes no y; the table's columns action and died hold what is learned from")
        named = {name: getattr(self, name) for name in ("preset", "features", "max_regions", "evidence")}
        self.config_ = validated(RegionsConfig, named | dict(self.settings or {}), type(self).__name__)
        self.model_ = learn_regions(table, self.config_, seed=self.random_state).model
        shown = ["words", "patients", "decisions", "death_rate", "advice", "basis"]
        rows = [region.model_dump(include={"number", *shown}) for region in self.model_.regions]
        self.regions_ = pd.DataFrame(rows, columns=["number", *shown]).set_index("number")
        return self

    def predict(self, table: Table) -> "pd.Series[str]":
        """Each row's recommendation, which is missing where the model defers."""
        return self._answers(table)["recommendation"]

    def apply(self, table: Table) -> "pd.Series[int]":
        """Each row's region, which is missing where it is in none."""
        return self._answers(table)["region"]

    def evaluate(self, table: Table | None = None) -> Evaluation:
        """On new data, or else on the patients that `fit` held out."""
        check_is_fitted(self)
        if table is not None:
            table = DecisionTable.of(table) if isinstance(table, pd.DataFrame) else table
            return evaluate_on(self.model_, table, self.config_, seed=self.random_state)
        if self.model_.evaluation is None:
            raise ForkpointError("there were too few patients to hold any out; give a table to evaluate on")
        return self.model_.evaluation

    def _answers(self, table: Table) -> pd.DataFrame:
        check_is_fitted(self)
        return predict(self.model_, table).set_axis((table if isinstance(table, pd.DataFrame) else table.frame).index)
