"""The real `dubito` program, as a user runs it."""

import asyncio
import contextlib
import json
import os
import re
import signal
import socket
import sys
from asyncio.subprocess import PIPE

import aiohttp
import pytest
from aiohttp import web
from tests.support import causes
from tests.support.proxy import chat_body
from tests.support.upstream import DONE, Say, chunk, error, sse

QUIET = {"DUBITO_JUDGE": "lexical", "DUBITO_STORE": ":memory:"}


async def start(*arguments, env=None, prelude=""):
    program = f"import sys; {prelude}\nfrom dubito.cli import main; main()"
    environment = os.environ | QUIET | (env or {})
    return await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, *map(str, arguments), stdout=PIPE, stderr=PIPE, env=environment
    )


async def dubito(*arguments, **options):
    process = await start(*arguments, **options)
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


@contextlib.asynccontextmanager
async def serving(upstream, *arguments, **options):
    process = await start("serve", "--upstream", upstream.url, "--port", 0, *arguments, **options)
    try:
        process.url = re.search(r"base_url=(\S+)", (await process.stderr.readline()).decode())[1]
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def deaf_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve", "No upstream is set"),
        ("serve --upstream api.example.com", "upstream must be a base URL"),
        (
            "serve --upstream litellm: --profile best",
            "profile should be 'off', 'fast', 'balanced' or 'thorough'",
        ),
        ("serve --upstream litellm: --port {taken}", "Port {taken} is in use"),
        ("serve --upstream litellm: --port 0", "needs the 'litellm' extra"),
        ("serve --upstream local:some/model --port 0", "needs the 'local' extra"),
        ("serve --upstream http://127.0.0.1:{deaf} --port 0 --judge nli", "needs the 'nli' extra"),
        ("serve --upstream http://127.0.0.1:{deaf} --port 0 --store /dev/null/x", "cannot be opened"),
        ("serve --upstream http://127.0.0.1:{deaf} --port 0 --store redis:6379", "redis://"),
        ("serve --config missing.yaml", "missing.yaml cannot be read"),
        ("ask Why? --port {deaf}", "No Dubito answers at"),
        ("ask Why? --upstream http://127.0.0.1:{deaf}/v1", "is unreachable"),
    ],
)
async def test_a_mistake_gets_one_line_that_names_it(arguments, cause, taken_port, deaf_port):
    ports = {"taken": taken_port, "deaf": deaf_port}
    base_install = (
        "sys.modules.update(dict.fromkeys(['torch', 'transformers', 'sentence_transformers', 'litellm']))"
    )
    status, _, err = await dubito(*arguments.format(**ports).split(), prelude=base_install)
    assert (status, err.count("\n")) == (1, 1)
    assert cause.format(**ports) in err


async def test_a_model_that_does_not_load_stops_the_proxy_with_one_line(tmp_path):
    status, _, err = await dubito("serve", "--upstream", f"local:{tmp_path}", "--port", 0)
    assert (status, err.count("\n")) == (1, 1)
    assert "The embedded model could not start" in err


async def test_ask_colours_the_doubtful_claim_and_lets_no_control_code_through(upstream):
    upstream.answer = Say("The hotel is in \x1b]0;x\x07[bold]Lisbon. It opened in 1912.", {"1912": 0.02})
    upstream.samples = [upstream.answer.text.replace("1912", "1914")]
    status, out, _ = await dubito(
        "ask", "The hotel?", "--upstream", upstream.url, env={"FORCE_COLOR": "1", "TERM": "xterm"}
    )
    assert status == 0
    assert "[bold]Lisbon. \x1b[4;31mIt opened in 1912.\x1b[0m" in out
    assert "\x1b]" not in out


async def test_ask_uses_the_running_proxy_and_the_usual_key(upstream):
    async with serving(upstream) as proxy:
        port = re.search(r":(\d+)/", proxy.url)[1]
        _, out, _ = await dubito("ask", "Capital?", "--port", port, "--json", env={"OPENAI_API_KEY": "mine"})
    assert (json.loads(out)["answer"], json.loads(out)["uncertainty"]["verdict"]) == ("Paris", "pass")
    assert {seen.headers["authorization"] for seen in upstream.seen} == {"Bearer mine"}


