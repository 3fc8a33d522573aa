"""A model made ready to answer, and the decider that asks it in process."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from forkpoint.alerting.counsel import Counsel, Summarised
from forkpoint.alerting.decider import Description
from forkpoint.alerting.guidance import Guidance, guide, unfit_for_patients
from forkpoint.alerting.reviews import Standing
from forkpoint.alerting.served_regime import ServedRegime
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats, Ints
from forkpoint.features.events import Advanced, Arrivals
from forkpoint.regions.assignment import Assigner, Assignment
from forkpoint.regions.model import RegionModel

if TYPE_CHECKING:
    from forkpoint.features.engine import Engine

CANNOT_ALERT = "uses features that cannot be computed from live events, so it cannot raise alerts"


class ServedModel:
    def __init__(self, model: RegionModel, bundle_hash: str, *, from_records: bool, simulated: bool = False) -> None:
        self.model, self._simulated = model, simulated
        self.description = Description.of(model, bundle_hash)
        self.assigner = Assigner(model)
        self.standing, flaw = Standing(), "does not adjust for confounding" if model.atlas else None
        self.unfit = unfit_for_patients(model.spec, flaw, from_records=from_records)

    @cached_property
    def engine(self) -> "Engine":
        """Made on first use, so that only the feature service loads Numba."""
        from forkpoint.features.engine import Engine

        if self.model.spec is None or not self.model.can_alert:
            raise ForkpointError(f"the model {CANNOT_ALERT}")
        return Engine(self.model.spec, self.model.inputs)

    def warm_up(self) -> None:
        """Load the compiled loop, and any rows of the paper's kind of model, which no patient should wait for."""
        self.assigner.assign(np.zeros((1, len(self.model.inputs))))
        if atlas := self.model.atlas:
            atlas.regions_of(np.zeros((1, len(atlas.names))))

    def guidance(self, region: int, unfamiliar: bool, simulated_feed: bool) -> Guidance:
        unfit = None if simulated_feed else self.unfit
        return guide(self.model, region, self.standing, unfit, unfamiliar=unfamiliar)._replace(
            simulated_patients=self._simulated
        )


Served: TypeAlias = ServedModel | ServedRegime


def as_regions(served: Served) -> ServedModel:
    if not isinstance(served, ServedModel):
        raise ForkpointError("that version is a regime, which Summarise and Advise answer for")
    return served


def as_regime(served: Served) -> ServedRegime:
    if not isinstance(served, ServedRegime):
        raise ForkpointError("that version is a model of decision regions, not a regime")
    return served


class LocalDecider:
    def __init__(self, find: Callable[[str], Served]) -> None:
        self._find = find

    def describe(self, model: str) -> Description:
        return self._find(model).description

    def extract(self, model: str, states: Sequence[bytes], arrivals: Arrivals) -> Advanced:
        return as_regions(self._find(model)).engine.advance(states, arrivals)

    def assign(self, model: str, features: Floats) -> Assignment:
        return as_regions(self._find(model)).assigner.assign(features)

    def look_up(
        self, model: str, regions: Sequence[int], unfamiliar: Sequence[bool], simulated_feed: bool
    ) -> list[Guidance]:
        served = as_regions(self._find(model))
        return [served.guidance(region, odd, simulated_feed) for region, odd in zip(regions, unfamiliar, strict=True)]

    def summarise(self, regime: str, states: Sequence[bytes], arrivals: Arrivals, after: Ints) -> Summarised:
        return as_regime(self._find(regime)).summarise(states, arrivals, after)

    def advise(self, regime: str, stage: int, features: Floats, simulated_feed: bool) -> Counsel:
        return as_regime(self._find(regime)).advise(stage, features, simulated_feed)
