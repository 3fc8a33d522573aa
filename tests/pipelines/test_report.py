"""The report, in a real browser."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from forkpoint.cohort import simulate_icu
from forkpoint.features import DecisionTable, decision_table
from forkpoint.pipelines.report import small_counts
from forkpoint.pipelines.report.page import report_files
from forkpoint.pipelines.training import train_regions, train_relive
from forkpoint.regions.config import RegionsConfig
from forkpoint.registry.history import History, Review
from forkpoint.registry.references import Version
from support.browser import chromium, overflows, watched_page
from support.models import plain_bundle
from support.trials import ward as trial

VERSION = Version("icu", 1)
LABEL, NAME = "<script>alert(1)</script> {{7*7}} $\\frac$", "_</title><img src=x onerror=alert(2)> 血圧 " + "long" * 40


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def opened(browser, tmp_path, files, width=1200):
    (tmp_path / "r.html").write_bytes(files["report.html"])
    page = watched_page(browser, width)
    page.goto((tmp_path / "r.html").as_uri())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert (page.trouble, page.locator("script").count(), overflows(page)) == ([], 0, False)
    assert [url for url in page.requested[1:] if not url.startswith("data:")] == []
    return page


def pages_of_guideline(page):
    page.evaluate("document.body.replaceChildren(document.getElementById('guideline'))")
    return len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter")))


def test_it_says_what_is_advised_first_and_has_a_card_for_each_region_and_every_figure(browser, tmp_path, bundle):
    page = opened(browser, tmp_path, files := report_files(VERSION, bundle))
    summary, advised = page.inner_text("#summary"), [it for it in bundle.model.regions if it.advice]
    assert all(f"{it.advice} for {it.words}" in summary for it in advised)
    assert ("neither benefit nor harm" in summary, "not a cleared medical device" in page.inner_text("header")) == (
        True,
        True,
    )
    cards = page.locator(".card").all_inner_texts()
    assert len(cards) == len(bundle.model.regions)
    assert all(term in cards[advised[0].number - 1] for term in ("under each reward", "Stability", "Expected alerts"))
    assert {name[8:-4] for name in files if "/" in name} == {
        "policies",
        "means",
        "transitions",
        "changes",
        "importance",
        "evaluation",
    }
    assert (page.locator("#examples").count(), b"sim1-" in files["report.html"]) == (0, False)
    assert pages_of_guideline(page) == 1


def test_examples_show_patients_but_not_their_ids(browser, tmp_path, bundle, ward):
    page = opened(browser, tmp_path, files := report_files(VERSION, bundle, table=decision_table(ward)), width=390)
    assert (page.locator("#examples img").count(), "individual patients" in page.inner_text("header")) == (3, True)
    images = map(base64.b64decode, re.findall(rb"base64,([^\"]+)", files["report.html"]))
    assert not any(b"sim5-" in data for data in (files["report.html"], *images))


def test_the_guideline_leaves_out_what_is_vetoed_or_awaits_approval_and_fits_a_page(browser, tmp_path):
    bundle = plain_bundle(["fluids", "both", "none"])
    veto = Review("2030-01-01", "", VERSION, bundle.hash, 1, "vetoed", "<b>A doctor</b>", LABEL)
    page = opened(browser, tmp_path, report_files(VERSION, bundle, History([], [], [veto])))
    assert page.locator("#guideline td b").all_inner_texts() == ["both"]
    assert LABEL in page.inner_text("#reviews")
    long = bundle.model.regions[1].model_copy(update={"words": "heart rate at least 100 and under 120/min, " * 4})
    many = plain_bundle(regions=tuple(long.model_copy(update={"number": n}) for n in range(1, 26)))
    assert pages_of_guideline(opened(browser, tmp_path, report_files(VERSION, many))) == 1


@pytest.mark.parametrize("train", [train_regions, train_relive])
def test_hostile_names_stay_text(browser, tmp_path, train):
    frame = trial(5000, 0, 2).replace({"action": {"drug": LABEL, "other": "_\x01other"}})
    table = DecisionTable.of(frame.rename(columns={"marker": NAME}))
    version, bundle = train(table, "odd", **{"use_ray": False} if train is train_regions else {})
    page = opened(browser, tmp_path, files := report_files(version, bundle, table=table), width=390)
    assert LABEL in page.inner_text("#summary")
    figures = [ElementTree.fromstring(data) for name, data in files.items() if name.endswith(".svg")]
    assert any("<script>alert(1)" in (it.text or "") for figure in figures for it in figure.iter())
    assert not any(it.tag.endswith(("script", "img")) for figure in figures for it in figure.iter())


@pytest.mark.parametrize(("preset", "patients"), [(None, 120), ("paper", 600)])
def test_no_count_under_10_is_shown(browser, tmp_path, preset, patients):
    version, bundle = train_regions(
        decision_table(simulate_icu(patients, seed=3)), "small", RegionsConfig(preset=preset), use_ray=False
    )
    assert any(choice.patients < 10 for region in bundle.model.regions for choice in region.choices)
    cells = opened(browser, tmp_path, report_files(version, bundle)).locator("td.n").all_inner_texts()
    assert ("under 10" in cells, [cell for cell in cells if re.fullmatch(r"(about )?\d", cell)]) == (True, [])


def test_a_hidden_count_cannot_be_found_by_subtraction():
    assert small_counts.parts([3, 94]) == small_counts.parts([8, 89]) == ["under 10", "about 90"]
    assert small_counts.shares([3, 94], [3, 94]) == small_counts.shares([8, 89], [8, 89])
    assert small_counts.flow({"a": 100, "b": 97, "c": 50}) == [("a", "100"), ("b", "under 10 fewer"), ("c", "50")]
    assert small_counts.death_rate(20, 100) == "20% (13% to 29%)"


def test_a_regions_means_and_changes_equal_their_slow_twin():
    from forkpoint.regions.description import portrait_arrays
    from support.decisions import decisions_of

    decisions = decisions_of(frame := trial(400, 0))
    found = portrait_arrays(decisions, 1 * (decisions.column("marker") > 0), 2)
    frame = frame.assign(change=frame.groupby("subject_id")["severity"].shift(-1) - frame["severity"]).dropna(
        subset="action"
    )
    region = frame["marker"] > 0
    np.testing.assert_allclose(found["region_means"], frame.groupby(region)[["marker", "severity"]].mean())
    np.testing.assert_allclose(
        found["region_changes"][:, :, 1].ravel(), frame.groupby([region, "action"])["change"].mean()
    )
