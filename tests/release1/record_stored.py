"""The parts of `record.py` that write one of each stored format, and what release 1 makes of it."""

import contextlib
import json
import os
import random
import shutil
import zlib

from aiohttp import web
from redis.asyncio import Redis
from tests.release1 import test_calibrations, test_fitted, test_journals, test_stores
from tests.release1.golden import HERE, JUDGE_MODEL, STORED, Models, ask, bearer, dubito, read_lines, serving
from tests.support.proxy import chat_body
from tests.support.redis import running_redis
from tests.support.upstream import Say, ScriptedUpstream
from tests.support.white_box import SIGNATURES, WhiteBox

NAMES = ["Aske", "Brenna", "Carrow", "Lind", "Orlen", "Pell", "Sarn", "Voss"]


def write_lines(path, items):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(item, ensure_ascii=False, separators=(",", ":")) + "\n" for item in items)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def expect(name, value):
    write_lines(HERE / "expected" / f"{name}.json", [value])


async def _fill(store):
    """Each caller ends with a drawn label, a volunteered one, a report that awaits review, and others."""
    rows = {row["name"]: row for path in (HERE / "rows").iterdir() for row in read_lines(path)}
    asked = [rows[name] for name in ("long-1", "context-20", "fields-11", "labels-2", "short-7", "kinds-1")]
    asked.append(asked[4] | {"request": chat_body("Who, twice?", n=2)})
    explained = {"clarifications": ["In Ghent?", "In Lille?"]}
    asked.append(asked[4] | {"request": chat_body("Who, and why?", uncertainty=explained)})

    async def traffic(proxy, models, caller):
        reports = [(await ask(proxy, models, row | {"policy": caller})).report for row in asked]
        # A label on a withheld answer does not count as drawn, which would leave two waiting.
        *labelled, _ = drawn = await test_stores.review(proxy, caller, 1 if caller == "guard" else 2)
        other = next(report for report in reports if report["id"] not in drawn)
        claims = [{"start": one["start"], "end": one["end"], "correct": False} for one in other["claims"][:1]]
        labels = {one: {"correct": True} for one in labelled} | {
            other["id"]: {"correct": False, "claims": claims}
        }
        for report_id, label in labels.items():
            assert (
                await proxy.post(f"/v1/uncertainty/{report_id}/feedback", label, bearer(caller))
            ).status == 200
        return [report["id"] for report in reports]

    with test_stores.clock_from(test_stores.WRITTEN_AT):
        async with test_stores.without_keys(store) as running:
            ids = {"own": await traffic(*running, "own")}
        async with test_stores.with_keys(store) as (proxy, models):
            ids |= {caller: await traffic(proxy, models, caller) for caller in ("app", "guard")}
            models.hook = lambda seen: web.json_response(
                models.payload_for(seen)
                | {"usage": {"prompt_tokens": 11, "completion_tokens": 5000 * seen.is_sample}}
            )
            for key in ("hurried", "thrifty"):
                await proxy.post("/v1/chat/completions", chat_body(), bearer(key))
    return ids


async def _commands_to_restore(client):
    for key in sorted(await client.keys()):
        match await client.type(key):
            case "string":
                yield ["SET", key, await client.get(key)]
            case "set":
                yield ["SADD", key, *await client.smembers(key)]
            case "hash":
                yield ["HSET", key, *(part for pair in (await client.hgetall(key)).items() for part in pair)]
            case _:
                scored = await client.zrange(key, 0, -1, withscores=True)
                yield ["ZADD", key, *(part for member, score in scored for part in (score, member))]
        if (seconds := await client.ttl(key)) > 0:
            yield ["EXPIRE", key, seconds]


async def stores(scratch):
    ids = await _fill(file := str(scratch / "store.db"))
    shutil.copy(file, STORED)
    expect("sqlite", await test_stores.contents(file, ids))
    async with running_redis() as server, Redis.from_url(server.url, decode_responses=True) as client:
        ids = await _fill(server.url)
        write_lines(STORED / "redis.jsonl", [command async for command in _commands_to_restore(client)])
        expect("redis", await test_stores.contents(server.url, ids))


