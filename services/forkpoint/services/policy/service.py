"""forkpoint.v1.PolicyService."""

import threading
from collections.abc import Iterator
from functools import partial

import grpc
import numpy as np

from forkpoint.alerting.served import as_regime, as_regions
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


class PolicyService(PolicyServiceServicer):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def Resolve(self, request: ResolveRequest, context: grpc.ServicerContext) -> ResolveResponse:
        return ResolveResponse(model=self._catalog.resolve(request.model))

    def LookUp(self, request: LookUpRequest, context: grpc.ServicerContext) -> LookUpResponse:
        served = as_regions(self._catalog.find(request.model))
        if request.unfamiliar and len(request.unfamiliar) != len(request.regions):
            raise ForkpointError("unfamiliar must be empty, or have one value for each region")
        distinct: dict[tuple[int, bool], int] = {}
        cases = zip(request.regions[:], request.unfamiliar[:] or [False] * len(request.regions), strict=True)
        answers = [distinct.setdefault(case, len(distinct)) for case in cases]
        guidance = [wire.guidance_to(served.guidance(*case, request.simulated_feed)) for case in distinct]
        return LookUpResponse(model=request.model, answers=answers, guidance=guidance)

    def LookUpStream(
        self, requests: Iterator[LookUpStreamRequest], context: grpc.ServicerContext
    ) -> Iterator[LookUpStreamResponse]:
        return (LookUpStreamResponse(response=self.LookUp(it.request, context)) for it in requests)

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
