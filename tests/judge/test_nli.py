"""The judge as the proxy uses it, with the real default model in its child process."""

import asyncio
import subprocess
import sys

import psutil
import pytest
import pytest_asyncio

from dubito.core.errors import SetupError, Unavailable
from dubito.core.judging import Pair
from dubito.judge.nli import NliJudge

pytestmark = pytest.mark.asyncio(loop_scope="module")

QUESTION = "What is the capital of France?"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def judge():
    judge = NliJudge()
    await judge.start()
    yield judge
    await judge.close()


def minutes_of_work():
    return [Pair("", f"The bridge opened in {year}. " * 20, "It never opened.") for year in range(2000)]


def newest_worker():
    workers = [child for child in psutil.Process().children() if "nli.model" in " ".join(child.cmdline())]
    return max(workers, key=psutil.Process.create_time)


async def test_the_proxy_imports_neither_torch_nor_numpy():
    code = "import sys, dubito.judge.nli; print({'torch', 'numpy'} & set(sys.modules))"
    assert (
        await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", code], text=True) == "set()\n"
    )


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(SetupError, match="'nli' extra"):
        NliJudge()


async def test_a_judge_that_has_not_loaded_is_unavailable():
    with pytest.raises(Unavailable) as failure:
        await NliJudge().compare([Pair(QUESTION, "Paris", "Rome")])
    assert failure.value.skipped.code == "judge_unavailable"


async def test_meanings_are_told_apart(judge):
    same, other, unrelated = await judge.compare(
        [
            Pair(QUESTION, "Paris", "It's Paris."),
            Pair(QUESTION, "Paris", "Rome"),
            Pair("", "A man is eating.", "A man is eating pizza with his sister."),
        ]
    )
    assert same.entails
    assert other.contradicts
    assert unrelated.neutral > 0.5


async def test_under_load_huge_requests_are_shed_and_small_ones_served(judge):
    huge = [asyncio.create_task(judge.compare(minutes_of_work())) for _ in range(2)]
    (shed,), (running,) = await asyncio.wait(huge, return_when=asyncio.FIRST_COMPLETED)
    assert shed.exception().skipped.code == "overloaded"
    (relation,) = await judge.compare([Pair(QUESTION, "Paris", "London")])
    assert relation.contradicts
    assert running.cancel()

    # With the cancelled pairs gone, another huge request is not shed, and so outlives a small one.
    await judge.compare([Pair(QUESTION, "Paris", "Madrid")])
    another = asyncio.create_task(judge.compare(minutes_of_work()))
    for city in ("Oslo", "Bern"):
        await judge.compare([Pair(QUESTION, "Paris", city)])
    assert another.cancel()


async def test_a_killed_worker_fails_its_requests_and_is_restarted(judge):
    in_flight = asyncio.create_task(judge.compare(minutes_of_work()[:20]))
    await judge.compare([Pair(QUESTION, "Paris", "Lyon")])
    (await asyncio.to_thread(newest_worker)).kill()
    with pytest.raises(Unavailable) as failure:
        await in_flight
    assert failure.value.skipped.code == "judge_unavailable"

    async with asyncio.timeout(120):
        for state in (False, True):
            while judge.is_up != state:  # noqa: ASYNC110 - the judge offers no event
                await asyncio.sleep(0.02)
    (relation,) = await judge.compare([Pair(QUESTION, "Paris", "Berlin")])
    assert relation.contradicts


async def test_the_same_worker_embeds(judge):
    car, automobile, soup = await judge.embed(["a car", "an automobile", "tomato soup"])

    def cosine(one, other):
        return sum(a * b for a, b in zip(one, other, strict=True))

    assert cosine(car, car) == pytest.approx(1, abs=1e-4)
    assert cosine(car, automobile) > 0.7 > cosine(car, soup)
