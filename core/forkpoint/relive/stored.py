"""The part of a regime that a manifest holds. The rest is arrays."""

from forkpoint.base.records import Record
from forkpoint.relive.results import Findings
from forkpoint.relive.setting import Setting


class StoredBlend(Record):
    name: str
    """Its arrays are `NAME_line`, and `NAME_roots`, `NAME_splits` and `NAME_leaves`, where it has them."""
    has_line: bool
    has_trees: bool
    scale: float
    offset: float
    partner: int | None
    forest_share: float


class StoredRule(Record):
    q_models: tuple[StoredBlend | None, ...]
    propensities: tuple[StoredBlend, ...]
    boundaries: tuple[StoredBlend, ...]
    least_propensity: float
    familiar: str | None
    """The name of an array."""


class StoredRegime(Record):
    setting: Setting
    findings: Findings
    rules: tuple[StoredRule, ...]
