"""Two replicas on one Redis serve several keys. One replica is killed, then Redis is killed and restarted.

It needs redis-server. It exits with 1 on a failed request, a crossed report, a wrong budget or a lost label.
"""

import argparse
import asyncio
import contextlib
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import redis
import uvloop
from aiohttp import web
from canned_upstream import HEAD, compact
from rig import dubito, hardware

CLIENTS, LONGEST_RUN_SECONDS, REDIS_DOWN_SECONDS = 32, 900, 3
SETTINGS = {
    "policies": {"watch": {"action": "observe"}, "guard": {"action": "block", "on_unscored": "allow"}},
    "keys": {
        "plain": {"key": "dk-plain", "extra_tokens_per_day": 10**9},
        "thrifty": {"key": "dk-thrifty", "extra_tokens_per_day": 20_000},
        "watched": {"key": "dk-watched", "policy": "watch", "extra_tokens_per_day": 10**9},
        "guarded": {"key": "dk-guarded", "policy": "guard", "extra_tokens_per_day": 10**9},
    },
}
KEYS = list(SETTINGS["keys"])


class Upstream:
    """It keeps its own bill of each key's extra calls. Every tenth ticket's samples dispute its answer."""

    def __init__(self):
        self.billed = Counter()

    async def chat(self, request):
        body = await request.json()
        number, key = re.search(r"ticket (\d+) of (\w+)", body["messages"][0]["content"]).groups()
        is_sample, count = "x-dubito-call" in request.headers, body.get("n", 1)
        text = f"Ticket {number} was opened in {1990 if is_sample and is_disputed(int(number)) else 2020}."
        usage = {"prompt_tokens": 12, "completion_tokens": 7 * count}
        if is_sample:
            self.billed[key] += sum(usage.values())
        logprobs = {"content": [{"token": text, "logprob": -0.01, "top_logprobs": []}]}
        said = {"delta" if body.get("stream") else "message": {"content": text}}
        choices = [{"index": n, **said, "logprobs": logprobs, "finish_reason": "stop"} for n in range(count)]
        data = compact({**HEAD, "choices": choices, "usage": usage})
        if body.get("stream"):
            return web.Response(body=b"data: %b\n\ndata: [DONE]\n\n" % data, content_type="text/event-stream")
        return web.Response(body=data, content_type="application/json")


def is_disputed(number):
    return number % 10 == 0


class Redis:
    def __init__(self, folder):
        self.url, self._folder = f"unix://{folder}/redis.sock", folder

    def start(self):
        place = "--port", "0", "--unixsocket", "redis.sock", "--dir", self._folder
        durable = "--appendonly", "yes", "--appendfsync", "always"
        self._process = subprocess.Popen(["redis-server", *place, *durable], stdout=subprocess.DEVNULL)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def spent(self, key):
        with redis.Redis.from_url(self.url, protocol=2) as link:
            return sum(
                int(link.get(name)) for name in link.scan_iter(f"dubito:1:count:tokens:{key}:*", 10_000)
            )


class Traffic:
    def __init__(self, session, replicas):
        self.session, self.replicas, self.outcomes = session, replicas, Counter()
        self.asked, self.labels, self.is_redis_lost = 0, set(), False

    async def run(self, numbers):
        async def client():
            for number in (100_000 + count for count in numbers):  # So that none reads as a year.
                self.asked += 1
                chance = random.Random(number)
                replica, other = chance.sample(self.replicas, 2)
                replica, other = (one if is_alive(one) else self.replicas[0] for one in (replica, other))
                try:
                    await self._visit(number, chance, replica, other)
                except aiohttp.ClientError:
                    is_excused = not (is_alive(replica) and is_alive(other))
                    self.outcomes["cut off on the killed replica" if is_excused else "FAILED"] += 1

        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    async def _visit(self, number, chance, replica, other):
        key, stranger = chance.sample(KEYS, 2)
        question = {"role": "user", "content": f"When was ticket {number} of {key} opened?"}
        body = {"model": "m", "messages": [question], "stream": chance.random() < 0.5, "max_tokens": 20}
        status, headers, text = await self._call(replica, key, "chat/completions", body)
        if key == "guarded" and is_disputed(number):
            self._note("blocked", status == 422 and "in 2020" not in text)
        else:
            self._note("answered", status == 200 and f"Ticket {number} was opened in 2020." in text)
        if number % 4:
            return
        path = f"uncertainty/{headers['x-uncertainty-id']}"
        status, *_ = await self._call(replica, key, f"{path}?wait=10")
        self._note_stored("reports read", status, 200)
        status, *_ = await self._call(other, stranger, path)
        self._note_stored("reports refused to another key", status, 404)
        if not self.is_redis_lost:
            status, *_ = await self._call(other, key, f"{path}?wait=10")
            self._note_stored("reports read on either replica", status, 200)
        status, *_ = await self._call(replica, key, f"{path}/feedback", {"correct": True})
        self._note_stored("labels acknowledged", status, 200)
        if status == 200:
            self.labels.add(headers["x-uncertainty-id"])

    async def _call(self, replica, key, path, body=None):
        how = {"json": body, "headers": {"authorization": f"Bearer dk-{key}"}}
        async with self.session.request("POST" if body else "GET", f"{replica.url}/{path}", **how) as reply:
            return reply.status, reply.headers, await reply.text()

    def _note(self, outcome, is_right):
        self.outcomes[outcome if is_right else f"FAILED: {outcome}"] += 1

    def _note_stored(self, outcome, status, expected):
        if status == 503 and self.is_redis_lost:
            self.outcomes[f"503 while Redis was down: {outcome}"] += 1
        else:
            self._note(outcome, status == expected)

    async def reaching(self, count):
        while self.asked < count:  # noqa: ASYNC110 - a count, not an event
            await asyncio.sleep(0.01)


