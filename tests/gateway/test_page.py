"""The ward page, in a real browser."""

import pytest
from playwright.sync_api import expect

from support.browser import chromium, overflows, watched_page
from support.feeds import ago
from support.gateway import hypotensive
from support.messages import administration, bundle_of, encounter, observation, quantity
from support.processes import eventually

MARKUP = "ICU <img src=x onerror=alert(1)>"
DESKTOP, PHONE = (1280, 800), (375, 700)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def page(request, browser, gateway):
    page = watched_page(browser, *request.param)
    page.goto(f"{gateway.page}#token={gateway.token}")
    yield page
    assert (page.trouble, overflows(page)) == ([], False)
    assert all(url.startswith(gateway.page) and gateway.token not in url for url in [*page.requested[1:], page.url])
    page.close()


@pytest.fixture(scope="module")
def five(gateway):
    gateway.alerted("p1", place=MARKUP)
    gateway.ask("/fhir", administration({"rateQuantity": quantity(0.1, "ug/kg/min")}, ago(90), ago(40)))
    gateway.ask("/fhir", bundle_of(encounter(ago(400), patient="p2"), observation(70, ago(200), patient="p2")))
    for number in (3, 4, 5):
        gateway.ask("/fhir", hypotensive(f"p{number}", 80))


def test_it_asks_for_the_token(browser, gateway, five):
    (page := watched_page(browser)).goto(gateway.page)
    page.get_by_label("Token").fill(gateway.token)
    assert "p1" not in page.content()
    page.keyboard.press("Enter")
    expect(page.locator("#rows tr")).to_have_count(5)
    page.close()


def test_five_patients_with_their_state_and_course(page, five):
    expect(page.locator("#rows tr")).to_have_count(5)
    expect(page.locator("#rows tr").nth(0)).to_contain_text(f"{MARKUP} · p158")
    expect(page.locator("#rows tr").nth(1)).to_contain_text("3 hStale MAP")
    expect(page.locator("#model")).to_have_text("Model icu/1")
    page.locator("#rows button").first.click()
    for words in (
        "norepinephrine: stopped",
        "What colleagues gave next, in 120 such patients",
        "Advice: fluids",
        "lactate not measured",
        "Acknowledge",
    ):
        expect(page.locator("#detail")).to_contain_text(words)
    expect(page.locator("#detail .span")).to_have_count(1)


def test_an_alert_appears_and_is_overridden(page, gateway):
    alert = gateway.alerted(patient := f"new{page.viewport_size['width']}")
    (card := page.locator(f"[data-alert='{alert['id']}']")).get_by_text("Override").click()
    page.get_by_label("Your name").fill("the night nurse")
    page.get_by_label("Reason", exact=True).fill("the line is damped")
    page.get_by_text("Record", exact=True).click()
    expect(card).to_contain_text("This alert was overridden")
    [answer] = gateway.alerts(patient, "overridden")
    assert (answer["by"], answer["reason"]) == ("the night nurse", "the line is damped")


def test_five_hundred_patients(page, gateway):
    stays = [hypotensive(f"many{n}", 58 + 20 * bool(n % 10), place=f"ICU bed {n}") for n in range(500)]
    gateway.ask("/fhir", bundle_of(*(it["resource"] for stay in stays for it in stay["entry"])))
    page.get_by_label("Filter").fill("many")
    expect(page.locator("#rows tr")).to_have_count(500)
    expect(page.locator("#more-alerts")).to_have_text("Show all 50")
    page.locator(".alert").get_by_text("Acknowledge", exact=True).first.click()
    page.get_by_label("Your name").fill("a nurse")
    page.keyboard.press("Enter")
    eventually(lambda: any(it.get("by") == "a nurse" for it in gateway.ask("/api/alerts")["alerts"]))


def test_it_says_when_it_is_no_longer_current(browser, gateway):
    (page := watched_page(browser)).goto(f"{gateway.page}#token={gateway.token}")
    expect(page.locator("#health")).to_contain_text("Last event")
    (worker := gateway.stack.child("alerts")).suspend()
    try:
        expect(page.locator("#trouble")).to_contain_text("No alert worker is running")
    finally:
        worker.resume()
    page.context.set_offline(True)
    expect(page.locator("#trouble")).to_contain_text("The gateway does not answer")
