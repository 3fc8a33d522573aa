"""The steps of a decision, which the live worker takes over gRPC and offline replay takes in process."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from forkpoint.alerting.counsel import Counsel, Summarised
from forkpoint.alerting.guidance import Guidance
from forkpoint.base.records import Floats, Ints
from forkpoint.features.events import Advanced, Arrivals
from forkpoint.regions.assignment import Assignment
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


class Description(NamedTuple):
    """What it takes to put a model's answers into words."""

    bundle_hash: str
    inputs: tuple[Input, ...]
    rules: tuple[Rule, ...]
    """Region 1 first."""
    can_alert: bool

    @property
    def is_regime(self) -> bool:
        """A regime's inputs depend on the stage, so it lists none."""
        return not self.inputs

    @classmethod
    def of(cls, model: RegionModel, bundle_hash: str) -> "Description":
        inputs = tuple(Input(name, *naming(model.spec, name)) for name in model.inputs)
        rules = tuple(
            Rule(region.words, tuple(model.inputs.index(condition.feature) for condition in region.rule))
            for region in model.regions
        )
        return cls(bundle_hash, inputs, rules, model.can_alert)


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
