"""Decision regions against a known truth: their true gain, their estimated gain, and its coverage."""

from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from forkpoint.base.bootstrap import Mapper
from forkpoint.base.progress import Progress, silent
from forkpoint.base.records import Record
from forkpoint.pipelines.replicates import Result, run_replicates
from forkpoint.regions.config import RegionsConfig
from forkpoint.truth.problems import Problem, best_value, sample, value_of

HARM = 0.002
"""A loss of true survival beyond which a replicate counts as harmful."""


class Design(Record):
    problem: Problem = "icu"
    patients: int = Field(default=4000, ge=100, le=200_000)
    effects: bool = True
    seed: int = Field(default=0, ge=0)
    methods: tuple[Literal["default", "paper"], ...] = Field(default=("default", "paper"), min_length=1)
    config: RegionsConfig = RegionsConfig()


def simulate_regions(
    design: Design, replicates: int, folder: Path, mapper: Mapper = map, progress: Progress = silent
) -> Result:
    """Each replicate draws its own patients from a seed made of the design's and its number."""
    stamped = design.model_dump(mode="json") | {"version": version("forkpoint")}
    results = run_replicates(folder, stamped, partial(_replicate, design), replicates, mapper, progress)
    progress("Valuing the best policy")
    best = best_value(design.problem, effects=design.effects)
    methods = {
        method: _summary([result[method] for result in results], best.gain * design.effects)
        for method in design.methods
    }
    about = {"replicates": replicates, "clinicians": best.clinicians, "best_gain": best.gain}
    return {"design": stamped, **about, "methods": methods}


def _replicate(design: Design, number: int) -> Result:
    from forkpoint.regions.learning import learn_regions  # The process that hands out the work needs no torch.
    from forkpoint.regions.prediction import predict

    seed = int(np.random.SeedSequence([design.seed, number]).generate_state(1)[0])
    table = sample(design.problem, design.patients, seed, effects=design.effects)
    result: Result = {}
    for method in design.methods:
        config = design.config.model_copy(update={"preset": "paper" if method == "paper" else None})
        model = learn_regions(table, config, seed=seed).model
        advised, gain = predict(model, table)["recommendation"][table.decided].notna().mean(), 0.0
        if advised:
            policy = lambda rows, model=model: predict(model, rows)["recommendation"]  # noqa: E731
            gain = value_of(design.problem, policy, model.inputs, seed, effects=design.effects).gain
        assert model.evaluation
        assert model.evaluation.gain
        estimated = model.evaluation.gain.model_dump()
        result[method] = {
            "true_gain": gain,
            "estimated_gain": estimated,
            "advised": advised,
            "regions": len(model.regions),
        }
    return result


def _summary(results: list[Result], best_gain: float) -> Result:
    truth, advised, regions = (np.array([it[key] for it in results]) for key in ("true_gain", "advised", "regions"))
    value, low, high = (np.array([it["estimated_gain"][key] for it in results]) for key in ("value", "low", "high"))
    covered = (low <= truth) & (truth <= high)
    return {
        "true_gain": float(truth.mean()),
        "true_gain_error": float(truth.std() / np.sqrt(max(len(truth) - 1, 1))),
        "share_of_best": float(truth.mean() / best_gain) if best_gain else None,
        "estimated_gain": float(value.mean()),
        "advised_share": float(advised.mean()),
        "most_regions": int(regions.max()),
        "with_advice": int((advised > 0).sum()),
        "harmful": int((truth < -HARM).sum()),
        "covered": int(covered.sum()),
        "covered_with_advice": int(covered[advised > 0].sum()),
        "claimed_a_gain": int((low > 0).sum()),
    }
