"""Batching, sampling, text assembly and loading, on tiny random models."""

import asyncio
from collections import Counter

import pytest
import torch
import transformers
from tests.support.tiny import LETTERS, SIZES, byte_tokenizer, tiny_model
from tokenizers import Tokenizer, decoders, models

from dubito.core.errors import ApiError, SetupError
from dubito.workers.embedded import scheduler as scheduling
from dubito.workers.embedded.batch import sample_token
from dubito.workers.embedded.forcing import force
from dubito.workers.embedded.model import Vocabulary, load
from dubito.workers.embedded.replies import GeneratedToken, TokenBuffer
from dubito.workers.embedded.request import (
    ChatRequest,
    CompletionRequest,
    ForcingRequest,
    GenerationOptions,
    parse,
)
from dubito.workers.embedded.scheduler import Scheduler


async def generate(scheduler, prompt, **options):
    request = CompletionRequest(prompt="", **options)
    choices = [[] for _ in range(request.n)]
    with scheduler.generate(prompt, request) as (_, pieces):
        async for piece in pieces:
            choices[piece.index] += piece.tokens
    return choices


@pytest.mark.parametrize(
    "config",
    [transformers.LlamaConfig(**SIZES), transformers.MistralConfig(**SIZES, sliding_window=8)],
    ids=["merged", "taking turns"],
)
async def test_rows_that_join_and_leave_get_the_untempered_logprobs_of_a_lone_pass(config):
    model = tiny_model(config)
    scheduler = Scheduler(model)
    jobs = [([5, 6, 7], 2, 30), ([*range(150), *range(150)], 3, 6), ([9] * 20, 1, 12)]

    def start(prompt, n, length):
        return generate(scheduler, prompt, n=n, max_tokens=length, temperature=1.7, seed=3)

    together = await asyncio.gather(*(start(*job) for job in jobs))

    for job, choices in zip(jobs, together, strict=True):
        alone = await start(*job)
        assert [[t.name for t in tokens] for tokens in choices] == [[t.name for t in ts] for ts in alone]
        for tokens in choices:
            answer = [LETTERS.index(token.name) for token in tokens]
            logits = model.network(torch.tensor([job[0] + answer])).logits[0, len(job[0]) - 1 : -1]
            expected = logits.log_softmax(-1)[range(len(answer)), answer].tolist()
            assert [token.logprob for token in tokens] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("room", "most_slots"), [(1000, 2), (180, 1)])
async def test_jobs_share_steps_as_far_as_memory_allows(monkeypatch, room, most_slots):
    monkeypatch.setattr(scheduling, "MAX_CACHED_TOKENS", room)
    model, shapes = tiny_model(), []
    model.network.model.embed_tokens.register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape))
    scheduler = Scheduler(model)

    await asyncio.gather(*(generate(scheduler, [n] * 4, n=n, max_tokens=50, temperature=0) for n in (2, 3)))

    assert [shape for shape in shapes if shape[1] > 1] == [(1, 4), (1, 4)]
    assert max(slots for slots, _ in shapes) == most_slots, "a job's greedy choices never part"


@pytest.mark.parametrize(
    "config", [transformers.LlamaConfig(**SIZES), transformers.MistralConfig(**SIZES, sliding_window=8)]
)
async def test_a_reading_in_parts_is_that_of_one_pass(config):
    model, prompt, texts = tiny_model(config), list(range(200)), [list(range(128)), [7]]
    scheduler = Scheduler(model)
    await generate(scheduler, prompt[:50], max_tokens=1)

    found = await scheduler.run(force(model, prompt, texts, ForcingRequest([], layers=[2, 0, 9])))

    for text, reading in zip(texts, found["readings"], strict=True):
        output = model.network(torch.tensor([prompt + text]), output_hidden_states=True)
        states, chances = (
            torch.cat(output.hidden_states),
            torch.distributions.Categorical(logits=output.logits[0, 199:-1]),
        )
        logprobs = [token["logprob"] for token in reading["tokens"]]
        assert logprobs == pytest.approx(chances.log_prob(torch.tensor(text)).tolist(), abs=1e-4)
        assert reading["entropies"] == pytest.approx(chances.entropy().tolist(), abs=1e-4)
        assert torch.allclose(torch.tensor(reading["means"]), states[[2, 0], 199:-1].mean(1), atol=1e-3)
        assert reading["last"] == pytest.approx(states[1, -1].tolist(), abs=1e-3)


