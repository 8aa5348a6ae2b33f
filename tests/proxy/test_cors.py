"""A page on another origin can use Dubito as far as the upstream's CORS policy lets it, and no further."""

import pytest
from aiohttp import web
from tests.support.guardrail import QUESTION, bearer, enforcing, invent
from tests.support.upstream import ScriptedUpstream

CHAT, APP = "/v1/chat/completions", "https://app.example"
PAGE, OTHER_PAGE, KEY = {"origin": APP}, {"origin": "https://elsewhere.example"}, bearer("dk-web")
KEYED = {"keys": {"web": {"key": "dk-web"}}, "upstream": {"api_key": "sk-ours"}}
ALLOWED, EXPOSED = "access-control-allow-origin", "access-control-expose-headers"


@pytest.fixture
def upstream(upstream):
    """It allows one origin, a fixed list of headers, and only its own routes."""

    def hook(seen):
        reply = web.Response(text="a body") if seen.method == "OPTIONS" else upstream.reply_as(seen)
        asked = set(seen.headers.get("access-control-request-headers", "authorization").split(","))
        if seen.headers.get("origin") == APP and asked <= {"authorization", "content-type"}:
            allowed = {"access-control-allow-headers": "authorization,content-type"}
            reply.headers.update({ALLOWED: APP, EXPOSED: "x-request-id", **allowed})
        return web.Response(status=404) if "uncertainty" in seen.target else reply

    upstream.hook = hook
    return upstream


def preflight(proxy, path=CHAT, page=PAGE):
    asked = "authorization,content-type,x-uncertainty-profile"
    headers = {"access-control-request-method": "POST", "access-control-request-headers": asked}
    return proxy.request("OPTIONS", path, headers=page | headers)


def listed(reply, name):
    return {each.strip() for value in reply.headers.getall(name, ()) for each in value.split(",")}


@pytest.mark.parametrize("path", [CHAT, "/openai/deployments/m/embeddings", "/v1/uncertainty/unc_1/feedback"])
async def test_a_preflight_needs_no_key_and_gets_only_the_upstreams_cors_answer(start_proxy, upstream, path):
    proxy = await start_proxy(**KEYED, policy=enforcing())
    reply = await preflight(proxy, path)
    assert (reply.status, reply.headers[ALLOWED], reply.data) == (200, APP, b"")
    assert listed(reply, "access-control-allow-headers") >= {"authorization", "x-uncertainty-profile"}
    assert ALLOWED not in (await preflight(proxy, path, OTHER_PAGE)).headers
    assert (await proxy.request("OPTIONS", CHAT, headers=PAGE)).status == 401
    assert not any("authorization" in seen.headers for seen in upstream.seen)


async def test_a_page_can_read_reports_blocks_and_errors(start_proxy, upstream):
    proxy, blocking = await start_proxy(**KEYED), await start_proxy(policy=enforcing())
    invent(upstream)
    scored = [
        await proxy.chat(QUESTION, PAGE | KEY),
        await proxy.chat(QUESTION, PAGE | KEY, stream=True),
        await blocking.chat(QUESTION, PAGE),
    ]
    others = [
        await proxy.chat(headers=PAGE),
        await proxy.chat(headers=PAGE | KEY, uncertainty={"profile": "?"}),
        await proxy.request("GET", f"/v1/uncertainty/{scored[0].report['id']}", headers=PAGE | KEY),
    ]
    assert [reply.status for reply in (*scored, *others)] == [200, 200, 422, 401, 400, 200]
    assert all(reply.headers.getall(ALLOWED) == [APP] for reply in (*scored, *others))
    for reply in scored:
        own = {name.lower() for name in reply.headers if name.lower().startswith("x-uncertainty-")}
        assert "x-uncertainty-id" in own <= listed(reply, EXPOSED)
    assert "x-request-id" in listed(scored[0], EXPOSED)
    assert [seen.method for seen in upstream.seen].count("OPTIONS") == 2, "each proxy asks once"
    for key in (KEY, {}):
        assert ALLOWED not in (await proxy.chat(headers=OTHER_PAGE | key)).headers


async def test_no_page_gains_a_way_into_a_keyless_dubito(start_proxy, upstream):
    lending, plain = await start_proxy(upstream={"api_key": "sk-ours"}), await start_proxy()
    refused = [
        await preflight(lending),
        await lending.chat(headers=PAGE | bearer("any")),
        await preflight(plain, "/v1/uncertainty/unc_1"),
        await preflight(await start_proxy(host="0.0.0.0"), "/v1/uncertainty/review"),
        await preflight(plain, "/metrics"),
    ]
    assert [reply.status for reply in refused[:2]] == [403, 403]
    assert not any(ALLOWED in reply.headers for reply in refused)
    assert upstream.seen == []
    assert (await preflight(plain)).headers[ALLOWED] == APP


async def test_each_upstream_decides_who_reads_its_own_answers(start_proxy, upstream):
    async with ScriptedUpstream() as closed:
        upstreams = {"closed": {"url": closed.url, "models": "own"}, "open": {"url": upstream.url}}
        proxy = await start_proxy(None, upstreams=upstreams)
        assert (await preflight(proxy)).headers[ALLOWED] == APP
        assert (await proxy.request("GET", "/v1/models", headers=PAGE)).headers[ALLOWED] == APP
        assert ALLOWED in (await proxy.chat(headers=PAGE)).headers
        assert ALLOWED not in (await proxy.chat(headers=PAGE, model="own")).headers
