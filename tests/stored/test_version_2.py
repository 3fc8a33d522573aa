"""What version 2 stored must always open. The patients are simulated. Never regenerate the files."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from forkpoint.alerting.messages import Feed, ModelChange
from forkpoint.cohort import Cohort
from forkpoint.features import decision_table
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.models import Registry
from forkpoint.registry.settings import Settings
from forkpoint.relive import simulate
from forkpoint.services import Client
from forkpoint.services.alerts.keys import connect
from forkpoint.services.alerts.log_queries import evaluations
from forkpoint.services.alerts.worker import Worker
from forkpoint.services.gateway.intake import Intake
from support.models import plain_decider
from support.processes import of_kind

STORED = Path(__file__).parent / "v2"


def test_both_kinds_of_bundle_answer_as_they_did():
    found = Bundle.load(STORED / "regions").predict(decision_table(Cohort.load(STORED / "cohort")))
    assert found["region"].dropna().tolist() == [1] * 21
    q_values = Bundle.load(STORED / "regime").predict(simulate("aft", 300, 1))[["q_none", "q_treat"]]
    assert q_values.iloc[0].tolist() == pytest.approx([27.101084, 21.424149])


def test_a_ledger_keeps_its_promotion_and_its_veto():
    with closing(sqlite3.connect(Settings().registry_folder() / "ledger.db")) as database:
        database.executescript((STORED / "ledger.sql").read_text())
    [change] = (history := Registry().ledger.history()).changes
    assert (str(change.version), change.grounds.reason) == ("m/1", "the first")
    assert history.standing(Bundle.load(STORED / "regions").hash).review(1) == "vetoed"


def test_a_patient_in_redis_carries_on_with_a_waiting_entry(redis_server):
    """The patient is in region 1, and the entry brings a MAP of 50."""
    for line in (STORED / "redis.jsonl").read_text().splitlines():
        redis_server.client.execute_command(*(word.encode("latin-1") for word in json.loads(line)))
    store = connect(redis_server.url)
    Worker(store, plain_decider(), lambda: ModelChange("m/1")).step()
    with Client(redis_server.url) as client:
        assert [(it["region"], it["location"]) for it in of_kind(client.alerts())] == [
            (n, "MICU bed 4") for n in (1, 2)
        ]
    patient = Intake(store, redis_server.url, Feed("simulated", True)).find("p1")
    assert [it.rate for it in patient.drugs["norepinephrine"].spells] == [0.1]


def test_a_decision_log_is_read(tmp_path):
    (tmp_path / "2027-01-04").mkdir()
    shutil.copy(STORED / "decisions.parquet", tmp_path / "2027-01-04/1799088852580-0.parquet")
    assert set(evaluations(tmp_path, "p1", None, None)["region"].dropna()) == {1}
