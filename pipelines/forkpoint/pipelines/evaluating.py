"""A registered model, tried on new data."""

from pathlib import Path

from forkpoint.alerting.entry_rule import ENTERED, AlertRules
from forkpoint.alerting.replay import Replay
from forkpoint.alerting.served import LocalDecider
from forkpoint.base.errors import ForkpointError
from forkpoint.base.progress import Progress, silent
from forkpoint.cohort.cohort import Cohort
from forkpoint.features.table_files import read_table
from forkpoint.pipelines.ray_cluster import chosen_mapper
from forkpoint.regions.results import Evaluation
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.gates import Trial
from forkpoint.registry.models import Registry
from forkpoint.registry.references import Version
from forkpoint.relive.results import Evaluation as RegimeEvaluation

MOST_REPLAYED = 300


def evaluate_bundle(
    bundle: Bundle,
    data: Path,
    *,
    rival: Bundle | None = None,
    seed: int = 0,
    use_ray: bool | None = False,
    progress: Progress = silent,
) -> Evaluation | RegimeEvaluation:
    manifest = bundle.manifest
    if rival and rival.manifest.method != manifest.method:
        raise ForkpointError("a regime and a model of decision regions cannot be compared")
    progress(f"Reading {data}")
    table = read_table(data, bundle.spec or "hypotension")
    if manifest.method == "relive":
        from forkpoint.relive.training import evaluate_regime

        other = rival.regime if rival else None
        return evaluate_regime(
            bundle.regime, table, manifest.training.config, rival=other, seed=seed, progress=progress
        )
    with chosen_mapper(use_ray, table.frame["subject_id"].nunique()) as mapper:
        # Importing scikit-learn takes about as long as Ray takes to start.
        from forkpoint.regions.evaluation import evaluate_on

        config, model = manifest.training.config, rival.model if rival else None
        return evaluate_on(bundle.model, table, config, rival=model, seed=seed, mapper=mapper, progress=progress)


def trial(registry: Registry, data: Path, progress: Progress, bundle: Bundle, champion: Version | None) -> Trial:
    """For the gates. A champion that gives no advice is the clinicians, with whom the version is compared anyway."""
    rival = registry.load(champion) if champion else None
    if champion and rival and (not rival.advises or registry.standing(champion).silenced):
        champion = rival = None
    found, rate = evaluate_bundle(bundle, data, rival=rival, progress=progress), None
    if data.is_dir() and bundle.can_alert and bundle.manifest.method == "regions":
        progress("Replaying, to count alerts")
        cohort, served = Cohort.load(data), bundle.served()
        rules = registry.settings.site("alerts", AlertRules).model_copy(update={"silent": False})
        log = Replay(cohort.select(cohort.stays[:: len(cohort.stays) // MOST_REPLAYED + 1]), "m/1", "", rules=rules)
        rate = log.rate(sum(notice.kind == ENTERED for notice in log.offline(LocalDecider(lambda _: served))))
    return Trial(found, champion, found.gain_over_rival, rate)
