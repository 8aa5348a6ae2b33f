"""The page in a real browser."""

import asyncio
import json
from pathlib import Path

import pytest
from aiohttp import web
from tests.support import causes
from tests.support.browser import chromium
from tests.support.guardrail import INVENTED, QUESTION, RIVALS, SURE, bearer, enforcing, invent
from tests.support.proxy import until
from tests.support.streams import FIRST, GUIDE, WRONG
from tests.support.upstream import Say, chunk, error, sse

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


async def ask(browser, proxy, **fields):
    await browser.open(f"{proxy.origin}/ui")
    await browser.texts("#models option")
    for name, text in {"question": QUESTION, **fields}.items():
        await browser.type(f"[name={name}]", text)
    await browser.click("button.primary")


async def test_the_playground_shades_the_doubtful_claim_and_shows_its_rivals(browser, proxy, upstream):
    invent(upstream)
    await ask(browser, proxy)
    assert (await browser.texts(".report mark.pass"), await browser.texts("mark.flag")) == (
        [SURE],
        [INVENTED],
    )
    assert set(RIVALS) <= set(await browser.texts(".rival-text"))


async def test_a_models_text_stays_text_and_keeps_its_offsets(browser, start_proxy, upstream):
    proxy = await start_proxy(store_text=True)
    invent(upstream)
    upstream.answer = Say(f"{MARKUP} {INVENTED}", {"Zorbax": 0.05})
    await ask(browser, proxy)
    assert (await browser.texts(".report mark"))[-1] == INVENTED
    await proxy.chat(MARKUP, model=MARKUP)
    await browser.click("a[href='#traffic']")
    assert (await browser.texts("tbody tr:first-child td")).count(MARKUP) == 2
    await browser.click("tbody tr")
    assert await browser.texts(".entry .answer") == [f"{MARKUP} {INVENTED}"]
    assert browser.driver.find_elements("css selector", "main img") == []


async def test_the_playground_waits_under_observe_and_shows_errors(browser, start_proxy, upstream):
    await ask(browser, await start_proxy(policy={"action": "observe"}))
    assert await browser.texts(".badge") == ["Pass"]
    upstream.hook = lambda seen: error(401, "No such key")
    await browser.click("button.primary")
    assert await browser.texts(".problem") == ["No such key"]


CAPTURED = [
    pytest.param(call["status"], call["body"], id=f"{path.stem} {call['case']}")
    for path in sorted((Path(__file__).parents[1] / "captures").glob("*.jsonl"))
    for call in map(json.loads, path.read_text("utf-8").splitlines())
    if call["status"] >= 400
][::3]
SHAPES = (
    {"error": "Gone."},
    {"message": "Gone."},
    {"detail": [{"msg": "Gone."}]},
    [{"error": {"message": "Gone."}}],
)


@pytest.mark.parametrize(
    ("status", "body"), [*CAPTURED, *((400, json.dumps(one)) for one in SHAPES), (200, json.dumps(SHAPES[0]))]
)
async def test_the_playground_shows_any_servers_error(browser, proxy, upstream, status, body):
    reply = {"status": status, "text": body, "content_type": "application/json"}
    upstream.hook = lambda seen: web.Response(**reply) if seen.method == "POST" else None
    await ask(browser, proxy)
    (shown,) = await browser.texts(".problem")
    assert shown == "Gone." if "Gone." in body else shown[:30] in str(json.loads(body)).replace("\\'", "'")
    assert not shown.startswith(("{", "["))


async def test_the_playground_underlines_as_the_answer_flows_and_can_be_cancelled(
    browser, start_proxy, upstream
):
    async def reply(seen):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(seen.request)
        await response.write(sse(chunk({"content": f"{WRONG} It"})))
        while True:
            await response.write(sse(chunk({"content": " is"})))
            await asyncio.sleep(0.1)

    upstream.hook = lambda seen: reply(seen) if seen.method == "POST" else None
    await ask(browser, await start_proxy(policy={"profile": "fast"}), context=GUIDE, temperature="0.3")
    assert await browser.texts(".streaming mark.flag") == [WRONG]
    await browser.click(".cancel")
    await browser.texts(".empty", "Cancelled")
    await until(lambda: upstream.seen[-1].was_abandoned)
    assert upstream.seen[-1].body["temperature"] == 0.3


async def test_markdown_is_rendered_with_claims_in_place_and_evidence_in_its_source(
    browser, start_proxy, upstream
):
    upstream.answer = f"## Hotel\n\n1. {FIRST}\n2. It opened in **1987**."
    await ask(browser, await start_proxy(policy={"profile": "fast"}), context=GUIDE)
    assert "".join(await browser.texts(".markdown li:nth-child(2) mark.flag")) == WRONG
    assert await browser.texts(".markdown strong mark b") == ["1987"]
    await browser.click("li:last-child .quote")
    assert await browser.texts("mark.evidence.chosen") == ["It opened in 1912."]