def _asked(number, choices=NAMES, is_long=False):
    """A row of a toy model, which is likelier to be right when it is sure, and the right answer."""
    chance = random.Random(number)
    sureness = chance.choice([0.3, 0.6, 0.9, 0.97])
    gold = chance.choice(choices)
    answer, *samples = [gold if chance.random() < sureness else chance.choice(choices) for _ in range(6)]
    form = "The mill stands by the river. Its builder was {}." if is_long else "{}"
    messages = [{"role": "user", "content": f"What goes with number {number}?"}]
    row = {
        "route": "chat",
        "policy": "app",
        "request": {"messages": messages},
        "answer": form.format(answer),
        "chances": {answer: round(sureness * chance.uniform(0.6, 1), 2)},
        "samples": [form.format(sample) for sample in samples],
    }
    return row, gold


async def _export_labels(store):
    async with serving({"app": {}}, store=store) as (proxy, models):
        labels = {}
        for number in range(150):
            row, gold = _asked(number, is_long=number % 3 == 0)
            report, is_right = (await ask(proxy, models, row, "m")).report, gold in row["answer"]
            last = {name: report["claims"][-1][name] for name in ("start", "end")}
            labels[report["id"]] = {"correct": is_right, "claims": [last | {"correct": is_right}]}
            if number == 139:  # The last ten are volunteered.
                await test_stores.review(proxy, "app", 1000)
        for report_id, label in labels.items():
            await proxy.post(f"/v1/uncertainty/{report_id}/feedback", label, bearer("app"))
    (STORED / "feedback.jsonl").write_text(await dubito("feedback", "--store", store))


def _recorded(row, gold):
    def given(text):
        return {"text": text, "logprobs": Say(text, row["chances"]).entries(5)}

    request, answer = row["request"], given(row["answer"])
    labels = {"labels": test_calibrations.LABELS} if gold in test_calibrations.LABELS else {}
    said = {
        "answer": answer["text"],
        "logprobs": answer["logprobs"],
        "samples": list(map(given, row["samples"])),
    }
    return {"model": "m", "messages": request["messages"], "gold": gold, **labels, **said}


async def calibrations(scratch):
    def labelled(number):
        return _asked(number, test_calibrations.LABELS)

    def file_of(name, make):
        return write_lines(scratch / f"{name}.jsonl", (_recorded(*make(number)) for number in range(200)))

    await _export_labels(str(scratch / "labels.db"))
    lexical, named = ("--judge", "lexical"), file_of("names", _asked)
    async with Models() as models:
        made_by = {
            **{
                kind: (STORED / "feedback.jsonl", *aim, *lexical)
                for kind, aim in test_calibrations.FROM_LABELS.items()
            },
            "judged-answers": (named, "--max-error", 0.2, "--judge", models.origin),
            "label-sets": (file_of("moods", labelled), "--coverage", 0.8, "--profile", "fast", *lexical),
            "meaning-sets": (named, "--coverage", 0.8, "--set-method", "aps", *lexical),
        }
        for kind, words in made_by.items():
            with contextlib.chdir(scratch):
                await dubito("calibrate", *words, "--out", f"{kind}.json", DUBITO_JUDGE_MODEL=JUDGE_MODEL)
            file = shutil.copy(scratch / f"{kind}.json", STORED)
            has_long = kind in test_calibrations.FROM_LABELS
            rows = [
                (labelled(n) if kind == "label-sets" else _asked(n, is_long=has_long and n % 2 == 0))[0]
                for n in range(1000, 1012)
            ]
            expect(
                f"calibration-{kind}",
                {"rows": rows, "decisions": await test_calibrations.decisions(kind, file, rows)},
            )


