"""How soon a guarded stream's first sentence arrives, and whether it ends as the whole answer would.

    python benchmarks/streams.py DATA_DIR [--only delay agreement]

A running proxy stands before an upstream that writes recorded answers and samples at 50 tokens a second,
where a token is a word or a mark. docs/results/actions.md describes the method.
"""

import argparse
import asyncio
import contextlib
import json
import re
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import accumulate, count, zip_longest
from pathlib import Path
from statistics import fmean, median, quantiles

import aiohttp
from aiohttp import web
from chats import longform
from recorded import Row, by_model, read_rows, witnessed
from rig import dubito, hardware

TOKEN_SECONDS = 1 / 50
AT_ONCE, TIMED = 6, 40
_TOKEN = re.compile(r"\s*(?:\w+|[^\w\s])|\s+")
SETUPS = {
    "context": {"profile": "fast", "context": True},
    "auto": {},
    "samples": {"context": False},
    "witness": {"context": False, "witnesses": ["witness"]},
}


@dataclass
class Playing:
    """A row that is being asked, with when each of its answer's tokens was written."""

    row: Row
    given: Counter = field(default_factory=Counter)
    times: list = field(default_factory=list)


class Stage:
    """The upstream, and a client of the proxy. A request's `stop` says which row it is for."""

    def __init__(self):
        self.url = self.session = None
        self._playing, self._numbers = {}, count()

    async def chat(self, request):
        body = await request.json()
        playing, model = self._playing[body["stop"][0]], body["model"]
        said, times = [playing.row.answer], playing.times
        if "x-dubito-call" in request.headers:
            recorded = (
                next(iter(playing.row.witnesses.values())) if model == "witness" else playing.row.samples
            )
            said, times = recorded[playing.given[model] :][: body.get("n", 1)], []
            playing.given[model] += len(said)
        if not body.get("stream"):
            choices = [{"index": at, "message": {"content": one.text}} for at, one in enumerate(said)]
            return web.json_response({"choices": choices})
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        began = time.perf_counter()
        for step, tokens in enumerate(zip_longest(*(_TOKEN.findall(one.text) for one in said))):
            await asyncio.sleep(began + step * TOKEN_SECONDS - time.perf_counter())
            choices = [{"index": at, "delta": {"content": one}} for at, one in enumerate(tokens) if one]
            await response.write(b"data: %b\n\n" % json.dumps({"choices": choices}).encode())
            times.append(time.perf_counter())
        ends = [{"index": at, "delta": {}, "finish_reason": "stop"} for at in range(len(said))]
        await response.write(b"data: %b\n\ndata: [DONE]\n\n" % json.dumps({"choices": ends}).encode())
        return response

    @contextlib.asynccontextmanager
    async def asking(self, row, setup, is_streamed):
        self._playing[number := f"#{next(self._numbers)}"] = playing = Playing(row)
        body = {"model": setup, "messages": row.fields["messages"], "stop": [number], "stream": is_streamed}
        async with self.session.post(f"{self.url}/chat/completions", json=body) as response:
            yield response, playing

    async def delay(self, row, setup):
        """The seconds from the last token of the first sentence to its arrival. None if it is withheld."""
        async with self.asking(row, setup, True) as (response, playing):
            async for event in _events(response):
                arrived, text = time.perf_counter(), _text_of(event)
                # Several sentences may come at once, and the first has then waited longest.
                first = re.match(r".*?[\w)\"”*]{3}[.!?](?=\s)|.*", text, re.DOTALL)[0]
                ends = accumulate(map(len, _TOKEN.findall(row.answer.text)))
                return arrived - playing.times[next(at for at, end in enumerate(ends) if end >= len(first))]
        return None

    async def outcome(self, row, setup):
        """Whether the whole answer is blocked, whether its stream is, and whether a flagged claim got out."""
        async with self.asking(row, setup, False) as (response, _):
            is_blocked, claims = response.status == 422, (await response.json())["uncertainty"]["claims"]
        async with self.asking(row, setup, True) as (response, _):
            events = [event async for event in _events(response)]
        sent = "".join(map(_text_of, events))
        assert row.answer.text.startswith(sent)
        is_stopped = response.status == 422 or "error" in events[-1]
        return is_blocked, is_stopped, any(claim["flagged"] and claim["end"] <= len(sent) for claim in claims)


