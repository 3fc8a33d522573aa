"""Frozen, validated records, and the array types that signatures name."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

HOUR = 3_600_000_000
"""Times are whole microseconds since 1970, so that every comparison of times is exact."""
MINUTE = HOUR // 60
DAY = 24 * HOUR
TIME = "datetime64[us]"
NO_TIME = -(2**63)
"""NaT, as a number."""


class Record(BaseModel):
    """A value that is stored or configured. Unknown keys and non-finite numbers are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def describe_invalid(error: ValidationError) -> str:
    """Say on one line which keys are wrong and why, without repeating their values."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'content'}: "
        + ("unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, "))
        for fault in error.errors()
    )


def offsets_of(counts: Ints | list[int]) -> Ints:
    """Where each group starts in a flat array, with the total at the end."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets
