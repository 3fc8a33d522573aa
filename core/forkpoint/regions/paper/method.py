"""The paper's pipeline, a step a line."""

from dataclasses import replace

import numpy as np

from forkpoint.base.bootstrap import Mapper
from forkpoint.base.errors import ForkpointError
from forkpoint.base.progress import Progress
from forkpoint.base.records import Floats, Ints
from forkpoint.features.decisions import Decisions
from forkpoint.regions.advice import Advice, Findings
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.description import describe_region, mdp_arrays, model_inputs, reference_arrays
from forkpoint.regions.kernel import AS_PUBLISHED, learn_kernel
from forkpoint.regions.learned import Learned
from forkpoint.regions.mdp import estimate_mdp, plan
from forkpoint.regions.model import Region, RegionModel, naming
from forkpoint.regions.paper.atlas import Atlas, Scale, scaled
from forkpoint.regions.paper.choices import Choices
from forkpoint.regions.paper.clusters import cluster_points
from forkpoint.regions.paper.sampling import published_values
from forkpoint.regions.paper.search import search_thresholds
from forkpoint.regions.paper.visits import compress
from forkpoint.regions.partition import by_falling_map, opening_conditions
from forkpoint.regions.ranking import can_be_compared, named_features, rank_features, select_features
from forkpoint.regions.results import Published

TREES = 500
FEATURES_NAMED = 3


def learn_as_published(
    training: Decisions,
    held_out: Decisions,
    config: RegionsConfig,
    random: np.random.Generator,
    mapper: Mapper,
    progress: Progress,
) -> Learned:
    seed, clinical = int(random.integers(2**31)), training.table.spec is not None
    scales = {name: Scale.fit(name, training.column(name), clinical=clinical) for name in training.names}
    standard = replace(training, features=scaled(tuple(scales.values()), training.features))

    progress(f"Ranking {len(training.names)} features")
    importance = rank_features(standard, seed, TREES)
    names = select_features(standard, importance, config.top_features, named_features(training, config))
    points = standard.columns(names := names or list(training.names[:1]))

    progress(f"Learning the kernel on {len(names)} features")
    weights = learn_kernel(points, training.action, seed, AS_PUBLISHED)
    weighted = np.ascontiguousarray(points * weights)

    progress("Searching for the thresholds, and counting neighbours")
    thresholds = search_thresholds(weighted, training, config, random)
    choices = Choices(weighted, training.action, training.stay)
    decision_points = np.flatnonzero(choices.faced(weighted, thresholds.radius, thresholds.least_patients))

    progress(f"Clustering {len(decision_points):,} decision points")
    clusters = cluster_points(points, training, decision_points, config.max_regions, seed)
    region = np.full(len(training), -1)
    for number, rows in enumerate(sorted(clusters, key=by_falling_map(training))):
        region[rows] = number
    atlas = Atlas(
        names=tuple(names),
        scales=tuple(scales[name] for name in names),
        weights=tuple(weights.tolist()),
        radius=thresholds.radius,
        least_patients=thresholds.least_patients,
        rows=Atlas.pack(points, training.action, training.stay, region + 1),
    )

    progress("Planning in the MDP of visits")
    mdp = estimate_mdp(*compress(training, region), len(clusters))
    if clusters and config.reward not in mdp.rewards:
        raise ForkpointError(f"the reward {config.reward} needs a map column that is measured in every region")
    plans = plan(mdp, config.discount)
    regions = tuple(
        _described(number, training, region, points, names, plans, config) for number in range(len(clusters))
    )

    values = {}
    if len(held_out) and clusters:
        chosen = {name: plans[name].argmax(axis=1) for name in mdp.rewards}
        assigned = atlas.regions_of(held_out.columns(names)) - 1
        values = published_values(
            held_out, assigned, mdp.behaviour, chosen, config.discount, config.bootstrap_draws, seed, mapper
        )
    model = RegionModel(
        actions=training.labels,
        inputs=model_inputs(training, names),
        spec=training.table.spec,
        regions=regions,
        familiar=(),
        evaluation=None,
        atlas=atlas,
        published=Published(**thresholds._asdict(), policies=values),
    )
    arrays = {"importance": importance, "kernel_weights": weights, "similarity": np.array([thresholds.similarity])}
    arrays |= mdp_arrays(mdp, plans) | reference_arrays(training, region, len(regions))
    return Learned.of(model, training, names, {"decision_points": len(decision_points)}, arrays)


def _described(
    number: int,
    training: Decisions,
    region: Ints,
    points: Floats,
    names: list[str],
    plans: dict[str, Floats],
    config: RegionsConfig,
) -> Region:
    """A cluster has no rule, so its words are the features in which it stands out most."""
    rows, best = training.take(region == number), int(plans[config.reward][number].argmax())
    advice = Advice(best, "value iteration") if can_be_compared(training) else None
    described = describe_region(number + 1, opening_conditions(training), rows, Findings({}, {}, {}), advice, plans)
    centre = points[region == number].mean(axis=0)
    traits = [
        f"{'high' if centre[n] > 0 else 'low'} {naming(training.table.spec, names[n])[0]}"
        for n in np.argsort(-np.abs(centre), kind="stable")[:FEATURES_NAMED]
    ]
    return described.model_copy(update={"words": f"a cluster with {', '.join(traits)}"})
