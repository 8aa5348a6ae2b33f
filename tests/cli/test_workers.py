"""`dubito serve --workers 2`, on a real Redis."""

import asyncio
import contextlib
import json
import signal
from collections import Counter

import aiohttp
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from tests.cli.test_commands import dubito, serving
from tests.support.guardrail import bearer
from tests.support.proxy import Proxy, chat_body
from tests.support.redis import running_redis
from tests.support.streams import FIRST, GUIDE, SOUND, STREAMED, pause, read_until, text_in


class Crew:
    """The processes behind one port. Each request has a connection of its own."""

    def __init__(self, process, session, config):
        self.process, self.config = process, config
        self.proxy = Proxy(None, process.url.removesuffix("/v1"), session)

    def children(self, module):
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [child] if module in " ".join(child.cmdline()) else []
        return found

    @contextlib.contextmanager
    def only_the_leader(self):
        (follower,) = self.children("follower")
        follower.suspend()
        try:
            yield
        finally:
            follower.resume()

    async def opened_on_the_follower(self, body):
        """Begin a request while the leader is frozen, so that the other process must take it."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            url = f"{self.proxy.url}/chat/completions"
            return await asyncio.wait_for(self.proxy.session.post(url, json=body, headers=bearer("k")), 30)
        finally:
            self.process.send_signal(signal.SIGCONT)

    async def from_each(self, **fields):
        with self.only_the_leader():
            first = await self.proxy.chat(headers=bearer("k"), **fields)
        return first.json, await (await self.opened_on_the_follower(chat_body(**fields))).json()

    async def metrics(self):
        text, sums = (await self.proxy.request("GET", "/metrics")).data.decode(), Counter()
        for sample in (
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ):
            sums[sample.name] += sample.value
        return sums


@pytest.fixture
async def crew(upstream, tmp_path):
    (config := tmp_path / "dubito.yaml").write_text(json.dumps(settings()))
    async with (
        running_redis() as redis,
        serving(
            upstream, "--workers", 2, "--store", redis.url, "--config", config, "--judge", "auto"
        ) as process,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session,
    ):
        yield Crew(process, session, config)


def settings(**policy):
    return {"keys": {"team": {"key": "k"}}, "policies": {"default": policy}, "cache_minutes": 0}


async def eventually(ask, is_done):
    async with asyncio.timeout(30):
        while not is_done(found := await ask()):  # noqa: ASYNC110 - another process is waited for
            await asyncio.sleep(0.1)
    return found


async def test_reports_and_metrics_are_one(crew):
    replies = await crew.from_each()
    with crew.only_the_leader():
        for reply in replies:
            stored = await crew.proxy.request(
                "GET", f"/v1/uncertainty/{reply['uncertainty']['id']}", headers=bearer("k")
            )
            assert stored.json["score"] == reply["uncertainty"]["score"]
    sums = await eventually(crew.metrics, lambda sums: sums["dubito_answers_total"] == 2)
    assert (sums["dubito_samples_total"], sums["dubito_store_up"], sums["dubito_config_current"]) == (6, 1, 1)


async def test_a_reload_reaches_every_process_and_a_refused_one_none(crew):
    crew.config.write_text(json.dumps(settings(threshold=0.3, action="block", on_unscored="allow")))
    await eventually(
        crew.from_each, lambda replies: {r["uncertainty"]["threshold"] for r in replies} == {0.3}
    )
    crew.config.write_text(json.dumps(settings()))  # It would end enforcement by leaving it out.
    await eventually(crew.metrics, lambda sums: sums["dubito_config_current"] == 0)
    (follower,) = crew.children("follower")
    follower.kill()
    await eventually(
        lambda: asyncio.sleep(0, crew.children("follower")), lambda found: found and found != [follower]
    )
    (successor,) = crew.children("follower")
    await eventually(
        lambda: asyncio.to_thread(successor.net_connections, "unix"), lambda links: len(links) > 1
    )
    await asyncio.sleep(2)
    assert {reply["uncertainty"]["threshold"] for reply in await crew.from_each()} == {0.3}


async def test_all_share_one_verifier(crew, upstream):
    upstream.answer, body = "Its garden has a lovely old fountain.", chat_body(uncertainty={"context": GUIDE})
    with crew.only_the_leader():
        judges = [(await crew.proxy.post("/v1/chat/completions", body, bearer("k"))).report["judge"]]
    go_on = pause(upstream, "fountain")
    response = await crew.opened_on_the_follower(body | {"stream": True})
    go_on.set()
    assert (judges, b'"judge":"verifier"' in await response.read()) == (["verifier"], True)
    assert len(crew.children("verifier.service")) == 1


@pytest.mark.parametrize("also_signalled", ["no process", "follower"])
async def test_a_stream_on_any_process_is_drained(crew, upstream, also_signalled):
    upstream.answer, go_on = SOUND, pause(upstream, "It opened")
    response = await crew.opened_on_the_follower(STREAMED["/v1/chat/completions"])
    data, family = await read_until(response, FIRST), crew.children("")
    assert (await eventually(crew.metrics, lambda sums: sums["dubito_requests_in_flight"]))[
        "dubito_requests_in_flight"
    ] == 1
    for process in (*crew.children(also_signalled), crew.process):
        process.terminate()
        await asyncio.sleep(0.5)
    go_on.set()
    assert text_in(data + await response.read()) == SOUND
    assert (await asyncio.wait_for(crew.process.wait(), 30), [one for one in family if one.is_running()]) == (
        0,
        [],
    )


async def test_a_second_signal_ends_a_stream_on_any_process(crew, upstream):
    upstream.answer, go_on = SOUND, pause(upstream, "It opened")
    response = await crew.opened_on_the_follower(STREAMED["/v1/chat/completions"])
    await read_until(response, FIRST)
    for _ in range(2):
        crew.process.terminate()
        await asyncio.sleep(0.5)
    assert b"shutting_down" in await asyncio.wait_for(response.read(), 30)
    go_on.set()


async def test_without_redis_it_says_so(upstream):
    status, _, said = await dubito("serve", "--upstream", upstream.url, "--workers", 2)
    assert (status, "workers needs Redis" in said) == (1, True)
