"""Every example in docs/start/clients.md runs as it is printed, but for Dubito's address."""

import asyncio

import pytest
from tests.clients.script import DOUBTFUL_CLAIM, KEY, QUESTION, examples
from tests.support.programs import require_program

ADDRESS = "http://localhost:8080"
LANGCHAIN_RESPONSES = ("headers=True,", "headers=True, use_responses_api=True,")
AI_SDK_CHAT = ('openai("gpt', 'openai.chat("gpt')
# Words that only one example has, a change that the page says it allows, and how many scores it prints.
CASES = {
    "openai-python": ("chat.completions.create(**request)", None, 3),
    "openai-python-responses": ("responses.create(**request)", None, 2),
    "langchain": ("ChatOpenAI", None, 2),
    "langchain-responses": ("ChatOpenAI", LANGCHAIN_RESPONSES, 2),
    "openai-node": ("new OpenAI", None, 5),
    "ai-sdk": ("createOpenAI(", None, 2),
    "ai-sdk-chat": ("createOpenAI(", AI_SDK_CHAT, 2),
    "ai-sdk-compatible": ("createOpenAICompatible(", None, 2),
    "curl": ("curl ", None, 2),
}


def test_no_example_goes_untested():
    untested = [
        language for language, code in examples() if not any(words in code for words, *_ in CASES.values())
    ]
    assert untested == ["nginx"]  # test_nginx.py runs that one.


@pytest.fixture
def execute(request, run, upstream, monkeypatch, capsys):
    async def execute(language, code):
        if language == "js":
            return await run(request.getfixturevalue("node"), "--input-type=module", "--eval", code)
        if language == "sh":
            for program in ("curl", "jq"):
                require_program(program)
            return await run("sh", "-ec", code)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
        await asyncio.to_thread(exec, code, {})
        return capsys.readouterr().out

    return execute


@pytest.mark.parametrize(("words", "change", "reads"), CASES.values(), ids=CASES)
async def test_the_example_prints_the_score(proxy, upstream, execute, words, change, reads):
    ((language, code),) = [example for example in examples() if words in example[1]]
    for old, new in filter(None, [(ADDRESS, proxy.origin), change]):
        assert code.count(old) == 1
        code = code.replace(old, new)

    lines = (await execute(language, code)).splitlines()

    assert len(upstream.primaries) == reads
    assert {seen.headers["authorization"] for seen in upstream.seen} == {f"Bearer {KEY}"}
    assert not any("uncertainty" in seen.body for seen in upstream.seen)
    assert sum(call.body.get("n", 1) for call in upstream.sample_calls) == 10 * reads  # It was `thorough`.
    score = (await proxy.chat(QUESTION, uncertainty={"profile": "thorough"})).report["score"]
    claims = [line for line in lines if line.startswith("Doubtful:")]
    scores = [line.split() for line in lines if line not in claims]
    assert [(v, float(s)) for v, s in scores] == [("flag", pytest.approx(score, abs=1e-4))] * reads
    assert claims == [f"Doubtful: {DOUBTFUL_CLAIM}"] * code.count("Doubtful:")
