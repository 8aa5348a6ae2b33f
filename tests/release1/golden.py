"""What the tests of release 1 share with `record.py`: the scripted models, and how results are compared."""

import asyncio
import contextlib
import itertools
import json
import re
import zlib
from pathlib import Path

from aiohttp import web
from tests.support.proxy import running_proxy
from tests.support.upstream import Say, ScriptedUpstream
from typer.testing import CliRunner

from dubito.cli import commands

# The policy under which a later release scores as release 1 did.
BASE_POLICY = {"scorer": 1}

HERE = Path(__file__).parent
STORED = HERE / "stored"
JUDGE_MODEL = "scripted-judge"
# So that a slow machine changes nothing.
_ROOMY = {"deadline_ms": 120_000, "max_extra_tokens": 1_000_000}


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def expected(name):
    return json.loads((HERE / "expected" / f"{name}.json").read_bytes())


async def dubito(*words, **variables):
    """Runs the command in this process, and gives what it printed."""
    words = list(map(str, words))
    result = await asyncio.to_thread(
        CliRunner().invoke, commands, words, env=variables, catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def differences(pinned, found, path=""):
    """Each pinned value that changed or vanished. Keys that a later release adds are ignored."""
    if isinstance(pinned, dict) and isinstance(found, dict):
        for key, value in pinned.items():
            yield from differences(value, found.get(key, "(absent)"), f"{path}/{key}")
    elif isinstance(pinned, list) and isinstance(found, list) and len(pinned) == len(found):
        for index, (one, other) in enumerate(zip(pinned, found, strict=True)):
            yield from differences(one, other, f"{path}/{index}")
    elif isinstance(pinned, float) and isinstance(found, float):
        if not abs(pinned - found) < 1.01e-4:  # Reports round to four places, and a tie may fall either way.
            yield f"{path}: was {pinned}, is {found}"
    elif pinned != found:
        yield f"{path}: was {pinned!r}, is {found!r}"


def assert_unchanged(pinned, found):
    changed = list(differences(pinned, found))
    assert not changed, "\n".join([f"{len(changed)} values differ from release 1's:", *changed[:40]])


def to_pin(report):
    """A report without its id, the wording of its messages, and the bill for its calls."""
    return {
        **{name: value for name, value in report.items() if name != "id"},
        "skipped": {name: {"code": why["code"]} for name, why in report["skipped"].items()},
        "usage": {"samples": report["usage"]["samples"]},
    }


def _words(text):
    same = {"doctor": "physician", "car": "automobile", "film": "movie"}
    return {same.get(word, word) for word in re.findall(r"\w+", text.lower())} - {"a", "an", "the"}


def _relation(premise, hypothesis):
    """A stand-in for an NLI model: graded, one-directional, and aware of a few synonyms."""
    known, claimed = _words(premise), _words(hypothesis)
    share = len(known & claimed) / max(1, len(claimed))
    clashes = share < 0.3 or any(word.isdigit() or word == "not" for word in claimed - known)
    if clashes:
        return {"entailment": 0.2 * share + 0.01, "contradiction": 0.9 - 0.25 * share}
    return {"entailment": 0.94 * share**2, "contradiction": 0.3 * (1 - share) + 0.02}


def _label(pair):
    relation = _relation(pair["A"], pair["B"])
    return next((label for label, chance in relation.items() if chance > 0.5), "neutral")


def _embedding(text):
    counts = [1 + sum(zlib.crc32(word.encode()) % 8 == n for word in _words(text)) for n in range(8)]
    return [count / sum(c * c for c in counts) ** 0.5 for count in counts]


def _pieces(sentence, text):
    """Splits at ", and", and gives the second part the subject of the first."""
    first, _, second = text.partition(", and ")
    subject = re.split(" (?:was|is|has) ", first)[0]
    parts = [(first, f"{first}."), (second, f"{subject} {second}")] if second else [(text, text)]
    return [{"sentence": sentence, "quote": quote, "claim": claim} for quote, claim in parts]


def _consulted(data):
    if "pairs" in data:
        return "\n".join(f"{pair['pair']}: {_label(pair)}" for pair in data["pairs"])
    return json.dumps([piece for one in data["sentences"] for piece in _pieces(one["sentence"], one["text"])])


def _say(said, row):
    """`said` is a text, or a list of tool calls."""
    return Say(said, row["chances"] or {}) if isinstance(said, str) else Say(None, tool_calls=said)


class Models(ScriptedUpstream):
    """The model that plays each row, and also a shared judge, an `llm` judge and a splitter of claims."""

    def __init__(self):
        super().__init__()
        self._playing = {}
        self.hook = self._reply

    def cue(self, model, row):
        self._playing[model] = row, itertools.cycle(row["samples"])

    def _reply(self, seen):
        path, body, named = seen.request.path, seen.body, {"x-dubito-judge-model": JUDGE_MODEL}
        if path == "/v1/compare":
            return web.json_response([_relation(p["premise"], p["hypothesis"]) for p in body], headers=named)
        if path == "/v1/embed":
            return web.json_response([_embedding(text) for text in body], headers=named)
        last = body["messages"][-1]["content"]
        if body["model"] == JUDGE_MODEL or '"sentences":' in last:
            return self.reply_as(seen, [_consulted(json.loads(last))])
        row, samples = self._playing[body["model"]]
        said = [next(samples) if seen.is_sample else row["answer"] for _ in range(body.get("n") or 1)]
        if row["chances"] is None:
            seen.data = json.dumps({**body, "logprobs": False}).encode()
        return self.reply_as(seen, [_say(one, row) for one in said])


def bearer(key):
    return {"authorization": f"Bearer key-of-{key}"}


async def ask(proxy, models, row, model=None):
    """The reply to a row, which is sent with the key that is named after its policy."""
    body = {"model": model or row["name"], **row["request"]}
    models.cue(body["model"], row)
    if row["route"] == "chat":
        return await proxy.post("/v1/chat/completions", body, bearer(row["policy"]))

    def given(text):
        return {} if row["chances"] is None else {"logprobs": _say(text, row).entries(5)}

    samples = [{"text": text, **given(text)} for text in row["samples"]]
    body |= {"answer": row["answer"], **given(row["answer"]), "samples": samples}
    return await proxy.post("/v1/uncertainty", body, bearer(row["policy"]))


@contextlib.asynccontextmanager
async def serving(policies, **settings):
    """A proxy with a key for each policy, and the models behind it. The judge `shared` is theirs."""
    async with Models() as models:
        judges = {"shared": models.origin, "llm": "llm"}
        policies = {name: _ROOMY | policy for name, policy in policies.items()}
        for policy in policies.values():
            if "judge" in policy:
                policy |= {"judge": judges[policy["judge"]], "judge_model": JUDGE_MODEL}
        keys = {name: {"key": f"key-of-{name}", "policy": name} for name in policies}
        settings = {"upstream": {"api_key": "upstream"}, "policies": policies, "keys": keys, **settings}
        async with running_proxy(models.url, **settings) as proxy:
            yield proxy, models


POLICIES = {
    "lexical": {},
    "shared": {"judge": "shared"},
    "llm": {"judge": "llm"},
    "strict": {"threshold": 0.3},
    "lenient": {"threshold": 0.75, "sampling": "after"},
    "after": {"sampling": "after"},
    "shared-after": {"judge": "shared", "sampling": "after"},
    "atomic": {"claims": "atomic"},
    "shared-atomic": {"judge": "shared", "claims": "atomic"},
}


async def reports_of(rows):
    async with serving({name: BASE_POLICY | own for name, own in POLICIES.items()}) as running:
        return {row["name"]: (await ask(*running, row)).report for row in rows}
