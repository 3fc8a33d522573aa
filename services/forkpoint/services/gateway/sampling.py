"""Once an hour, a row for each patient who faced a decision, from which drift and agreement are judged."""

import time
import zlib
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import redis

from forkpoint.base.records import HOUR, NO_TIME, Floats
from forkpoint.registry.models import Registry
from forkpoint.registry.references import parse_version
from forkpoint.services.gateway.board import Board

if TYPE_CHECKING:
    from forkpoint.alerting.drift import Drift, Shift

WINDOWS = (24, 7 * 24)
"""In hours. The short one sees a sudden change sooner, and the long one a small change."""
CHARTING = HOUR // 2
STAYS_AT_ONCE = 100


class Findings(NamedTuple):
    shifts: list["Shift"]
    patients: int
    advised: int
    followed: int


class Sampler:
    def __init__(self, client: redis.Redis, registry: Registry, board: Board) -> None:
        self._client, self._registry, self._board = client, registry, board
        self._done: tuple[str, int] = ("", 0)
        self.findings = Findings([], 0, 0, 0)

    def update(self, now: float | None = None) -> None:
        hour, models = int(now or time.time()) // 3600, {it.model for it in self._board.serving()}
        if len(models) != 1 or self._done == (*models, hour):
            return
        bundle = self._registry.load(parse_version(model := models.pop()))
        stays = {stay_id: stay.admitted for stay_id, stay in self._board.stays() if stay.admitted != NO_TIME}
        key = f"forkpoint:samples:{self._board.feed.name}:{bundle.hash}"
        if (
            "reference_deciles" not in bundle.manifest.arrays
            or not bundle.spec
            or not (stays or self._client.exists(key))
        ):
            return
        from forkpoint.alerting.drift import PATIENT, Drift, agreement  # Only this needs Numba.

        drift = Drift(bundle.model, bundle.spec, bundle.manifest.training.candidates, bundle.array)
        if stays and not self._client.hexists(key, str(hour)):
            rows = self._rows(drift, stays, hour * HOUR - CHARTING, round(bundle.spec.study.step_hours * HOUR))
            self._client.hsetnx(key, str(hour), np.append(rows.shape[1], rows).tobytes())
            self._client.expire(key, 3600 * WINDOWS[-1])
        stored = {
            int(when): np.frombuffer(data) for when, data in cast(dict[bytes, bytes], self._client.hgetall(key)).items()
        }
        if old := [str(when) for when in stored if when <= hour - WINDOWS[-1]]:
            self._client.hdel(key, *old)
        worst: dict[tuple[str, str], Shift] = {}
        for hours in WINDOWS:
            rows = np.vstack(
                [it[1:].reshape(-1, int(it[0]))[: len(it) * (when > hour - hours)] for when, it in stored.items()]
            )
            for shift in drift.shifts(rows):
                worst[shift[:2]] = max(shift, worst.get(shift[:2], shift), key=lambda it: it.score)
        self.findings, self._done = (
            Findings(list(worst.values()), len(set(rows[:, PATIENT])), *agreement(rows)),
            (model, hour),
        )

    def _rows(self, drift: "Drift", admitted: dict[str, int], charted: int, step: int) -> Floats:
        """At each stay's last time of the training grid whose step has been charted."""
        stay_ids, parts = list(admitted), []
        for first in range(0, len(stay_ids), STAYS_AT_ONCE):
            part = stay_ids[first : first + STAYS_AT_ONCE]
            times = np.array([charted - step - (charted - admitted[it]) % step for it in part])
            patients = np.array([zlib.crc32(it.encode()) for it in part])
            parts.append(drift.sample(list(map(self._board.history, part)), patients, times))
        return np.vstack(parts)
