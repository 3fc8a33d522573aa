"""Exact survival on ICU-Sepsis, beside d3rlpy's CQL. FORKPOINT_TEST_DATA must hold `icu-sepsis/dynamics.npz`."""

import os
import time

import numpy as np

from forkpoint.regions import DecisionRegions
from icu_sepsis import PAPER_TRAINING_STAYS, IcuSepsis
from timing import header, row

SEEDS = range(10, 13)
CQL_STEPS = 8000


def measure(scratch):
    if "FORKPOINT_TEST_DATA" not in os.environ:
        print("\nSkipping ICU-Sepsis: FORKPOINT_TEST_DATA is not set")
        return
    mdp = IcuSepsis()
    header("Method", *(f"seed {seed}" for seed in SEEDS), "Training")
    row("Clinicians", *[f"{mdp.survival(np.full(len(mdp.states), np.nan)):.4f}"] * len(SEEDS), "")
    methods = {
        "Default config": regions(),
        '`max_regions = 750`, `evidence = "policy"`': regions(max_regions=750, evidence="policy"),
        f"d3rlpy's CQL, {CQL_STEPS:,} steps": cql,
    }
    tables = [mdp.table(PAPER_TRAINING_STAYS, seed) for seed in SEEDS]
    for name, method in methods.items():
        started = time.perf_counter()
        policies = [method(table, mdp.states, seed) for table, seed in zip(tables, SEEDS, strict=True)]
        each = (time.perf_counter() - started) / len(SEEDS)
        row(name, *(f"{mdp.survival(policy):.4f}" for policy in policies), f"{each:.0f} s")


def regions(**settings):
    def method(table, states, seed):
        return DecisionRegions(**settings, random_state=seed).fit(table).predict(states).astype(float).to_numpy()

    return method


def cql(table, states, seed):
    last = (table["time"] == table["followup"] - 1).to_numpy()
    learner = fit_cql(
        table.filter(like="x"), table["action"].to_numpy(), last * (1.0 - table["died"].to_numpy()), last, seed
    )
    return learner.predict(states.filter(like="x").to_numpy(np.float32)).astype(float)


def fit_cql(features, actions, rewards, last, seed):
    import d3rlpy
    import structlog

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    d3rlpy.seed(seed)
    learner = d3rlpy.algos.DiscreteCQLConfig(batch_size=256, learning_rate=3e-4, target_update_interval=500).create()
    learner.fit(
        d3rlpy.dataset.MDPDataset(features.to_numpy(np.float32), actions, rewards, last),
        n_steps=CQL_STEPS,
        n_steps_per_epoch=CQL_STEPS,
        show_progress=False,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
    )
    return learner
