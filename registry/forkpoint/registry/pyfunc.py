"""Lets `mlflow.pyfunc.load_model` open a bundle. Stored models name this module, so it cannot move."""

from pathlib import Path

import pandas as pd

from forkpoint.registry.bundle import Bundle


class BundleModel:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        """What `forkpoint predict` writes for these rows of a decision table."""
        return self._bundle.predict(table)


def _load_pyfunc(path: str) -> BundleModel:
    return BundleModel(Bundle.load(Path(path)))
