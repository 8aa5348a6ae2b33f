"""The page in a real browser."""

import json

import pytest
from tests.support import causes
from tests.support.browser import chromium
from tests.support.guardrail import INVENTED, QUESTION, RIVALS, SURE, bearer, enforcing, invent
from tests.support.upstream import Say, error

MARKUP = "😀 <img src=x onerror=alert(1)> is <b>here</b>."


@pytest.fixture(scope="module")
def one_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(one_browser):
    yield one_browser
    logged = one_browser.driver.get_log("browser")
    assert [entry["message"] for entry in logged if entry["source"] != "network"] == []


async def ask(browser, proxy):
    await browser.open(f"{proxy.origin}/ui")
    await browser.texts("#models option")
    await browser.type("[name=question]", QUESTION)
    await browser.click("button.primary")


async def test_the_playground_shades_the_doubtful_claim_and_shows_its_rivals(browser, proxy, upstream):
    invent(upstream)
    await ask(browser, proxy)
    assert (await browser.texts("mark.pass"), await browser.texts("mark.flag")) == ([SURE], [INVENTED])
    assert set(RIVALS) <= set(await browser.texts(".clamped"))


async def test_a_models_text_stays_text_and_keeps_its_offsets(browser, start_proxy, upstream):
    proxy = await start_proxy(store_text=True)
    invent(upstream)
    upstream.answer = Say(f"{MARKUP} {INVENTED}", {"Zorbax": 0.05})
    await ask(browser, proxy)
    assert (await browser.texts("mark"))[-1] == INVENTED
    await proxy.chat(MARKUP, model=MARKUP)
    await browser.click("a[href='#traffic']")
    assert (await browser.texts("tbody tr:first-child td")).count(MARKUP) == 2
    await browser.click("tbody tr")
    assert await browser.texts("dialog .answer") == [f"{MARKUP} {INVENTED}"]
    assert browser.driver.find_elements("css selector", "main img, dialog img") == []


async def test_the_playground_waits_under_observe_and_shows_errors(browser, start_proxy, upstream):
    await ask(browser, await start_proxy(policy={"action": "observe"}))
    assert await browser.texts(".badge") == ["Pass"]
    upstream.hook = lambda seen: error(401, "No such key")
    await browser.click("button.primary")
    assert await browser.texts(".problem") == ["No such key"]


async def test_traffic_is_filtered_by_key_after_signing_in(browser, start_proxy, upstream):
    proxy = await start_proxy(keys={"ann": {"key": "dk-ann"}, "bob": {"key": "dk-bob"}}, admin_key="dk-admin")
    for key in ("dk-ann", "dk-bob", "dk-bob"):
        await proxy.chat(headers=bearer(key))
    await browser.open(f"{proxy.origin}/ui/#traffic")
    await browser.type("[name=admin-key]", "dk-ann\n")
    await browser.texts(".problem", "not this Dubito's")
    await browser.type("[name=admin-key]", "dk-admin\n")
    assert await browser.texts("td:nth-child(5)") == ["bob", "bob", "ann"]
    await browser.click("[name=key] [value=ann]")
    assert await browser.texts("td:nth-child(5)") == ["ann"]


async def test_clicks_in_review_become_labels_that_certify(browser, start_proxy, upstream):
    proxy = await start_proxy(store_text=True, policy=enforcing(), admin_key="dk-admin")
    invent(upstream)
    blocked = (await proxy.chat(QUESTION)).report
    await browser.open(f"{proxy.origin}/ui/#review")
    await browser.type("[name=admin-key]", "dk-admin\n")
    await browser.click("button.right")
    await browser.texts(".empty", "Nothing awaits")
    await browser.click(".heading button")
    await browser.click("mark:last-of-type")
    await browser.type("article", "w")
    await browser.texts(".empty", "Nothing awaits")
    (label,) = await proxy.dubito.store.feedback()
    assert (label.id, label.correct, label.is_drawn) == (blocked["id"], False, True)
    assert [(claim.start, claim.correct) for claim in label.claims] == [(len(SURE) + 1, False)]


async def test_review_says_that_it_needs_store_text(browser, proxy):
    await browser.open(f"{proxy.origin}/ui/#review")
    assert await browser.texts(".empty code") == ["store_text: true"]


async def test_the_playground_draws_the_split_and_the_question(browser, proxy, upstream):
    causes.Model(
        upstream, causes.ambiguous, noise=0, readings=json.dumps([f"{r} 😀 a&b" for r in causes.WINNERS])
    )
    await browser.open(f"{proxy.origin}/ui")
    await browser.texts("#models option")
    await browser.type("[name=question]", causes.QUESTION)
    await browser.click("[name=explain]")
    await browser.click("button.primary")
    assert await browser.texts(".explanation h2") == ["The question is ambiguous"]
    assert await browser.texts(".follow-up") == ["Ask" + causes.FOLLOW_UP["question"]]
    assert await browser.texts(".explanation .rows .note") == [f"{r} 😀 a&b" for r in causes.WINNERS]
    parts = browser.driver.find_elements("css selector", ".split span")
    assert [part.get_attribute("style") for part in parts] == ["width: 69%;", "width: 0%;"]
