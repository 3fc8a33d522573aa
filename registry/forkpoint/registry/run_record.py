"""What a training run shows in MLflow."""

import re
from collections.abc import Mapping

from forkpoint.base.interval import Interval
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.manifest import ORIGINS


def tags_of(bundle: Bundle) -> dict[str, str]:
    manifest = bundle.manifest
    tags = {"method": manifest.method, "bundle_hash": bundle.hash, "origin": manifest.training.origin}
    if manifest.method == "relive":
        return tags | {"shows_gain": str(manifest.model.findings.shows_gain).lower()}
    return tags | {
        "holds_patient_rows": str(bundle.model.atlas is not None).lower(),
        "regions": str(len(bundle.model.regions)),
        "regions_with_advice": str(sum(region.advice is not None for region in bundle.model.regions)),
    }


def summary_of(bundle: Bundle) -> str:
    """MLflow shows it as Markdown, so it has none of a user's text."""
    manifest, patients = bundle.manifest, bundle.manifest.training.counts["training_patients"]
    if manifest.method == "regions":
        advised, found = sum(it.advice is not None for it in bundle.model.regions), bundle.model.evaluation
        what = f"{len(bundle.model.regions)} decision regions, {advised} with advice,"
        verdict = (
            f"{found.verdict} ({found.gain.in_points()})" if found and found.gain and advised else "no advice to judge"
        )
    else:
        what = f"A regime of {len(manifest.model.rules)} decisions"
        verdict = "better" if manifest.model.findings.shows_gain else "no gain shown"
    return (
        f"{what} from {ORIGINS[manifest.training.origin]} ({patients:,} patients). Against clinicians: {verdict}. "
        "Read `report.html` among the run's artifacts."
    )


def parameters_of(bundle: Bundle) -> dict[str, object]:
    training = bundle.manifest.training
    settings = training.config.model_dump() | training.model_dump(include={"seed", "data_hash", "forkpoint_version"})
    return {key: value for key, value in settings.items() if value is not None} | {
        "features": ", ".join(training.candidates)
    }


def metrics_of(bundle: Bundle, seconds: float) -> dict[str, float]:
    manifest = bundle.manifest
    metrics: dict[str, float] = {**manifest.training.counts, "seconds": seconds}
    intervals: dict[str, Interval | None] = {}
    if manifest.method == "regions":
        metrics["regions"] = len(manifest.model.regions)
        if burden := manifest.model.burden:
            metrics["alerts_per_100_patient_days"] = burden.rate()
        if found := manifest.model.evaluation:
            metrics["ess_advised"] = found.advised_ess
            metrics |= {f"ess_{name}": it.ess for name, it in found.policies.items()}
            intervals = {"gain": found.gain} | {f"survival_{name}": it.survival for name, it in found.policies.items()}
    elif valued := manifest.model.findings.evaluation:
        metrics |= {f"ess_{name}": it.ess for name, it in valued.policies.items()}
        intervals = {"gain": valued.gain} | {f"value_{name}": it.estimate for name, it in valued.policies.items()}
    for key, interval in intervals.items():
        if interval:
            metrics |= {key: interval.value, f"{key}_low": interval.low, f"{key}_high": interval.high}
    return metrics


def with_allowed_names(metrics: Mapping[str, float]) -> dict[str, float]:
    """MLflow allows few characters in a name, and a user's action label may have any."""
    allowed: dict[str, float] = {}
    for name, value in metrics.items():
        key = re.sub(r"[^A-Za-z0-9-]", "_", name)[:150]
        while key in allowed:
            key += "_"
        allowed[key] = value
    return allowed
