"""Trains an LSTM autoencoder for each covariate and decision. A decision's are stacked, and trained as one."""

import math

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from forkpoint.base.adam import Adam
from forkpoint.base.progress import Progress, silent
from forkpoint.base.records import Floats, Ints
from forkpoint.relive.context import UNITS, Encoders, Library, encode, sequences, step
from forkpoint.relive.histories import Histories
from forkpoint.relive.setting import Setting

BATCH = 32
LEARNING_RATE = 0.02
MOST_STEPS, STEPS_PER_CHECK = 1500, 150
LEAST_PROGRESS = 0.05
MOST_STAYS = 20_000
TORCH = Library(torch.sigmoid, torch.tanh, torch.baddbmm, lambda gates: gates.chunk(4, 1))


def fit_encoders(
    histories: Histories, setting: Setting, at_risk: list[Ints], seed: int, progress: Progress = silent
) -> Encoders:
    """On the stays that are at risk at each decision. Outcomes play no other part."""
    values = histories.values[:, setting.longitudinal]
    seen = values[np.isin(histories.stay, at_risk[0]) & (histories.time <= setting.decision_times[-1])]
    low, high = (np.nan_to_num(extreme.reduce(seen, initial=np.nan)) for extreme in (np.fmin, np.fmax))
    ranges = np.array([low, np.where(high > low, high - low, 1)])
    weights, scaled = np.empty((len(at_risk) - 1, len(low), 4 * UNITS, UNITS + 2)), (values - low) / ranges[1]
    for stage, time in list(enumerate(setting.decision_times))[1:] if len(low) else ():
        progress(f"Training {len(low)} autoencoders for the decision at {time:g}")
        stays = at_risk[stage][:: len(at_risk[stage]) // MOST_STAYS + 1]
        autoencoders = Autoencoders(len(low), seed + stage)
        autoencoders.fit(sequences(scaled, histories.offsets[stays], histories.ends(stays, time)))
        weights[stage - 1] = autoencoders.encoder.detach().cpu().numpy()
    return Encoders(weights, ranges)


class Autoencoders:
    """The decoder is given the vector at every step, and a line through its state is the value."""

    def __init__(self, count: int, seed: int) -> None:
        self._random = torch.Generator().manual_seed(seed)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.encoder, self.decoder, self.output = (
            ((2 * torch.rand(count, *shape, generator=self._random) - 1) / math.sqrt(UNITS))
            .to(self._device)
            .requires_grad_()
            for shape in ((4 * UNITS, UNITS + 2), (4 * UNITS, 2 * UNITS + 1), (1, UNITS + 1))
        )

    def fit(self, series: Floats, most_steps: int = MOST_STEPS, least_progress: float = LEAST_PROGRESS) -> None:
        """`series` is from `sequences`. It stops once the losses have all but ceased to fall."""
        by_stay = torch.stack(self._tensors(series)).movedim(-1, 0).contiguous()
        optimiser, best, recent = Adam([self.encoder, self.decoder, self.output], LEARNING_RATE), math.inf, []
        # One thread makes the result the same on any number of cores.
        with threadpool_limits(1):
            for _ in range(most_steps):
                batch = torch.randint(len(by_stay), (BATCH,), generator=self._random).to(self._device)
                losses = self._losses(*by_stay.index_select(0, batch).movedim(0, -1).contiguous())
                optimiser.step(losses.sum())
                recent.append(losses.detach())
                if len(recent) == STEPS_PER_CHECK:
                    level = float((torch.stack(recent).mean(dim=0) + 1e-6).log().mean())
                    if level > best - least_progress:
                        break
                    best, recent = level, []

    def losses(self, series: Floats) -> Floats:
        """Each one's mean squared error."""
        with torch.no_grad():
            return np.asarray(self._losses(*self._tensors(series)).cpu().numpy(), np.float64)

    def _tensors(self, series: Floats) -> tuple[torch.Tensor, torch.Tensor]:
        values = torch.tensor(series, dtype=torch.float32, device=self._device)
        return values.nan_to_num(), (~values.isnan()).float()

    def _losses(self, values: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        vectors = encode(self.encoder, values, present, TORCH)
        recurrent, slopes, offsets = torch.split(self.decoder, [UNITS, UNITS, 1], dim=-1)
        drive, state, cell, states = torch.baddbmm(offsets, slopes, vectors), None, None, []
        for _ in range(len(values)):
            state, cell = step(drive, recurrent, state, cell, TORCH)
            states.append(state)
        decoded = self.output[..., :UNITS] @ torch.stack(states) + self.output[..., UNITS:]
        return ((decoded - values).square() * present).sum(dim=(0, 2, 3)) / present.sum(dim=(0, 2, 3)).clamp(min=1)
