import pytest

from forkpoint.alerting.messages import ModelChange
from forkpoint.services import Client
from forkpoint.services.alerts import worker
from forkpoint.services.alerts.keys import connect
from support.models import plain_decider


@pytest.fixture
def client(redis_server, monkeypatch):
    monkeypatch.setattr(worker, "WAIT_SECONDS", 0.01)
    monkeypatch.setattr(worker, "CHORES_SECONDS", 0)
    with Client(redis_server.url) as client:
        yield client


@pytest.fixture
def new_worker(redis_server):
    def made(decider=None, model="m/1"):
        return worker.Worker(connect(redis_server.url), decider or plain_decider(), lambda: ModelChange(model))

    return made
