"""The whole method, from a decision table to an evaluated model."""

from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from forkpoint.base.bootstrap import Mapper
from forkpoint.base.errors import ForkpointError
from forkpoint.base.progress import Progress, silent
from forkpoint.features.decisions import Decisions
from forkpoint.features.screening import screened_decisions
from forkpoint.features.table import DecisionTable
from forkpoint.regions.config import RegionsConfig
from forkpoint.regions.evaluation import evaluate_model
from forkpoint.regions.improvement import learn_default
from forkpoint.regions.learned import Learned
from forkpoint.regions.nuisance import cross_fit
from forkpoint.regions.paper.method import learn_as_published

LEAST_PATIENTS_TO_HOLD_OUT = 20


def learn_regions(
    table: DecisionTable | pd.DataFrame,
    config: RegionsConfig | None = None,
    *,
    seed: int = 0,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> Learned:
    """Learn regions and advice. `mapper` runs the bootstrap's tasks, and changes no number."""
    table = DecisionTable.of(table) if isinstance(table, pd.DataFrame) else table
    config = config or RegionsConfig()
    return learn_from(screened_decisions(table, config.features), config, seed, mapper, progress)


def learn_from(decisions: Decisions, config: RegionsConfig, seed: int, mapper: Mapper, progress: Progress) -> Learned:
    if not decisions.names:
        raise ForkpointError("the table has no numeric feature with a value in any decision")
    random = np.random.default_rng(seed)
    share = config.held_out_share if decisions.patients >= LEAST_PATIENTS_TO_HOLD_OUT else 0
    held = decisions.patient_ranks(random) < share
    training, held_out = decisions.take(~held), decisions.take(held)

    progress(f"Modelling choices and outcomes in {len(training):,} decisions")
    nuisance, held_out_nuisance = cross_fit(training, held_out, random)
    # With one thread, sums are added in the same order on any machine.
    with threadpool_limits(1):
        if config.preset:
            learned = learn_as_published(training, held_out, config, random, mapper, progress)
        else:
            learned = learn_default(training, nuisance, config, random, progress)
    learned = replace(learned, model=learned.model.model_copy(update={"source": decisions.source}))
    if not len(held_out):
        return learned
    progress(f"Evaluating on {held_out.patients:,} held-out patients")
    evaluation = evaluate_model(learned.model, held_out, held_out_nuisance, config, seed, mapper)
    return replace(learned, model=learned.model.model_copy(update={"evaluation": evaluation}))
