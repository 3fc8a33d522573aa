import pandas as pd
import pytest

from forkpoint.base.dates import Dates
from forkpoint.base.errors import ForkpointError


def read(*cells, dates=None):
    times = (dates or Dates()).read("time", pd.Series(cells, dtype="str"), lambda row: f"line {row + 2}")
    return [str(time) for time in pd.Series(times.view("datetime64[us]"))]


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-21 14:05",
        "2024-03-21T14:05:00.000",
        " 2024/3/21  14:05 ",
        "21/03/2024 14:05",
        "3/21/2024 2:05:00 PM",
        "3/21/24 2:05\N{NARROW NO-BREAK SPACE}p.m.",
        "21.03.2024, 14:05",
        "21-Mar-24 14:05",
        "21MAR2024:14:05:00",
        "Thursday, March 21st, 2024 at 2:05 pm",
        "21 March 2024 14:05",
        "20240321140500",
        "2024-03-21T15:05:00+01:00",
        "2024-03-21 14:05:00 UTC",
        "21/03/2024 13:35 -0030",
    ],
)
def test_common_spellings(written):
    assert read(written, None, "NA") == ["2024-03-21 14:05:00", "NaT", "NaT"]


def test_noon_and_midnight():
    times = read("3/21/2024 12:00 AM", "3/21/2024 12:00 PM", "3/21/2024 24:00", "3/21/2024")
    assert [time[8:13] for time in times] == ["21 00", "21 12", "22 00", "21 00"]


def test_one_telling_date_settles_the_order_for_the_rest():
    dates = Dates()
    assert read("01/02/2024 8:00", "13/02/2024 8:00", dates=dates)[0] == "2024-02-01 08:00:00"
    assert read("03/04/2024 8:00", dates=dates) == ["2024-04-03 08:00:00"]
    assert read("03/04/2024 8:00", dates=Dates("mdy")) == ["2024-03-04 08:00:00"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024 8:00", "01/02/2024 8:00"], "line 3: time is '01/02/2024 8:00', which is ambiguous"),
        (["13/01/2024 8:00", "01/13/2024 8:00"], "line 3: .* puts the month first"),
        (["24/03/01 8:00", "24/03/02 8:00"], "year may come first or last"),
        (["2024-03-21 14:05", "2024-03-21 14:05Z"], "line 3: .* has a time zone"),
        (["2024-03-21 14:05", "2024-02-30 14:05"], "line 3: .* where a time such as"),
        (["2024-03-21 25:00"], "where a time such as"),
        (["2024-03-21 14:05 EST"], "where a time such as"),
        (["2024-03-21 14:0"], "where a time such as"),
        (["45372.58"], "where a time such as"),
        (["1711029900"], "where a time such as"),
        (["0024-03-21 14:05"], "line 2: .* years"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(cells, message):
    with pytest.raises(ForkpointError, match=message):
        read(*cells)
