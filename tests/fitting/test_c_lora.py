"""`dubito fit c-lora` on a tiny random model, and serving what it saves."""

import asyncio
import json
import re
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import openai
import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scipy.stats import entropy
from tests.support import tiny
from typer.testing import CliRunner

from dubito.cli import commands
from dubito.core.errors import SetupError
from dubito.offline.fit.c_lora import EncodedText, train
from dubito.workers.embedded.app import create_app
from dubito.workers.embedded.c_lora import app as classifier_app
from dubito.workers.embedded.c_lora.classifier import Classifier, Task, seeded_noise
from dubito.workers.embedded.c_lora.file import FILE_NAME, load_classifier
from dubito.workers.embedded.model import load

SIZES = {"vocab_size": 257, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 3}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.2}
SIZES |= {"bos_token_id": None, "eos_token_id": 256, "pad_token_id": None, "max_position_embeddings": 128}
# Two labels begin alike, and the last character of a text tells its label.
LABELS = {"?": "a question", "!": "an order", ".": "остальное"}
ROWS = [(f"{number}{mark}", label) for number in range(30) for mark, label in LABELS.items()]
TASK = Task(labels=("x", "y", "z"), instruction="Sort.", draws=4, layers=2)


def tiny_model(kind=transformers.LlamaConfig, seed=0):
    return tiny.tiny_model(kind(**SIZES), seed)


def save_model(folder, seed=0):
    return tiny.saved(tiny_model(seed=seed), folder)


def fit(base, out, *flags, rows=ROWS):
    file = out.with_name("rows.jsonl")
    file.write_text("\n".join(json.dumps({"text": text, "label": label}) for text, label in rows))
    arguments = ["fit", "c-lora", file, "--model", base, "--out", out, "--layers", 2, *flags]
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False).output


def asking(text):
    return [{"role": "user", "content": text}]


@dataclass
class Fitted:
    base: Path
    folder: Path
    printed: str


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    threads, folder = torch.get_num_threads(), tmp_path_factory.mktemp("c-lora")
    torch.set_num_threads(1)  # On a busy machine, more are far slower.
    base = save_model(folder / "base")
    yield Fitted(base, folder / "out", fit(base, folder / "out", "--steps", 220, "--instruction", "Sort."))
    torch.set_num_threads(threads)


@pytest.fixture
async def http(fitted):
    transport = httpx.ASGITransport(create_app(str(fitted.folder)))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        yield client


@pytest.fixture
def chat(http):
    client = openai.AsyncOpenAI(base_url="http://127.0.0.1", api_key="none", http_client=http)
    return lambda text, **options: client.chat.completions.create(model="m", messages=asking(text), **options)


async def drawn(http, text):
    return (await http.post("/draws", json={"messages": asking(text)})).json()


@pytest.mark.parametrize("kind", ["Llama", "Qwen2", "Phi3", "Gemma2", "GPTNeoX"])
def test_draws_that_share_the_lower_layers_equal_separate_passes(kind):
    model = tiny_model(getattr(transformers, f"{kind}Config"))
    classifier = Classifier(model, TASK)
    for weight in classifier.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    prompt = classifier.prompt("some text")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dubito.workers.embedded.c_lora.classifier.seeded_noise", lambda _: seeded_noise(7))
        shared = classifier.draws(prompt)
    separate, _ = classifier([prompt] * TASK.draws, seeded_noise(7))

    assert torch.allclose(shared.float(), separate.log_softmax(-1), atol=1e-4)
    assert len(set(shared[:, 0].tolist())) == TASK.draws


def test_an_unfitted_classifier_is_the_base_model_and_padding_changes_nothing():
    model = tiny_model()
    classifier = Classifier(model, TASK)
    short, long = classifier.prompt("hi"), classifier.prompt("a much longer text")
    labels = model.tokenizer.convert_tokens_to_ids(list(TASK.labels))

    logits, _ = classifier([short, long], seeded_noise(0))

    for row, prompt in zip(logits, (short, long), strict=True):
        assert torch.allclose(row, model.network(torch.tensor([prompt])).logits[0, -1, labels], atol=1e-5)


def test_a_model_in_half_precision_trains_in_full():
    model = tiny_model()
    model.network.bfloat16()
    classifier = Classifier(model, TASK)

    logits, kl = classifier([classifier.prompt("hi")], seeded_noise(0))
    (logits.sum() + kl).backward()

    assert {weight.grad.dtype for weight in classifier.parameters()} == {torch.float32}


