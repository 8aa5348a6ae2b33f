"""Who may see the page's data, and that other sites' pages cannot use Dubito."""

import pytest
from tests.support.guardrail import bearer, enforcing

OWN = {"x-dubito-ui": "1"}
FOREIGN = {"origin": "https://elsewhere.example"}


async def status(proxy, headers):
    return (await proxy.request("GET", "/ui/api/recent", headers=headers)).status


@pytest.mark.parametrize(
    "settings", [{"host": "0.0.0.0"}, {"keys": {"bot": {"key": "dk-bot"}}}, {"policy": enforcing()}]
)
async def test_it_needs_the_admin_key_unless_this_machine_is_its_only_user(start_proxy, settings):
    closed = await (await start_proxy(**settings)).request("GET", "/ui/api/recent", headers=OWN)
    assert (closed.status, "admin_key" in closed.json["error"]["message"]) == (403, True)
    proxy = await start_proxy(**settings, admin_key="dk-admin")
    assert [await status(proxy, OWN | bearer(key)) for key in ("dk-bot", "dk-admin")] == [401, 200]


@pytest.mark.parametrize(
    "headers", [{}, OWN | FOREIGN, OWN | {"host": "rebound.example"}, OWN | {"x-forwarded-for": "192.0.2.1"}]
)
async def test_without_a_key_it_serves_only_its_own_page_on_this_machine(proxy, headers):
    assert (await status(proxy, OWN), await status(proxy, headers)) == (200, 403)


async def test_no_preflight_succeeds_and_no_site_may_frame_it(proxy):
    asking = FOREIGN | {"access-control-request-method": "GET"}
    preflight = await proxy.request("OPTIONS", "/ui/api/recent", headers=asking)
    assert "access-control-allow-origin" not in preflight.headers
    assert "frame-ancestors 'none'" in (await proxy.request("GET", "/ui")).headers["content-security-policy"]


async def test_another_sites_page_can_use_its_own_key_but_not_dubitos(start_proxy):
    plain, lending = await start_proxy(), await start_proxy(upstream={"api_key": "sk-ours"})
    assert (await plain.chat(headers=FOREIGN | bearer("sk-theirs"))).status == 200
    assert (await plain.post("/v1/uncertainty/review", {}, FOREIGN)).status == 403
    assert (await lending.chat(headers=FOREIGN | bearer("sk-any"))).status == 403
    assert (await lending.chat(headers={"origin": "http://localhost:3000"})).status == 200
