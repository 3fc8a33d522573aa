"""The ICU-Sepsis MDP (Choudhary, Gupta and Thomas, 2024): logged stays, and any policy's exact survival."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

DEATH, SURVIVAL, STATES = 713, 714, 713
PAPER_TRAINING_STAYS = 11_739


class IcuSepsis:
    def __init__(self):
        with np.load(Path(os.environ["FORKPOINT_TEST_DATA"]) / "icu-sepsis/dynamics.npz") as stored:
            self.moves, self.start = stored["tx_mat"], stored["d_0"]
            self.clinicians, centres = stored["expert_policy"][:STATES], stored["state_cluster_centers"][:STATES]
        self.states = pd.DataFrame(centres).add_prefix("x").assign(subject_id=range(STATES), time=0)

    def table(self, stays, seed):
        """A decision table whose index is the state."""
        random, steps, died = np.random.default_rng(seed), [], np.zeros(stays, int)

        def draw(chances):
            sums = chances.cumsum(axis=1)
            return (random.random((len(chances), 1)) * sums[:, -1:] > sums).sum(axis=1)

        stay, state = np.arange(stays), draw(np.tile(self.start, (stays, 1)))
        while len(stay):
            action = draw(self.clinicians[state])
            steps.append(self.states.iloc[state].assign(subject_id=stay, time=len(steps), action=action))
            state = draw(self.moves[state, action])
            died[stay[state == DEATH]] = 1
            stay, state = stay[state < STATES], state[state < STATES]
        table = pd.concat(steps).sort_values(["subject_id", "time"])
        return table.assign(
            died=died[table["subject_id"]], followup=table.groupby("subject_id")["time"].transform("size")
        )

    def survival(self, actions):
        """`actions` has one for each state, or NaN to leave it to the clinicians."""
        policy, advised = self.clinicians.copy(), np.flatnonzero(~np.isnan(actions))
        policy[advised] = np.eye(policy.shape[1])[actions[advised].astype(int)]
        moves = np.einsum("sa,sat->st", policy, self.moves[:STATES])
        return self.start[:STATES] @ np.linalg.solve(np.eye(STATES) - moves[:, :STATES], moves[:, SURVIVAL])
