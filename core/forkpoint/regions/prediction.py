"""A model's answers for a decision table, as it was learned: the bedside's extra safeguards are not applied."""

import pandas as pd

from forkpoint.features.table import KEYS, DecisionTable
from forkpoint.regions.assignment import Assigner
from forkpoint.regions.model import RegionModel


def predict(model: RegionModel, table: DecisionTable | pd.DataFrame) -> pd.DataFrame:
    """One row for each of the table's, in order. `recommendation` and `region` are empty where there is none."""
    if isinstance(table, pd.DataFrame):
        table = DecisionTable.of(table)
    table.require_made_as(model.spec)
    assigner = Assigner(model)
    assignment = assigner.assign(table.matrix(model.inputs))
    stay = {"stay_id": table.frame["stay_id"]} if "stay_id" in table.frame else {}
    return table.frame[list(KEYS)].assign(
        recommendation=pd.Categorical.from_codes(assigner.advised(assignment), pd.Index(model.actions)).astype("str"),
        region=pd.arrays.IntegerArray(assignment.region, assignment.region == 0),
        not_assessable=pd.Categorical.from_codes(assignment.obstacle - 1, pd.Index(assigner.obstacles[1:])).astype(
            "str"
        ),
        **stay,
    )
