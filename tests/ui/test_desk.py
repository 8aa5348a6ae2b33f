"""The routes behind the page: all traffic, a team's share of it, and review by several people."""

import contextlib
import random
import time

import pytest
from msgspec.structs import replace
from tests.store.test_contract import entry
from tests.support.guardrail import QUESTION, bearer, invent
from tests.support.redis import running_redis
from tests.support.streams import FLAWED, GUIDE

from dubito.server.ui.markup import nodes_of

KEYS = {name: {"key": f"dk-{name}", "review_key": f"rk-{name}"} for name in ("ann", "bob")}


@pytest.fixture(params=["sqlite", "redis"])
async def proxy(request, start_proxy):
    async with contextlib.AsyncExitStack() as stack:
        store = (
            (await stack.enter_async_context(running_redis())).url if request.param == "redis" else ":memory:"
        )
        yield await start_proxy(
            store=store,
            store_text=True,
            keys=KEYS,
            admin_key="admin",
            prices={"m": {"input": 1e6, "output": 0}},
        )


async def page(proxy, path, body=None, key="admin"):
    headers = {"x-dubito-ui": "1", **bearer(key)}
    return await proxy.request(
        "GET" if body is None else "POST", f"/ui/api/{path}", json=body, headers=headers
    )


async def dealt(proxy, key="admin", **hand):
    return [card["row"]["id"] for card in (await page(proxy, "review", hand, key)).json]


async def test_a_quiet_key_is_found_behind_any_traffic_and_pages_miss_nothing(proxy):
    quiet = (await proxy.chat(headers=bearer("dk-ann"))).report["id"]
    for _ in range(1100):
        stored = proxy.dubito.store.put(replace(entry("key:bob", seen=None), key="bob"))
    await stored
    assert [row["id"] for row in (await page(proxy, "recent?key=ann")).json["rows"]] == [quiet]
    ids, before = [], time.time()
    while before:
        found = (await page(proxy, f"recent?before={before}")).json
        ids, before = ids + [row["id"] for row in found["rows"]], found["before"]
    assert (len(ids), len(set(ids)), ids[-1]) == (1101, 1101, quiet)


async def test_search_reads_prompts_and_answers_and_a_row_shows_its_question(proxy, upstream):
    await proxy.chat(headers=bearer("dk-ann"))
    upstream.answer = FLAWED
    await proxy.chat(f"Guide: {GUIDE}\n\nWhen did it open?", bearer("dk-ann"))
    for words in ("FOUNTAIN", "in 1987"):
        rows = (await page(proxy, f"recent?search={words}")).json["rows"]
        assert [(row["question"], row["cause"]) for row in rows] == [("When did it open?", "contradicted")]
    assert (await page(proxy, "recent?min_score=high")).status == 400


async def test_the_overview_adds_up(proxy, upstream):
    reports = [(await proxy.chat(headers=bearer("dk-ann"))).report]
    invent(upstream)
    reports.append((await proxy.chat(QUESTION, bearer("dk-bob"))).report)
    upstream.answer = "I don't know."
    await proxy.chat(headers=bearer("dk-bob"), model="unpriced")
    found = (await page(proxy, "overview?hours=1")).json
    cost = sum(report["usage"]["cost"] for report in reports)
    counts = {"answers": 3, "flagged": 1, "withheld": 0, "unscored": 1, "unpriced": 1}
    assert found["total"] == found["periods"][-1] == counts | {"cost": cost, "answer_cost": 22}
    assert [(name, sums["answers"]) for name, sums in found["keys"]] == [("bob", 2), ("ann", 1)]
    assert (found["flags"], found["lacks"]) == ([["samples_silent", 1]], [["asserts_nothing", 1]])


async def test_a_review_key_sees_only_its_team_and_asks_no_model(proxy):
    ann, bob = [(await proxy.chat(headers=bearer(key))).report["id"] for key in ("dk-ann", "dk-bob")]
    await page(proxy, f"entries/{bob}/label", {"correct": True})
    assert [row["id"] for row in (await page(proxy, "recent", key="rk-ann")).json["rows"]] == [ann]
    assert (await page(proxy, "recent?key=bob", key="rk-ann")).json["rows"] == []
    assert (await page(proxy, "overview", key="rk-ann")).json["total"]["answers"] == 1
    assert (await page(proxy, "labels", key="rk-ann")).json == {"given": 0, "history": [], "groups": []}
    assert (await dealt(proxy, "rk-ann"), await dealt(proxy, "rk-ann")) == ([ann], [])
    refused = [
        await page(proxy, f"entries/{bob}", key="rk-ann"),
        await page(proxy, f"entries/{bob}/label", {"correct": False}, "rk-ann"),
    ]
    refused += [await page(proxy, "recent", key="dk-ann"), await proxy.chat(headers=bearer("rk-ann"))]
    assert [reply.status for reply in refused] == [404, 404, 401, 401]


