"""A running `dubito serve` and its files."""

import asyncio
import json
import signal
import socket

import aiohttp
import pytest
from tests.cli.test_commands import dubito, serving
from tests.support.guardrail import bearer, enforcing, invent
from tests.support.proxy import Proxy, until

KEYS = {"bot": {"key": "${file:bot.key}"}}


@pytest.fixture
async def served(upstream, tmp_path):
    config, key = tmp_path / "dubito.yaml", tmp_path / "bot.key"
    with socket.create_server(("127.0.0.1", 0)) as free:
        fixed = {"keys": KEYS, "probe_port": free.getsockname()[1]}
    key.write_text("dk-old\n")
    config.write_text(json.dumps(fixed))
    invent(upstream)
    async with serving(upstream, "--config", config) as process, aiohttp.ClientSession() as session:

        async def reload(**settings):
            config.write_text(json.dumps(fixed | settings))
            process.send_signal(signal.SIGHUP)
            return await proxy.next_line()

        async def next_line():
            return (await asyncio.wait_for(process.stderr.readline(), 60)).decode()

        proxy = Proxy(None, process.url.removesuffix("/v1"), session)
        proxy.reload, proxy.next_line, proxy.key = reload, next_line, key
        proxy.probes = f"http://127.0.0.1:{fixed['probe_port']}"
        yield proxy


async def test_a_reload_drops_no_request_and_a_bad_one_changes_nothing(served, upstream):
    may_answer = asyncio.Event()

    async def hook(seen):
        await may_answer.wait()

    upstream.hook = hook
    under_way = asyncio.create_task(served.chat(headers=bearer("dk-old"), stream=True))
    await until(lambda: upstream.primaries)
    assert "were reloaded" in await served.reload(policies={"default": enforcing()})
    may_answer.set()
    assert (await under_way).report["verdict"] == "flag"

    for settings, cause in [
        (
            {"policies": {"default": {"action": "block"}}},
            "dubito.yaml, policies.default.on_unscored is required",
        ),
        (
            {"policies": {"default": {"calibration": "absent.json"}}},
            "absent.json of policies.default cannot be",
        ),
        ({"keys": {}}, "would let everyone in"),
    ]:
        line = await served.reload(**settings)
        assert "the old ones still hold" in line
        assert cause in line
        assert (await served.chat(headers=bearer("dk-old"))).status == 422


async def test_a_rotated_key_file_is_noticed_and_the_keys_reports_stay_its_own(served):
    report = (await served.chat(headers=bearer("dk-old"))).report
    served.key.write_text("dk-newer\n")
    assert "were reloaded" in await served.next_line()
    path = f"/v1/uncertainty/{report['id']}"
    found = [
        (await served.request("GET", path, headers=bearer(key))).status for key in ("dk-old", "dk-newer")
    ]
    assert found == [401, 200]


async def test_the_probe_port_serves_nothing_else(served):
    paths = ("/healthz", "/readyz", "/metrics", "/v1/models", "/ui")
    found = [(await served.request("GET", served.probes + p, headers=bearer("dk-old"))).status for p in paths]
    assert found == [200, 200, 200, 404, 404]


async def test_it_does_not_offer_its_upstream_key_to_the_network(upstream):
    env = {"DUBITO_UPSTREAM_API_KEY": "sk-secret", "DUBITO_HOST": "0.0.0.0", "DUBITO_UPSTREAM": upstream.url}
    status, _, said = await dubito("serve", env=env)
    assert (status, "allow_anonymous" in said, "sk-secret" in said) == (1, True, False)
    for remedy in ({"DUBITO_ALLOW_ANONYMOUS": "true"}, {"DUBITO_KEYS__BOT__KEY": "dk-bot"}):
        assert (await dubito("check", env=env | remedy))[0] == 0


async def test_a_refused_reload_is_tried_again_when_its_calibration_arrives(served, tmp_path):
    assert "cannot be read" in await served.reload(policies={"default": {"calibration": "later.json"}})
    (tmp_path / "later.json").write_text("{}")
    while "cannot be read" in (line := await served.next_line()):
        pass
    assert "later.json" in line