def test_fitting_learns_and_saves_what_it_is_bound_to(fitted):
    found = re.search(r"On 18 held-out rows: accuracy (\S+), NLL (\S+), ECE \S+", fitted.printed)
    with safe_open(fitted.folder / FILE_NAME, "pt") as file:
        metadata = file.metadata()

    assert float(found[1]) > 0.8
    assert float(found[2]) < 0.6  # Guessing gives ln 3 = 1.1.
    assert (metadata["format_version"], metadata["model"]) == ("1", str(fitted.base))
    assert metadata["fingerprint"] == load(str(fitted.base)).fingerprint
    task = {"labels": list(LABELS.values()), "instruction": "Sort.", "draws": 10, "layers": 2}
    assert json.loads(metadata["task"]) == task


def test_the_kl_term_pulls_e_toward_its_prior(fitted):
    def kl_after_training(**weight):
        classifier = Classifier(tiny_model(), TASK)
        rows = [EncodedText(classifier.prompt(label), index) for index, label in enumerate(TASK.labels)]
        train(classifier, rows, steps=10, seed=0, **weight)
        return classifier([rows[0].prompt], seeded_noise(0))[1].item()

    assert kl_after_training() < 0.9 * kl_after_training(kl_weight=0)


def test_the_seed_decides_the_weights(fitted, tmp_path):
    def weights(seed):
        fit(fitted.base, tmp_path / "out", "--steps", 3, "--seed", seed)
        return load_file(tmp_path / "out" / FILE_NAME)["head.b.weight"].tolist()

    assert weights(1) == weights(1) != weights(2)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:9], "needs 10 different texts, and there are 9"),
        (ROWS[::3], "every row has the label 'a question'"),
        ([(text, text) for text, _ in ROWS], "90 rows have 90 different labels"),
        ([*ROWS, ("long " * 30, "an order")], "line 91: 'long .* is longer than the model's 128 tokens"),
    ],
)
def test_rows_that_cannot_be_fitted_are_refused(fitted, tmp_path, rows, message):
    with pytest.raises(SetupError, match=message):
        fit(fitted.base, tmp_path / "out", rows=rows)


def test_a_label_too_rare_to_learn_is_named_as_plain_text(fitted, tmp_path):
    printed = fit(fitted.base, tmp_path / "out", "--steps", 1, rows=[*ROWS, ("x!", "\x1b[2Jan order")])

    assert "under 3 of them have '\\x1b[2Jan order'. Mend" in printed


def test_the_adapter_may_not_hide_a_model(fitted):
    with pytest.raises(SetupError, match="holds a model"):
        fit(fitted.base, fitted.base)