def _paid_model(upstream):
    box = WhiteBox(upstream, "vllm")

    def reply(seen):
        body = seen.body
        if "prompt_logprobs" in body or seen.headers.get("x-dubito-call") == "probe":
            return box(seen)
        asked = body["messages"][-1]["content"]
        chance = random.Random(zlib.crc32(seen.data))
        if body["model"] == "grader":
            graded = json.loads(asked)
            choices = ["CORRECT" if graded["answer"] in graded["accepted"] else "INCORRECT"]
        elif '"draft"' in asked:
            choices = ["<prompt>Say joy or fear</prompt>", "<prompt>Reply fear or joy</prompt>"]
        else:
            choices = ["A", "A", "B"] if "Which is first" in asked else ["Aske", "Aske", "Pell"]
        said = [
            Say(text := chance.choice(choices), {text: chance.uniform(0.4, 1)})
            for _ in range(body.get("n", 1))
        ]
        return web.json_response(upstream.payload_for(seen, said) | SIGNATURES["vllm"])

    return reply


async def journals(scratch):
    kept = STORED / "journals"
    shutil.rmtree(kept, ignore_errors=True)
    (work := scratch / "work").mkdir()
    (work / "questions.csv").write_text(
        "question,gold\n" + "".join(f"Who built mill {n}?,Aske\n" for n in range(6))
    )
    (work / "quiz.csv").write_text(
        "question,A,B,answer\n" + "".join(f"Which is first of {n}?,x{n},y{n},A\n" for n in range(11))
    )
    (work / "moods.csv").write_text("text,label\nwe won,joy\nit is dark,fear\n")
    async with ScriptedUpstream() as upstream:
        upstream.hook = _paid_model(upstream)
        for name in test_journals.COMMANDS:
            expect(f"resumed-{name}", await test_journals.run_in(work, name, upstream))
    shutil.copy(work / "prompts.json", STORED)
    shutil.copytree(work, kept, ignore=shutil.ignore_patterns("*.json", "*.html", "*.yaml", ".lock"))
    expect("prompts", await test_fitted.prompts_of_samples())


async def fitted(scratch):
    # An adapter keeps the absolute path of a folder, so its base model is passed off as a downloaded one.
    os.environ.update(HF_HUB_CACHE=str(scratch), HF_HUB_OFFLINE="1")
    import transformers
    from tests.support import tiny

    sizes = tiny.SIZES | {"hidden_size": 8, "intermediate_size": 8}
    tiny.saved(tiny.tiny_model(transformers.LlamaConfig(**sizes)), STORED / "tiny")
    shutil.copytree(STORED / "tiny", scratch / "models--tiny" / "snapshots" / ("0" * 40))
    (scratch / "models--tiny" / "refs").mkdir()
    (scratch / "models--tiny" / "refs" / "main").write_text("0" * 40)
    answers = [
        {
            "context": f"Ada built {n}.",
            "question": "Who?",
            "answer": f"{'Ada' if n % 2 else 'Bob'} {n}",
            "gold": "Ada",
        }
        for n in range(24)
    ]
    texts = [{"text": f"{n}{mark}", "label": label} for n in range(30) for mark, label in ("?q", "!x")]
    with contextlib.chdir(STORED):
        gaps = ("--upstream", "local:tiny", "--model", "tiny", "--out", scratch / "feature-gaps.json")
        await dubito("fit", "feature-gaps", write_lines(scratch / "answers.jsonl", answers), *gaps)
    with contextlib.chdir(scratch):
        adapter = ("--model", "tiny", "--out", STORED / "c-lora", "--layers", 1, "--steps", 200)
        await dubito("fit", "c-lora", write_lines(scratch / "texts.jsonl", texts), *adapter)
    shutil.copy(scratch / "feature-gaps.json", STORED)
    expect("feature-gaps", await test_fitted.feature_gaps())
    expect("c-lora", await test_fitted.c_lora())
