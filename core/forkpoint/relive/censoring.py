"""G(t), the chance of still being followed after t, by Kaplan-Meier. At a tie, deaths come before censorings."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Flags, Floats

LEAST_FOLLOWED = 0.01
WELL_FOLLOWED = 0.05


class Censoring:
    def __init__(self, followup: Floats, died: Flags) -> None:
        self._times, place = np.unique(followup, return_inverse=True)
        censored = np.bincount(place, ~died)
        self._left = len(followup) - np.cumsum(np.bincount(place))
        self._levels = np.cumprod(np.append(1, 1 - censored / np.maximum(self._left + censored, 1)))
        """Before the first time, and from each on."""
        self._areas = np.cumsum(np.diff(self._times, prepend=self._times[0]) / self._levels[:-1])

    def after(self, times: ArrayLike) -> Floats:
        """G(t)"""
        return np.asarray(self._levels[np.searchsorted(self._times, times, "right")])

    def until(self, times: ArrayLike) -> Floats:
        """G(t-)"""
        return np.asarray(self._levels[np.searchsorted(self._times, times, "left")])

    def weighted_time(self, start: float, ends: Floats) -> Floats:
        """The integral of dt / G(t), from `start` to each end."""
        times = np.append(ends, start)
        last = (np.searchsorted(self._times, times, "left") - 1).clip(0)
        areas = self._areas[last] + (times - self._times[last]) / self.until(times)
        return np.asarray(areas[:-1] - areas[-1])

    def compensation(
        self, worth: Callable[[Floats], Floats], start: float, end: float, followup: Floats, died: Flags
    ) -> Floats:
        """What takes most of the noise out of weighting, and adds nothing on average (Robins and Rotnitzky, 1992).

        Whoever is censored after `start` and by `end` is paid the rest of an average survivor's life, and all who could
        have been censored then share the cost. `worth` gives what a life that lasts until some time is worth.
        """
        weights = 1 / np.where(self._levels > 0, self._levels, np.inf)
        alive = self._left * weights[1:]
        ahead = np.cumsum((alive * np.diff(worth(self._times), append=worth(self._times[-1:])))[::-1])[::-1]
        remaining = ahead / np.where(alive > 0, alive, np.inf) * ((self._times > start) & (self._times <= end))
        place = np.searchsorted(self._times, followup)
        costs = np.append(0, np.cumsum(remaining * np.diff(weights)))
        return np.asarray(~died * (remaining * weights[1:])[place] - costs[place + ~died])

    @property
    def usual_horizon(self) -> float:
        return float(self._times[self.until(self._times) >= WELL_FOLLOWED][-1])

    def require_followed(self, horizon: float) -> None:
        """Whoever is followed to the horizon stands in for 1 / G patients."""
        followed, instead = float(self.until(horizon)), f"a horizon of {self.usual_horizon:.12g} or less would work"
        if not followed:
            raise ForkpointError(
                f"the horizon {horizon:g} is past follow-up: everyone still alive was censored by "
                f"{self._times[-1]:g}, so later survival cannot be estimated; {instead}"
            )
        if followed < LEAST_FOLLOWED:
            raise ForkpointError(
                f"censoring is too heavy for the horizon {horizon:g}: each patient followed that long would stand in "
                f"for {1 / followed:,.0f}; {instead}"
            )
