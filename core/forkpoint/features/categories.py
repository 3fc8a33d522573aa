"""Columns whose values name groups, such as a ward or a diagnosis. Each common value becomes a yes or no."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from forkpoint.base.cells import TRUTH
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Flags, Floats, Ints

MOST_LEVELS = 200
LEAST_PATIENTS = 10
JAGGED_Z = 4
TREATMENT_Z, OUTCOME_Z = 5, 2


class Levels(NamedTuple):
    marks: Flags
    """(rows, levels)"""
    columns: tuple[str, ...]
    values: tuple[str, ...]
    """The column that each level is of, and its value there."""
    complete: tuple[str, ...]
    """The columns that have no other value."""


def level_codes(column: "pd.Series[str]") -> tuple[Ints, list[str]]:
    """Each row's position among the values, or -1 if it has none. Case, spaces and the way of storing do not count."""
    codes, found = pd.factorize(column)
    plain = pd.Series(found).astype("str").str.strip().str.casefold().str.removesuffix(".0").replace(TRUTH)
    merged, values = pd.factorize(plain, sort=True)
    return np.append(merged, -1)[codes], list(values)


def common_levels(frame: pd.DataFrame, text: list[str], patient: Ints, action: Ints, survived: Floats) -> Levels:
    """Of the `text` columns, and of the frame's others if they are codes. Dates and free text have none."""
    marks, columns, values, complete = [], [], [], []
    for name in frame.columns:
        if name not in text and not _is_code(frame[name].to_numpy(np.float64), patient, action):
            continue
        codes, found = level_codes(frame[name])
        rows = _one_for_each_patient(codes, patient)
        patients = np.bincount(codes[rows], minlength=len(found))
        commonest = np.argsort(-patients, kind="stable")[:MOST_LEVELS]
        kept = commonest[patients[commonest] >= LEAST_PATIENTS]
        rare = rows[~np.isin(codes[rows], kept)]
        if not len(rare):
            complete.append(name)
        elif name in text and _confounds(codes[rare], action[rare], survived[rare].astype(np.int64)):
            raise ForkpointError(
                f"the column {name} bears on both treatment and survival, but has too many rare values to adjust for; "
                f"group them into at most {MOST_LEVELS}, with {LEAST_PATIENTS} patients in each"
            )
        marks += [codes == code for code in kept]
        columns += [name] * len(kept)
        values += [found[code] for code in kept]
    return Levels(np.array(marks, bool).reshape(-1, len(frame)).T, tuple(columns), tuple(values), tuple(complete))


def _is_code(values: Floats, patient: Ints, action: Ints) -> bool:
    """Whether these are whole numbers along which treatment jumps about, as it would not along a quantity."""
    known = ~np.isnan(values)
    if (values[known] % 1).any() or len(found := np.unique(values[known])) < 4:
        return False
    rows = _one_for_each_patient(codes := np.where(known, np.searchsorted(found, values), -1), patient)
    counts = _counts(codes[rows], action[rows])
    counts = counts[counts.sum(axis=1) >= LEAST_PATIENTS]
    if len(counts) < 4:
        return False
    sizes, whole = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    bends = np.diff(counts / sizes, 2, axis=0)
    noise = 1 / sizes[:-2] + 4 / sizes[1:-1] + 1 / sizes[2:]
    freedom = len(bends) * (np.count_nonzero(whole) - 1)
    # Neighbouring bends share values, which about doubles the variance of their sum.
    return bool((bends**2 / noise / np.where(whole > 0, whole, 1)).sum() > freedom + JAGGED_Z * np.sqrt(4 * freedom))


def _confounds(codes: Ints, action: Ints, survived: Ints) -> bool:
    return _association(codes, action) > TREATMENT_Z and _association(codes, survived) > OUTCOME_Z


def _association(codes: Ints, labels: Ints) -> float:
    """Pearson's chi-squared among the values that patients share, as a z-score."""
    counts = _counts(codes, labels)
    counts = counts[counts.sum(axis=1) > 1]
    counts = counts[:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return 0
    expected, freedom = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum(), np.prod(counts[1:, 1:].shape)
    return float((((counts - expected) ** 2 / expected).sum() - freedom) / np.sqrt(2 * freedom))


def _one_for_each_patient(codes: Ints, patient: Ints) -> Ints:
    """For each value, the first row of each patient who has it."""
    return np.flatnonzero(~pd.Series(patient * (codes.max() + 2) + codes + 1).duplicated().to_numpy() & (codes >= 0))


def _counts(codes: Ints, labels: Ints) -> Ints:
    width = labels.max() + 1
    return np.bincount(codes * width + labels, minlength=(codes.max() + 1) * width).reshape(-1, width)