async def test_check_says_what_each_upstream_supports_and_why_not(upstream, tmp_path, deaf_port):
    upstream.hook = lambda seen: error(400, "no logprobs") if b"logprobs" in seen.data else None
    down = {"url": f"http://127.0.0.1:{deaf_port}/v1", "models": ["llama"]}
    (tmp_path / "c.yaml").write_text(json.dumps({"upstreams": {"gpu": down, "api": {"url": upstream.url}}}))
    status, out, _ = await dubito("check", "--config", tmp_path / "c.yaml")
    assert status == 1
    assert re.search(r"gpu: llama\n  failed: .* is unreachable", out)
    assert re.search(r"\n  semantic_entropy +yes\n", out)
    assert re.search(r"\n  scorer +2\n", out)
    assert re.search(r"\n  mean_nll +no: the upstream returned no logprobs\n", out)


@pytest.mark.parametrize(
    ("chance", "finding"), [(0.999, "too sure .* 3 of 3 blind guesses passed"), (0.3, "show doubt: 3 of 3")]
)
async def test_check_says_when_logprobs_are_too_sure(upstream, chance, finding):
    upstream.answer = Say("B", {"B": chance})
    status, out, _ = await dubito("check", "--upstream", upstream.url, "--model", "m")
    assert (status, bool(re.search(rf"\n  logprobs +{finding}", out))) == (0, True), out


async def test_the_demo_shows_scored_answers_and_keeps_serving(upstream):
    async with (
        serving(upstream, "--demo") as proxy,
        aiohttp.request("GET", proxy.url[:-3] + "/readyz") as ready,
    ):
        assert ready.status == 200
        assert b"Paris\n  pass  score" in await proxy.stdout.readuntil(b"judge)")


async def test_sigterm_lets_a_stream_finish_and_stores_its_report(upstream, tmp_path):
    may_finish = asyncio.Event()

    async def slow_stream(seen):
        if seen.is_sample:
            return None
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(seen.request)
        await response.write(sse(chunk({"content": "Paris"})))
        await may_finish.wait()
        await response.write(sse(chunk({}, "stop"), DONE))
        return response

    upstream.hook = slow_stream
    async with serving(upstream, "--store", tmp_path / "db") as proxy:
        async with aiohttp.request(
            "POST", f"{proxy.url}/chat/completions", json=chat_body(stream=True)
        ) as stream:
            proxy.send_signal(signal.SIGTERM)
            with contextlib.suppress(aiohttp.ClientError):
                while True:  # Until it takes no new connections.
                    async with aiohttp.request("GET", proxy.url[:-3] + "/healthz"):
                        await asyncio.sleep(0.05)
            may_finish.set()
            assert b'"verdict":"pass"' in await stream.read()
        assert await proxy.wait() == 0
    assert stream.headers["x-uncertainty-id"].encode() in (tmp_path / "db").read_bytes()


async def test_serving_imports_no_heavy_library_and_calls_nobody_unasked(upstream):
    heavy = "{'torch', 'transformers', 'litellm', 'numpy', 'sklearn'}"
    prelude = f"import atexit; atexit.register(lambda: print(sorted({heavy} & set(sys.modules))))"
    async with serving(upstream, prelude=prelude) as proxy:
        assert upstream.seen == []
        async with aiohttp.request("POST", f"{proxy.url}/chat/completions", json=chat_body()) as reply:
            assert reply.headers["x-uncertainty-verdict"] == "pass"
        proxy.terminate()
        assert await proxy.stdout.read() == b"[]\n"


async def test_ask_draws_the_split_and_keeps_a_models_text_from_the_terminal(upstream):
    def beliefs(messages):
        return {f"{name}\x1b[2J": weight for name, weight in causes.ambiguous(messages).items()}

    causes.Model(upstream, beliefs, noise=0)
    status, out, _ = await dubito("ask", causes.QUESTION, "--explain", "--upstream", upstream.url)
    assert (status, "\x1b" in out) == (0, False)
    assert re.search(r"clarifications +█{17} +█ between 0.69 +░ within 0.00", out)
    assert all(
        text in out for text in ("ambiguous question", *causes.WINNERS, "ask  Which sport do you mean?")
    )