async def test_a_prompts_beginning_is_read_once_for_each_salt():
    model, lengths = tiny_model(), []
    model.network.model.embed_tokens.register_forward_pre_hook(lambda _, ids: lengths.append(ids[0].shape[1]))
    scheduler = Scheduler(model)
    for ending, salt in (([1, 2], "a"), ([3, 4, 5], "a"), ([1, 2], "b")):
        await generate(scheduler, [9] * 20 + ending, max_tokens=1, cache_salt=salt)
    assert lengths == [22, 3, 22]


async def test_a_failed_step_is_an_error_and_the_next_job_runs():
    scheduler = Scheduler(tiny_model())
    with pytest.raises(ApiError, match="model failed"):
        await generate(scheduler, [9999])
    assert len((await generate(scheduler, [1], max_tokens=2, temperature=0))[0]) == 2


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [1, 5, 4]),
        ({"temperature": 0.5}, [1, 25, 16]),
        ({"temperature": 0}, [0, 1, 0]),
        ({"top_k": 2}, [0, 5, 4]),
        ({"top_k": 99}, [1, 5, 4]),
        ({"top_p": 0.6}, [0, 5, 4]),
        ({"top_p": 0}, [0, 1, 0]),
        ({"top_k": 2, "top_p": 0.55}, [0, 1, 0]),
    ],
)
def test_tokens_are_chosen_in_the_right_proportions(options, weights):
    logprobs = torch.tensor([0.1, 0.5, 0.4]).log()
    counts = Counter(
        sample_token(logprobs, GenerationOptions(**options), (i + 0.5) / 200) for i in range(200)
    )
    expected = [weight / sum(weights) for weight in weights]
    assert [counts[token] / 200 for token in range(3)] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("tokens", "stops", "texts"),
    [
        ([b"a", b"\xe2\x82", b"\xac", b"b"], [], ["a", "€", "b"]),
        ([b"a", b"bE", b"N", b"Dc"], ["END"], ["a", "b"]),
        ([b"E", b"N", b"x", b"y"], ["END"], ["ENx", "y"]),
        ([b"abc"], ["c", "b"], ["a"]),
        ([b"\xff", b"a"], [], ["\ufffd", "a"]),
    ],
)
def test_text_is_held_only_while_it_is_undecided(tokens, stops, texts):
    transcript = TokenBuffer(0, stops)
    pieces = [transcript.add(GeneratedToken(data, "", 0.0)) for data in tokens]
    assert [piece.text for piece in pieces if piece] == texts


def test_byte_level_tokens_spell_any_text():
    tokenizer, text = byte_tokenizer(), "".join(map(chr, range(2048))) + "€🦜"
    vocabulary = Vocabulary(tokenizer)
    assert b"".join(map(vocabulary.data, tokenizer.encode(text + "<end>"))) == text.encode()


def test_sentencepiece_tokens_spell_spaces_and_fallback_bytes():
    backend = Tokenizer(models.BPE({"▁é": 0, "<0xE2>": 1}, [], byte_fallback=True))
    backend.decoder = decoders.Metaspace()
    vocabulary = Vocabulary(transformers.PreTrainedTokenizerFast(tokenizer_object=backend))
    assert [vocabulary.data(token) for token in range(3)] == [" é".encode(), b"\xe2", b""]


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"a": "\xff"}', b'{"a":' * 100_000])
def test_broken_json_is_a_400(body):
    with pytest.raises(ApiError, match="must be a JSON object"):
        parse(body, ChatRequest)


def test_a_folder_loads_silently_or_says_what_it_lacks(tmp_path, capfd):
    def refusal(folder):
        with pytest.raises(SetupError) as error:
            load(str(folder))
        assert "\n" not in str(error.value)
        return str(error.value)

    assert "no folder" in refusal(tmp_path / "absent")
    assert "no config.json" in refusal(tmp_path)
    network = tiny_model().network
    network.config.save_pretrained(tmp_path)
    byte_tokenizer().save_pretrained(tmp_path)
    assert "no chat template" in refusal(tmp_path)
    byte_tokenizer(chat_template="{{ messages[0].content }}").save_pretrained(tmp_path)
    torch.save(network.state_dict(), tmp_path / "pytorch_model.bin")
    assert "safetensors" in refusal(tmp_path)

    network.save_pretrained(tmp_path)
    capfd.readouterr()
    assert load(str(tmp_path)).end_tokens == {256}
    assert capfd.readouterr() == ("", "")
