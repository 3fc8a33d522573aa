"""The metrics of the whole ward. They are read from Redis at each scrape, so every gateway gives the same."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import redis
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from forkpoint.services.gateway.board import Board
from forkpoint.services.gateway.sampling import Sampler
from forkpoint.services.gateway.webhooks import Courier


class WardGauges(Collector):
    def __init__(self, board: Board, sampler: Sampler, couriers: Mapping[str, Courier], sources: Sequence[str]) -> None:
        """`sources` are those that are expected, and so show as never heard from until they are."""
        self._board, self._sampler, self._couriers, self._sources = board, sampler, couriers, sources

    def describe(self) -> list[GaugeMetricFamily]:
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            ward, lags = self._board.ward(), {(name,): it.lag_seconds() for name, it in self._couriers.items()}
        except redis.RedisError:
            yield _gauge("redis_up", "Whether Redis answers", 0)
            return
        health, found, patients = ward.health, self._sampler.findings, ward.patients
        states = Counter((it.state,) for it in patients)
        heard = dict.fromkeys(self._sources, 0.0) | {name: when.timestamp() for name, when in health.sources.items()}
        heard |= {"any": health.last_event.timestamp()} if health.last_event else {}
        counts = {
            "monitored": len(patients),
            "assessable": len(patients) - states["not assessable",],
            "in a region": states["in a region",],
            "not admitted": health.not_admitted,
            "stale": sum(it.why in ("stale MAP", "no MAP yet") for it in patients),
            "unanswered": sum(bool(it.alert and not it.alert.answer) for it in patients),
        }
        yield _gauge("redis_up", "Whether Redis answers", 1)
        yield _gauge("patients", "Patients in the ICU", {(state,): count for state, count in counts.items()}, "state")
        yield _gauge(
            "last_event_timestamp_seconds",
            "When a source was last heard",
            {(k,): v for k, v in heard.items()},
            "source",
        )
        yield _gauge("workers", "Alert workers that take live events", health.workers)
        yield _gauge("backlog_entries", "Entries that are waiting for a worker", health.backlog)
        yield _gauge("backlog_age_seconds", "How long the oldest has waited", health.backlog_seconds)
        yield _gauge("dead_letters", "Entries that had faults", health.dead_letters)
        yield _gauge("serving", "The versions that live patients are under", {(it,): 1 for it in ward.models}, "model")
        yield _gauge("webhook_lag_seconds", "How long a webhook's next alert has waited", lags, "webhook")
        yield _gauge(
            "drift_score",
            "From 1 up, unlike the training data",
            {it[:2]: it.score for it in found.shifts},
            "kind",
            "name",
        )
        yield _gauge("drift_patients", "The patients of the last week that drift is judged by", found.patients)
        yield _gauge("advised_decisions", "Decisions of the last week that had advice", found.advised)
        yield _gauge("followed_decisions", "Those in which it was what was then done", found.followed)


def _gauge(name: str, meaning: str, values: float | Mapping[Any, float], *labels: str) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"forkpoint_{name}", meaning, labels=labels)
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric(key, value)
    return family
