"""Replay recorded answers through a running proxy, as an upstream would give them, and measure the score."""

import argparse
import asyncio
import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import openai
from aiohttp import web
from recorded import is_held_out
from rig import dubito
from sklearn.metrics import roc_auc_score

SAMPLES = 10
# Accuracy is measured here, not speed, so a slow machine must not turn reports partial.
PATIENT = {"DUBITO_POLICIES__DEFAULT__DEADLINE_MS": "600000"}


def upstream_for(rows):
    async def chat(request):
        body = await request.json()
        row = rows[int(body["user"])]
        said = (
            row["samples"][: body["n"]]
            if "n" in body
            else [{"text": row["answer"], "logprobs": row.get("logprobs")}]
        )
        choices = [
            {"index": n, "message": {"content": one["text"]}, "logprobs": {"content": one.get("logprobs")}}
            for n, one in enumerate(said)
        ]
        return web.json_response({"choices": choices})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    return web.AppRunner(app)


async def main(options):
    rows = [json.loads(line) for line in Path(options.file).read_bytes().splitlines()]  # noqa: ASYNC240 - once
    runner = upstream_for(rows)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    address = SimpleNamespace(url=f"http://127.0.0.1:{runner.addresses[0][1]}/v1")
    reports = []
    with dubito(address, ":memory:", "--judge", options.judge, env=PATIENT) as proxy:
        client = openai.AsyncOpenAI(base_url=proxy.url, api_key="none")
        for index, row in enumerate(rows):
            asked = {"model": row["model"], "messages": row["messages"], "user": str(index)}
            reply = await client.chat.completions.create(
                **asked, extra_body={"uncertainty": {"samples": SAMPLES}}
            )
            reports.append(reply.uncertainty)
    print(dict(Counter((report["status"], report["judge"]) for report in reports)))
    for part, is_in in [("all", lambda row: True), ("held-out", is_held_out)]:
        # An unscored answer counts as the most doubtful, so that none is dropped.
        scored = [
            (not row["correct"], 1 if r["score"] is None else r["score"])
            for row, r in zip(rows, reports, strict=True)
            if is_in(row)
        ]
        print(f"{part} {len(scored):,} rows: AUROC {roc_auc_score(*zip(*scored, strict=True)):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="recorded answers with ten samples each")
    parser.add_argument("--judge", default="lexical")
    asyncio.run(main(parser.parse_args()))
