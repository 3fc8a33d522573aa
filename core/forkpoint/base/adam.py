"""The optimiser for everything that is fitted in torch."""

import torch


class Adam:
    """Adam (Kingma and Ba, 2015). `torch.optim` imports the compiler stack, which takes longer than a whole fit."""

    def __init__(self, parameters: list[torch.Tensor], learning_rate: float) -> None:
        self._parameters, self.learning_rate = parameters, learning_rate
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
                parameter -= self.learning_rate * mean / (1 - 0.9**self._steps) / spread
