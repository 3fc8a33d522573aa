"""The metrics, through a real Prometheus."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import yaml

from forkpoint.services import Client, Event
from support.feeds import ago
from support.gateway import running_gateway
from support.messages import obx, oru
from support.processes import ROOT, eventually, fetched, free_port, program


def test_the_rules_fire_when_they_should():
    done = subprocess.run([program("promtool"), "test", "rules", "rules.test.yml"], cwd=Path(__file__).parent)
    assert done.returncode == 0


@contextmanager
def prometheus(folder, stack):
    """With the deployment's own settings, turned to this stack. It gives a function that makes a query."""
    settings, port = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text()), free_port()
    targets = [f"127.0.0.1:{it}" for it in (*stack.metrics.values(), stack.ports.gateway)]
    [job] = settings["scrape_configs"]
    del job["dns_sd_configs"]
    job |= {"static_configs": [{"targets": targets}], "scrape_interval": "500ms"}
    job["authorization"]["credentials_file"] = str(stack.home / "token")
    settings["rule_files"] = [str(ROOT / "deploy/prometheus" / name) for name in settings["rule_files"]]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{port}"], cwd=folder) as server:
        try:
            yield (
                lambda query: (
                    (it := fetched(port, f"/api/v1/query?query={quote(query)}")) and json.loads(it)["data"]["result"]
                )
            )
        finally:
            server.kill()


def test_every_query_of_the_dashboard_and_the_rules_finds_real_series(tmp_path, bundle):
    program("prometheus")
    with running_gateway(tmp_path / "home", bundle) as gateway, prometheus(tmp_path, gateway.stack) as ask:
        eventually(lambda: ask("count(up == 1) == 5"))
        with Client(gateway.stack.redis_url) as client:
            client.publish(long_hypotension("SECRET"))
        gateway.send(oru(obx(unit="cm"), obx(code="X^^L"), obx(58, ago(0)), patient="SECRET"))
        panels = json.loads((ROOT / "deploy/grafana/forkpoint.json").read_text())["panels"]
        for query in (it["expr"] for panel in panels for it in panel["targets"]):
            eventually(lambda query=query: ask(re.sub(r"\$__\w+", "1m", query)))
        for name in re.findall(r"forkpoint_\w+", (ROOT / "deploy/prometheus/rules.yml").read_text()):
            assert ask(name), name

        def value(query):
            return float(ask(query)[0]["value"][1])

        # The first of a kind counts too, though Prometheus can only see a counter rise.
        assert value('sum(increase(forkpoint_alerts_total{feed="live",stream="alerts",kind="entered"}[5m]))') >= 1
        assert (value('forkpoint_patients{state="in a region"}'), value("forkpoint_drift_patients")) == (1, 1)
        assert (value("count(forkpoint_model == 1)"), value('forkpoint_refusals_total{reason="unit"}')) == (4, 1)
        everything, manual = ask('{__name__=~"forkpoint.*"}'), (ROOT / "docs/monitoring.md").read_text()
        assert "SECRET" not in json.dumps(everything)
        for name in {re.sub("_(bucket|sum|count)$", "", it["metric"]["__name__"]) for it in everything}:
            assert f"`{name.removeprefix('forkpoint_')}`" in manual
        assert fetched(gateway.stack.metrics["policy"], "/metrics") is None


def long_hypotension(stay):
    vitals = [("map", 56), ("heart_rate", 115)]
    return [
        Event(stay, "admission", 1, ago(400)),
        *(Event(stay, *it, ago(n)) for it in vitals for n in range(0, 390, 15)),
    ]
