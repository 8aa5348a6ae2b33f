"""`dubito fit textual-bayes` against scripted servers that score text."""

import asyncio
import json
import random
from collections import Counter

import pytest
from aiohttp import web
from tests.support.upstream import USAGE, error
from tests.support.white_box import FRESH, REPEATED, SIGNATURES, WhiteBox
from typer.testing import CliRunner

from dubito.calibration.fitted import PromptChain, decode_fitted
from dubito.cli import commands
from dubito.core.errors import SetupError
from dubito.offline.fit.textual_bayes.prompts import MOST_EXAMPLES, chosen, prompt_in, read_solved

# The toy model expects words that it has seen, so a prompt that names the labels has the higher likelihood.
START, GOOD, ALSO_GOOD = "Name the mood", "Say joy or fear", "Reply fear or joy"
ROWS = "text;label\nwe won;joy\nit is dark;fear\n"


class Writer(WhiteBox):
    """Replies to a request for a prompt with one of `replies`, by the request's seed."""

    def __init__(self, upstream, server="vllm", replies=None, has_flags=True):
        super().__init__(upstream, server, has_flags)
        self.replies = replies or [f"<prompt>{GOOD}</prompt>", f"<prompt>\n{ALSO_GOOD}\n</prompt> Enjoy!"]
        self.fails_after = None

    @property
    def posts(self):
        return [seen for seen in self.upstream.seen if seen.method == "POST"]

    def __call__(self, seen):
        if self.fails_after is not None and len(self.posts) > self.fails_after:
            return error(403, "Out of credit")
        if seen.method == "POST" and "seed" in seen.body:
            said = random.Random(seen.body["seed"]).choice(self.replies)
            return web.json_response(self.upstream.payload_for(seen, [said]) | SIGNATURES[self.server])
        return super().__call__(seen)


@pytest.fixture
def fit(tmp_path, upstream):
    (file := tmp_path / "rows.txt").write_text(ROWS)

    def run(*flags, out="prompts.json"):
        given = ["--prompt", START, "--upstream", upstream.url, "--out", str(tmp_path / out), "--steps", "8"]
        arguments = ["fit", "textual-bayes", str(file), *given, *flags]
        return asyncio.to_thread(CliRunner().invoke, commands, arguments)

    return run


def chain_in(path):
    return decode_fitted(path.read_bytes(), path.name, PromptChain, "dubito fit textual-bayes")


def refusal(result):
    assert isinstance(result.exception, SetupError), result.output
    assert "\n" not in str(result.exception)
    return str(result.exception)


@pytest.mark.parametrize("server", SIGNATURES)
async def test_the_chain_moves_to_prompts_that_explain_the_labels(fit, upstream, tmp_path, server):
    box = Writer(upstream, server)
    result = await fit("--beta", "20")
    chain = chain_in(tmp_path / "prompts.json")
    assert (chain.model, chain.start, len(chain.prompts)) == ("m", START, 4)
    assert set(chain.prompts) <= {GOOD, ALSO_GOOD}
    assert f"{FRESH:.2f} at the start, {REPEATED:.2f} over the kept prompts" in result.output
    assert f"Prompts kept: 4, {len(set(chain.prompts))} distinct" in result.output
    assert f"Spent in this run: {len(box.posts)} calls" in result.output


async def test_both_directions_are_scored_alike_and_as_drawn(fit, upstream):
    box = Writer(upstream, replies=[f"<prompt>{GOOD}</prompt>"])
    await fit("--beta", "20", "--steps", "1", "--prior", 'Short"}\nand kind')
    (drawn,) = [seen.body for seen in box.posts if "seed" in seen.body]
    assert [drawn[name] for name in ("temperature", "top_p", "top_k", "repetition_penalty")] == [1, 1, -1, 1]
    scored = [seen.body["messages"] for seen in box.forcings]
    assert [*drawn["messages"], {"role": "assistant", "content": f"<prompt>{GOOD}</prompt>"}] in scored

    asked = [(json.loads(one[-2]["content"]), one[-1]["content"]) for one in scored if len(one) > 3]
    assert Counter((data.get("draft"), prompt_in(reply)) for data, reply in asked) == Counter(
        [(None, START), (None, GOOD), (START, GOOD), (GOOD, START)]
    )
    assert {(data["original"], data["description"]) for data, _ in asked} == {(START, 'Short"}\nand kind')}
    talks = [seen.body.get("messages", ()) for seen in box.posts]
    there, back = [json.loads(one[1]["content"]) for one in talks if "You review" in one[0]["content"]]
    assert (there["prompt"], back["prompt"], there["input"]) == (START, GOOD, back["input"])


@pytest.mark.parametrize(
    "reply",
    [
        *("", "Be brief", "<prompt>Cut o", "Sure! <prompt>Be brief</prompt>", "<prompt> \n</prompt>"),
        *("<prompt>a<prompt>b</prompt>", "<prompt>\x1b[2JBe brief</prompt>", "<prompt>Be \ufffd</prompt>"),
    ],
)
def test_what_is_no_prompt(reply):
    assert prompt_in(reply) is None


def test_a_prompt_is_the_very_text_between_the_tags():
    assert prompt_in("<prompt>\n简短 <b>\n</prompt> or <prompt>this</prompt>") == "\n简短 <b>\n"


