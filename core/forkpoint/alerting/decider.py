"""The steps of a decision, which the live worker takes over gRPC and offline replay takes in process."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from forkpoint.alerting.counsel import Counsel, Summarised
from forkpoint.alerting.guidance import Guidance
from forkpoint.base.records import HOUR, Floats, Ints
from forkpoint.features.events import Advanced, Arrivals
from forkpoint.regions.assignment import Assignment, obstacles_of
from forkpoint.regions.model import RegionModel, naming


class Input(NamedTuple):
    name: str
    label: str
    unit: str
    is_flag: bool


class Rule(NamedTuple):
    words: str
    inputs: tuple[int, ...]
    """The positions of the inputs that it tests."""
    death_rate: float


class Description(NamedTuple):
    """What it takes to put a model's answers into words."""

    bundle_hash: str
    inputs: tuple[Input, ...]
    rules: tuple[Rule, ...]
    """Region 1 first."""
    can_alert: bool
    state_kind: str
    """Versions that agree on this can use each other's feature states."""
    obstacles: tuple[str, ...] = ()
    """Why a patient may not be assessable. The first is empty."""
    step: int = 0
    """Of the training grid, in microseconds."""

    @property
    def risks(self) -> list[float]:
        """By region's number."""
        return [0, *(rule.death_rate for rule in self.rules)]

    @property
    def is_regime(self) -> bool:
        """A regime's inputs depend on the stage, so it lists none."""
        return not self.inputs

    @classmethod
    def of(cls, model: RegionModel, bundle_hash: str) -> "Description":
        inputs = tuple(Input(name, *naming(model.spec, name)) for name in model.inputs)
        rules = tuple(
            Rule(
                region.words,
                tuple(model.inputs.index(condition.feature) for condition in region.rule),
                region.death_rate,
            )
            for region in model.regions
        )
        kind = hashlib.sha256(model.spec.model_dump_json().encode()).hexdigest()[:16] if model.spec else ""
        step = round(model.spec.study.step_hours * HOUR) if model.spec else 0
        return cls(bundle_hash, inputs, rules, model.can_alert, kind, obstacles_of(model), step)


class Decider(Protocol):
    """Every step names one version, `NAME/3`, so that a decision never mixes versions."""

    def describe(self, model: str) -> Description: ...

    def extract(self, model: str, states: Sequence[bytes], arrivals: Arrivals) -> Advanced: ...

    def assign(self, model: str, features: Floats) -> Assignment: ...

    def look_up(
        self, model: str, regions: Sequence[int], unfamiliar: Sequence[bool], simulated_feed: bool
    ) -> list[Guidance]: ...

    def summarise(self, regime: str, states: Sequence[bytes], arrivals: Arrivals, after: Ints) -> Summarised: ...

    def advise(self, regime: str, stage: int, features: Floats, simulated_feed: bool) -> Counsel: ...
