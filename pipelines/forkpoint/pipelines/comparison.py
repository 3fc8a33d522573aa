"""Two versions on the same patients. Region numbers do not carry over, so regions are matched by who is in them."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.features.table_files import read_table
from forkpoint.registry.bundle import Bundle


class Pairing(NamedTuple):
    first: str | int | None
    second: str | int | None
    rows: int
    patients: int


class Comparison(NamedTuple):
    rows: int
    patients: int
    rows_changed: int
    patients_changed: int
    """Where the advice differs, or only one gives any."""
    rows_opposed: int
    """Where both give advice, and it differs."""
    advice: list[Pairing]
    regions: list[Pairing]


def compare_on(first: Bundle, second: Bundle, data: Path) -> Comparison:
    """As they were learned. Each gets a cohort's features by its own definitions, at the rows that both have."""
    table = read_table(data, first.spec or second.spec or "hypotension")
    other = table if second.spec in (None, table.spec) or not data.is_dir() else read_table(data, second.spec)
    answers = [first.predict(table), second.predict(other)]
    if other is table:
        both = answers[0].join(answers[1], lsuffix="_1", rsuffix="_2").rename(columns={"subject_id_1": "subject_id"})
    else:
        both = answers[0].merge(answers[1], on=["subject_id", "stay_id", "time"], suffixes=("_1", "_2"))
    if both.empty:
        raise ForkpointError(f"{data} has no row that both versions' studies include")
    return _compared(both.assign(rows=1))


def compare_in_shadow(champion: Bundle, challenger: Bundle, logged: pd.DataFrame) -> Comparison:
    """`logged` has `subject_id`, `region_1`, `region_2` and the number of such `rows`."""
    for side, bundle in (("1", champion), ("2", challenger)):
        logged[f"recommendation_{side}"] = logged[f"region_{side}"].map(
            {it.number: it.advice for it in bundle.model.regions}
        )
    return _compared(logged)


def _compared(both: pd.DataFrame) -> Comparison:
    one, other = (both[f"recommendation_{side}"].astype(object).fillna("") for side in "12")
    changed, rows, patient = one != other, both["rows"], both["subject_id"]
    opposed = int(rows[changed & (one != "") & (other != "")].sum())
    counts = int(rows.sum()), patient.nunique(), int(rows[changed].sum()), patient[changed].nunique(), opposed
    return Comparison(
        *counts, _pairings(both, "recommendation"), _pairings(both, "region") if "region_1" in both else []
    )


def _pairings(both: pd.DataFrame, what: str) -> list[Pairing]:
    """Commonest first, without the rows of which neither says anything."""
    pair = [f"{what}_1", f"{what}_2"]
    groups = both.dropna(subset=pair, how="all").groupby(pair, dropna=False)
    counted = groups.agg(rows=("rows", "sum"), patients=("subject_id", "nunique")).reset_index()
    kind = int if what == "region" else str
    return [
        Pairing(None if pd.isna(one) else kind(one), None if pd.isna(other) else kind(other), int(rows), int(patients))
        for one, other, rows, patients in counted.sort_values("rows", ascending=False, kind="stable").itertuples(
            index=False
        )
    ]
