"""The learned similarity k(x, x') = exp(-|w(x - x')|^2), equation 1 of the paper.

A linear classifier of the clinician's action is trained on random Fourier features of that kernel, and the gradient of
its cross-entropy reaches w. Features that do not bear on the choice end up with small weights.
"""

import math

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from forkpoint.base.records import Floats, Ints

FOURIER_FEATURES = 500
BATCH = 256
STEPS = 600
MOST_EPOCHS = 150
LEARNING_RATE = 0.02
SPARSITY = 0.01
"""A price on each weight, without which a feature that does no harm would keep its starting weight."""


def learn_kernel(points: Floats, actions: Ints, seed: int) -> Floats:
    """The weights w for standardised `points` (rows, features)."""
    generator = torch.Generator().manual_seed(seed)
    x, y = torch.tensor(points, dtype=torch.float32), torch.tensor(actions)
    rows, width = x.shape
    counts = torch.bincount(y).float()
    # Full balancing would let a handful of rare actions steer the whole kernel.
    class_weights = counts.clamp(min=1).rsqrt()
    # The Fourier transform of exp(-d^2) is a normal distribution with variance 2.
    frequencies = math.sqrt(2) * torch.randn(width, FOURIER_FEATURES, generator=generator)
    phases = 2 * math.pi * torch.rand(FOURIER_FEATURES, generator=generator)
    # At the start, a typical pair of rows has similarity 1/e.
    log_weights = torch.full((width,), -0.5 * math.log(2 * width), requires_grad=True)
    slopes = torch.zeros(FOURIER_FEATURES, len(counts), requires_grad=True)
    intercepts = (counts.clamp(min=0.5) * class_weights).log().requires_grad_()
    optimiser = _Adam([log_weights, slopes, intercepts])
    # One thread makes the result the same on any number of cores.
    with threadpool_limits(1):
        for _ in range(min(STEPS, MOST_EPOCHS * math.ceil(rows / BATCH))):
            batch = torch.randint(rows, (BATCH,), generator=generator)
            fourier = math.sqrt(2 / FOURIER_FEATURES) * torch.cos((x[batch] * log_weights.exp()) @ frequencies + phases)
            loss = torch.nn.functional.cross_entropy(fourier @ slopes + intercepts, y[batch], class_weights)
            optimiser.step(loss + SPARSITY * log_weights.exp().sum())
    return np.asarray(log_weights.detach().exp().numpy(), np.float64)


class _Adam:
    """Adam (Kingma and Ba, 2015). `torch.optim` imports the compiler stack, which takes longer than this whole fit."""

    def __init__(self, parameters: list[torch.Tensor]) -> None:
        self._parameters = parameters
        self._moments = [(torch.zeros_like(parameter), torch.zeros_like(parameter)) for parameter in parameters]
        self._steps = 0

    def step(self, loss: torch.Tensor) -> None:
        self._steps += 1
        gradients = torch.autograd.grad(loss, self._parameters)
        with torch.no_grad():
            for parameter, gradient, (mean, square) in zip(self._parameters, gradients, self._moments, strict=True):
                mean.lerp_(gradient, 0.1)
                square.lerp_(gradient.square(), 0.001)
                spread = (square / (1 - 0.999**self._steps)).sqrt() + 1e-8
                parameter -= LEARNING_RATE * mean / (1 - 0.9**self._steps) / spread
