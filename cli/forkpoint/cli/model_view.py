"""A model, as commands show it."""

from forkpoint.alerting.alert import advice_in_words, practice_in_words
from forkpoint.alerting.guidance import needing_approval
from forkpoint.alerting.reviews import UNREVIEWED, WHOLE, Standing
from forkpoint.cli.evaluation_view import evaluation_json, say_evaluation, say_published
from forkpoint.cli.output import say, say_counts
from forkpoint.cli.regime_view import regime_json, say_regime
from forkpoint.regions.model import BASES, Region, RegionModel
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.manifest import ORIGINS
from forkpoint.registry.references import Version

MOST_REGIONS_SHOWN = 40


def model_json(version: Version, bundle: Bundle, aliases: list[str], standing: Standing) -> dict[str, object]:
    manifest = bundle.manifest
    return {
        "model": str(version),
        "name": version.name,
        "version": version.number,
        "aliases": aliases,
        "reviews": dict(standing.verdicts),
        "review_revision": standing.revision,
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


def say_model(version: Version, bundle: Bundle, aliases: list[str], standing: Standing) -> None:
    training = bundle.manifest.training
    say(
        f"{' @'.join([str(version), *aliases])}: trained on {ORIGINS[training.origin]} "
        f"({training.counts['training_patients']:,} patients, {training.counts['training_decisions']:,} decisions)"
    )
    say_counts("Cohort flow", "stays", training.flow)
    plain = [name for name in training.candidates if not (bundle.spec and "_measured_" in name)]
    flags = len(training.candidates) - len(plain)
    say(f"\nFeatures used: {', '.join(plain)}" + f", and {flags} flags of what was measured lately" * bool(flags))
    if bundle.manifest.method == "relive":
        say_regime(bundle.manifest.model)
        if standing.verdicts:
            say(f"  A clinician has {standing.review(WHOLE)} it")
        return
    if text := bundle.manifest.training.adjusted_text:
        say(f"Also adjusted for, value by value: {', '.join(text)}")
    _say_regions(bundle, standing)
    if bundle.model.published:
        say_published(bundle.model.published)
        say("  This bundle holds its training patients' rows. Guard it as you guard the records.")
    if bundle.model.evaluation:
        say_evaluation(bundle.model.evaluation, "held-out patients", in_full=False)
    else:
        say("\nThere were too few patients to hold any out for evaluation.")


def _say_regions(bundle: Bundle, standing: Standing) -> None:
    if not bundle.model.regions:
        say("\nNo decision regions: nowhere were enough similar patients treated differently. It will raise no alerts.")
    for region in bundle.model.regions[:MOST_REGIONS_SHOWN]:
        say(f"\nRegion {region.number}: {region.words}")
        say(f"  {practice_in_words(region.patients, region.practice)}")
        say(f"  {advice_in_words(region.advice or '', region.advantage, region.why_no_advice or '')}")
        if region.basis:
            say(f"  {_support(region)}")
        if (review := standing.review(region.number)) != UNREVIEWED:
            say(f"  A clinician has {review} it")
        elif reserved := needing_approval(bundle.model, region):
            say(f"  At the bedside it is {reserved}")
    if (more := len(bundle.model.regions) - MOST_REGIONS_SHOWN) > 0:
        say(f"\n--json has the other {more} regions.")


def _support(region: Region) -> str:
    phrases = [BASES[region.basis]] if region.basis else []
    if region.stability and region.stability.resamples is not None:
        phrases.append(f"best in {region.stability.resamples:.0%} of resamples")
    if region.stability:
        phrases.append(f"{region.stability.rewards:.0%} of the plans by value iteration agree")
    return "; ".join(phrases)
