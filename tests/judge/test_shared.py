"""`dubito judge` with the real model, and proxies that use it."""

import asyncio
import re

import pytest
from aiohttp import web
from tests.cli.test_commands import start
from tests.support.guardrail import QUESTION, invent
from tests.support.proxy import until

from dubito.core.errors import Unavailable
from dubito.core.judging import Pair
from dubito.judge import client, nli
from dubito.judge.nli import DEFAULT_MODEL

PAIR = Pair("", "A man is eating pizza.", "A man is eating.")


async def test_it_serves_proxies_with_its_key_and_model_and_they_outlive_it(start_proxy, upstream):
    process = await start("judge", "--port", 0, env={"DUBITO_JUDGE_KEY": "jk-1"})
    try:
        while not (ready := re.search(r"judge=(\S+)", line := (await process.stderr.readline()).decode())):
            assert line
        for model, key, cause in [
            (DEFAULT_MODEL, "jk-2", "same judge_key"),
            ("other", "jk-1", "same judge_model"),
        ]:
            judge = nli.RemoteJudge(ready[1], model, key)
            with pytest.raises(Unavailable, match=cause):
                await judge.compare([PAIR])
            await judge.close()

        invent(upstream)
        proxy = await start_proxy(judge=ready[1], judge_key="jk-1", policy={"profile": "thorough"})
        report = (await proxy.chat(QUESTION)).report
        assert (report["judge"], report["status"], report["verdict"]) == ("nli", "complete", "flag")
    finally:
        process.terminate()
        await process.communicate()
    assert process.returncode == 0
    report = (await proxy.chat("Tell me about the inn.")).report
    assert (report["judge"], report["status"], report["verdict"]) == ("lexical", "partial", "flag")


async def test_a_judge_that_hangs_is_left_out_until_it_answers_again(upstream, monkeypatch, caplog):
    monkeypatch.setattr(client, "CHECK_SECONDS", 0.2)
    monkeypatch.setattr(client, "PAUSE_SECONDS", 0.01)
    upstream.hook = lambda seen: asyncio.Event().wait()
    judge = nli.RemoteJudge(upstream.origin, "m", None)
    with pytest.raises(Unavailable, match="did not answer"):
        await judge.compare([PAIR])

    verdicts = [{"entailment": 0.9, "contradiction": 0}]
    upstream.hook = lambda seen: web.json_response(verdicts, headers={"x-dubito-judge-model": "m"})
    await until(lambda: "in use again" in caplog.text)
    assert (await judge.compare([PAIR]))[0].entails
    await judge.close()
