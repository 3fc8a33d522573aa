"""A regime and its evaluation, as commands show them."""

from forkpoint.base.interval import Interval
from forkpoint.cli.output import say, say_table
from forkpoint.relive.config import GOALS
from forkpoint.relive.results import Evaluation
from forkpoint.relive.setting import Setting
from forkpoint.relive.stored import StoredRegime

COVARIATES_NAMED = 6


def regime_json(regime: StoredRegime) -> dict[str, object]:
    evaluation = regime.findings.evaluation
    return {
        **regime.setting.model_dump(mode="json", exclude={"spec", "source"}),
        **regime.findings.model_dump(mode="json"),
        "evaluation": evaluation and regime_evaluation_json(evaluation),
        "advises_at_bedside": regime.findings.shows_gain,
    }


def regime_evaluation_json(evaluation: Evaluation) -> dict[str, object]:
    policies = {
        name: (it.estimate.model_dump() if it.estimate else dict.fromkeys(Interval.model_fields))
        | it.model_dump(exclude={"estimate"})
        for name, it in evaluation.policies.items()
    }
    return evaluation.model_dump(mode="json") | {"policies": policies, "verdict": evaluation.verdict}


def say_regime(regime: StoredRegime) -> None:
    setting, findings = regime.setting, regime.findings
    form = (
        "as published, which is biased whenever later treatments matter" if setting.published else "in its default form"
    )
    say(f"Measured once: {', '.join(setting.baseline) or 'nothing'}. The others are summarised by: {setting.summary}")
    say(f"\nReLiVE-Q {form}")

    def shares(counts: tuple[int, ...], whole: int) -> str:
        return ", ".join(
            f"{action} {count / whole:.0%}" for action, count in zip(setting.actions, counts, strict=True) if count
        )

    rows = (
        [
            f"{time:g}",
            it.at_risk,
            shares(it.given, sum(it.given)),
            shares(it.advised, sum(it.given)) or "too few to compare",
        ]
        for time, it in zip(setting.decision_times, findings.stages, strict=True)
    )
    say_table(["Decision time", "at risk", "given", "advised"], rows)
    if leading := [f"{name} {share:.0%}" for name, share in findings.importance.items() if share][:COVARIATES_NAMED]:
        say(f"  The Q-models rest most on {', '.join(leading)}")
    if findings.evaluation:
        say_regime_evaluation(findings.evaluation, setting, "held-out patients")
    else:
        say("\nThere were too few patients to hold any out for evaluation.")
    if not findings.shows_gain:
        say("  So it gives no advice at the bedside.")


def say_regime_evaluation(evaluation: Evaluation, setting: Setting, whom: str) -> None:
    span = f"from {setting.decision_times[0]:g} to {setting.horizon:g}"
    say(f"\nMean {GOALS[setting.goal]} {span} among {evaluation.patients:,} {whom} who were at risk at its start")
    if evaluation.left_out:
        say(f"  The table's {evaluation.left_out:,} stays that had ended by then are left out.")
    rows = (
        [name, _in_words(it.estimate) if it.estimate else it.why_not, round(it.ess)]
        for name, it in evaluation.policies.items()
    )
    say_table(["Regime", "value (95% interval)", "effective patients"], rows)
    if evaluation.gain:
        say(f"  Gain over observed care: {_in_words(evaluation.gain)}")
    say(f"  Verdict: {evaluation.verdict}")


def _in_words(estimate: Interval) -> str:
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"
