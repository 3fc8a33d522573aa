"""The paper's testing and validation procedures, as resumable studies."""

import time
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from forkpoint.base.bootstrap import Mapper
from forkpoint.base.progress import Progress, silent
from forkpoint.cohort.cohort import digest
from forkpoint.features.table import DecisionTable
from forkpoint.pipelines.replicates import Result, claim, run_replicates
from forkpoint.relive.config import ReliveConfig, Summary
from forkpoint.relive.half_splits import half_split
from forkpoint.relive.simulation import Model, simulate
from forkpoint.relive.training import Problem

PAPERS_SUMMARIES: tuple[Summary, ...] = ("baseline", "average", "last", "context")
LEAST_AT_HORIZON = 20
"""So that every half has some."""
QUARTILES = {"low_quartile": 0.25, "median": 0.5, "high_quartile": 0.75}


class Study:
    """Any autoencoders are trained once, on all the patients and without their outcomes."""

    def __init__(self, config: ReliveConfig, summaries: Sequence[Summary], replicates: int, seed: int) -> None:
        usual: Sequence[Summary] = (
            [config.summary] if config.summary else PAPERS_SUMMARIES if config.preset else ["history"]
        )
        self._config, self._summaries = config, list(dict.fromkeys(summaries or usual))
        self._replicates, self._seed = replicates, seed
        self.design = {"config": config.model_dump(mode="json"), "summaries": self._summaries, "seed": seed}

    def on_simulation(
        self, model: Model, patients: int, folder: Path, mapper: Mapper = map, progress: Progress = silent
    ) -> Result:
        """One simulated data set is split again and again, and each split's regimes also treat fresh patients."""
        table = DecisionTable.of(simulate(model, patients, self._seed))
        return self.on_table(table, folder, mapper, lambda step: progress(f"{model}: {step}"), model)

    def on_table(
        self,
        table: DecisionTable,
        folder: Path,
        mapper: Mapper = map,
        progress: Progress = silent,
        model: Model | None = None,
    ) -> Result:
        started, problem = time.monotonic(), Problem.of(table, self._config)
        followup = np.sort(problem.outcomes.followup)
        if self._config.horizon is None and (last := followup[-LEAST_AT_HORIZON:][0]) < problem.setting.horizon:
            problem = Problem.of(table, self._config.model_copy(update={"horizon": float(last)}))
        design = self.design | {"data set": digest(table.frame), "simulation": model, "version": version("forkpoint")}
        claim(folder, design)
        samples = {}
        for summary in self._summaries:
            setting = problem.setting.model_copy(update={"summary": summary})
            samples[summary] = problem._replace(setting=setting).sample(self._seed, None, progress)
        work = partial(half_split, samples, self._config, model, self._seed)
        results = run_replicates(folder, design, work, self._replicates, mapper, progress)
        about = problem.setting.model_dump(include={"actions", "decision_times", "horizon", "goal"})
        about |= {"patients": len(problem.histories), "replicates": len(results), "seconds": time.monotonic() - started}
        return about | {"summaries": {name: _gathered([it[name] for it in results]) for name in self._summaries}}


def _gathered(results: list[Result]) -> Result:
    gathered: Result = {
        procedure: {regime: _spread([it[procedure][regime] for it in results]) for regime in results[0][procedure]}
        for procedure in ("testing", "validation")
        if procedure in results[0]
    }
    covariates = dict.fromkeys(name for it in results for name in it["importance"])
    shares = {name: float(np.mean([it["importance"].get(name, 0) for it in results])) for name in covariates}
    return gathered | {"importance": dict(sorted(shares.items(), key=lambda pair: -pair[1]))}


def _spread(values: list[float | None]) -> Result:
    """Of the splits in which the regime could be valued. It is no confidence interval: the splits share patients."""
    found = [value for value in values if value is not None]
    quartiles = {name: float(np.quantile(found, share)) if found else None for name, share in QUARTILES.items()}
    return {"mean": float(np.mean(found)) if found else None, **quartiles, "values": found}