async def _events(response):
    async for line in response.content:
        if line.startswith(b"data: {"):
            yield json.loads(line[6:])


def _text_of(event):
    return "".join(choice["delta"].get("content", "") for choice in event.get("choices", ()))


@contextlib.asynccontextmanager
async def staged():
    stage, app = Stage(), web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", stage.chat)
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    policy = {"action": "block", "on_unscored": "allow", "stream": "sentences", "deadline_ms": 600_000}
    settings = {
        "upstreams": {"main": {"url": f"http://127.0.0.1:{runner.addresses[0][1]}/v1"}},
        "policies": {"default": {**policy, "max_extra_tokens": 10**6, "models": SETUPS}},
        "cache_minutes": 0,
    }
    with tempfile.TemporaryDirectory() as folder:
        await asyncio.to_thread((config := Path(folder, "dubito.yaml")).write_text, json.dumps(settings))
        with dubito(None, ":memory:", "--config", config, "--judge", "auto") as proxy:
            async with aiohttp.ClientSession(read_bufsize=2**20) as stage.session:
                stage.url = proxy.url
                yield stage
    await runner.cleanup()


def sets_of(data_dir, held_out):
    """RAGTruth has no samples, so the other five models' answers stand in for them."""
    grounded, paragraphs = (
        read_rows(data_dir, "ragtruth-qa", held_out),
        by_model(longform(data_dir, held_out)),
    )
    others = [
        replace(
            row,
            samples=[
                one.answer for one in grounded if one.fields["id"] == row.fields["id"] and one is not row
            ],
        )
        for row in grounded
    ]
    return {
        ("ragtruth-qa", "context"): grounded,
        ("ragtruth-qa", "auto"): others,
        ("longform", "samples"): [*paragraphs["gpt-4"], *paragraphs["llama-3-70b-instruct"]],
        ("longform", "witness"): witnessed(paragraphs["gpt-4"], paragraphs["llama-3-70b-instruct"]),
        ("gsm8k-llama31-8b", "samples"): read_rows(data_dir, "gsm8k-llama31-8b", held_out, limit=100),
    }


async def delay(stage, sets):
    print(
        f"{hardware()}\n\n| Answers | Evidence | Tokens | Median | 90th percentile |\n|---|---|--:|--:|--:|"
    )
    for (name, setup), rows in list(sets.items())[:-1]:
        nearest = sorted(rows, key=lambda row: abs(len(_TOKEN.findall(row.answer.text)) - 300))[:TIMED]
        found = [1000 * seconds for row in nearest if (seconds := await stage.delay(row, setup)) is not None]
        tokens = median(len(_TOKEN.findall(row.answer.text)) for row in nearest)
        times = f"{median(found):,.0f} ms | {quantiles(found, n=10)[-1]:,.0f} ms"
        print(f"| `{name}` ({len(found)}) | {setup} | {tokens:.0f} | {times} |", flush=True)


async def agreement(stage, sets):
    print("| Answers | Evidence | Blocked whole | Same verdict | Flagged claim sent |\n|---|---|--:|--:|--:|")
    turns = asyncio.Semaphore(AT_ONCE)

    async def outcome(row, setup):
        async with turns:
            return await stage.outcome(row, setup)

    for (name, setup), rows in sets.items():
        found = await asyncio.gather(*(outcome(row, setup) for row in rows))
        shares = (fmean(column) for column in zip(*((a, a == b, out) for a, b, out in found), strict=True))
        print(
            f"| `{name}` ({len(rows)}) | {setup} | {' | '.join(f'{one:.1%}' for one in shares)} |", flush=True
        )


async def main(arguments):
    sets = sets_of(arguments.data_dir, not arguments.fitting_rows)
    async with staged() as stage:
        for part in arguments.only:
            await PARTS[part](stage, {key: rows[: arguments.rows] for key, rows in sets.items()})


PARTS = {part.__name__: part for part in (delay, agreement)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_dir")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rows", type=int, help="at most this many of each set")
    parser.add_argument("--fitting-rows", action="store_true", help="the only ones to look at while tuning")
    asyncio.run(main(parser.parse_args()))
