"""Each case runs against SQLite, and against a real `mlflow server`."""

import itertools
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.registry.gates import Trial
from forkpoint.registry.models import Registry
from forkpoint.registry.promotion import RefusedError, mirrored_reviews, promote, review, rollback
from forkpoint.registry.references import Alias, Version
from forkpoint.registry.settings import Settings
from forkpoint.services import Client
from support.feeds import entering
from support.models import plain_bundle, promoted
from support.processes import eventually, mlflow_server, up

NAMES = (f"m{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mlflow_server(folder := tmp_path_factory.mktemp("mlflow")) as running:
        running.folder = folder
        yield running


@pytest.fixture(params=["sqlite", "server"], scope="module")
def registry(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("registry")
        if request.param == "server":
            patch.setenv("MLFLOW_TRACKING_URI", (server := request.getfixturevalue("server")).url)
        registry = Registry(Settings(home=folder))
        registry.stored = server.folder if request.param == "server" else folder / "registry/local/artifacts"
        yield registry


def three_versions(registry):
    name = next(NAMES)
    return [registry.register(name, plain_bundle([it, None, None]), 0) for it in ("fluids", "both", "vasopressors")]


def forced(registry, version, *alias, **terms):
    return promote(registry, version, *alias, override="a test", **terms)


def test_rolling_back_undoes_promotions_one_by_one_and_mlflow_follows(registry):
    one, two, three = three_versions(registry)
    champion = Alias(one.name, "champion")
    assert [forced(registry, version).previous for version in (two, one, three)] == [None, two, one]
    assert [rollback(registry, champion, "why not").version for _ in range(2)] == [one, two]
    assert (registry.resolve(one.name), registry.store.shown(one.name)) == (two, {champion: two})
    with pytest.raises(ForkpointError, match="none to go back to"):
        rollback(registry, champion)
    with pytest.raises(NotFoundError, match="there is no model"):
        forced(registry, Version(one.name, 4))


def test_of_two_simultaneous_promotions_from_one_champion_one_is_refused(registry):
    one, *rivals = three_versions(registry)
    forced(registry, one)
    both = threading.Barrier(2)

    def attempt(version):
        try:
            return forced(Registry(registry.settings), version, trial=lambda *_: (both.wait(60), Trial())[1]).version
        except ForkpointError as error:
            return str(error)

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(attempt, rivals))
    assert sorted(results, key=lambda it: isinstance(it, str)) == [
        registry.resolve(one.name),
        f"someone else moved {one.name}@champion just now, so nothing was changed",
    ]


def test_simultaneous_registrations_give_different_versions(registry):
    name, bundle = next(NAMES), plain_bundle()
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(lambda _: Registry(registry.settings).register(name, bundle, 0).number, range(4))) == [
            1,
            2,
            3,
            4,
        ]


def test_an_alias_moved_in_mlflow_changes_nothing_and_is_reported(registry):
    one, two, _ = three_versions(registry)
    forced(registry, one)
    assert registry.discrepancies([one.name]) == []
    registry.store.mirror(Alias(one.name, "champion"), two)
    [report] = registry.discrepancies([one.name])
    assert (registry.resolve(one.name), f"as {two}" in report, f"it is {one}" in report) == (one, True, True)


def test_a_tampered_bundle_is_refused_whatever_the_override_and_the_refusal_is_recorded(registry):
    before = set(registry.stored.glob("**/bundle"))
    version = registry.register(next(NAMES), plain_bundle(), 0)
    [stored] = set(registry.stored.glob("**/bundle")) - before
    shutil.rmtree(stored)
    plain_bundle(["none"] * 3).save(stored)
    with pytest.raises(RefusedError, match=r"integrity: .* not the one that was registered"):
        forced(registry, version)
    history = registry.ledger.history()
    assert (version in history.current.values(), history.refusals[-1].version) == (False, version)


def test_a_challenger_needs_no_evidence_cannot_serve_and_can_be_taken_away(registry):
    version = registry.register(name := next(NAMES), plain_bundle(), 0)
    assert [check.gate for check in promote(registry, version, "challenger").grounds.checks] == ["integrity", "cases"]
    for model in (str(version), f"{name}@challenger"):
        with pytest.raises(ForkpointError, match="has not passed the gates"):
            registry.alerting_version(model)
    assert (rollback(registry, Alias(name, "challenger")).version, registry.store.shown(name)) == (None, {})


def test_a_veto_stands_until_its_author_lifts_it_and_goes_with_the_bundles_hash(registry):
    bundle = plain_bundle(["none", "both", None])
    first, twin = (registry.register(next(NAMES), bundle, 0) for _ in range(2))
    seen = []
    for verdict, who in (
        ("vetoed", "First Doctor"),
        ("approved", "Second Doctor"),
        ("noted", "First Doctor"),
        ("approved", " first  doctor"),
    ):
        review(registry, first, [1], verdict, who, "a note")
        seen.append(registry.standing(twin).review(1))
    assert (seen, registry.standing(first).revision) == (["vetoed", "vetoed", "vetoed", "approved"], 4)
    for regions, who, reason in (([4], "a", "no region 4"), ([1], " ", "needs the clinician's name")):
        with pytest.raises(ForkpointError, match=reason):
            review(registry, first, regions, "approved", who)


def test_another_alias_cannot_loosen_the_champions_terms(registry):
    forced(registry, version := three_versions(registry)[0], with_advice=False)
    forced(registry, version, "staging", for_patients=True)
    assert (registry.standing(version).for_patients, bool(registry.standing(version).silenced)) == (False, True)


def test_a_home_with_a_ledger_of_its_own_is_told_that_it_changes_nothing(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
    version = promoted(Registry(), next(NAMES), plain_bundle())
    review(other := Registry(Settings(home=tmp_path / "other")), version, [1], "vetoed", "A doctor")
    for change in (mirrored_reviews, forced):
        with pytest.raises(ForkpointError, match="another ledger"):
            change(other, version)


def test_a_number_that_mlflow_gives_out_again_does_not_replace_a_promoted_version(registry):
    first = promoted(registry, name := next(NAMES), plain_bundle())
    registry.store._client.delete_registered_model(name)
    assert registry.register(name, plain_bundle(["both"] * 3), 0).number == 2
    assert registry.load(first).model.regions[0].advice == "fluids"


def test_with_mlflow_hung_a_restarted_stack_serves_takes_a_veto_and_rolls_back(server, home, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
    registry, name = Registry(), next(NAMES)
    first, second = (promoted(registry, name, plain_bundle([advice, None, None])) for advice in ("fluids", "both"))
    os.killpg(server.pid, signal.SIGSTOP)
    try:
        with up(home, name), Client() as client, ThreadPoolExecutor() as pool:
            assert client.decide(entering()).guidance.advice == "both"
            review(registry, second, None, "vetoed", "A doctor")
            eventually(lambda: client.decide(entering()).guidance.review == "vetoed")
            pool.submit(rollback, registry, Alias(name, "champion"))
            try:
                eventually(lambda: client.decide(entering()).model == str(first), 20)
            finally:
                os.killpg(server.pid, signal.SIGCONT)
    finally:
        os.killpg(server.pid, signal.SIGCONT)
