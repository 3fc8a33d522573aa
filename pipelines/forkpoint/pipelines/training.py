"""From a decision table to a registered version."""

import time
from importlib.metadata import version as installed_version
from typing import Any

from forkpoint.alerting.burden import burden_on_grid
from forkpoint.base.progress import Progress, silent
from forkpoint.cohort.cohort import digest
from forkpoint.features.screening import screened_decisions
from forkpoint.features.table import DecisionTable
from forkpoint.pipelines.ray_cluster import chosen_mapper
from forkpoint.regions.config import RegionsConfig
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.manifest import RegimeTraining, RegionsTraining
from forkpoint.registry.models import Registry
from forkpoint.registry.references import Version, check_name
from forkpoint.relive.config import ReliveConfig


def train_regions(
    table: DecisionTable,
    name: str,
    config: RegionsConfig | None = None,
    *,
    seed: int = 0,
    registry: Registry | None = None,
    use_ray: bool | None = None,
    progress: Progress = silent,
) -> tuple[Version, Bundle]:
    """Learn a model, log the run, and register its bundle as the next version of `name`."""
    check_name(name)
    config, registry = config or RegionsConfig(), registry or Registry()
    decisions = screened_decisions(table, config.features)
    with chosen_mapper(use_ray, decisions.patients) as mapper:
        # A store that cannot be reached should fail now, not after the training.
        progress("Opening MLflow")
        _ = registry.store
        # Importing torch and scikit-learn takes about as long as Ray takes to start.
        from forkpoint.regions.learning import learn_from

        started = time.monotonic()
        learned = learn_from(decisions, config, seed, mapper, progress)
    training = RegionsTraining(
        **_provenance(table, seed),
        config=config,
        counts=learned.counts,
        candidates=learned.candidates,
        adjusted_text=learned.adjusted_text,
        selected=learned.selected,
    )
    model = learned.model.model_copy(update={"burden": burden_on_grid(learned.model, table)})
    return _registered(registry, name, Bundle.of(model, training, learned.arrays), started, progress)


def train_relive(
    table: DecisionTable,
    name: str,
    config: ReliveConfig | None = None,
    *,
    seed: int = 0,
    registry: Registry | None = None,
    progress: Progress = silent,
) -> tuple[Version, Bundle]:
    """The same for a regime, which is learned in less time than Ray takes to start."""
    from forkpoint.relive.storage import pack
    from forkpoint.relive.training import Problem, learn_regime

    check_name(name)
    config, registry = config or ReliveConfig(), registry or Registry()
    problem = Problem.of(table, config)
    progress("Opening MLflow")
    _ = registry.store
    started = time.monotonic()
    regime = learn_regime(problem, config, seed=seed, progress=progress)
    stages = regime.findings.stages
    counts = {"training_patients": stages[0].at_risk, "training_decisions": sum(sum(it.given) for it in stages)}
    candidates = tuple(dict.fromkeys(regime.setting.columns))
    stored, arrays = pack(regime)
    bundle = Bundle.of(
        stored, RegimeTraining(**_provenance(table, seed), config=config, counts=counts, candidates=candidates), arrays
    )
    return _registered(registry, name, bundle, started, progress)


def _registered(
    registry: Registry, name: str, bundle: Bundle, started: float, progress: Progress
) -> tuple[Version, Bundle]:
    from forkpoint.pipelines.report.page import report_files

    seconds = time.monotonic() - started
    progress("Registering the bundle, and logging the run with its report")
    return registry.register(name, bundle, seconds, lambda version: report_files(version, bundle)), bundle


def _provenance(table: DecisionTable, seed: int) -> dict[str, Any]:
    made_by = {"seed": seed, "forkpoint_version": installed_version("forkpoint")}
    return {"data_hash": digest(table.frame), "origin": table.origin, "flow": table.flow, **made_by}
