"""Lets `mlflow.pyfunc.load_model` open a bundle. Stored models name this module, so it cannot move."""

from pathlib import Path

import pandas as pd

from forkpoint.alerting.served import ServedModel
from forkpoint.features.table import DecisionTable
from forkpoint.registry.bundle import Bundle


class BundleModel:
    """It cannot see the ledger, so it answers as the services do before any review."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._served = bundle, bundle.served()

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        """What `forkpoint predict` writes for these rows, less the advice that serving withholds."""
        checked, served = DecisionTable.of(table), self._served
        if isinstance(served, ServedModel):
            answers = self._bundle.predict(checked)
            withheld = {it.number: served.guidance(it.number, False, True).why_no_advice for it in served.model.regions}
            why_not = answers["region"].map(withheld).astype("str").where(lambda words: words != "")
            answers = answers.assign(
                recommendation=answers["recommendation"].mask(why_not.notna()), why_no_advice=why_not
            )
        else:
            answers = served.predict(checked)
        return answers.assign(only_for_simulation=bool(served.unfit))


def _load_pyfunc(path: str) -> BundleModel:
    return BundleModel(Bundle.load(Path(path)))
