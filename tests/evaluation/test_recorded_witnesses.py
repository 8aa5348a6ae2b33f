"""Witnesses in `dubito eval` and `dubito calibrate`."""

import asyncio
import json

import pytest
from aiohttp import web
from tests.support.proxy import chat_body
from tests.support.upstream import error
from typer.testing import CliRunner

from dubito.cli import commands
from dubito.core.errors import SetupError

CITIES = ("Paris", "Lyon")


def sure_rows(count, **witnesses):
    """The model always says Paris, and is right for two questions in three."""
    for n in range(count):
        gold = CITIES[n % 3 == 0]
        theirs = [{"text": say(n, gold), "model": name} for name, say in witnesses.items() for _ in range(2)]
        yield {
            **chat_body(f"Where is stop {n}?"),
            "answer": "Paris",
            "gold": gold,
            "samples": ["Paris"] * 5 + theirs,
        }


def knows(n, gold):
    return gold


def guesses(n, gold):
    return CITIES[n % 2]


async def test_the_witnesses_in_a_file_are_compared_one_by_one(evaluate):
    printed, results = await evaluate(list(sure_rows(60, good=knows, poor=guesses)), "--profile", "balanced")
    found = {one["model"]: (one["answers"]["auroc"], one["right_flagged"]) for one in results["witnesses"]}
    assert found == {None: (0.5, 0), "good": (1, 0), "poor": (0.5, 0.5)}
    assert "The witness good is worth asking" in printed
    assert "The witness poor shows no clear gain" in printed


async def test_a_files_witnesses_can_be_left_out(evaluate):
    _, results = await evaluate(list(sure_rows(9, good=knows)), "--witness", "none")
    assert (results["witnesses"], results["profiles"][1]["answers"]["auroc"]) == ([], 0.5)


@pytest.mark.parametrize("is_answered", [True, False])
async def test_a_witness_is_recorded_and_paid_for_once(evaluate, upstream, out, is_answered):
    def hook(seen):
        if seen.body["model"] == "w":
            number = int(seen.body["messages"][0]["content"].split()[-1][:-1])
            return upstream.reply_as(seen, [CITIES[number % 3 == 0]] * seen.body.get("n", 1))
        return None

    upstream.hook = hook
    kept = ("messages", "model", "gold", *(("answer", "samples") if is_answered else ()))
    rows = [{name: row[name] for name in kept} for row in sure_rows(6)]
    flags = ("--upstream", upstream.url, "--witness", "w", "--profile", "balanced")
    _, results = await evaluate(rows, *flags)
    calls = len(upstream.seen)
    _, again = await evaluate(rows, *flags)

    assert results["profiles"][0]["answers"]["auroc"] == 1
    assert (again["answers"], len(upstream.seen)) == (results["answers"], calls)
    if not is_answered:
        (recording,) = out.glob("answers-*.jsonl")
        _, replayed = await evaluate(recording, "--profile", "balanced")
        assert sorted(replayed["answers"], key=str) == sorted(results["answers"], key=str)


async def test_a_witness_that_never_answers_is_named(evaluate, upstream):
    upstream.hook = lambda seen: error(404, "no such model")
    with pytest.raises(SetupError, match=r"witness w gave no answer: .*404"):
        await evaluate(list(sure_rows(3)), "--upstream", upstream.url, "--witness", "w")


async def test_a_calibration_is_bound_to_its_witnesses(tmp_path, monkeypatch, start_proxy, upstream):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, sure_rows(300, w=knows))))
    arguments = ["calibrate", "rows.jsonl", "--max-error", "0.1", "--judge", "lexical"]
    result = await asyncio.to_thread(CliRunner().invoke, commands, arguments, catch_exceptions=False)
    assert "with witnesses: [w]" in result.stdout

    def hook(seen):
        """The rows have no logprobs."""
        payload = upstream.payload_for(seen)
        return web.json_response({**payload, "choices": [c | {"logprobs": None} for c in payload["choices"]]})

    upstream.hook = hook
    policy = {"calibration": "calibration.json", "witnesses": ["w", "w2"]}
    proxy = await start_proxy(policy=policy)
    with_it = (await proxy.chat(uncertainty={"witnesses": ["w"]})).report
    with_another = (await proxy.chat(uncertainty={"witnesses": ["w2"]})).report
    assert (with_it["calibrated"], with_it["verdict"], with_another["calibrated"]) == (True, "pass", False)
    assert "witnesses" in with_another["skipped"]["calibration"]["message"]
    with pytest.raises(SetupError, match="witnesses"):
        await start_proxy(policy=policy | {"action": "block", "on_unscored": "block"})
