"""What version 1 of each format stored must always open. The patients are simulated. Never regenerate the files."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from forkpoint.alerting.entry_rule import AlertRules
from forkpoint.alerting.messages import Feed
from forkpoint.alerting.replay import Replay
from forkpoint.alerting.served import LocalDecider
from forkpoint.cohort import Cohort
from forkpoint.features import read_table
from forkpoint.regions import predict
from forkpoint.registry.bundle import Bundle
from forkpoint.registry.models import Registry
from forkpoint.registry.settings import Settings
from forkpoint.services.alerts import codec
from forkpoint.services.alerts.keys import LIVE, Shard
from forkpoint.services.alerts.stay_codec import decode_key, decode_stay
from support.feeds import entries_among, watching

STORED = Path(__file__).parent / "v1"
PREDICTED, ALERTED = [4, 2, 4, 2, 4, 1, 1, 1], [4, 2, 4, 2, 4, 1, 1]


def test_a_bundle_answers_for_a_table_and_a_cohort_as_it_did():
    bundle, table = Bundle.load(STORED / "bundle"), read_table(STORED / "table.parquet")
    alerts = Replay(Cohort.load(STORED / "cohort"), "m/1", bundle.hash, rules=AlertRules(refractory_hours=0)).offline(
        LocalDecider(lambda _: bundle.served())
    )
    assert (table.origin, predict(bundle.model, table)["region"].dropna().tolist()) == ("simulated", PREDICTED)
    assert [alert.guidance.region for alert in entries_among(alerts)] == ALERTED
    assert bundle.array("behaviour").sum(axis=1) == pytest.approx(1)


def test_a_ledger_names_its_champion():
    with closing(sqlite3.connect(Settings().registry_folder() / "ledger.db")) as database:
        database.executescript((STORED / "ledger.sql").read_text())
    assert str(Registry().resolve("m")) == "m/1"
    [change] = Registry().ledger.history().changes
    assert (change.by, change.grounds.kind, change.grounds.with_advice) == ("tester", "promoted", True)


def test_a_stay_in_redis_carries_on_with_a_waiting_entry():
    """The stay is in region 1 at minute 70, and the entry brings a MAP of 50 at minute 80."""
    feed, stay_id = decode_key(b'["live",false,"a"]')
    monitor = watching()
    monitor.ward.stays[feed] = {stay_id: decode_stay((STORED / "stay.bin").read_bytes())}
    entry, faults = codec.decode_entry(Shard.of(LIVE, "a"), b"4800000-0", (STORED / "entry.bin").read_bytes())
    [alert] = monitor.process([entry]).alerts
    assert (faults, alert.whom.feed, alert.guidance.region, alert.episode) == ([], Feed("live", False), 2, 2)
