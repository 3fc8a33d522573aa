"""forkpoint.v1.PolicyService."""

import threading
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import repeat

import grpc
import numpy as np

from forkpoint.alerting.served import ServedModel, as_regime, as_regions
from forkpoint.alerting.served_regime import ServedRegime
from forkpoint.base.errors import ForkpointError
from forkpoint.registry.models import Registry
from forkpoint.services.rpc import wire
from forkpoint.services.rpc.catalog import Catalog
from forkpoint.v1.policy_pb2 import (
    AdviseRequest,
    AdviseResponse,
    AdviseStreamRequest,
    AdviseStreamResponse,
    LookUpRequest,
    LookUpResponse,
    LookUpStreamRequest,
    LookUpStreamResponse,
    ResolveRequest,
    ResolveResponse,
)
from forkpoint.v1.policy_pb2_grpc import PolicyServiceServicer, add_PolicyServiceServicer_to_server

MOST_REMEMBERED = 64
"""Rows of a request whose response is kept."""


class PolicyService(PolicyServiceServicer):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def Resolve(self, request: ResolveRequest, context: grpc.ServicerContext) -> ResolveResponse:
        return ResolveResponse(model=self._catalog.resolve(request.model))

    def LookUp(self, request: LookUpRequest, context: grpc.ServicerContext) -> LookUpResponse:
        return self._looked_up(request).response

    def LookUpStream(
        self, requests: Iterator[LookUpStreamRequest], context: grpc.ServicerContext
    ) -> Iterator[LookUpStreamResponse]:
        return (self._looked_up(it.request) for it in requests)

    def _looked_up(self, request: LookUpRequest) -> LookUpStreamResponse:
        served, regions = as_regions(self._catalog.find(request.model)), tuple(request.regions)
        asked = served, request.model, regions, tuple(request.unfamiliar), request.simulated_feed
        standing = served.standing.revision, served.standing.silenced
        return (_remembered if len(regions) <= MOST_REMEMBERED else _response)(standing, *asked)

    def Advise(self, request: AdviseRequest, context: grpc.ServicerContext) -> AdviseResponse:
        served = as_regime(self._catalog.find(request.model))
        width = len(served.names(request.stage))
        if request.HasField("matrix"):
            features = wire.matrix_from(request.matrix, width)
        elif (features := np.array([request.features.values])).size != width:
            raise ForkpointError(f"stage {request.stage} needs {width} features, not {features.size}")
        return wire.counsel_to(request.model, served.advise(request.stage, features, request.simulated_feed))

    def AdviseStream(
        self, requests: Iterator[AdviseStreamRequest], context: grpc.ServicerContext
    ) -> Iterator[AdviseStreamResponse]:
        return (AdviseStreamResponse(response=self.Advise(it.request, context)) for it in requests)


def serve(registry: Registry, port: int, stop: threading.Event) -> None:
    catalog = Catalog(registry, lambda served: served.warm_up_rules() if isinstance(served, ServedRegime) else None)
    attach = partial(add_PolicyServiceServicer_to_server, PolicyService(catalog))
    catalog.serve("forkpoint.v1.PolicyService", attach, port, stop)


def _response(
    standing: object,
    served: ServedModel,
    model: str,
    regions: tuple[int, ...],
    unfamiliar: tuple[bool, ...],
    simulated: bool,
) -> LookUpStreamResponse:
    """`standing` keeps an answer from being remembered past a review."""
    if unfamiliar and len(unfamiliar) != len(regions):
        raise ForkpointError("unfamiliar must be empty, or have one value for each region")
    distinct: dict[tuple[int, bool], int] = {}
    answers = [
        distinct.setdefault(case, len(distinct)) for case in zip(regions, unfamiliar or repeat(False), strict=False)
    ]
    guidance = [wire.guidance_to(served.guidance(*case, simulated)) for case in distinct]
    return LookUpStreamResponse(response=LookUpResponse(model=model, answers=answers, guidance=guidance))


_remembered = lru_cache(maxsize=1024)(_response)
