"""An evaluation, as commands show it."""

from forkpoint.base.interval import LEAST_TELLING_ESS, Interval
from forkpoint.cli.output import say, say_table
from forkpoint.regions.results import Evaluation, PolicyValue, Published


def evaluation_json(evaluation: Evaluation) -> dict[str, object]:
    """Each policy's headline estimate is at its top level."""
    policies = {
        name: (policy.survival.model_dump() if policy.survival else dict.fromkeys(Interval.model_fields))
        | policy.model_dump(mode="json", exclude={"survival"})
        for name, policy in evaluation.policies.items()
    }
    return evaluation.model_dump(mode="json") | {"policies": policies, "verdict": evaluation.verdict}


def say_evaluation(evaluation: Evaluation, whom: str, *, in_full: bool) -> None:
    say(f"\nSurvival among {evaluation.patients:,} {whom}, by {evaluation.estimator}, with 95% intervals")
    header = ["Policy", "survival", "WIS", "per-decision WIS", "effective patients"]
    rows = [
        [name, *_estimates(policy, telling=name in ("learned", "clinicians")), round(policy.ess)]
        for name, policy in evaluation.policies.items()
        if name != "learned" or evaluation.advised_patients
    ]
    columns = range(len(header)) if in_full else (0, 1, 4)
    say_table([header[n] for n in columns], ([row[n] for n in columns] for row in rows))
    if not evaluation.advised_patients or evaluation.gain is None:
        say("  The model would have advised none of them, so its survival is the clinicians'.")
        return
    say(f"  Learned against clinicians: {evaluation.verdict} ({evaluation.gain.in_points()})")
    say(f"  It advises {evaluation.advised_patients:,} of them, whose ESS is {evaluation.advised_ess:.0f}.")
    if in_full and (overlap := evaluation.overlap):
        say(
            f"  Clinicians did as advised in {overlap.followed:.1%} of {overlap.decisions:,} decisions. Their chance "
            f"of doing so was under 5% in {overlap.under_5_percent:.0%} of those decisions, and under 1% in "
            f"{overlap.under_1_percent:.0%}.\n  One patient holds {overlap.largest_weight_share:.0%} of all the weight."
        )
    if in_full and evaluation.subgroups:
        say()
        groups, is_telling = evaluation.subgroups.items(), evaluation.advised_ess >= LEAST_TELLING_ESS
        say_table(
            ["Subgroup", "patients", "advised", "clinicians' survival", "gain"],
            (
                [
                    name,
                    it.patients,
                    it.advised_patients,
                    f"{it.clinicians:.1%}",
                    it.gain.in_points() if is_telling else "too few followed it",
                ]
                for name, it in groups
            ),
        )


def say_published(published: Published) -> None:
    say(f"\nAs published, unadjusted (similarity {published.similarity:g}, {published.least_patients} stays)")
    rows = (
        [
            name,
            f"{it.value.value:.3f} ({it.value.low:.3f} to {it.value.high:.3f})" if it.value else "",
            round(it.ess),
            "" if it.lactate_fall is None else f"{it.lactate_fall:+.2f}",
        ]
        for name, it in published.policies.items()
    )
    if published.policies:
        say_table(["Policy, by reward", "capped WIS", "ESS", "fall in lactate"], rows)


def _estimates(policy: PolicyValue, *, telling: bool) -> list[str]:
    if policy.ess < LEAST_TELLING_ESS and not telling:
        return ["too few followed it", "", ""]
    intervals = (policy.survival, policy.wis, policy.per_decision_wis)
    return [f"{it.value:.1%} ({it.low:.1%} to {it.high:.1%})" if it else "" for it in intervals]
