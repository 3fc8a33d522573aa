"""When a source's rows happened, became known and ended. A date with no time of day is known only once it is over."""

import numpy as np
import pandas as pd

from forkpoint.base.cells import Column, Locate, Numbers
from forkpoint.base.dates import Dates
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import DAY, MINUTE, NO_TIME, Flags, Ints
from forkpoint.cohort.sources.source_map import Layout
from forkpoint.cohort.sources.verdicts import Verdicts

CLOCK_TIME = r":|\d{12}|\dT\d|\d ?[aApP][mM]"
FARTHEST_MINUTES = 1e8


def read_times(
    rows: pd.DataFrame, layout: Layout, admitted: Ints, dates: Dates, verdicts: Verdicts, where: Locate, *, strict: bool
) -> tuple[Ints, Ints, Ints]:
    """`admitted` is that of each row's stay."""

    def read(name: str | None) -> tuple[Ints, Flags]:
        if name is None or name not in rows:
            return np.full(len(rows), NO_TIME), np.zeros(len(rows), bool)
        if layout.minutes:
            minutes = Numbers(name).read(rows[name], where).clip(-FARTHEST_MINUTES, FARTHEST_MINUTES)
            times = admitted + np.rint(np.nan_to_num(minutes) * MINUTE).astype(np.int64)
            return np.where(np.isnan(minutes), NO_TIME, times), np.zeros(len(rows), bool)
        times = dates.read(name, rows[name], where)
        if strict and name == layout.time:
            require_clock_times(name, rows[name], times, where)
        return times, bare_dates(rows[name], times)

    (time, vague), (available, vaguely_known), (day, _) = map(read, (layout.time, layout.available, layout.day))
    if layout.day:
        vague |= (time == NO_TIME) & (day != NO_TIME)
        time = np.where(time == NO_TIME, day, time)
    available = np.maximum(time, available)
    if (undated := vague | vaguely_known).any():
        verdicts.note(undated, "only a date, so known from the end of that day")
        for rough, moment in ((vaguely_known, available), (vague, time)):
            available = np.where(rough, np.maximum(available, (moment // DAY + 1) * DAY), available)
    return time, available, read(layout.end)[0]


def bare_dates(column: Column, times: Ints) -> Flags:
    """The cells that have a date and no time of day."""
    bare = (times % DAY == 0) & (times != NO_TIME) & (column.dtype == "str")
    if bare.any():
        bare[bare] = ~column[bare].str.contains(CLOCK_TIME).to_numpy()
    return np.asarray(bare)


def require_clock_times(name: str, column: Column, times: Ints, where: Locate) -> None:
    if (bare := bare_dates(column, times)).any() and (bare == (times != NO_TIME)).all():
        raise ForkpointError(f"{where(int(bare.argmax()))}: {name} has a date but no time of day")
