"""The Responses API keeps state upstream, where Dubito cannot see it."""

import itertools
from functools import partial

import pytest
from aiohttp import web
from tests.support.guardrail import bearer, enforcing
from tests.support.upstream import ScriptedUpstream, error

SEEN, UNSEEN = "The hotel opened in 1914.", "Breakfast is served on the roof by Chef Marvolio."
GROUNDED = {"profile": "fast", "context": True}
ASKED = [{"role": "user", "content": "Tell me about it."}]
STORED = [
    {"previous_response_id": "resp_0"},
    {"conversation": {"id": "conv_0"}},
    {"prompt": {"id": "pmpt_0"}},
    {"input": [{"type": "item_reference", "id": "msg_0"}, *ASKED]},
    {"input": [{"id": "msg_0"}, *ASKED]},
    {"input": [{"type": None, "id": "msg_0"}, *ASKED]},
    {"input": [{"type": "compaction", "encrypted_content": "gAAA"}, *ASKED]},
]


def ask(proxy, **fields):
    return proxy.post("/v1/responses", {"model": "m", "instructions": SEEN, "input": ASKED, **fields})


async def test_a_claim_that_the_visible_context_lacks_is_neither_flagged_nor_passed(start_proxy, upstream):
    proxy, upstream.answer = await start_proxy(policy=GROUNDED), f"{SEEN} {UNSEEN}"
    for stored in STORED:
        report = (await ask(proxy, **stored)).report
        assert (report["verdict"], report["skipped"]["score"]["code"]) == ("unscored", "partial_context")
        seen, unseen = report["claims"]
        assert (seen["support"], unseen["score"], unseen["flagged"]) == ("supported", None, False)
        assert "cannot see" in unseen["reason"]
    assert (await ask(proxy, previous_response_id=None)).report["verdict"] == "flag"


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (SEEN, "pass"),
        (f"The hotel opened in 1912. {UNSEEN}", "flag"),
        ('{"opened": 1914}', "pass"),
        ('{"opened": 1914, "chef": "Marvolio"}', "unscored"),
    ],
)
async def test_the_visible_context_still_counts(start_proxy, upstream, answer, verdict):
    proxy, upstream.answer = await start_proxy(policy=GROUNDED), answer
    assert (await ask(proxy, **STORED[0])).report["verdict"] == verdict


async def test_a_list_of_passages_is_always_the_whole_context(proxy, upstream):
    upstream.answer = UNSEEN
    reply = await ask(proxy, **STORED[0], uncertainty=GROUNDED | {"context": [SEEN]})
    assert reply.report["verdict"] == "flag"


async def test_on_unscored_decides_even_if_the_samples_agree(start_proxy, upstream):
    upstream.answer, upstream.samples = UNSEEN, [UNSEEN]
    for on_unscored, status in (("block", 422), ("allow", 200)):
        proxy = await start_proxy(policy=enforcing(context=True, on_unscored=on_unscored))
        assert (await ask(proxy, **STORED[0])).status == status


FOLLOW_UPS = [
    ("GET", "/v1/responses/resp_{}?stream=false"),
    ("GET", "/openai/v1/responses/resp_{}/input_items"),
    ("POST", "/v1/responses/resp_{}/cancel"),
    ("DELETE", "/v1/responses/resp_{}"),
]


@pytest.fixture
async def servers():
    """Three upstreams by name. Each holds `resp_NAME`, and takes only the key `sk-NAME`."""

    def hook(name, seen):
        if seen.headers.get("authorization") != f"Bearer sk-{name}":
            return error(401, "Bad key")
        if "resp_" not in seen.target:
            return None
        return web.json_response({"by": name}) if f"resp_{name}" in seen.target else error(404, "Unknown")

    async with ScriptedUpstream() as a, ScriptedUpstream() as b, ScriptedUpstream() as c:
        named = {"a": a, "b": b, "c": c}
        for name, server in named.items():
            server.hook = partial(hook, name)
        yield named
    for name, server in named.items():
        assert {seen.headers.get("authorization") for seen in server.seen} <= {None, f"Bearer sk-{name}"}


def routed(servers, lent):
    keys = {name: {"api_key": f"sk-{name}"} for name in lent}
    return {name: {"url": one.url, "models": name, **keys.get(name, {})} for name, one in servers.items()}


@pytest.mark.parametrize("lent", ["abc", "a", ""])
@pytest.mark.parametrize("profile", ["off", "fast"])
async def test_a_follow_up_goes_to_the_upstream_that_made_the_response(start_proxy, servers, lent, profile):
    proxy = await start_proxy(None, upstreams=routed(servers, lent), policy={"profile": profile})
    for name in "bc":
        await proxy.post("/v1/responses", {"model": name, "input": "?"}, bearer(f"sk-{name}"))
    for name, (method, path) in itertools.product("bc", FOLLOW_UPS):
        reply = await proxy.request(method, path.format(name), headers=bearer(f"sk-{name}"))
        assert reply.json == {"by": name}
    assert servers["a"].seen == []
    assert (await proxy.request("GET", "/v1/responses/resp_x", headers=bearer("sk-b"))).status == 404


@pytest.mark.parametrize(("lent", "status"), [("abc", 200), ("ab", 200), ("a", 404)])
async def test_after_a_restart_it_is_found_unless_the_keys_upstream_is_in_doubt(
    start_proxy, servers, lent, status
):
    proxy = await start_proxy(None, upstreams=routed(servers, lent))
    reply = await proxy.request("GET", "/v1/responses/resp_c", headers=bearer("sk-c"))
    assert (reply.status, b"which upstream your API key is for" in reply.data) == (status, status == 404)


async def test_an_upstream_that_is_down_hides_only_its_own_responses(start_proxy, servers):
    servers["a"].hook = lambda seen: seen.request.transport.close()
    proxy = await start_proxy(None, upstreams=routed(servers, "abc"))
    assert [(await proxy.request("GET", f"/v1/responses/resp_{n}")).status for n in "ab"] == [502, 200]
