"""A registered model, evaluated on new data."""

from pathlib import Path

from forkpoint.base.progress import Progress, silent
from forkpoint.features.table_files import read_table
from forkpoint.pipelines.ray_cluster import chosen_mapper
from forkpoint.regions.results import Evaluation
from forkpoint.registry.bundle import Bundle
from forkpoint.relive.results import Evaluation as RegimeEvaluation


def evaluate_bundle(
    bundle: Bundle, data: Path, *, seed: int, use_ray: bool, progress: Progress = silent
) -> Evaluation | RegimeEvaluation:
    manifest = bundle.manifest
    progress(f"Reading {data}")
    table = read_table(data, bundle.spec or "hypotension")
    if manifest.method == "relive":
        from forkpoint.relive.training import evaluate_regime

        return evaluate_regime(bundle.regime, table, manifest.training.config, seed=seed, progress=progress)
    with chosen_mapper(use_ray) as mapper:
        # Importing scikit-learn takes about as long as Ray takes to start.
        from forkpoint.regions.evaluation import evaluate_on

        return evaluate_on(bundle.model, table, manifest.training.config, seed=seed, mapper=mapper, progress=progress)
