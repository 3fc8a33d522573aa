"""The one way that loops are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """Compile on first call, keep the result on disk, and let other threads run meanwhile. Arithmetic stays exact."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """For a step of a compiled loop that is too small to be worth a call."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
