"""The decider that asks the three services."""

import secrets
import threading
import weakref
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from forkpoint.alerting.counsel import Counsel, Summarised
from forkpoint.alerting.decider import Description
from forkpoint.alerting.guidance import Guidance
from forkpoint.base.records import Flags, Floats, Ints
from forkpoint.features.events import Advanced, Arrivals
from forkpoint.regions.assignment import Assignment
from forkpoint.services.ports import Ports
from forkpoint.services.rpc import wire
from forkpoint.services.rpc.pipes import Link, watch_deadlines
from forkpoint.services.security import Security
from forkpoint.v1 import features_pb2, features_pb2_grpc, policy_pb2, policy_pb2_grpc, regions_pb2, regions_pb2_grpc

DEADLINE_SECONDS = 30
_FIRST = np.broadcast_to(0, 1)


class Addresses(NamedTuple):
    features: Sequence[str]
    regions: Sequence[str]
    policy: Sequence[str]

    @classmethod
    def of(cls, security: Security, ports: Ports) -> Self:
        """Those that the environment names, or else these ports on this machine."""
        named = (
            getattr(security.settings, f"{name}_address") or security.address(getattr(ports, name))
            for name in cls._fields
        )
        return cls(*([address.strip() for address in listed.split(",")] for listed in named))


class RemoteDecider:
    """For one thread at a time."""

    def __init__(self, addresses: Addresses, security: Security, seconds: float = DEADLINE_SECONDS) -> None:
        self._features = Link("feature", features_pb2_grpc.FeatureServiceStub, addresses.features, security, seconds)
        self._regions = Link("region", regions_pb2_grpc.RegionServiceStub, addresses.regions, security, seconds)
        self._policy = Link("policy", policy_pb2_grpc.PolicyServiceStub, addresses.policy, security, seconds)
        links, closed = (self._features, self._regions, self._policy), threading.Event()
        threading.Thread(target=watch_deadlines, args=[links, closed], daemon=True).start()
        self.close = weakref.finalize(self, _close, links, closed)
        self._descriptions: dict[str, Description] = {}
        self.request_id = ""

    def begin(self) -> str:
        """Give the calls from here on a new request id."""
        self.request_id = secrets.token_hex(8)
        return self.request_id

    def forget(self) -> None:
        """A service that has restarted may no longer have what it once described."""
        self._descriptions.clear()

    def resolve(self, model: str) -> str:
        return str(self._policy.unary("Resolve", policy_pb2.ResolveRequest(model=model)).model)

    def describe(self, model: str) -> Description:
        if model not in self._descriptions:
            reply = self._regions.unary("Describe", regions_pb2.DescribeRequest(model=model))
            self._descriptions[model] = wire.description_from(reply)
        return self._descriptions[model]

    def extract(self, model: str, states: Sequence[bytes], arrivals: Arrivals) -> Advanced:
        sent = features_pb2.ExtractStreamRequest()
        sent.request.model, sent.request.request_id = model, self.request_id
        wire.fill_batch(sent.request.batch, states, arrivals)
        reply = self._features.streamed("ExtractStream", sent)
        features = wire.matrix_from(reply.matrix, reply.width)
        return Advanced(reply.states[:], features, np.array(reply.discharged, bool), reply.ignored_events)

    def features(self, model: str, arrivals: Arrivals) -> Floats:
        """Of whole stays, whose states nobody wants."""
        sent = features_pb2.ExtractStreamRequest()
        sent.request.model, sent.request.request_id, sent.request.without_states = model, self.request_id, True
        wire.fill_batch(sent.request.batch, (), arrivals)
        reply = self._features.streamed("ExtractStream", sent)
        return wire.matrix_from(reply.matrix, reply.width)

    def assign(self, model: str, features: Floats) -> Assignment:
        sent = regions_pb2.AssignStreamRequest()
        sent.request.model, sent.request.request_id = model, self.request_id
        sent.request.packed, sent.request.matrix = True, features.astype("<f8", copy=False).tobytes()
        return wire.assignment_from(self._regions.streamed("AssignStream", sent).matrix)

    def look_up(
        self, model: str, regions: Sequence[int], unfamiliar: Sequence[bool], simulated_feed: bool
    ) -> list[Guidance]:
        request = (sent := policy_pb2.LookUpStreamRequest()).request
        request.model, request.simulated_feed, request.request_id = model, simulated_feed, self.request_id
        request.regions.extend(regions)
        request.unfamiliar.extend(unfamiliar)
        reply = self._policy.streamed("LookUpStream", sent)
        answers = [wire.guidance_from(guidance.SerializeToString()) for guidance in reply.guidance]
        return [answers[position] for position in reply.answers]

    def look_up_distinct(
        self, model: str, regions: Ints, unfamiliar: Flags, simulated_feed: bool
    ) -> tuple[list[Guidance], Ints]:
        """The possible answers, and each row's position among them. Only those cross the wire."""
        if len(regions) == 1:
            return self.look_up(model, regions.tolist(), unfamiliar.tolist(), simulated_feed), _FIRST
        # Asking about every region up to the highest costs less than finding out which occur.
        count, is_odd = int(regions.max(initial=0)) + 1, bool(unfamiliar.any())
        answers = self.look_up(
            model, [*range(count)] * (1 + is_odd), ([False] * count + [True] * count) * is_odd, simulated_feed
        )
        return answers, regions + count * unfamiliar if is_odd else regions

    def summarise(self, regime: str, states: Sequence[bytes], arrivals: Arrivals, after: Ints) -> Summarised:
        sent = features_pb2.SummariseStreamRequest()
        sent.request.model, sent.request.request_id = regime, self.request_id
        sent.request.after.extend(after.tolist())
        wire.fill_batch(sent.request.batch, states, arrivals)
        return wire.summarised_from(self._features.streamed("SummariseStream", sent))

    def advise(self, regime: str, stage: int, features: Floats, simulated_feed: bool) -> Counsel:
        matrix = features.astype("<f8", copy=False).tobytes()
        request = policy_pb2.AdviseRequest(
            model=regime, stage=stage, matrix=matrix, simulated_feed=simulated_feed, request_id=self.request_id
        )
        return wire.counsel_from(self._policy.streamed("AdviseStream", policy_pb2.AdviseStreamRequest(request=request)))


def _close(links: Sequence[Link], closed: threading.Event) -> None:
    closed.set()
    for link in links:
        link.close()
