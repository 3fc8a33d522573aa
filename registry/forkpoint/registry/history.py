"""What the ledger holds, and what follows from it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from forkpoint.alerting.reviews import APPROVED, VETOED, Standing
from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.base.records import Record
from forkpoint.registry.references import CHALLENGER, Alias, Version, parse_model

Verdict: TypeAlias = Literal["approved", "vetoed", "noted"]
WITHOUT_ADVICE = "withheld: this version was promoted without its advice"


class Check(Record):
    gate: str
    passed: bool
    finding: str


class Grounds(Record):
    """Why an alias was moved, or why not."""

    kind: Literal["promoted", "rolled back", "refused"] = "promoted"
    reason: str = ""
    override: str = ""
    checks: tuple[Check, ...] = ()
    with_advice: bool = True
    for_patients: bool = False


class Change(NamedTuple):
    at: str
    by: str
    alias: Alias
    version: Version | None
    """None if the alias was taken away."""
    grounds: Grounds
    revision: int = 0
    bundle_hash: str = ""
    """A refusal has neither."""


class Review(NamedTuple):
    at: str
    by: str
    """The account that recorded it."""
    version: Version
    bundle_hash: str
    region: int
    verdict: Verdict
    reviewer: str
    note: str


@dataclass(frozen=True)
class History:
    changes: list[Change]
    refusals: list[Change]
    reviews: list[Review]
    """Each is in the order in which it was made."""

    @cached_property
    def last(self) -> dict[Alias, Change]:
        """Each alias's last change, with the most recent at the end."""
        places = {change.alias: place for place, change in enumerate(self.changes)}
        return {alias: self.changes[places[alias]] for alias in sorted(places, key=places.__getitem__)}

    @property
    def current(self) -> dict[Alias, Version]:
        return {alias: change.version for alias, change in self.last.items() if change.version}

    def line(self, alias: Alias) -> list[Change]:
        """The promotion in force, and then those that rollbacks would return to."""
        line: list[Change] = []
        for change in self.changes:
            if change.alias == alias:
                line = line[1:] if change.grounds.kind == "rolled back" else [change, *line]
        return line

    def promoted_hash(self, version: Version) -> str | None:
        """What this version held when it was first promoted, if it ever was."""
        return next((change.bundle_hash for change in self.changes if change.version == version), None)

    def resolve(self, model: str) -> Version:
        named = parse_model(model)
        if version := named if isinstance(named, Version) else self.current.get(named):
            return version
        raise NotFoundError(
            f"no version of {named.name} is {named[1]}; see `forkpoint models list` and `forkpoint models promote`"
        )

    def candidates(self, model: str) -> list[Version]:
        """What may decide for live patients under this name: its version, then those that rollbacks would bring."""
        named, version = parse_model(model), self.resolve(model)
        gated = (change.version for change in self.changes if change.alias.alias != CHALLENGER)
        if version not in gated or (isinstance(named, Alias) and named.alias == CHALLENGER):
            raise ForkpointError(f"{model} has not passed the gates; see `forkpoint models promote`")
        return [it.version for it in self.line(named) if it.version] if isinstance(named, Alias) else [version]

    def vetoes(self, bundle_hash: str) -> list[Review]:
        return [review for review in self._last_words(bundle_hash) if review.verdict == VETOED]

    def standing(self, bundle_hash: str) -> Standing:
        """A veto stands until whoever gave it approves. Of the terms of the bundle's aliases, the strictest hold."""
        verdicts = {review.region: APPROVED for review in self._last_words(bundle_hash)}
        verdicts |= {review.region: VETOED for review in self.vetoes(bundle_hash)}
        own = [it for it in self.changes if it.bundle_hash == bundle_hash and it.alias.alias != CHALLENGER]
        terms = [it.grounds for it in [it for it in own if self.last[it.alias] is it] or own[-1:]] or [Grounds()]
        silenced = "" if all(it.with_advice for it in terms) else WITHOUT_ADVICE
        return Standing(self._mentions[bundle_hash], verdicts, all(it.for_patients for it in terms), silenced)

    @cached_property
    def _mentions(self) -> Counter[str]:
        return Counter([it.bundle_hash for it in self.changes] + [it.bundle_hash for it in self.reviews])

    def _last_words(self, bundle_hash: str) -> list[Review]:
        """Each reviewer's last verdict on each region."""
        own = (review for review in self.reviews if review.bundle_hash == bundle_hash and review.verdict != "noted")
        return list({(review.region, " ".join(review.reviewer.casefold().split())): review for review in own}.values())
