"""The learned similarity k(x, x') = exp(-|w(x - x')|^2), equation 1 of the paper.

A linear classifier of the clinician's action is trained on random Fourier features of that kernel, and the gradient of
its cross-entropy reaches w. Features that do not bear on the choice end up with small weights.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from forkpoint.base.adam import Adam
from forkpoint.base.records import Floats, Ints

FOURIER_FEATURES = 500
BATCH = 256
MOST_EPOCHS = 150
STEPS_PER_CHECK = 200
LEAST_PROGRESS = 0.002


class Schedule(NamedTuple):
    steps: int
    learning_rate: float
    balance: float
    """The power of its count by which a class's weight is divided."""
    sparsity: float
    """A price on each weight, without which a feature that does no harm would keep its starting weight."""


# Full balancing would let a handful of rare actions steer the whole kernel.
DEFAULT = Schedule(steps=600, learning_rate=0.02, balance=0.5, sparsity=0.01)
AS_PUBLISHED = Schedule(steps=20_000, learning_rate=0.01, balance=1, sparsity=0)


def learn_kernel(points: Floats, actions: Ints, seed: int, schedule: Schedule = DEFAULT) -> Floats:
    """The weights w for standardised `points` (rows, features). It stops early once the loss no longer falls."""
    generator = torch.Generator().manual_seed(seed)
    x, y = torch.tensor(points, dtype=torch.float32), torch.tensor(actions)
    rows, width = x.shape
    counts = torch.bincount(y).float()
    class_weights = counts.clamp(min=1) ** -schedule.balance
    # The Fourier transform of exp(-d^2) is a normal distribution with variance 2.
    frequencies = math.sqrt(2) * torch.randn(width, FOURIER_FEATURES, generator=generator)
    phases = 2 * math.pi * torch.rand(FOURIER_FEATURES, generator=generator)
    # At the start, a typical pair of rows has similarity 1/e.
    log_weights = torch.full((width,), -0.5 * math.log(2 * width), requires_grad=True)
    slopes = torch.zeros(FOURIER_FEATURES, len(counts), requires_grad=True)
    intercepts = (counts.clamp(min=0.5) * class_weights).log().requires_grad_()
    optimiser = Adam([log_weights, slopes, intercepts], schedule.learning_rate)
    best, recent = math.inf, 0.0
    # One thread makes the result the same on any number of cores.
    with threadpool_limits(1):
        for step in range(1, min(schedule.steps, MOST_EPOCHS * math.ceil(rows / BATCH)) + 1):
            batch = torch.randint(rows, (BATCH,), generator=generator)
            fourier = math.sqrt(2 / FOURIER_FEATURES) * torch.cos((x[batch] * log_weights.exp()) @ frequencies + phases)
            loss = torch.nn.functional.cross_entropy(fourier @ slopes + intercepts, y[batch], class_weights)
            optimiser.step(loss + schedule.sparsity * log_weights.exp().sum())
            recent += loss.item() / STEPS_PER_CHECK
            if step % STEPS_PER_CHECK == 0:
                if recent > best - LEAST_PROGRESS:
                    break
                best, recent = recent, 0.0
    return np.asarray(log_weights.detach().exp().numpy(), np.float64)