async def test_nonsense_is_rejected_and_not_drawn_again(fit, upstream, tmp_path):
    box = Writer(upstream, replies=["As an AI, I cannot.", "<prompt>\x1b[2J</prompt>"])
    result = await fit()
    assert "Acceptance rate 0%: 0 accepted, 0 rejected, 0 unchanged, 8 invalid" in result.output
    assert "The chain never moved" in result.output
    assert chain_in(tmp_path / "prompts.json").prompts == (START,) * 4
    assert sum("seed" in seen.body for seen in box.posts) == 8
    written = sum(not seen.is_sample for seen in box.posts)
    completions = written * USAGE["completion_tokens"] + len(box.forcings)
    assert f" {completions} completion tokens" in result.output


async def test_a_proposal_that_the_server_misspells_is_rejected(fit, upstream):
    box = Writer(upstream, replies=["<prompt>Unspeakable words</prompt>"])

    def garbling(seen):
        seen.data = seen.data.replace(b"Unspeakable words", b"")
        return box(seen)

    upstream.hook = garbling
    assert "2 invalid" in (await fit("--steps", "2")).output


async def test_a_broken_run_goes_on_without_paying_twice(fit, upstream, tmp_path):
    box = Writer(upstream)
    await fit("--beta", "20", out="whole.json")
    whole = len(box.posts)
    upstream.seen.clear()
    box.fails_after = whole // 2
    assert "403" in refusal(await fit("--beta", "20"))
    assert not (tmp_path / "prompts.json").exists()
    upstream.seen.clear()
    box.fails_after = None
    await fit("--beta", "20")
    assert chain_in(tmp_path / "prompts.json") == chain_in(tmp_path / "whole.json")
    assert len(box.posts) == whole - whole // 2 + 2  # Each run finds the server and tries it.


async def test_a_server_that_cannot_score_costs_one_token(fit, upstream):
    assert "needs an upstream that scores given text" in refusal(await fit())
    assert [seen.body["max_tokens"] for seen in upstream.seen if seen.method == "POST"] == [1]


async def test_one_that_is_known_not_to_costs_nothing(fit, upstream, tmp_path):
    (config := tmp_path / "dubito.yaml").write_text(
        json.dumps({"upstreams": {"main": {"url": upstream.url, "backend": "openai"}}})
    )
    arguments = ["fit", "textual-bayes", str(tmp_path / "rows.txt"), "--prompt", START, "--model", "m"]
    arguments += ["--config", str(config), "--out", str(tmp_path / "p.json")]
    assert "This one is openai" in refusal(await asyncio.to_thread(CliRunner().invoke, commands, arguments))
    assert not upstream.seen


async def test_a_wrong_key_is_named(fit, upstream):
    upstream.hook = lambda _: error(401, "Bad key")
    assert "401: Bad key. Set OPENAI_API_KEY" in refusal(await fit("--model", "m"))


async def test_a_missing_launch_flag_is_named(fit, upstream):
    Writer(upstream, "tgi", has_flags=False)
    assert "--enable-prefill-logprobs" in refusal(await fit())


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (("--prompt", " "), "--prompt is empty"),
        (("--prompt", "a</prompt>"), "--prompt holds '</prompt>'"),
        (("--prior", "caf\udce9"), r"--prior holds '\udce9'"),
        (("--beta", "inf"), "--beta must be a finite number"),
        (("--out", "."), "is a folder or the input"),
    ],
)
async def test_bad_flags(fit, upstream, flags, told):
    assert told in refusal(await fit(*flags))
    assert not upstream.seen


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("", "has no rows"),
        ("Dear diary\nnothing happened\n", "text and label"),
        ("text;label\nwe won;\n", "line 2: there is no label"),
        ('{"question": "Who?", "gold": "Ada"}\n{"question": "Why?"}', "line 2: 'Why?' has no gold answer"),
        ("question,answer,correct\nWho?,Bob,false\n", "has only wrong answers"),
    ],
)
async def test_bad_files(fit, upstream, tmp_path, content, told):
    (tmp_path / "rows.txt").write_text(content)
    assert told in refusal(await fit())
    assert not upstream.seen


@pytest.mark.parametrize(
    ("content", "texts", "answer"),
    [
        ("0 a dull film .\n", ["a dull film ."], "0"),
        ("text;label_name\nwe won;joy\n", ["we won"], "joy"),
        ("question,answer\nWho?,Ada\n", ["Who?"], "Ada"),
        ('{"context": "Ada did.", "question": "Who?", "gold": ["Ada", "her"]}', ["Ada did.", "Who?"], "Ada"),
        ("question,answer,correct\nWho?,Bob,false\nWhen?,1843,true\n", ["When?"], "1843"),
        ("question,A,B,gold\nWho?,Bob,Ada,B\n", ["Who?\nA. Bob\nB. Ada"], "B"),
    ],
)
def test_each_kind_of_file(tmp_path, content, texts, answer):
    (file := tmp_path / "rows").write_text(content)
    (one,) = read_solved(file)
    assert ([message.text for message in one.messages], one.answer) == (texts, answer)


def test_a_long_sorted_file_gives_a_mixed_sample_in_any_order(tmp_path):
    (file := tmp_path / "rows").write_text("".join(f"{n // 100} film {n}\n" for n in range(200)))
    examples = chosen(rows := read_solved(file))
    assert (len(examples), {one.answer for one in examples}) == (MOST_EXAMPLES, {"0", "1"})
    assert examples == chosen(rows[::-1])
