"""forkpoint.v1.FeatureService."""

import math
import threading
from collections.abc import Iterator
from functools import partial

import grpc
import numpy as np

from forkpoint.alerting.served import Served, ServedModel, as_regime, as_regions
from forkpoint.alerting.served_regime import ServedRegime
from forkpoint.base.errors import ForkpointError, LimitError
from forkpoint.base.records import offsets_of
from forkpoint.features.events import Arrivals, concept_id, make_events
from forkpoint.registry.models import Registry
from forkpoint.services.rpc import wire
from forkpoint.services.rpc.catalog import Catalog
from forkpoint.services.rpc.channels import LARGEST_MESSAGE
from forkpoint.v1.features_pb2 import (
    ExtractRequest,
    ExtractResponse,
    ExtractStreamRequest,
    ExtractStreamResponse,
    NamedFeatures,
    OneStay,
    SummariseRequest,
    SummariseResponse,
    SummariseStreamRequest,
    SummariseStreamResponse,
    Summary,
)
from forkpoint.v1.features_pb2_grpc import FeatureServiceServicer, add_FeatureServiceServicer_to_server


class FeatureService(FeatureServiceServicer):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def Extract(self, request: ExtractRequest, context: grpc.ServicerContext) -> ExtractResponse:
        served = as_regions(self._catalog.find(request.model))
        engine = served.engine
        if request.HasField("stay"):
            states, arrivals = [request.stay.state], _arrivals_of(request.stay, served)
        elif request.HasField("batch"):
            states, arrivals = list(request.batch.states), wire.arrivals_from(request.batch)
        else:
            raise ForkpointError("the request needs a stay or a batch")
        if 8 * len(arrivals.times) * len(engine.names) > LARGEST_MESSAGE:
            raise LimitError("the reply would be too large; ask for fewer times at once")
        if request.without_states and request.HasField("batch"):
            return ExtractResponse(
                model=request.model, width=len(engine.names), matrix=engine.features(arrivals).tobytes()
            )
        advanced = engine.advance(states, arrivals)
        reply = ExtractResponse(
            model=request.model,
            states=advanced.states,
            discharged=advanced.discharged.tolist(),
            ignored_events=advanced.ignored,
            width=len(engine.names),
        )
        if request.HasField("stay"):
            values = zip(engine.names, advanced.features[0].tolist(), strict=True)
            reply.named.CopyFrom(NamedFeatures(values={name: value for name, value in values if not math.isnan(value)}))
        else:
            reply.matrix = advanced.features.tobytes()
        return reply

    def ExtractStream(
        self, requests: Iterator[ExtractStreamRequest], context: grpc.ServicerContext
    ) -> Iterator[ExtractStreamResponse]:
        return (ExtractStreamResponse(response=self.Extract(it.request, context)) for it in requests)

    def Summarise(self, request: SummariseRequest, context: grpc.ServicerContext) -> SummariseResponse:
        served = as_regime(self._catalog.find(request.model))
        if request.HasField("batch"):
            arrivals, after = wire.arrivals_from(request.batch), np.array(request.after, np.int64)
            return wire.summarised_to(request.model, served.summarise(list(request.batch.states), arrivals, after))
        from forkpoint.services.features.rows import history_from  # Only a regime needs pandas.

        histories, stage = history_from(request.history, served.regime.setting)
        summary = Summary(stage=stage, features=served.features(histories, stage, np.zeros(1, np.int64))[0].tolist())
        return SummariseResponse(model=request.model, summaries=[summary], names=served.names(stage))

    def SummariseStream(
        self, requests: Iterator[SummariseStreamRequest], context: grpc.ServicerContext
    ) -> Iterator[SummariseStreamResponse]:
        return (SummariseStreamResponse(response=self.Summarise(it.request, context)) for it in requests)


def serve(registry: Registry, port: int, stop: threading.Event) -> None:
    catalog = Catalog(registry, _warm_up)
    attach = partial(add_FeatureServiceServicer_to_server, FeatureService(catalog))
    catalog.serve("forkpoint.v1.FeatureService", attach, port, stop)


def _warm_up(served: Served) -> None:
    """The first call loads or compiles the engine, which no patient should wait for."""
    if isinstance(served, ServedRegime):
        served.warm_up_summaries()
    elif served.model.can_alert:
        served.engine.warm_up()


def _arrivals_of(stay: OneStay, served: ServedModel) -> Arrivals:
    known = served.model.spec.concepts if served.model.spec else {}
    if not stay.HasField("time"):
        raise ForkpointError("the stay needs the time for which features are wanted")
    for position, event in enumerate(stay.events, 1):
        if event.concept not in known:
            raise ForkpointError(f"event {position} has an unknown concept; use one of {', '.join(known)}")
        if not (event.HasField("value") and event.HasField("time")):
            raise ForkpointError(f"event {position} needs a value and a time")
    try:
        times = [event.time.ToMicroseconds() for event in stay.events]
        available = [(e.available if e.HasField("available") else e.time).ToMicroseconds() for e in stay.events]
        now = stay.time.ToMicroseconds()
    except ValueError:
        raise ForkpointError("a time is not a valid timestamp") from None
    events = make_events(
        [concept_id(event.concept) for event in stay.events],
        [event.value for event in stay.events],
        times,
        available,
        [event.secondary for event in stay.events],
    )
    return Arrivals(events, offsets_of([len(events)]), np.array([now]), offsets_of([1]))
