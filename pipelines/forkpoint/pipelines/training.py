"""From a decision table to a registered version."""

import time
from importlib.metadata import version as installed_version

from forkpoint.base.progress import Progress, silent
from forkpoint.cohort.cohort import digest
from forkpoint.features.screening import screened_decisions
from forkpoint.features.table import DecisionTable
from forkpoint.pipelines.ray_cluster import chosen_mapper
from forkpoint.regions.config import RegionsConfig
from forkpoint.registry.bundle import Bundle, Training
from forkpoint.registry.models import Registry
from forkpoint.registry.references import Version, check_name


def train_regions(
    table: DecisionTable,
    name: str,
    config: RegionsConfig | None = None,
    *,
    seed: int = 0,
    registry: Registry | None = None,
    use_ray: bool = True,
    progress: Progress = silent,
) -> tuple[Version, Bundle]:
    """Learn a model, log the run, and register its bundle as the next version of `name`."""
    check_name(name)
    config, registry = config or RegionsConfig(), registry or Registry()
    decisions = screened_decisions(table, config.features)
    with chosen_mapper(use_ray) as mapper:
        # A store that cannot be reached should fail now, not after the training.
        progress("Opening MLflow")
        _ = registry.store
        # Importing torch and scikit-learn takes about as long as Ray takes to start.
        from forkpoint.regions.learning import learn_from

        started = time.monotonic()
        learned = learn_from(decisions, config, seed, mapper, progress)
    training = Training(
        data_hash=digest(table.frame),
        origin=table.origin,
        config=config,
        seed=seed,
        forkpoint_version=installed_version("forkpoint"),
        flow=table.flow,
        counts=learned.counts,
        candidates=learned.candidates,
        adjusted_text=learned.adjusted_text,
        selected=learned.selected,
    )
    bundle = Bundle.of(learned.model, training, learned.arrays)
    progress("Logging the run and registering the bundle")
    return registry.register(name, bundle, time.monotonic() - started), bundle