async def test_reviewers_get_different_cards_and_cannot_overwrite_each_other(proxy):
    for number in range(3):
        await proxy.chat(f"Question {number}?", bearer("dk-ann"))
    (first,), (second,) = await dealt(proxy), await dealt(proxy)
    assert (first != second, await dealt(proxy, holding=first)) == (True, [first])
    (third,) = await dealt(proxy, holding=first, skipped=[first])
    assert (third not in (first, second), await dealt(proxy), await dealt(proxy)) == (True, [first], [])
    verdicts = (("Ann", True), ("Bob", False), ("Ann", False))
    replies = [
        await page(proxy, f"entries/{first}/label?reviewer={who}", {"correct": c}) for who, c in verdicts
    ]
    assert [reply.status for reply in replies] == [200, 409, 200]
    own = (await page(proxy, "labels?reviewer=Ann")).json
    assert (own["given"], [(one["id"], one["correct"]) for one in own["history"]]) == (1, [(first, False)])
    assert [row["id"] for row in (await page(proxy, "recent?label=wrong")).json["rows"]] == [first]


async def test_a_complaint_neither_becomes_nor_replaces_a_drawn_label(proxy):
    await proxy.chat(headers=bearer("dk-ann"))
    (card,) = await dealt(proxy)

    async def complain():
        return (
            await proxy.post(f"/v1/uncertainty/{card}/feedback", {"correct": False}, bearer("dk-ann"))
        ).json

    assert ((await complain())["drawn"], await dealt(proxy, holding=card)) == (False, [card])
    await page(proxy, f"entries/{card}/label", {"correct": True})
    assert (await complain()).items() >= {"drawn": False, "stored": False}.items()
    assert [(label.correct, label.is_drawn) for label in await proxy.dubito.store.feedback()] == [
        (True, True)
    ]


async def test_a_caller_that_asks_for_the_draw_still_gives_drawn_labels(proxy):
    await proxy.chat(headers=bearer("dk-ann"))
    (card,) = await dealt(proxy)
    await proxy.post("/v1/uncertainty/review", {}, bearer("dk-ann"))
    assert (await proxy.post(f"/v1/uncertainty/{card}/feedback", {"correct": True}, bearer("dk-ann"))).json[
        "drawn"
    ]


async def test_the_labels_show_what_each_threshold_would_do_and_how_near_a_bound_is(start_proxy, upstream):
    proxy, chance, right = await start_proxy(store_text=True, admin_key="admin"), random.Random(0), {}
    for number in range(120):
        upstream.answer = chance.choice(["Paris", "Paris", "Lyon"])
        right[(await proxy.chat(f"What is capital {number}?")).report["id"]] = upstream.answer == "Paris"
    progress = []
    for count in range(1, 121):
        (card,) = await dealt(proxy)
        await page(proxy, f"entries/{card}/label", {"correct": right[card]})
        if count in (10, 120):
            (group,) = (await page(proxy, "labels?max_error=0.1")).json["groups"]
            progress.append([group["progress"][name] for name in ("labels", "needed", "is_certified")])
    # With no error, 29 passes certify 10% at 95%, and they are 70% of the labels.
    assert progress == [[10, 42, False], [120, 120, True]]
    wrong = list(right.values()).count(False)
    assert (group["wrong"], group["thresholds"][4]) == (wrong, {"threshold": 0.5, "right": 0, "wrong": wrong})


def flat(nodes):
    return [
        part
        for node in nodes
        for part in ([node["tag"], *flat(node["children"])] if "tag" in node else [node])
    ]


def test_markdown_keeps_the_offsets_of_its_texts_and_has_no_link_image_or_html():
    text = (
        "# 😀 Hotel\r\n\r\n1. 1 **pool** &amp; a\\*b\n2. `x < 1`\n\n| a | b |\n|---|---|\n| a | 2 |\n\n"
        "[go](javascript:alert(1)) ![x](http://a.invalid/x) <script>1</script>\n\n```js\nlet a;\n```"
    )
    parts = flat(nodes_of(text))
    texts = [part for part in parts if isinstance(part, dict)]
    assert all(text.startswith(one["text"], one["start"]) for one in texts)
    assert next(one["start"] for one in texts if one["text"] == "1 ") == text.index("1 **")
    tags = {part for part in parts if isinstance(part, str)}
    assert tags == {
        "h1",
        "ol",
        "li",
        "strong",
        "code",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "p",
        "pre",
    }