async def signed_in(browser, proxy, view, key="dk-admin"):
    await browser.open(f"{proxy.origin}/ui/#{view}")
    await browser.type("[name=admin-key]", f"{key}\n")


async def test_a_filter_outlasts_a_reload_and_back_leaves_a_report(browser, start_proxy, upstream):
    proxy = await start_proxy(keys={"ann": {"key": "dk-ann"}, "bob": {"key": "dk-bob"}}, admin_key="dk-admin")
    for key in ("dk-ann", "dk-bob", "dk-bob"):
        await proxy.chat(headers=bearer(key))
    await signed_in(browser, proxy, "traffic", "dk-ann")
    await browser.texts(".problem", "not this Dubito's")
    await browser.type("[name=admin-key]", "dk-admin\n")
    assert await browser.texts("td:nth-child(5)") == ["bob", "bob", "ann"]
    await browser.type("[name=key]", "ann\n")
    await browser.texts("tr:only-child td:nth-child(5)", "ann")
    await asyncio.to_thread(browser.driver.refresh)
    await browser.click("tr.opens")
    await browser.texts(".entry .badge")
    await asyncio.to_thread(browser.driver.back)
    assert await browser.texts("td:nth-child(5)") == ["ann"]
    await browser.click(".sign-out")
    await browser.texts(".sign-in")


async def test_a_report_shows_what_was_withheld_with_every_choice_and_its_calls(
    browser, start_proxy, upstream
):
    proxy = await start_proxy(store_text=True, policy=enforcing(), admin_key="dk-admin")
    calls = [Say(None, tool_calls=[("book", {"city": city})]) for city in ("Oslo", "Rome")]
    upstream.samples, upstream.hook = (
        calls[:1],
        lambda seen: None if seen.is_sample else upstream.reply_as(seen, calls),
    )
    report = (await proxy.chat(n=2, tools=[{"type": "function", "function": {"name": "book"}}])).report
    await signed_in(browser, proxy, f"report?id={report['id']}")
    assert await browser.texts(".summary .badge") == ["Withheld"] * 2
    assert 'book /city = "Rome"' in await browser.texts("li:has(.number.flag) code")


async def test_the_overview_leads_from_a_cause_to_its_answers(browser, start_proxy, upstream):
    proxy = await start_proxy(store_text=True, prices={"m": {"input": 1000, "output": 0}})
    await proxy.chat()
    invent(upstream)
    await proxy.chat(QUESTION, uncertainty={"samples": 3})
    await browser.open(f"{proxy.origin}/ui/#overview")
    assert await browser.texts(".overview .figure") == ["2", "50%", "0%", "0%", "$0.0220", "+100%"]
    await browser.click(".causes a")
    assert await browser.texts("td.question") == [QUESTION]


async def press(browser, code, key):
    await browser.texts("button.skip:enabled")
    script = "document.body.dispatchEvent(new KeyboardEvent('keydown', {...arguments[0], bubbles: true}))"
    await asyncio.to_thread(browser.driver.execute_script, script, {"code": code, "key": key})


async def test_review_takes_keys_in_any_layout_and_a_label_can_be_changed(browser, start_proxy, upstream):
    proxy = await start_proxy(store_text=True, policy=enforcing(), admin_key="dk-admin")
    invent(upstream)
    blocked = (await proxy.chat(QUESTION + " Really." * 2000)).report
    await signed_in(browser, proxy, "review")
    await browser.texts(".cut", "too long")
    await press(browser, "KeyS", "ы")
    await browser.click(".empty button")
    await press(browser, "KeyR", "ㄱ")
    await browser.texts(".standing summary", "1 label given")
    await asyncio.to_thread(browser.driver.refresh)
    await browser.texts(".progress", "1 label of about 42")
    await browser.click(".standing summary")
    await browser.click(".history a")
    await browser.click("mark:last-of-type")
    await press(browser, "KeyW", "w")
    await browser.texts(".empty", "Nothing awaits")
    (label,) = await proxy.dubito.store.feedback()
    assert (label.id, label.correct, label.is_drawn) == (blocked["id"], False, True)
    assert [(claim.start, claim.correct) for claim in label.claims] == [(len(SURE) + 1, False)]
    await browser.click("a[href='#thresholds']")
    assert (await browser.texts("tbody tr:nth-child(5) td"))[:3] == ["0.50", "100%", "100% (1 of 1)"]


async def test_a_double_click_labels_one_answer(browser, start_proxy):
    proxy = await start_proxy(store_text=True)
    for question in ("One?", "Two?"):
        await proxy.chat(question)
    await browser.open(f"{proxy.origin}/ui/#review")
    await browser.texts("button.right:enabled")
    # The second click comes the moment that the next card is there.
    script = """const click = () => document.querySelector("button.right").click();
        new MutationObserver(click).observe(document.querySelector(".review .stack"), {childList: true});
        click();"""
    await asyncio.to_thread(browser.driver.execute_script, script)
    await browser.texts(".standing summary", "1 label given")
    await browser.texts("button.right:enabled")
    assert len(await proxy.dubito.store.feedback()) == 1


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