def is_alive(replica):
    return not getattr(replica, "was_killed", False)


async def break_things(traffic, store, requests):
    await traffic.reaching(requests * 0.6)
    traffic.replicas[1].was_killed = True
    traffic.replicas[1].process.kill()
    await traffic.reaching(requests * 0.7)
    traffic.is_redis_lost = True
    store.kill()
    await asyncio.sleep(REDIS_DOWN_SECONDS)
    store.start()
    await asyncio.sleep(2)  # It reads its file, and the replica tries again twice a second.
    traffic.is_redis_lost = False


async def budgets(when, upstream, store):
    """Whether Redis has counted what the upstream billed, and no key is over its limit."""
    await asyncio.sleep(2)  # `observe` scores after the reply.
    print(f"\n{when}\n\n| Key | Limit | Billed by the upstream | Counted in Redis |\n|---|--:|--:|--:|")
    rows = [
        (key, SETTINGS["keys"][key]["extra_tokens_per_day"], upstream.billed[key], store.spent(key))
        for key in KEYS
    ]
    for row in rows:
        print("| {} | {:,} | {:,} | {:,} |".format(*row))
    return all(counted == billed <= limit for _, limit, billed, counted in rows)


async def trial(replicas, upstream, store, requests):
    async with aiohttp.ClientSession() as session, asyncio.timeout(LONGEST_RUN_SECONDS):
        traffic, started = Traffic(session, replicas), time.perf_counter()
        await traffic.run(iter(range(requests // 2)))
        is_exact = await budgets("Half way, before any fault", upstream, store)
        await asyncio.gather(
            traffic.run(iter(range(requests // 2, requests))), break_things(traffic, store, requests)
        )
        await budgets("At the end. The killed replica never gave back what it had reserved", upstream, store)
    print(f"\n{requests:,} questions in {time.perf_counter() - started:.0f} s")
    for outcome, count in sorted(traffic.outcomes.items()):
        print(f"{count:>8,} {outcome}")
    command = sys.executable, "-m", "dubito", "feedback", "--store", store.url
    exported = await asyncio.to_thread(subprocess.check_output, command)
    lost = traffic.labels - {json.loads(line)["id"] for line in exported.splitlines()}
    print(f"{len(lost):>8,} labels lost")
    return is_exact and not lost and not any("FAILED" in outcome for outcome in traffic.outcomes)


async def main(requests):
    print(hardware())
    upstream, app = Upstream(), web.Application()
    app.router.add_post("/v1/chat/completions", upstream.chat)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    address = SimpleNamespace(url=f"http://127.0.0.1:{runner.addresses[0][1]}/v1")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        store, config = Redis(folder), Path(folder) / "dubito.yaml"
        store.start()
        stack.callback(store.kill)
        config.write_text(json.dumps(SETTINGS))
        replicas = [stack.enter_context(dubito(address, store.url, "--config", config)) for _ in range(2)]
        return await trial(replicas, upstream, store, requests)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    sys.exit(not uvloop.run(main(parser.parse_args().requests)))
