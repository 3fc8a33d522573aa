"""The table of stays."""

import numpy as np
import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.base.headers import require_columns
from forkpoint.base.records import TIME, Ints

REQUIRED = {"stay_id": "str", "subject_id": "str", "admitted": TIME, "discharged": TIME}
KNOWN_ON_ADMISSION = ("age", "surgical_icu", "emergency", "urgent", "readmission", "hours_before_icu")
"""Each is also a concept."""
OPTIONAL = {"died_at": TIME, "last_seen": TIME, "sex": "str", "ethnicity": "str"}
OPTIONAL |= dict.fromkeys(KNOWN_ON_ADMISSION, "float64")
RECORDED = ("infusions_recorded", "boluses_recorded", "outcome_recorded")
"""Where one of these is false, the lack of a record does not mean that nothing happened."""


def checked_stays(stays: pd.DataFrame, source: str) -> pd.DataFrame:
    """With every column, in order of admission."""
    absent = {name: pd.Series(index=stays.index, dtype=kind) for name, kind in OPTIONAL.items() if name not in stays}
    stays = stays.assign(**absent, **{name: True for name in RECORDED if name not in stays})
    stays = typed("the stays table", stays, REQUIRED | OPTIONAL | dict.fromkeys(RECORDED, "bool"), list(REQUIRED))
    if stays.empty:
        raise ForkpointError(f"{source} has no usable stays")
    if len(repeated := stays["stay_id"][stays["stay_id"].duplicated()]):
        raise ForkpointError(f"the stays table has stay {repeated.iloc[0]} more than once")
    return stays.sort_values(["admitted", "stay_id"], ignore_index=True)


def ends(stays: pd.DataFrame) -> Ints:
    """When each stay ended. Records often date the discharge after the death."""
    return microseconds(stays["discharged"].mask(stays["died_at"] < stays["discharged"], stays["died_at"]))


def microseconds(times: "pd.Series[pd.Timestamp]") -> Ints:
    return times.to_numpy(TIME).view(np.int64)


def typed(place: str, table: pd.DataFrame, types: dict[str, str], never_empty: list[str]) -> pd.DataFrame:
    require_columns(place, list(table.columns), types)
    if gaps := [name for name in never_empty if table[name].isna().any()]:
        raise ForkpointError(f"{place} has rows with no {gaps[0]}")
    try:
        return table[list(types)].astype(types)
    except (TypeError, ValueError) as error:
        raise ForkpointError(f"{place} has a column of the wrong type: {error}") from None
