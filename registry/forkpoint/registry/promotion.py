"""Promoting, rolling back and reviewing. Each is one row of the ledger, which MLflow then mirrors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from forkpoint.alerting.reviews import WHOLE
from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.registry.bundle import Bundle, DamagedBundleError
from forkpoint.registry.gates import FIRM, OF_ADVICE, Gates, Trial, fitness, soundness
from forkpoint.registry.history import Change, Check, Grounds, Verdict
from forkpoint.registry.models import Registry
from forkpoint.registry.references import CHALLENGER, CHAMPION, Alias, Version, check_alias

LONGEST_NAME, LONGEST_NOTE = 200, 4000
NOT_SHOWN = "the change is in force, but MLflow does not show it: "


class Moved(NamedTuple):
    version: Version | None
    previous: Version | None
    grounds: Grounds
    warning: str
    """If MLflow does not show it."""


class RefusedError(ForkpointError):
    def __init__(self, version: Version, checks: Sequence[Check]) -> None:
        failed = "; ".join(f"{check.gate}: {check.finding}" for check in checks if not check.passed)
        super().__init__(f"{version} was not promoted. {failed}")
        self.checks = checks

    @property
    def remedy(self) -> str:
        failed = {check.gate for check in self.checks if not check.passed}
        if failed.intersection(FIRM):
            return ""
        plain = "--without-advice would serve its alerts alone; " if failed.issubset(OF_ADVICE) else ""
        return f". {plain}--override REASON would promote it anyway, on the record"


def promote(
    registry: Registry,
    version: Version,
    alias: str = CHAMPION,
    *,
    gates: Gates | None = None,
    trial: Callable[[Bundle, Version | None], Trial] | None = None,
    reason: str = "",
    override: str | None = None,
    with_advice: bool = True,
    for_patients: bool = False,
) -> Moved:
    """Give a version an alias, if it passes the gates. `trial` tries it beside the version that has the alias now."""
    target, history = Alias(version.name, check_alias(alias)), registry.ledger.history()
    if override is not None or for_patients:
        override = _text(override or "", "an override needs a reason", LONGEST_NOTE)
    terms = {"reason": reason and _text(reason, "the reason is empty", LONGEST_NOTE), "override": override or ""}
    grounds = Grounds.model_validate(terms | {"with_advice": with_advice, "for_patients": for_patients})
    previous, bundle_hash = history.current.get(target), ""
    try:
        # Other machines will get it from MLflow, so that is the copy to check.
        bundle = registry.fetch(version)
    except DamagedBundleError as error:
        checks = [Check(gate="integrity", passed=False, finding=str(error))]
    else:
        checks, bundle_hash = soundness(bundle), bundle.hash
        if alias != CHALLENGER and all(check.passed for check in checks):
            gates = gates or registry.settings.site("gates", Gates)
            tried = trial(bundle, None if previous == version else previous) if trial else Trial()
            checks += fitness(bundle, history.standing(bundle.hash), gates, tried, with_advice=with_advice)
    grounds = grounds.model_copy(update={"checks": tuple(checks)})
    _require_one_ledger(registry, version.name, registry.store.first_promotion(version.name))
    if any(not check.passed and (check.gate in FIRM or not override) for check in checks):
        registry.ledger.refuse(target, version, grounds.model_copy(update={"kind": "refused"}))
        raise RefusedError(version, checks)
    last = history.last.get(target)
    same = (
        last
        and last.version == version
        and (last.grounds.with_advice, last.grounds.for_patients) == (with_advice, for_patients)
    )
    if not same:
        registry.ledger.move(target, version, bundle_hash, last, grounds)
    return Moved(version, previous, grounds, _mirrored(registry, target))


def rollback(registry: Registry, alias: Alias, reason: str = "") -> Moved:
    """Undo the alias's promotion in force. It needs no gate, and no MLflow if this machine has the earlier version."""
    history = registry.ledger.history()
    if not (line := history.line(alias)):
        raise NotFoundError(f"no version of {alias.name} is {alias.alias}, so there is nothing to roll back")
    earlier: Change | None = next(iter(line[1:]), None)
    if earlier is None and alias.alias != CHALLENGER:
        raise ForkpointError(
            f"{line[0].version} is the first {alias.alias} of {alias.name}, so there is none to go back to"
        )
    version = earlier.version if earlier else None
    checks = soundness(registry.load(version)) if version else []
    if version and not all(check.passed for check in checks):
        raise RefusedError(version, checks)
    why = {
        "kind": "rolled back",
        "reason": reason and _text(reason, "the reason is empty", LONGEST_NOTE),
        "checks": tuple(checks),
    }
    grounds = (earlier.grounds if earlier else Grounds()).model_copy(update=why)
    registry.ledger.move(alias, version, earlier.bundle_hash if earlier else "", history.last[alias], grounds)
    return Moved(version, line[0].version, grounds, _mirrored(registry, alias))


