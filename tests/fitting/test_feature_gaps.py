"""Feature Gaps on states with a planted signal, and from the command to a served score on a tiny model."""

import asyncio
import json
import math

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from tests.support.proxy import running_proxy
from tests.support.tiny import saved, tiny_model
from tests.support.upstream import Say
from transformers import AutoModelForCausalLM, AutoTokenizer
from typer.testing import CliRunner

from dubito.calibration.fitted import FeatureGaps
from dubito.cli import commands
from dubito.core.errors import SetupError
from dubito.offline.fit.feature_gaps import Direction, cross_validated, fit
from dubito.offline.metrics import auroc
from dubito.offline.reader import read_records

LAYERS, WIDTH, ROWS = 10, 12, 300
MESSAGES = [{"role": "system", "content": "Ada built it."}, {"role": "user", "content": "Who built it?"}]


def planted(strength):
    random = np.random.default_rng(0)
    differences = random.normal(size=(100, LAYERS, WIDTH)).astype(np.float32) + 5
    differences[:, :, 3] *= 8
    is_wrong = random.random(ROWS) < 0.4
    states = random.normal(size=(ROWS, LAYERS, WIDTH)).astype(np.float32)
    states[:, 0, 3] += 3 * strength * is_wrong  # Too early a layer to be chosen.
    states[:, 6, 3] += strength * is_wrong
    return differences, states, is_wrong


def test_a_direction_is_the_first_principal_component():
    differences = planted(0)[0]
    found, expected = Direction.of(differences), PCA(1).fit(differences[:, 4])
    assert abs(found.axes[4] @ expected.components_[0]) == pytest.approx(1, abs=1e-5)
    assert found.centres[4] == pytest.approx(expected.mean_, abs=1e-4)


def test_the_planted_layer_is_found_and_gives_probabilities():
    differences, states, is_wrong = planted(2)
    bias, features = fit({"honesty": Direction.of(differences)}, states, is_wrong)
    fitted = FeatureGaps(model="m", fingerprint="", bias=bias, features=tuple(features))
    doubts = [1 - fitted.chance_of_right([tuple(row[6])]) for row in states]
    assert features[0].layer == 6
    assert auroc(doubts, is_wrong) == pytest.approx(0.5 * (1 + math.erf(1)), abs=0.04)  # Normals two apart.
    assert np.mean(doubts) == pytest.approx(is_wrong.mean(), abs=1e-3)


def test_the_printed_figure_does_not_flatter_noise():
    differences, states, is_wrong = planted(0)
    scores = cross_validated({"honesty": Direction.of(differences)}, states, is_wrong, range(ROWS))
    assert auroc(scores, is_wrong) < 0.56


def test_squad_files_are_read(tmp_path):
    asked = [
        {"id": "a", "question": "Who?", "answers": [{"text": "Ada"}]},
        {"question": "Why?", "answers": []},
    ]
    (file := tmp_path / "squad.json").write_text(
        json.dumps({"data": [{"paragraphs": [{"context": "Ada built it.", "qas": asked}]}], "version": "2"})
    )
    (record,) = read_records(file)
    assert (record.id, record.gold, record.request.prompt.sources) == (
        "a",
        ("Ada",),
        ("Ada built it.", "Who?"),
    )
    file.write_text(json.dumps({"data": [{"paragraphs": [{"qas": asked}]}]}))
    with pytest.raises(SetupError, match="each need a context"):
        read_records(file)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(tiny_model(), tmp_path_factory.mktemp("tiny"))


def run_fit(folder, model, count):
    rows = (
        {
            "context": f"Ada built {n}.",
            "question": "Who?",
            "answer": f"Ada {n}" if n % 2 else f"Bob {n}",
            "gold": "Ada",
        }
        for n in range(count)
    )
    (file := folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    arguments = [
        "fit",
        "feature-gaps",
        str(file),
        "--upstream",
        f"local:{model}",
        "--out",
        str(folder / "g.json"),
    ]
    return CliRunner().invoke(commands, arguments)


def test_too_few_rows_are_refused_before_the_model_loads(tmp_path):
    assert "3 answers are right and 3 wrong" in str(run_fit(tmp_path, "/no/model", 6).exception)


async def test_a_local_copy_reads_a_servers_answer_with_the_fitted_file(tmp_path, model, upstream):
    result = await asyncio.to_thread(run_fit, tmp_path, model, 24)
    assert "24 answers" in result.output, result.exception
    fitted = json.loads((tmp_path / "g.json").read_text())
    assert [f["name"] for f in fitted["features"]] == ["context_reliance", "honesty", "comprehension"]
    network, tokenizer = AutoModelForCausalLM.from_pretrained(model), AutoTokenizer.from_pretrained(model)

    def read(messages, text):
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        tokens = tokenizer.encode(text, add_special_tokens=False)
        with torch.inference_mode():
            output = network(torch.tensor([prompt + tokens]), output_hidden_states=True)
        predicting = slice(len(prompt) - 1, -1)
        return (
            tokens,
            output.logits[0, predicting].log_softmax(-1),
            torch.cat(output.hidden_states)[:, predicting],
        )

    def as_served(seen):
        """The model "m" has the copy's weights, and any other is surer of its words."""
        if seen.headers.get("x-dubito-call") != "probe" or seen.body["max_tokens"] == 1:
            return None
        tokens, table, _ = read(seen.body["messages"], "x")
        chance = math.exp(table[0, tokens[0]]) if seen.body["model"] == "m" else 0.9
        return upstream.reply_as(seen, [Say("x", {"x": chance})])

    upstream.answer, upstream.hook = "Ada built it.", as_served
    _, table, states = read(MESSAGES, upstream.answer)
    logit = fitted["bias"] + sum(
        f["weight"]
        * float((states[f["layer"]].mean(0) - torch.tensor(f["centre"])) @ torch.tensor(f["direction"]))
        for f in fitted["features"]
    )
    (tmp_path / "other.json").write_text(json.dumps(fitted | {"fingerprint": "other"}))
    policy = {"profile": "thorough", "samples": 2, "feature_gaps": tmp_path / "g.json"}
    policy["models"] = {"refitted": {"feature_gaps": tmp_path / "other.json"}}
    async with running_proxy(upstream.url, policy, {"weights": str(model)}) as proxy:
        signals = (await proxy.chat(messages=MESSAGES)).report["signals"]
        assert signals["feature_gaps"] == pytest.approx(1 / (1 + math.exp(logit)), abs=1e-3)
        assert signals["full_token_entropy"] == pytest.approx(
            float(-(table.exp() * table).sum(-1).mean()), abs=1e-4
        )
        assert "eigenscore" in signals

        skipped = (await proxy.chat(messages=MESSAGES, model="larger")).report["skipped"]
        assert "are not those of the served model" in skipped["full_token_entropy"]["message"]

        upstream.hook = lambda seen: (
            setattr(seen, "data", seen.data.replace(b"refitted", b"m")) or as_served(seen)
        )
        skipped = (await proxy.chat(messages=MESSAGES, model="refitted")).report["skipped"]
        assert "fitted on other weights" in skipped["feature_gaps"]["message"]
