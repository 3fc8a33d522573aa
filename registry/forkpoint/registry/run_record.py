"""What a training run shows in MLflow."""

import re
from collections.abc import Mapping

from forkpoint.base.interval import Interval
from forkpoint.registry.bundle import Bundle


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


def parameters_of(bundle: Bundle) -> dict[str, object]:
    training = bundle.manifest.training
    settings = training.config.model_dump() | training.model_dump(include={"seed", "data_hash", "forkpoint_version"})
    return settings | {"features": ", ".join(training.candidates)}


def metrics_of(bundle: Bundle, seconds: float) -> dict[str, float]:
    manifest = bundle.manifest
    metrics: dict[str, float] = {**manifest.training.counts, "seconds": seconds}
    intervals: dict[str, Interval | None] = {}
    if manifest.method == "regions":
        metrics["regions"] = len(manifest.model.regions)
        if found := manifest.model.evaluation:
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
