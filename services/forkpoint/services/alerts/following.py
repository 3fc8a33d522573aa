"""Which versions a worker should use: what the ledger says, once all three services are ready with it."""

import time
from collections import deque

import numpy as np

from forkpoint.alerting.entry_rule import AlertRules
from forkpoint.alerting.messages import ModelChange
from forkpoint.alerting.served import CANNOT_ALERT
from forkpoint.base.errors import ForkpointError, RetryError
from forkpoint.base.records import offsets_of
from forkpoint.features.events import EVENT, Arrivals
from forkpoint.registry.history import History
from forkpoint.registry.models import Registry
from forkpoint.registry.references import CHALLENGER, Alias, Version, parse_model
from forkpoint.services.logs import Complaints, log
from forkpoint.services.metrics import MODEL
from forkpoint.services.rpc.catalog import POLL_SECONDS
from forkpoint.services.rpc.remote import RemoteDecider

SETTLE_SECONDS = 2 * POLL_SECONDS
NOBODY = Arrivals(np.zeros(0, EVENT), offsets_of([]), np.zeros(0, np.int64), offsets_of([]))


class Follower:
    def __init__(self, registry: Registry, decider: RemoteDecider, model: str, regime: str) -> None:
        """It fails now if a name is not one that may serve."""
        self._registry, self._decider, self._model, self._regime = registry, decider, model, regime
        self.serving = ModelChange("", rules=registry.settings.site("alerts", AlertRules))
        self._complain, self._seen = Complaints(), deque[tuple[float, History]]()
        for name in filter(None, (model, regime)):
            registry.ledger.history().candidates(name)

    def follow(self) -> None:
        """A promotion that cannot be served holds up no other."""
        history, before = self._settled_history(), self.serving
        try:
            rules = self._registry.settings.site("alerts", AlertRules)
        except (ForkpointError, OSError) as error:
            self._complain(f"the alert settings stay as they were: {error}")
            rules = before.rules
        model = self._first_ready(history.candidates(self._model), before.model, is_regime=False)
        regime = self._regime and self._first_ready(history.candidates(self._regime), before.regime, is_regime=True)
        revision = model and history.standing(self._decider.describe(model).bundle_hash).revision
        serving = ModelChange(model, regime, self._challenger(history, model), revision or 0, rules)
        if serving.versions != before.versions:
            log.info("now deciding with %s", serving)
        self.serving = serving
        for name, version in ((self._model, model), (self._regime, regime)):
            if version and "/" not in name:
                MODEL.labels(str(parse_model(name))).set(int(version.partition("/")[2]))

    def _settled_history(self) -> History:
        """The ledger as it was a moment ago, so that every replica of the policy service knows a promotion's terms."""
        self._seen.append((now := time.monotonic(), self._registry.ledger.history()))
        while len(self._seen) > 1 and self._seen[1][0] <= now - SETTLE_SECONDS:
            self._seen.popleft()
        return self._seen[0][1]

    def _challenger(self, history: History, model: str) -> str:
        version = history.current.get(Alias(parse_model(self._model).name, CHALLENGER))
        if not (model and version) or str(version) == model:
            return ""
        ready = self._first_ready([version], self.serving.challenger, is_regime=False)
        return ready if ready == str(version) else ""

    def _first_ready(self, versions: list[Version], present: str, *, is_regime: bool) -> str:
        for version in map(str, versions):
            try:
                if version != present:
                    self._try(version, is_regime)
            except RetryError:
                raise
            except ForkpointError as error:
                self._decider.forget()
                self._complain(f"{version} is not served: {error}")
            else:
                return version
        return present

    def _try(self, version: str, is_regime: bool) -> None:
        """Asking about nobody makes each service load it, so that no patient waits for that."""
        described = self._decider.describe(version)
        if described.is_regime != is_regime or not described.can_alert:
            raise ForkpointError(
                f"it {CANNOT_ALERT}" if described.is_regime == is_regime else "it is of the other method"
            )
        if is_regime:
            self._decider.summarise(version, [], NOBODY, np.zeros(0, np.int64))
            self._decider.advise(version, 0, np.zeros((0, 1)), False)
        else:
            self._decider.extract(version, [], NOBODY)
            self._decider.look_up(version, [], [], False)
