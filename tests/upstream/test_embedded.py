"""The embedded model as a client sees it, checked against transformers used in the plainest way."""

import asyncio

import openai
import psutil
import pytest
import pytest_asyncio
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from dubito.workers.process import Worker

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning"),  # The SDK, of legacy completions.
]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
STORY = [{"role": "user", "content": "Tell me a very long story about a dragon."}]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client():
    worker = Worker("The embedded model", "dubito.workers.embedded.app:create_app", MODEL)
    try:
        await worker.start()
        async with openai.AsyncOpenAI(base_url=await worker.url(), api_key="none", max_retries=0) as client:
            yield client
    finally:
        await worker.close()


@pytest.fixture(scope="module")
def reference(client):
    network = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, local_files_only=True)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # On a busy machine, more are far slower.
    yield network, AutoTokenizer.from_pretrained(MODEL, local_files_only=True)
    torch.set_num_threads(threads)


async def chat(client, messages=QUESTION, **options):
    return await client.chat.completions.create(model="any", messages=messages, **options)


async def test_greedy_text_and_logprobs_are_those_of_transformers(client, reference):
    network, tokenizer = reference
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_tensors="pt")
    size = prompt["input_ids"].shape[1]
    with torch.inference_mode():
        sequence = network.generate(**prompt, do_sample=False, max_new_tokens=20)
        expected = network(sequence).logits[0, size - 1 : -2].log_softmax(-1).topk(3)

    reply = await chat(client, temperature=0, logprobs=True, top_logprobs=3)

    choice = reply.choices[0]
    assert choice.message.content == tokenizer.decode(sequence[0, size:], skip_special_tokens=True)
    assert (choice.finish_reason, reply.system_fingerprint) == ("stop", "dubito-embedded")
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (size, sequence.shape[1])
    for entry, values, tokens in zip(choice.logprobs.content, *expected, strict=True):
        assert entry.logprob == pytest.approx(float(values[0]), abs=1e-3)
        assert [top.logprob for top in entry.top_logprobs] == pytest.approx(values.tolist(), abs=1e-3)
        assert [top.token for top in entry.top_logprobs] == [tokenizer.decode([token]) for token in tokens]


async def test_a_seeded_stream_adds_up_to_the_plain_reply(client):
    options = {"n": 3, "seed": 7, "max_tokens": 6, "logprobs": True}
    plain = await chat(client, STORY, **options)
    async with client.chat.completions.stream(
        model="any", messages=STORY, stream_options={"include_usage": True}, **options
    ) as stream:
        chunks = [event.chunk async for event in stream if event.type == "chunk"]
        streamed = stream.current_completion_snapshot

    assert len({choice.message.content for choice in plain.choices}) == 3
    assert (chunks[-1].choices, chunks[-1].usage) == ([], plain.usage)
    for ours, theirs in zip(streamed.choices, plain.choices, strict=True):
        assert (ours.message.role, ours.message.content) == ("assistant", theirs.message.content)
        assert ours.finish_reason == "length"
        assert [e.bytes for e in ours.logprobs.content] == [e.bytes for e in theirs.logprobs.content]


async def test_characters_split_over_tokens_stream_whole(client):
    stream = await client.completions.create(
        model="any", prompt="🦜🦜🦜🦜🦜🦜", temperature=0, max_tokens=6, logprobs=1, stream=True
    )
    choices = [chunk.choices[0] async for chunk in stream]

    assert [choice.text for choice in choices] == ["🦜", "🦜", ""]
    assert choices[0].logprobs.tokens == ["bytes:\\xf0\\x9f", "bytes:\\xa6", "bytes:\\x9c"]
    assert choices[1].logprobs.text_offset == [7, 7, 7]


async def test_a_stop_sequence_ends_text_and_logprobs(client):
    reply = await client.completions.create(
        model="any", prompt=["1, 2, 3, 4,"], temperature=0, stop=[", 7"], logprobs=0
    )
    choice = reply.choices[0]
    assert (choice.text, choice.finish_reason) == (" 5, 6", "stop")
    assert "".join(choice.logprobs.tokens) == choice.text


async def test_developer_role_and_text_parts_mean_the_same_as_plain_ones(client):
    parts = [{"role": "developer", "content": [{"type": "text", "text": "Be brief."}]}, *QUESTION]
    plain = [{"role": "system", "content": "Be brief."}, *QUESTION]
    options = {"temperature": 0, "max_completion_tokens": 1, "logprobs": True}
    # A cached beginning would change the last digits.
    first = await chat(client, parts, extra_body={"cache_salt": "a"}, **options)
    second = await chat(client, plain, extra_body={"cache_salt": "b"}, **options)
    assert first.choices == second.choices


async def test_samples_arrive_while_a_stream_flows_and_leaving_stops_it(client):
    stream = await chat(client, STORY, stream=True, temperature=0, max_tokens=4000, n=2)
    reasons = []

    async def read():
        async for chunk in stream:
            reasons.append(chunk.choices[0].finish_reason)

    reader = asyncio.create_task(read())
    samples = await chat(client, n=3, max_tokens=4)
    assert len(samples.choices) == 3
    assert len(reasons) > 2
    assert set(reasons) == {None}
    reader.cancel()
    await stream.close()

    (child,) = [child for child in psutil.Process().children() if MODEL in child.cmdline()]
    await chat(client, max_tokens=2)
    assert await asyncio.to_thread(child.cpu_percent, 0.5) < 20


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}


@pytest.mark.parametrize(
    ("param", "value"),
    [
        ("messages", [{"role": "user", "content": [IMAGE]}]),
        ("messages", [{"role": "user", "content": "word " * 9000}]),
        ("messages", [{"role": "tool", "content": "4", "tool_call_id": "a"}]),
        ("messages", [{"content": "Who speaks?"}]),
        ("messages", None),
        ("tools", [{"type": "function", "function": {"name": "add"}}]),
        ("response_format", {"type": "json_object"}),
        ("frequency_penalty", 1),
        ("temperature", -1),
        ("top_logprobs", 2),
        ("max_tokens", 0),
        ("n", 0),
        ("n", 128),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name(client, param, value):
    with pytest.raises(openai.BadRequestError, match=f"'{param}'") as refusal:
        await chat(client, extra_body={param: value})
    assert refusal.value.param == param


async def test_values_that_ask_for_nothing_are_accepted(client):
    reply = await chat(client, max_tokens=1, tools=[], presence_penalty=0, stop=None, user="ada", store=False)
    assert (reply.usage.completion_tokens, reply.choices[0].logprobs) == (1, None)


async def test_models_and_unknown_routes(client):
    assert [(card.id, card.owned_by) for card in (await client.models.list()).data] == [(MODEL, "dubito")]
    with pytest.raises(openai.NotFoundError, match="Use chat completions"):
        await client.responses.create(model="any", input="Hello")
    with pytest.raises(openai.NotFoundError, match="serves only"):
        await client.embeddings.create(model="any", input="Hello")
