"""The decider that asks the three services."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import grpc
import numpy as np

from forkpoint.alerting.counsel import Counsel, Summarised
from forkpoint.alerting.decider import Description
from forkpoint.alerting.guidance import Guidance
from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.base.records import Floats, Ints
from forkpoint.features.events import Advanced, Arrivals
from forkpoint.regions.assignment import Assignment
from forkpoint.services.ports import Ports
from forkpoint.services.rpc import wire
from forkpoint.services.rpc.channels import open_channel
from forkpoint.v1 import features_pb2, features_pb2_grpc, policy_pb2, policy_pb2_grpc, regions_pb2, regions_pb2_grpc

DEADLINE_SECONDS = 30

Reply = TypeVar("Reply")


class RemoteDecider:
    def __init__(self, ports: Ports) -> None:
        self._channels = [open_channel(port) for port in (ports.features, ports.regions, ports.policy)]
        self._features = features_pb2_grpc.FeatureServiceStub(self._channels[0])
        self._regions = regions_pb2_grpc.RegionServiceStub(self._channels[1])
        self._policy = policy_pb2_grpc.PolicyServiceStub(self._channels[2])
        self._descriptions: dict[str, Description] = {}

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def describe(self, model: str) -> Description:
        if model not in self._descriptions:
            reply = self._call("region", self._regions.Describe, regions_pb2.DescribeRequest(model=model))
            self._descriptions[model] = wire.description_from(reply)
        return self._descriptions[model]

    def extract(self, model: str, states: Sequence[bytes], arrivals: Arrivals) -> Advanced:
        request = features_pb2.ExtractRequest(model=model, batch=wire.batch_to(list(states), arrivals))
        reply = self._call("feature", self._features.Extract, request)
        features = wire.matrix_from(reply.matrix, reply.width)
        return Advanced(list(reply.states), features, np.array(reply.discharged, bool), reply.ignored_events)

    def assign(self, model: str, features: Floats) -> Assignment:
        request = regions_pb2.AssignRequest(model=model, matrix=features.astype("<f8", copy=False).tobytes())
        reply = self._call("region", self._regions.Assign, request)
        return Assignment(
            np.array(reply.regions, np.int64), np.array(reply.obstacles, np.int64), np.array(reply.unfamiliar, bool)
        )

    def look_up(
        self, model: str, regions: Sequence[int], unfamiliar: Sequence[bool], simulated_feed: bool
    ) -> list[Guidance]:
        request = policy_pb2.LookUpRequest(
            model=model, regions=regions, unfamiliar=unfamiliar, simulated_feed=simulated_feed
        )
        reply = self._call("policy", self._policy.LookUp, request)
        answers = [wire.guidance_from(guidance) for guidance in reply.guidance]
        return [answers[position] for position in reply.answers]

    def summarise(self, regime: str, states: Sequence[bytes], arrivals: Arrivals, after: Ints) -> Summarised:
        request = features_pb2.SummariseRequest(
            model=regime, batch=wire.batch_to(list(states), arrivals), after=after.tolist()
        )
        return wire.summarised_from(self._call("feature", self._features.Summarise, request))

    def advise(self, regime: str, stage: int, features: Floats, simulated_feed: bool) -> Counsel:
        matrix = features.astype("<f8", copy=False).tobytes()
        request = policy_pb2.AdviseRequest(model=regime, stage=stage, matrix=matrix, simulated_feed=simulated_feed)
        return wire.counsel_from(self._call("policy", self._policy.Advise, request))

    def _call(self, service: str, method: Callable[..., Reply], request: Any) -> Reply:
        try:
            return method(request, timeout=DEADLINE_SECONDS)
        except grpc.RpcError as error:
            # A service that has restarted may no longer have what it once described.
            self._descriptions.clear()
            lacking = error.code() in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.DATA_LOSS)
            kind = NotFoundError if lacking else ForkpointError
            raise kind(f"the {service} service answered {error.code().name}: {error.details()}") from None
