"""The queue, the app and the client, around a model that takes a step only when the test lets it."""

import asyncio
import socket
import threading

import aiohttp
import pytest
import uvicorn

from dubito.core.errors import Unavailable
from dubito.core.judging import Pair, Relation
from dubito.judge.client import JudgeClient
from dubito.workers.judging import MAX_WAIT_STEPS, Overloaded
from dubito.workers.nli.service import create_app, pair_queue


class GatedModel:
    step_tokens = 4

    def __init__(self):
        self.steps = []
        self.gate = threading.Event()
        self.busy = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def estimate_tokens(self, pair):
        return len(pair.premise)

    def judge(self, pairs):
        self.steps.append([pair.premise for pair in pairs])
        self._loop.call_soon_threadsafe(self.busy.set)
        self.gate.wait()
        if any(pair.premise == "!" for pair in pairs):
            raise RuntimeError("out of memory")
        return [Relation(len(pair.premise) / 10, 0.0) for pair in pairs]


def missing_embedder(texts):
    raise OSError("not on the hub")


def pairs(premises):
    return [Pair("", premise, "") for premise in premises]


@pytest.fixture
async def model():
    model = GatedModel()
    yield model
    model.gate.set()


@pytest.fixture
async def server(model):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(
        uvicorn.Config(create_app(model, missing_embedder), log_config=None, lifespan="off")
    )
    server.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    await asyncio.to_thread(server.config.load)
    serving = asyncio.create_task(server.serve([listener]))
    yield server
    model.gate.set()
    server.should_exit = True
    await serving


@pytest.fixture
async def client():
    client = JudgeClient()
    yield client
    await client.close()


async def test_pairs_are_judged_in_order_of_length_and_returned_in_their_own(model):
    model.gate.set()
    relations = await pair_queue(model).submit(pairs(["dddd", "a", "ccc", "bb"]))
    assert [each.entailment for each in relations] == [0.4, 0.1, 0.3, 0.2]
    assert model.steps == [["a", "bb", "ccc"], ["dddd"]]


async def test_small_requests_join_the_next_step_of_a_huge_one(model):
    queue = pair_queue(model)
    huge = asyncio.create_task(queue.submit(pairs("h" * 1000)))
    await model.busy.wait()
    small = asyncio.gather(queue.submit(pairs("a")), queue.submit(pairs("b")))
    await asyncio.sleep(0)
    model.gate.set()
    assert await small == [[Relation(0.1, 0.0)]] * 2
    assert model.steps[1] == ["h", "a", "b", "h"]
    assert len(await huge) == 1000


async def test_many_small_requests_are_shed_too_and_room_returns_when_they_leave(model):
    queue = pair_queue(model)
    waiting = [asyncio.create_task(queue.submit(pairs("abcd"))) for _ in range(MAX_WAIT_STEPS + 5)]
    await model.busy.wait()
    assert [type(task.exception()) for task in waiting if task.done()] == [Overloaded] * 4
    for task in waiting:
        task.cancel()
    await asyncio.wait(waiting)
    model.gate.set()
    assert len(await queue.submit(pairs("abcd"))) == 4


async def test_a_failed_step_fails_its_request_and_not_the_next(model):
    model.gate.set()
    queue = pair_queue(model)
    with pytest.raises(RuntimeError, match="out of memory"):
        await queue.submit(pairs("!" + "x" * 20))
    assert await queue.submit(pairs("a")) == [Relation(0.1, 0.0)]
    assert len(model.steps) == 2


async def test_a_client_that_leaves_drops_its_queued_pairs(model, server, client):
    leaving = asyncio.create_task(client.compare(server.url, pairs("x" * 100)))
    await model.busy.wait()
    handlers = list(server.server_state.tasks)
    leaving.cancel()
    await asyncio.wait(handlers, timeout=10)
    model.gate.set()
    assert await client.compare(server.url, pairs("a")) == [Relation(0.1, 0.0)]
    assert model.steps == [["x"] * 4, ["a"]]


async def test_a_request_that_would_wait_too_long_is_refused_without_waiting(model, server, client):
    huge = pairs("x" * 2 * MAX_WAIT_STEPS * model.step_tokens)
    first = asyncio.create_task(client.compare(server.url, huge))
    await model.busy.wait()
    with pytest.raises(Unavailable) as refusal:
        await client.compare(server.url, huge)
    assert refusal.value.skipped.code == "overloaded"
    model.gate.set()
    assert len(await first) == len(huge)


async def test_no_pairs_need_no_model(server, client):
    assert await client.compare(server.url, []) == []


@pytest.mark.parametrize("body", [b"{", b'[{"premise": "a"}]', b'[{"premise": "\xff"}]'])
async def test_a_malformed_request_is_a_400(server, body):
    async with aiohttp.ClientSession() as session, session.post(f"{server.url}/compare", data=body) as reply:
        assert reply.status == 400
        assert "list of pairs" in await reply.text()


async def test_errors_do_not_reveal_the_url(server, client):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for url in (f"{server.url}/secret", f"http://127.0.0.1:{deaf.getsockname()[1]}/secret"):
            with pytest.raises(Unavailable) as failure:
                await client.compare(url, pairs("a"))
            assert failure.value.skipped.code == "judge_unavailable"
            assert "secret" not in str(failure.value)
            assert "127.0.0.1" not in str(failure.value)
            assert failure.value.__cause__ is None


async def test_an_embedding_model_that_cannot_load_leaves_the_judge_working(model, server, client):
    with pytest.raises(Unavailable, match="could not load a model"):
        await client.embed(server.url, ["a"])
    model.gate.set()
    assert await client.compare(server.url, pairs("a")) == [Relation(0.1, 0.0)]