def test_without_the_extra_the_fix_is_named(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr("dubito.workers.process.installed", lambda *_: False)

    with pytest.raises(SetupError, match="dubito fit c-lora needs the 'local' extra"):
        fit(fitted.base, tmp_path / "out")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data.replace(b'"format_version":"1"', b'"format_version":"2"'), "by a newer Dubito"),
        (lambda data: data.replace(b"an order", b"an other"), "is damaged: its checksum"),
        (lambda data: data[:-2] + bytes([data[-2] ^ 1, data[-1]]), "is damaged: its checksum"),
        (lambda data: data[:-1], "is damaged"),
        (lambda data: b"", "is damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(fitted, tmp_path, spoil, message):
    (tmp_path / FILE_NAME).write_bytes(spoil((fitted.folder / FILE_NAME).read_bytes()))

    with pytest.raises(SetupError, match=message):
        create_app(str(tmp_path))


def test_someone_elses_safetensors_file_is_refused(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / FILE_NAME)

    with pytest.raises(SetupError, match="not from dubito fit c-lora"):
        create_app(str(tmp_path))


def test_another_or_a_missing_base_model_is_refused(fitted, tmp_path):
    fit(save_model(tmp_path / "base"), tmp_path / "out", "--steps", 1)

    save_model(tmp_path / "base", seed=1)
    with pytest.raises(SetupError, match="was fitted on other weights"):
        create_app(str(tmp_path / "out"))
    shutil.rmtree(tmp_path / "base")
    with pytest.raises(SetupError, match="needs its base model, but there is no folder"):
        create_app(str(tmp_path / "out"))


async def test_the_answer_and_its_logprobs_are_those_of_the_mean_draw(fitted, http, chat):
    reply = await chat("77.", temperature=0, logprobs=True, top_logprobs=5)
    found = await drawn(http, "77.")

    draws = torch.tensor(found["draws"])
    assert draws.sum(1).tolist() == pytest.approx([1] * 10)
    assert draws.std(0).min() > 0
    (token,) = reply.choices[0].logprobs.content
    assert reply.choices[0].message.content == token.token == token.top_logprobs[0].token == "остальное"
    served = {other.token: torch.e**other.logprob for other in token.top_logprobs}
    assert served == pytest.approx(dict(zip(found["labels"], draws.mean(0).tolist(), strict=True)))
    assert reply.system_fingerprint == "dubito-c-lora"
    restarted = load_classifier(fitted.folder / FILE_NAME)
    assert restarted.draws(restarted.prompt("77.")).exp().tolist() == found["draws"]


async def test_samples_follow_the_mean_and_a_stream_gives_the_same(http, chat):
    found = await drawn(http, "unlike any")
    replies = [await chat("unlike any", n=128, seed=seed) for seed in range(8)]
    stream = await chat("unlike any", n=128, seed=0, stream=True, stream_options={"include_usage": True})
    chunks = [chunk async for chunk in stream]

    answers = [choice.message.content for reply in replies for choice in reply.choices]
    shares = [answers.count(label) / len(answers) for label in found["labels"]]
    assert shares == pytest.approx(torch.tensor(found["draws"]).mean(0).tolist(), abs=0.05)
    assert max(shares) < 0.9
    assert [c.delta.content for chunk in chunks for c in chunk.choices if c.delta.content] == answers[:128]
    assert chunks[-1].usage == replies[0].usage


async def test_a_text_is_computed_once_and_off_the_event_loop(http, chat, monkeypatch):
    threads, draws = [], Classifier.draws
    monkeypatch.setattr(
        Classifier, "draws", lambda *a: threads.append(threading.current_thread()) or draws(*a)
    )
    monkeypatch.setattr(classifier_app, "KEPT_TEXTS", 2)
    history = [
        {"role": "system", "content": "Hi"},
        *asking("1!"),
        {"role": "assistant", "content": "an order"},
    ]
    conversation = http.post("/draws", json={"messages": [*history, *asking("5?")]})

    await asyncio.gather(chat("5?"), chat("5?", n=5), conversation)
    assert len(threads) == 1
    for text in ("6?", "5?", "7?", "5?", "6?"):  # 7? pushes out 6?, the one used longest ago.
        await chat(text)
    assert len(threads) == 4
    await chat("6?", extra_body={"cache_salt": "another tenant"})
    assert len(threads) == 5
    assert threading.current_thread() not in threads


@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        ("/draws", {}, 400, "invalid_value"),
        ("/draws", {"messages": [{"role": "system", "content": "Hi"}]}, 400, "invalid_value"),
        ("/chat/completions", {"messages": asking(" ")}, 400, "invalid_value"),
        ("/chat/completions", {"messages": asking("long " * 30)}, 400, "context_length_exceeded"),
        ("/chat/completions", {"messages": asking("1?"), "tools": [{}]}, 400, "unsupported_parameter"),
        ("/completions", {"prompt": "1?"}, 404, "unknown_url"),
    ],
)
async def test_what_it_cannot_classify_is_refused(http, path, body, status, code):
    response = await http.post(path, json=body)

    assert (response.status_code, response.json()["error"]["code"]) == (status, code)


async def test_the_proxy_reports_the_entropies_of_the_draws(fitted, start_proxy, http):
    proxy = await start_proxy(f"local:{fitted.folder}")
    found = await drawn(http, "unlike any")
    total, within = entropy(np.mean(found["draws"], 0)), entropy(found["draws"], axis=1).mean()

    for options in ({}, {"stream": True, "uncertainty": {"profile": "thorough"}}):
        signals = (await proxy.chat("unlike any", temperature=0, **options)).report["signals"]

        reported = [signals[f"c_lora_{part}entropy"] for part in ("", "within_", "between_")]
        assert reported == pytest.approx([total, within, total - within], abs=1e-4)
