import math
import re

import pytest
from aiohttp import web
from tests.support.upstream import Say, error

from dubito.core.errors import SetupError

# With the five demonstrations, the fewest for 90% coverage.
QUIZ = [{"question": f"Stop {n}?", "choices": list("wxyz"), "answer": "AB"[n % 3 == 0]} for n in range(23)]
CALLS = 3 * 18


def right_letter(seen):
    return QUIZ[int(re.search(r"Stop (\d+)", seen.body["messages"][-1]["content"])[1])]["answer"]


@pytest.fixture
def ask(run_benchmark, upstream, save):
    """The model `good` gives the right letter 0.6. Any other gives C that, and the right letter 0.2."""

    def answer(seen):
        if seen.method == "GET":
            return None
        right = right_letter(seen)
        top = {right: 0.6, "C": 0.2} if seen.body["model"] == "good" else {"C": 0.6, right: 0.2}
        listed = [{"token": letter, "logprob": math.log(p)} for letter, p in top.items()]
        payload = upstream.payload_for(seen, [listed[0]["token"]])
        payload["choices"][0]["logprobs"] = {"content": [{**listed[0], "top_logprobs": listed}]}
        return web.json_response(payload)

    upstream.hook = answer
    return lambda *flags, rows=QUIZ: run_benchmark(save(rows), "--upstream", upstream.url, *flags)


async def test_models_are_ranked(ask, upstream, out):
    printed, results = await ask("--model", "<b>\x1b[2Jpoor", "--model", "good")
    good, poor = results["tasks"][0]["models"]

    assert (results["format_version"], good["model"], len(good["runs"])) == (1, "good", 6)
    figures = ("accuracy", "set_size", "coverage", "uacc", "ece", "option_mass")
    assert [good[name] for name in figures] == pytest.approx([1, 1, 1, math.sqrt(6), 0.25, 0.8])
    # APS cannot tell the second of two options from those that were not seen: they all score 1.
    assert [run["set_size"] for run in poor["runs"]] == [2, 6] * 3
    assert re.search(r"good +100.0% +1.00 +100.0% +244.9", printed)
    assert "\x1b" not in printed
    assert {seen.body["top_logprobs"] for seen in upstream.primaries} == {20}
    page = (out / "results.html").read_text(encoding="utf-8")
    assert page.count("<circle") == 2
    assert not re.search(r"<b>|<script|https?:", page)


async def test_a_failed_run_resumes_and_pays_for_nothing_twice(ask, upstream):
    answer = upstream.hook
    upstream.hook = lambda seen: error(401, "No credit") if len(upstream.seen) > 20 else answer(seen)
    with pytest.raises(SetupError, match="401: No credit"):
        await ask("--model", "good")
    upstream.hook, upstream.seen = answer, []
    _, resumed = await ask("--model", "good")
    _, again = await ask("--model", "good")

    assert len(upstream.seen) == CALLS - 20
    assert resumed == again
    assert again["tasks"][0]["models"][0]["accuracy"] == 1


async def test_several_tasks_get_a_mean(ask, save):
    swapped = [{**row, "answer": "D"} for row in QUIZ]
    _, results = await ask(save(swapped, "swapped.jsonl"), "--model", "good")
    assert [task["models"][0]["accuracy"] for task in (*results["tasks"], results["mean"])] == [1, 0, 0.5]


async def test_without_logprobs_samples_are_counted(ask, upstream):
    def answer(seen):
        if "logprobs" in seen.body:
            return error(400, "logprobs is not supported")
        return upstream.reply_as(
            seen, [f"It is {right_letter(seen)}."] * 3 + ["C"] if seen.is_sample else None
        )

    upstream.hook = answer
    printed, results = await ask("--model", "m", "--samples", "4")
    model = results["tasks"][0]["models"][0]

    assert (model["accuracy"], model["runs"][0]["threshold"]) == (1, 0.25)
    assert "54 of 54 calls gave no logprobs, so 4 samples were counted" in printed
    assert sum("logprobs" in seen.body for seen in upstream.seen) < 20


@pytest.mark.parametrize("refusal", ["top_logprobs", "max_tokens", "thinking"])
async def test_a_model_that_needs_a_plainer_request(ask, upstream, refusal):
    answer = upstream.hook

    def picky(seen):
        if refusal == "thinking" and "max_tokens" in seen.body:
            return upstream.reply_as(seen, [Say("<think>Well", finish_reason="length")])
        return error(400, f"{refusal} is too high") if seen.body.get(refusal, 0) > 5 else answer(seen)

    upstream.hook = picky
    _, results = await ask("--model", "good")
    assert results["tasks"][0]["models"][0]["accuracy"] == 1
    assert len(upstream.seen) <= CALLS + 3 * 4  # Only the first four calls try the other forms.


async def test_rejections_and_replies_without_a_letter_are_counted(ask, upstream):
    upstream.answer = "Who knows"
    upstream.hook = lambda seen: error(400, "Too long") if b"Stop 22?" in seen.data else None
    printed, results = await ask()
    model = results["tasks"][0]["models"][0]

    assert (model["accuracy"], model["set_size"]) == (0, 6)
    assert "3 of 54 calls were rejected" in printed
    assert "51 of 54 calls gave no letter, as in 'Who knows'" in printed


async def test_free_form_live_and_from_its_recording(ask, run_benchmark, upstream, out):
    upstream.hook = lambda seen: (
        upstream.reply_as(seen, ["Lyon", "lyon.", "It is Lyon", "Paris", "Nice"] * 4)
        if seen.is_sample
        else None
    )
    rows = [{"question": f"Where is stop {n}?", "gold": "Lyon" if n % 2 else "Bern"} for n in range(18)]
    printed, live = await ask("--model", "m", rows=rows)
    _, replayed = await run_benchmark(out / "answers-m-20.jsonl")
    (model,) = live["tasks"][0]["models"]

    assert replayed["tasks"][0]["models"] == [model]
    assert (model["runs"][0]["threshold"], model["set_size"]) == (None, 3)
    assert "No set reaches 90% coverage" in printed

    advised = re.search(r"--coverage (\S+) is within reach", printed)[1]
    printed, lower = await ask("--model", "m", "--coverage", advised, rows=rows)
    assert lower["tasks"][0]["models"][0]["runs"][0]["threshold"] == 0.4
    assert "No set reaches" not in printed
    assert len(upstream.seen) == 2 * 18


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (("--coverage", "90"), "between 0 and 1"),
        (("--coverage", "nan"), "between 0 and 1"),
        (("--coverage", "0.95"), "needs 38 questions.*Add rows"),
        (("--limit", "10"), "Raise --limit"),
        (("absent.csv",), "absent.csv cannot be read"),
    ],
)
async def test_bad_input_costs_no_call(ask, upstream, flags, problem):
    with pytest.raises(SetupError, match=problem):
        await ask(*flags)
    assert upstream.seen == []


async def test_questions_need_an_upstream(run_benchmark, save):
    with pytest.raises(SetupError, match="quiz holds questions to ask, so an upstream is needed"):
        await run_benchmark(save(QUIZ))
