"""What a version must show before it reaches the bedside."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import Field

from forkpoint.alerting.reviews import UNREVIEWED, WHOLE, Standing
from forkpoint.base.interval import Interval
from forkpoint.base.records import Record
from forkpoint.regions.results import Evaluation
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.history import Check
from forkpoint.registry.references import Version
from forkpoint.relive.results import Evaluation as RegimeEvaluation

FIRM = ("integrity", "cases")
"""No override passes these."""
OF_ADVICE = ("ess", "clinicians", "review")


class Gates(Record):
    least_ess: float = Field(default=100, ge=0)
    margin_points: float = Field(default=1, ge=0, le=100)
    """How much worse than clinicians or the champion it may be. For a regime, in hundredths of a full life's value."""
    most_alerts_per_100_days: float = Field(default=600, ge=0)
    require_review: bool = False


class Trial(NamedTuple):
    """What new patients showed."""

    evaluation: Evaluation | RegimeEvaluation | None = None
    champion: Version | None = None
    gain_over_champion: Interval | None = None
    alert_rate: float | None = None
    """In 100 patient-days, by replay."""


def soundness(bundle: Bundle) -> list[Check]:
    """Of a bundle that has just been loaded, and so matches its hashes."""
    from forkpoint.registry.cases import differences

    whole = Check(gate="integrity", passed=True, finding=f"every file matches the hash {bundle.hash[:12]}")
    if "case_rows" not in bundle.manifest.arrays:
        return [whole, Check(gate="cases", passed=True, finding="it stores none")]
    differing = differences(bundle.served(), bundle.array)
    finding = f"other {' and '.join(differing)} than it stored" if differing else "the answers that it stored"
    return [whole, Check(gate="cases", passed=not differing, finding=f"its synthetic cases give {finding}")]


def fitness(bundle: Bundle, standing: Standing, gates: Gates, trial: Trial, *, with_advice: bool) -> Iterator[Check]:
    if with_advice and bundle.advises:
        yield from _evidence(bundle, gates, trial)
        yield _reviewed(bundle, standing, gates)
    else:
        yield from (Check(gate=gate, passed=True, finding="it will give no advice") for gate in OF_ADVICE)
    if trial.champion and with_advice:
        yield _no_worse("champion", str(trial.champion), trial.gain_over_champion, bundle, gates)
    if bundle.manifest.method == "regions" and bundle.can_alert:
        yield _burden(bundle, gates, trial)


def _evidence(bundle: Bundle, gates: Gates, trial: Trial) -> Iterator[Check]:
    """By the evaluation with the larger ESS, which outcomes play no part in. Harm in either one counts."""
    manifest = bundle.manifest
    held_out = manifest.model.evaluation if manifest.method == "regions" else manifest.model.findings.evaluation
    found = {whom: it for whom, it in (("held-out patients", held_out), ("new patients", trial.evaluation)) if it}
    if not found:
        yield Check(gate="ess", passed=False, finding="its advice has never been evaluated; give --on DATA")
        return
    whom = max(found, key=lambda whom: _ess(found[whom]))
    ess = _ess(found[whom])
    finding = f"the ESS behind its advice is {int(ess):,} among the {whom}, and must be {gates.least_ess:g}"
    yield Check(gate="ess", passed=ess >= gates.least_ess, finding=finding)
    limit = -gates.margin_points / 100 * _full_value(bundle)
    whom = next((whom for whom, it in found.items() if it.gain and it.gain.high < limit), whom)
    yield _no_worse("clinicians", f"the clinicians of the {whom}", found[whom].gain, bundle, gates)


def _ess(evaluation: Evaluation | RegimeEvaluation) -> float:
    """Patients whom the advice never touches would pad it."""
    return evaluation.advised_ess if isinstance(evaluation, Evaluation) else evaluation.policies["learned"].ess


def _full_value(bundle: Bundle) -> float:
    return 1 if bundle.manifest.method == "regions" else bundle.manifest.model.setting.most_to_gain(0)


def _no_worse(gate: str, rival: str, gain: Interval | None, bundle: Bundle, gates: Gates) -> Check:
    if gain is None:
        return Check(gate=gate, passed=False, finding=f"it could not be compared with {rival}")
    gain = Interval(**{key: value / _full_value(bundle) for key, value in gain.model_dump().items()})
    finding = f"against {rival} it gains {gain.in_points()}, which must not reach below -{gates.margin_points:g}"
    return Check(gate=gate, passed=100 * gain.low >= -gates.margin_points, finding=finding)


def _reviewed(bundle: Bundle, standing: Standing, gates: Gates) -> Check:
    if bundle.manifest.method == "regions":
        parts = {it.number: f"region {it.number}" for it in bundle.model.regions if it.advice is not None}
    else:
        parts = {WHOLE: "the regime"}
    waiting = [name for number, name in parts.items() if standing.review(number) == UNREVIEWED]
    if not waiting:
        return Check(gate="review", passed=True, finding="all of its advice has been reviewed")
    finding = f"no clinician has reviewed {', '.join(waiting[:10])}" + f" or {len(waiting) - 10} more" * (
        len(waiting) > 10
    )
    return Check(
        gate="review",
        passed=not gates.require_review,
        finding=finding + ", which this site allows" * (not gates.require_review),
    )


def _burden(bundle: Bundle, gates: Gates, trial: Trial) -> Check:
    rate, how = trial.alert_rate, "in a replay of the new patients"
    if rate is None and bundle.model.burden:
        rate, how = bundle.model.burden.rate(), "on its training grid"
    if rate is None:
        return Check(gate="burden", passed=False, finding="its alert rate is unknown; give --on COHORT")
    finding = (
        f"it raises {rate:,.0f} alerts in 100 patient-days {how}, and may raise {gates.most_alerts_per_100_days:g}"
    )
    return Check(gate="burden", passed=rate <= gates.most_alerts_per_100_days, finding=finding)
