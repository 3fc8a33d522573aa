"""A model, as commands show it."""

from forkpoint.alerting.alert import advice_in_words, practice_in_words
from forkpoint.cli.evaluation_view import evaluation_json, say_evaluation, say_published
from forkpoint.cli.output import say, say_counts
from forkpoint.cli.regime_view import regime_json, say_regime
from forkpoint.regions.model import Region, RegionModel
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.references import Version

MOST_REGIONS_SHOWN = 40
BASES = {
    "outcomes": "It rests on outcomes",
    "course": "It rests on patients' course over the next steps, with outcomes pointing the same way",
    "whole policy": "It rests on a test of the whole policy, not of this region",
    "value iteration": "It rests on raw frequencies",
}
ORIGINS = {"records": "patient records", "simulated": "simulated patients", "unknown": "a table of unknown origin"}


def model_json(version: Version, bundle: Bundle, aliases: list[str]) -> dict[str, object]:
    manifest = bundle.manifest
    return {
        "model": str(version),
        "name": version.name,
        "version": version.number,
        "aliases": aliases,
        "method": bundle.manifest.method,
        "bundle_hash": bundle.hash,
        **(_regions_json(manifest.model) if manifest.method == "regions" else regime_json(manifest.model)),
        "training": bundle.manifest.training.model_dump(mode="json"),
    }


def _regions_json(model: RegionModel) -> dict[str, object]:
    return {
        **model.model_dump(mode="json", exclude={"spec", "atlas", "evaluation", "source"}),
        "holds_patient_rows": model.atlas is not None,
        "evaluation": model.evaluation and evaluation_json(model.evaluation),
    }


def say_model(version: Version, bundle: Bundle, aliases: list[str]) -> None:
    training = bundle.manifest.training
    say(
        f"{' @'.join([str(version), *aliases])}: trained on {ORIGINS[training.origin]} "
        f"({training.counts['training_patients']:,} patients, {training.counts['training_decisions']:,} decisions)"
    )
    say_counts("Cohort flow", "stays", training.flow)
    say(f"\nFeatures used: {', '.join(training.candidates)}")
    if bundle.manifest.method == "relive":
        say_regime(bundle.manifest.model)
        return
    if text := bundle.manifest.training.adjusted_text:
        say(f"Also adjusted for, value by value: {', '.join(text)}")
    _say_regions(bundle)
    if bundle.model.published:
        say_published(bundle.model.published)
        say("  This bundle holds its training patients' rows. Guard it as you guard the records.")
    if bundle.model.evaluation:
        say_evaluation(bundle.model.evaluation, "held-out patients", in_full=False)
    else:
        say("\nThere were too few patients to hold any out for evaluation.")


def _say_regions(bundle: Bundle) -> None:
    if not bundle.model.regions:
        say("\nNo decision regions: nowhere were enough similar patients treated differently. It will raise no alerts.")
    for region in bundle.model.regions[:MOST_REGIONS_SHOWN]:
        say(f"\nRegion {region.number}: {region.words}")
        say(f"  {practice_in_words(region.patients, region.practice)}")
        say(f"  {advice_in_words(region.advice or '', region.advantage, region.why_no_advice or '')}")
        if region.basis:
            say(f"  {_support(region)}")
    if (more := len(bundle.model.regions) - MOST_REGIONS_SHOWN) > 0:
        say(f"\n--json has the other {more} regions.")


def _support(region: Region) -> str:
    phrases = [BASES[region.basis]] if region.basis else []
    if region.stability and region.stability.resamples is not None:
        phrases.append(f"best in {region.stability.resamples:.0%} of resamples")
    if region.stability:
        phrases.append(f"{region.stability.rewards:.0%} of the plans by value iteration agree")
    return "; ".join(phrases)
