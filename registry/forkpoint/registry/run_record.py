"""What a training run shows in MLflow."""

import re

from forkpoint.registry.bundle import Bundle

LONGEST_PARAMETER = 6000


def tags_of(bundle: Bundle) -> dict[str, str]:
    manifest = bundle.manifest
    return {
        "method": manifest.method,
        "bundle_hash": bundle.hash,
        "origin": manifest.training.origin,
        "holds_patient_rows": str(bundle.model.atlas is not None).lower(),
        "regions": str(len(bundle.model.regions)),
        "regions_with_advice": str(sum(region.advice is not None for region in bundle.model.regions)),
    }


def parameters_of(bundle: Bundle) -> dict[str, str]:
    training = bundle.manifest.training
    settings = training.config.model_dump() | training.model_dump(include={"seed", "data_hash", "forkpoint_version"})
    settings["features"] = ", ".join(training.candidates)
    return {key: str(value)[:LONGEST_PARAMETER] for key, value in settings.items()}


def metrics_of(bundle: Bundle, seconds: float) -> dict[str, float]:
    metrics: dict[str, float] = {
        **bundle.manifest.training.counts,
        "regions": len(bundle.model.regions),
        "seconds": seconds,
    }
    if evaluation := bundle.model.evaluation:
        intervals = {"gain": evaluation.gain}
        for policy, estimate in evaluation.policies.items():
            # MLflow allows few characters in a name, and a user's action label may have any.
            key = re.sub(r"[^A-Za-z0-9-]", "_", policy)[:100]
            while f"ess_{key}" in metrics:
                key += "_"
            metrics[f"ess_{key}"] = estimate.ess
            intervals[f"survival_{key}"] = estimate.survival
        for key, interval in intervals.items():
            if interval:
                metrics |= {key: interval.value, f"{key}_low": interval.low, f"{key}_high": interval.high}
    return metrics
