"""The forest and the autoencoders, beside the libraries that do the same job."""

import time

import numpy as np
import torch
from sklearn.ensemble import RandomForestRegressor

from forkpoint.relive import Forest
from forkpoint.relive.autoencoders import BATCH, LEARNING_RATE, Autoencoders
from forkpoint.relive.context import UNITS
from timing import result

FORESTS = (
    (500, 6, {"n_estimators": 250, "max_features": 2, "min_samples_split": 33}),
    (2500, 4, {"n_estimators": 250, "max_features": 2, "min_samples_split": 33}),
    (8000, 66, {"n_estimators": 100, "max_features": 22, "min_samples_split": 33}),
    (5000, 10, {"n_estimators": 100}),
    (80_000, 12, {"n_estimators": 50, "max_features": 4, "min_samples_leaf": 5}),
)
COVARIATES, STEPS, LENGTH = 13, 600, 10


def measure(scratch):
    Forest(2).fit(np.eye(9), np.arange(9)).predict(np.eye(9))
    for rows, width, settings in FORESTS:
        for threads in (1, 2)[: 1 + (rows == 8000)]:
            compare_forests(rows, width, settings, threads)
    compare_autoencoders()


def compare_forests(rows, width, settings, threads):
    random = np.random.default_rng(rows + 1)
    features = random.lognormal(0, 0.5, (rows + max(rows, 2000), width))
    outcome = 4 * np.minimum(features[:, 0], features[:, 1]) + np.cos(3 * features[:, 2]) + (features[:, 3] > 1)
    outcome += random.normal(size=len(outcome))

    def run(kind):
        started = time.perf_counter()
        forest = kind(**settings, random_state=0, n_jobs=threads).fit(features[:rows], outcome[:rows])
        error = np.mean((forest.predict(features[rows:]) - outcome[rows:]) ** 2)
        return time.perf_counter() - started, error

    (ours, error), (theirs, their_error) = sorted(run(Forest) for _ in range(3))[1], run(RandomForestRegressor)
    size = f"{rows:,} by {width}, {settings['n_estimators']} trees" + ", 2 threads" * (threads > 1)
    result(
        "`Forest`, fit and predict",
        size,
        ours,
        "scikit-learn",
        theirs,
        more=f", {error / their_error:.2f} of its error",
    )


def compare_autoencoders():
    """The same architecture, batches, optimiser settings and number of steps, on one thread."""
    random = np.random.default_rng(0)
    series = random.normal(size=(LENGTH, COVARIATES, 1, 5000)).cumsum(axis=0) + 3 * random.normal(size=5000)
    series = (series - series.min()) / np.ptp(series)
    torch.set_num_threads(1)
    one_pair(series[:, 0], 2)

    started = time.perf_counter()
    (stack := Autoencoders(COVARIATES, 0)).fit(series, STEPS, -np.inf)
    ours, loss, started = time.perf_counter() - started, stack.losses(series).mean(), time.perf_counter()
    their_loss = np.mean([one_pair(series[:, covariate], STEPS) for covariate in range(COVARIATES)])
    theirs = time.perf_counter() - started
    size = f"{COVARIATES} covariates, {STEPS} steps"
    result(
        "Autoencoders",
        size,
        ours,
        "one `nn.LSTM` pair at a time",
        theirs,
        more=f", {loss / their_loss:.2f} of its loss",
    )


def one_pair(series, steps):
    values = torch.tensor(series, dtype=torch.float32).transpose(1, 2).contiguous()
    encoder, decoder, output = torch.nn.LSTM(1, UNITS), torch.nn.LSTM(UNITS, UNITS), torch.nn.Linear(UNITS, 1)
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters(), *output.parameters()], LEARNING_RATE)

    def loss(batch):
        vector = encoder(batch)[1][0]
        return (output(decoder(vector.expand(len(batch), -1, -1))[0]) - batch).square().mean()

    for _ in range(steps):
        optimiser.zero_grad()
        loss(values[:, torch.randint(values.shape[1], (BATCH,))]).backward()
        optimiser.step()
    return loss(values).item()
