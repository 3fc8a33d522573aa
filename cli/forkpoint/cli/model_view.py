"""A model, as commands show it."""

from forkpoint.alerting.alert import advice_in_words, practice_in_words
from forkpoint.cli.output import say, say_counts, say_table
from forkpoint.regions.model import LEAST_TELLING_ESS, Evaluation, Interval
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.references import Version

ORIGINS = {"records": "patient records", "simulated": "simulated patients", "unknown": "a table of unknown origin"}


def model_json(version: Version, bundle: Bundle, aliases: list[str]) -> dict[str, object]:
    return {
        "model": str(version),
        "name": version.name,
        "version": version.number,
        "aliases": aliases,
        "method": bundle.manifest.method,
        "bundle_hash": bundle.hash,
        **bundle.model.model_dump(mode="json", exclude={"spec"}),
        "training": bundle.manifest.training.model_dump(mode="json"),
    }


def say_model(version: Version, bundle: Bundle, aliases: list[str]) -> None:
    training = bundle.manifest.training
    say(
        f"{' @'.join([str(version), *aliases])}: trained on {ORIGINS[training.origin]} "
        f"({training.counts['training_patients']:,} patients, {training.counts['training_decisions']:,} decisions)"
    )
    say_counts("Cohort flow", "stays", training.flow)
    say(f"\nFeatures used: {', '.join(training.candidates)}")
    if training.adjusted_text:
        say(f"Text columns also adjusted for: {', '.join(training.adjusted_text)}")
    _say_regions(bundle)
    if bundle.model.evaluation:
        _say_evaluation(bundle.model.evaluation)
    else:
        say("\nThere were too few patients to hold any out for evaluation.")


def _say_regions(bundle: Bundle) -> None:
    if not bundle.model.regions:
        say("\nNo decision regions: nowhere were enough similar patients treated differently. It will raise no alerts.")
    for region in bundle.model.regions:
        say(f"\nRegion {region.number}: {region.words}")
        say(f"  {practice_in_words(region.patients, region.practice)}")
        say(f"  {advice_in_words(region.advice or '', region.advantage, region.why_no_advice or '')}")


def _say_evaluation(evaluation: Evaluation) -> None:
    say(f"\nSurvival among {evaluation.patients:,} held-out patients, by {evaluation.estimator}")
    rows = [
        [
            name,
            _percent(policy.survival)
            if policy.ess >= LEAST_TELLING_ESS or name == "clinicians"
            else "too few followed it",
            round(policy.ess),
        ]
        for name, policy in evaluation.policies.items()
        if name != "learned" or evaluation.advised_patients
    ]
    say_table(["Policy", "survival (95% interval)", "effective patients"], rows)
    gain = evaluation.gain
    if not evaluation.advised_patients:
        say("  The model would have advised none of them, so its survival is the clinicians'.")
    elif gain is None or evaluation.advised_ess < LEAST_TELLING_ESS:
        say("  Too few of them were treated as the model advises to say what it would gain.")
    else:
        verdict = "better" if gain.low > 0 else "WORSE" if gain.high < 0 else "no evidence of a difference"
        say(f"  Learned against clinicians: {verdict} ({gain.in_points()})")


def _percent(interval: Interval | None) -> str:
    return f"{interval.value:.1%} ({interval.low:.1%} to {interval.high:.1%})" if interval else ""