def review(
    registry: Registry, version: Version, regions: Sequence[int] | None, verdict: Verdict, reviewer: str, note: str = ""
) -> list[int]:
    """Of these regions, or with None of every region that has advice. It returns those reviewed."""
    reviewer, bundle = _text(reviewer, "a review needs the clinician's name", LONGEST_NAME), registry.load(version)
    if note or verdict == "noted":
        note = _text(note, "the note is empty", LONGEST_NOTE)
    if bundle.manifest.method == "relive":
        if regions:
            raise ForkpointError(f"{version} is a regime, which has no regions and is reviewed as a whole")
        regions = [WHOLE]
    else:
        known = bundle.model.regions
        regions = list(
            dict.fromkeys([it.number for it in known if it.advice is not None] if regions is None else regions)
        )
        if not regions:
            raise ForkpointError(f"{version} has no advice to review; name a region")
        if unknown := [number for number in regions if not 1 <= number <= len(known)]:
            raise ForkpointError(f"{version} has no region {unknown[0]}; it has {len(known)}")
    registry.ledger.review(version, bundle.hash, regions, verdict, reviewer, note)
    return list(regions)


def mirrored_reviews(registry: Registry, version: Version) -> str:
    """A warning, if MLflow cannot be made to show them."""
    verdicts = registry.standing(version).verdicts
    words = ", ".join(f"{f'region {number}' if number else 'regime'} {verdicts[number]}" for number in sorted(verdicts))
    try:
        if (first := registry.store.first_promotion(version.name)) in (None, _first_promotion(registry, version.name)):
            registry.store.tag(version, "reviews", words or "none")
    except ForkpointError as error:
        return NOT_SHOWN + str(error)
    _require_one_ledger(registry, version.name, first)
    return ""


def _first_promotion(registry: Registry, name: str) -> str | None:
    return next((it.at for it in registry.ledger.history().changes if it.alias.name == name), None)


def _require_one_ledger(registry: Registry, name: str, first: str | None) -> None:
    """A second home, or another name for MLflow's server, has a ledger of its own that no stack follows."""
    if first not in (None, _first_promotion(registry, name)):
        raise ForkpointError(
            f"this changes nothing that is served: {name} was promoted through another ledger. Use the same "
            "FORKPOINT_LEDGER_URL, or the same home and MLFLOW_TRACKING_URI"
        )


def _mirrored(registry: Registry, alias: Alias) -> str:
    """As the ledger stands now, which may be after someone else's change."""
    change = registry.ledger.history().last[alias]
    try:
        registry.store.mirror(alias, change.version)
        registry.store.first_promotion(alias.name, _first_promotion(registry, alias.name))
        if change.version:
            how = "by override" if any(not check.passed for check in change.grounds.checks) else "passed"
            registry.store.tag(
                change.version, f"gates_as_{alias.alias}", how + ", without advice" * (not change.grounds.with_advice)
            )
    except ForkpointError as error:
        return NOT_SHOWN + str(error)
    return ""


def _text(text: str, if_empty: str, longest: int) -> str:
    if not text.strip():
        raise ForkpointError(if_empty)
    if len(text) > longest or not text.replace("\n", "").isprintable():
        raise ForkpointError(f"{text[:20]!r}... must be printable text of at most {longest:,} characters")
    return text.strip()
