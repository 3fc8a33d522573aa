"""forkpoint.v1.RegionService."""

import math
import threading
from collections.abc import Iterator, Mapping
from functools import partial

import grpc
import numpy as np

from forkpoint.alerting.served import ServedModel, as_regions
from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Floats
from forkpoint.regions.model import RegionModel
from forkpoint.registry.models import Registry
from forkpoint.services.rpc import wire
from forkpoint.services.rpc.catalog import Catalog
from forkpoint.v1.regions_pb2 import (
    AssignRequest,
    AssignResponse,
    AssignStreamRequest,
    AssignStreamResponse,
    DescribeRequest,
    DescribeResponse,
)
from forkpoint.v1.regions_pb2_grpc import RegionServiceServicer, add_RegionServiceServicer_to_server


class RegionService(RegionServiceServicer):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def Assign(self, request: AssignRequest, context: grpc.ServicerContext) -> AssignResponse:
        served = as_regions(self._catalog.find(request.model))
        if request.HasField("named"):
            features = _row_of(request.named.values, served.model)
        elif request.HasField("matrix"):
            features = wire.matrix_from(request.matrix, len(served.model.inputs))
        else:
            raise ForkpointError("the request needs named features or a matrix")
        assignment = served.assigner.assign(features)
        if request.packed:
            return AssignResponse(model=request.model, matrix=wire.assignment_to(assignment))
        return AssignResponse(
            model=request.model,
            regions=assignment.region.tolist(),
            unfamiliar=assignment.unfamiliar.tolist(),
            obstacles=assignment.obstacle.tolist(),
            obstacle_names=served.assigner.obstacles if assignment.obstacle.any() else (),
        )

    def AssignStream(
        self, requests: Iterator[AssignStreamRequest], context: grpc.ServicerContext
    ) -> Iterator[AssignStreamResponse]:
        return (AssignStreamResponse(response=self.Assign(it.request, context)) for it in requests)

    def Describe(self, request: DescribeRequest, context: grpc.ServicerContext) -> DescribeResponse:
        return wire.description_to(request.model, self._catalog.find(request.model).description)


def serve(registry: Registry, port: int, stop: threading.Event) -> None:
    catalog = Catalog(registry, lambda served: served.warm_up() if isinstance(served, ServedModel) else None)
    attach = partial(add_RegionServiceServicer_to_server, RegionService(catalog))
    catalog.serve("forkpoint.v1.RegionService", attach, port, stop)


def _row_of(values: Mapping[str, float], model: RegionModel) -> Floats:
    """A misspelt name must not pass for a value that was not measured."""
    if unknown := set(values).difference(model.inputs, model.spec.names if model.spec else ()):
        raise ForkpointError(f"there is no feature {min(unknown)[:64]!r}; the model needs {', '.join(model.inputs)}")
    return np.array([[values.get(name, math.nan) for name in model.inputs]])
