"""`dubito calibrate`, and what its file does to a running proxy."""

import asyncio
import json
import math
import random

import pytest
from tests.release1.golden import STORED
from tests.support.proxy import chat_body
from tests.support.upstream import Say, error
from tests.support.white_box import WhiteBox
from typer.testing import CliRunner

from dubito.cli import commands
from dubito.core.errors import SetupError

YEARS = ["In 1912.", "In 1914.", "In 1890.", "In 1955.", "In 1701.", "In 1830."]
MOODS = ["positive", "negative", "neutral"]


def logprobs(text, probabilities=None):
    return Say(text, probabilities or {}).entries(2)


def answers(count, seed=0):
    """The more samples dissent, the likelier the answer is wrong."""
    chance = random.Random(seed)
    for number in range(count):
        doubt = chance.choice([0, 0, 0, 0.2, 0.5, 0.9])
        samples = [chance.choice(YEARS[1:]) if chance.random() < doubt else YEARS[0] for _ in range(5)]
        is_right = chance.random() > 0.02 + 0.9 * doubt
        yield {
            **chat_body(f"When did hotel {seed}-{number} open?"),
            "answer": YEARS[0],
            "logprobs": logprobs(YEARS[0]),
            "samples": [{"text": text} for text in samples],
            "correct": is_right,
            "gold": YEARS[0] if is_right else chance.choice(YEARS[1:]),
        }


@pytest.fixture
def dubito(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DUBITO_JUDGE", "lexical")

    def run(*arguments, rows=None):
        if rows is not None:
            (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert (result.exit_code, result.stderr) == (0, "")
        return result.stdout

    return lambda *arguments, **named: asyncio.to_thread(run, *arguments, **named)


@pytest.fixture
def calibrated(dubito, start_proxy):
    async def start(*flags, rows=None, **policy):
        await dubito("calibrate", "rows.jsonl", *flags or ("--max-error", "0.2"), rows=rows or answers(300))
        return await start_proxy(policy={"calibration": "calibration.json", **policy})

    return start


def saved(tmp_path):
    return json.loads((tmp_path / "calibration.json").read_bytes())


async def test_it_prints_its_guarantee_and_writes_a_page_in_which_text_stays_text(dubito, tmp_path):
    rows = [row | {"model": "<script>m"} for row in answers(300)]
    printed = await dubito("calibrate", "rows.jsonl", "--max-error", "0.2", rows=rows + rows[:7])
    assert "at most 20% are wrong, with 95% confidence" in printed
    assert "On the 210 answers that were held out" in printed
    assert all(word in printed for word in ("AUROC", "ECE", "Brier", "Pass", "7 repeat"))
    page = (tmp_path / "calibration.html").read_text()
    assert (page.count("<svg"), "<script" in page, "&lt;script&gt;m" in page) == (2, False, True)


async def test_the_proxy_passes_exactly_the_answers_that_were_certified(calibrated, upstream, tmp_path):
    """Live, with early stopping, each answer gets the score that it had in the file."""
    proxy, rows = await calibrated(), list(answers(300))[:40]
    threshold, counts = saved(tmp_path)["answers"]["threshold"], set()
    for row in rows:
        waiting = [sample["text"] for sample in row["samples"]]
        upstream.answer = row["answer"]
        upstream.hook = lambda seen, waiting=waiting: (
            upstream.reply_as(seen, [waiting.pop(0) for _ in range(seen.body["n"])])
            if seen.is_sample
            else None
        )
        live = (await proxy.post("/v1/chat/completions", chat_body(row["messages"][0]["content"]))).report
        given = (await proxy.post("/v1/uncertainty", row)).report
        assert (live["calibrated"], live["threshold"], live["score"]) == (True, threshold, given["score"])
        (claim,) = live["claims"]
        is_flagged = live["score"] >= threshold
        assert (claim["score"], claim["flagged"], bool(claim["reason"])) == (live["score"], *[is_flagged] * 2)
        counts.add((live["usage"]["samples"], live["verdict"]))
    assert {verdict for _, verdict in counts} == {"pass", "flag"}
    assert {samples for samples, _ in counts} == {3, 5}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model": "other"}, 'model is "other"'),
        ({"uncertainty": {"profile": "fast"}}, 'profile is "fast"'),
        ({"uncertainty": {"samples": 2}}, "first_samples is 2"),
        ({"uncertainty": {"context": "It opened in 1912."}}, "has_context is true"),
        ({"max_tokens": 2}, "no prompt so long"),
    ],
)
async def test_it_does_not_apply_to_another_kind_of_request(calibrated, fields, cause):
    report = (await (await calibrated()).chat(**fields)).report
    assert (report["calibrated"], report["threshold"]) == (False, 0.5)
    assert cause in report["skipped"]["calibration"]["message"]


async def test_it_does_not_apply_when_a_fault_or_a_budget_changed_the_evidence(
    calibrated, upstream, start_proxy
):
    proxy = await calibrated()
    assert (await proxy.chat()).headers["x-uncertainty-calibrated"] == "true"
    frugal = await start_proxy(policy={"calibration": "calibration.json", "max_extra_tokens": 0})
    assert (await frugal.chat()).report["calibrated"] is False
    upstream.hook = lambda seen: error(429, "Slow down") if seen.is_sample else None
    report = (await proxy.chat()).report
    assert (report["status"], report["calibrated"], report["threshold"]) == ("partial", False, 0.5)


async def test_long_prompts_are_sampled_as_in_the_file_on_a_server_without_n(calibrated, start_proxy):
    await calibrated(rows=[row | {"max_tokens": 2} for row in answers(300)])
    proxy = await start_proxy(policy={"calibration": "calibration.json"}, upstream={"backend": "ollama"})
    report = (await proxy.chat(max_tokens=2)).report
    assert (report["calibrated"], report["usage"]["samples"]) == (True, 5)


async def test_an_answer_is_not_rescored_for_a_calibration_that_saw_no_logprobs(calibrated, upstream):
    WhiteBox(upstream, "tgi")
    proxy = await calibrated(rows=[row | {"logprobs": None} for row in answers(300)])
    report = (await proxy.chat(top_p=0.5)).report
    assert (report["calibrated"], report["skipped"]["mean_nll"]["code"]) == (True, "processed")


async def test_a_white_box_signal_that_a_calibration_rests_on_is_run_and_never_replaced(
    calibrated, start_proxy, upstream, tmp_path
):
    WhiteBox(upstream, "vllm")
    await calibrated()
    file = saved(tmp_path)
    file["regressions"].insert(0, {"bias": 0, "weights": {"pmi": 1}})
    (tmp_path / "calibration.json").write_text(json.dumps(file))
    policy = {"calibration": "calibration.json", "white_box": False}
    report = (await (await start_proxy(policy=policy)).chat()).report
    assert report["score"] == pytest.approx(1 / (1 + math.exp(-report["signals"]["pmi"])), abs=1e-4)
    report = (await (await start_proxy(policy=policy, upstream={"max_forced_tokens": 0})).chat()).report
    assert (report["calibrated"], report["skipped"]["calibration"]["code"]) == (False, "mismatch")


async def test_eval_asks_the_upstream_for_a_white_box_signal_only_by_name(dubito, upstream):
    box = WhiteBox(upstream, "vllm")
    command = ("eval", "rows.jsonl", "--profile", "balanced", "--upstream", upstream.url)
    await dubito(*command, rows=list(answers(20)))
    assert box.probes == []
    assert "p_true" in await dubito(*command, "--signal", "p_true", rows=list(answers(20)))
    assert box.probes


async def test_it_is_bound_to_the_temperature_if_the_rows_state_one(calibrated):
    proxy = await calibrated(rows=[row | {"temperature": 0} for row in answers(300)])
    found = [(await proxy.chat(**fields)).report["calibrated"] for fields in ({"temperature": 0}, {})]
    assert found == [True, False]


async def test_the_policys_threshold_beats_the_files_and_drift_is_exported(calibrated, upstream):
    proxy = await calibrated(threshold=0.001)
    report = (await proxy.chat()).report
    assert (report["calibrated"], report["threshold"], report["verdict"]) == (True, 0.001, "flag")
    assert report["claims"][0]["reason"]
    upstream.samples = ["Lyon", "Nice", "Metz"]
    for _ in range(9):
        await proxy.chat()
    lines = (await proxy.request("GET", "/metrics")).data.decode().splitlines()
    values = dict(line.split() for line in lines if line.startswith("dubito_calibration"))
    assert values['dubito_calibration_drift_scores{model="m",policy="default"}'] == "10.0"
    assert float(values['dubito_calibration_drift{model="m",policy="default"}']) > 0.5


async def test_from_reviewed_traffic_to_a_calibration(dubito, start_proxy, tmp_path):
    proxy, truth = await start_proxy(store="store.db"), {}
    for row in answers(200):
        report = (await proxy.post("/v1/uncertainty", row)).report
        truth[report["id"]] = row["correct"]
        if not row["correct"]:
            await proxy.post(f"/v1/uncertainty/{report['id']}/feedback", {"correct": False})
    command = ("calibrate", "--store", "store.db", "--max-error", "0.25")
    with pytest.raises(SetupError, match="Complaints are a biased sample"):
        await dubito(*command)

    for report in (await proxy.post("/v1/uncertainty/review", {"count": 150})).json["data"]:
        await proxy.post(f"/v1/uncertainty/{report['id']}/feedback", {"correct": truth[report["id"]]})
    assert "150 drawn at random" in await dubito(*command)
    from_store = saved(tmp_path)
    (tmp_path / "labels.jsonl").write_text(await dubito("feedback", "--store", "store.db"))
    await dubito("calibrate", "labels.jsonl", "--max-error", "0.25")
    assert saved(tmp_path) == from_store
    served = await start_proxy(policy={"calibration": "calibration.json", "samples": 5})
    assert (await served.chat()).report["calibrated"] is True


async def test_only_the_labels_of_the_policy_count(dubito, start_proxy, tmp_path):
    policies = {"default": {}, "rag": {"context": True}, "twin": {}, "idle": {}}
    keys = {name: {"key": f"dk-{name}", "policy": name} for name in policies}
    (tmp_path / "all.yaml").write_text(json.dumps({"policies": policies, "keys": keys, "store": "store.db"}))
    proxy = await start_proxy(store="store.db", policies=policies, keys=keys)
    rows = iter(answers(41))
    for name, count in [("default", 12), ("rag", 16), ("twin", 13)]:
        key = {"authorization": f"Bearer dk-{name}"}
        for _ in range(count):
            await proxy.post("/v1/uncertainty", next(rows), key)
        for report in (await proxy.post("/v1/uncertainty/review", {}, key)).json["data"]:
            await proxy.post(f"/v1/uncertainty/{report['id']}/feedback", {"correct": True}, key)

    command = ("calibrate", "--claim-error", "0.2", "--config", "all.yaml")
    printed = await dubito(*command)
    assert ("12 drawn at random" in printed, "Left out: 29 of other policies" in printed) == (True, True)
    assert saved(tmp_path)["method"]["has_context"] is False
    assert "13 drawn at random" in await dubito(*command, "--policy", "twin")
    assert "policies.rag.calibration" in await dubito(*command[:3], "--store", "store.db")
    with pytest.raises(SetupError, match="no labels of the policy 'idle', only of: default, rag, twin"):
        await dubito(*command, "--policy", "idle")


def moods(count):
    chance = random.Random(0)
    for number in range(count):
        sure = chance.choice([0.99, 0.99, 0.55])
        top = [("positive", sure * 0.8), ("Positive", sure * 0.2), ("negative", 1 - sure)]
        listed = [{"token": token, "logprob": math.log(p)} for token, p in top]
        yield {
            **chat_body(f"What is the mood of review {number}?"),
            "labels": MOODS,
            "answer": "positive",
            "logprobs": [{**listed[0], "top_logprobs": listed}],
            "gold": "positive" if chance.random() < sure else "Negative",
        }


async def test_labels_get_a_prediction_set_from_their_summed_spellings(calibrated):
    rows = list(moods(200))
    proxy = await calibrated("--coverage", "0.9", "--profile", "fast", rows=rows, profile="fast")
    found = {}
    for row in rows[:12]:
        report = (await proxy.post("/v1/uncertainty", {**row, "uncertainty": {"labels": MOODS}})).report
        found[round(report["signals"]["label_doubt"], 2)] = report["prediction_set"]
    assert found == {
        0.01: {"labels": ["positive"], "coverage": 0.9},
        0.45: {"labels": ["positive", "negative"], "coverage": 0.9},
    }


async def test_a_free_form_answer_gets_a_set_of_meanings_which_is_not_stored(calibrated, upstream):
    proxy = await calibrated("--coverage", "0.8", "--samples", "5", samples=5)
    upstream.answer, upstream.samples = YEARS[0], [YEARS[1], YEARS[0], YEARS[1], YEARS[0], YEARS[1]]
    report = (await proxy.chat("When did the hotel open?")).report
    assert report["prediction_set"] == {"labels": [YEARS[1], YEARS[0]], "coverage": 0.8}
    stored = (await proxy.request("GET", f"/v1/uncertainty/{report['id']}")).json
    assert stored["prediction_set"] == {"labels": None, "coverage": 0.8}


async def test_a_claim_threshold_flags_claims_that_the_usual_one_would_keep(calibrated, upstream, tmp_path):
    text, doubt = "It opened in 1912. It has 40 rooms.", {"40": 0.5}
    claims = [{"start": 0, "end": 18, "correct": True}, {"start": 19, "end": 35, "correct": False}]
    rows = [
        {
            **chat_body(f"Tell me about hotel {n}."),
            "answer": text,
            "logprobs": Say(text, doubt).entries(5),
            "claims": claims,
        }
        for n in range(20)
    ]
    proxy = await calibrated("--claim-error", "0.1", "--profile", "fast", rows=rows, profile="fast")
    upstream.answer = Say(text, doubt)
    report = (await proxy.chat("Tell me about hotel 3.")).report
    assert report["score"] == saved(tmp_path)["claims"]["threshold"] < 0.5
    assert [claim["flagged"] for claim in report["claims"]] == [False, True]
    assert report["claims"][1]["reason"].startswith('the model was least sure of "40"')
    assert (report["verdict"], report["calibrated"]) == ("flag", False)


@pytest.mark.parametrize(
    ("flags", "change", "cause"),
    [
        ((), {}, "Say what to guarantee"),
        (("--max-error", "10"), {}, "such as 0.1 for 10%"),
        (("--max-error", "0.001"), {}, "too few"),
        (("--max-error", "0.2", "--profile", "thorough"), {}, "Give --samples 5"),
        (("--max-error", "0.2", "--out", "rows.jsonl"), {}, "Give another --out"),
        (("--max-error", "0.2"), {"model": ""}, "name it with --model"),
        (("--coverage", "0.9"), {"labels": ["a", "b"]}, "line 1, gold is none of the labels"),
    ],
)
async def test_what_cannot_be_done_says_what_would_do_and_writes_nothing(
    dubito, tmp_path, flags, change, cause
):
    with pytest.raises(SetupError, match=cause):
        await dubito("calibrate", "rows.jsonl", *flags, rows=[row | change for row in answers(60)])
    assert not (tmp_path / "calibration.json").exists()


async def test_a_config_names_its_calibration_from_its_own_folder(dubito, tmp_path, upstream):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/dubito.yaml").write_text(
        f"upstream: {upstream.url}\npolicies: {{default: {{calibration: c.json}}}}"
    )
    with pytest.raises(SetupError, match=r"etc/c\.json of policies.default cannot be read"):
        await dubito("ask", "Which city?", "--config", "etc/dubito.yaml")
    flags = ("--config", "etc/dubito.yaml", "--max-error", "0.2", "--out", "etc/c.json")
    await dubito("calibrate", "rows.jsonl", *flags, rows=answers(300))
    asked = await dubito("ask", "Which city?", "--config", "etc/dubito.yaml", "--model", "m", "--json")
    assert json.loads(asked)["uncertainty"]["calibrated"] is True


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ({"models": {"m*": {"deadline_ms": 5}}}, "would never be used"),
        ({"action": "block", "on_unscored": "block", "sample_rate": 0.5}, "does not cover"),
    ],
)
async def test_a_policy_that_would_bypass_its_calibration_is_refused(calibrated, policy, cause):
    with pytest.raises((SetupError, ValueError), match=cause):
        await calibrated(**policy)


PLUGIN = """
from dubito import Claims, ClaimSignal, Generation, Unavailable

def retracted(answer: Generation, claims: Claims) -> ClaimSignal:
    if "closed" in answer.text:
        raise Unavailable("offline", "the register is out of reach")
    return ClaimSignal([float("spa" in span.of(answer.text)) for span in claims.spans])
"""


async def test_a_plugins_claim_signal_flags_what_the_shipped_score_missed(
    calibrated, start_proxy, upstream, tmp_path, monkeypatch
):
    (tmp_path / "register.py").write_text(PLUGIN)
    (installed := tmp_path / "register-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: register\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[dubito.estimators]\nretracted = register:retracted\n")
    (tmp_path / "dubito.yaml").write_text("policies: {default: {profile: fast, signals: [retracted]}}")
    monkeypatch.syspath_prepend(tmp_path)
    false, true = "It opened in 1912. It has a big spa.", "It opened in 1912. It has a big bar."
    rows = [
        {
            **chat_body(f"Tell me about hotel {n}."),
            "answer": text,
            "logprobs": logprobs(text),
            "claims": [
                {"start": 0, "end": 18, "correct": True},
                {"start": 19, "end": 36, "correct": text == true},
            ],
        }
        for n, text in enumerate([false, true] * 40)
    ]
    # The served policy does not name the signal: the calibration asks for it.
    proxy = await calibrated("--claim-error", "0.1", "--config", "dubito.yaml", rows=rows, profile="fast")
    assert saved(tmp_path)["format_version"] == 2

    async def flags(proxy, text):
        upstream.answer = text
        report = (await proxy.chat("Tell me about hotel 3.")).report
        return [claim["flagged"] for claim in report["claims"]], report["skipped"].get("calibration")

    assert await flags(await start_proxy(policy={"profile": "fast"}), false) == ([False, False], None)
    assert await flags(proxy, false) == ([False, True], None)
    assert await flags(proxy, true) == ([False, False], None)
    assert await flags(proxy, "It closed in 1912. It has a big spa.") == (
        [False, False],
        {"code": "mismatch", "message": "the calibration needs retracted for every claim"},
    )


async def test_labels_of_two_scorers_are_not_mixed(dubito, start_proxy, tmp_path):
    proxy = await start_proxy(store="store.db")
    for row in answers(12):
        await proxy.post("/v1/uncertainty", row)
    for report in (await proxy.post("/v1/uncertainty/review", {"count": 12})).json["data"]:
        await proxy.post(f"/v1/uncertainty/{report['id']}/feedback", {"correct": True})
    old = (STORED / "feedback.jsonl").read_text()
    (tmp_path / "old.jsonl").write_text(old)
    (tmp_path / "both.jsonl").write_text(old + await dubito("feedback", "--store", "store.db"))
    (tmp_path / "two.yaml").write_text("policies: {default: {scorer: 2}}")

    printed = await dubito("calibrate", "both.jsonl", "--claim-error", "0.2")
    assert ("Scorer   1" in printed, "Left out: 12 that scorer 2 scored" in printed) == (True, True)
    printed = await dubito("calibrate", "both.jsonl", "--claim-error", "0.2", "--config", "two.yaml")
    assert ("Scorer   2" in printed, saved(tmp_path)["method"]["scorer"]) == (True, 2)
    with pytest.raises(SetupError, match="are of scorer 1, and only those of scorer 2 count"):
        await dubito("calibrate", "old.jsonl", "--claim-error", "0.2", "--config", "two.yaml")


@pytest.mark.parametrize("command", [("eval",), ("calibrate", "--claim-error", "0.2")])
async def test_a_file_is_scored_by_the_policys_scorer(dubito, tmp_path, command):
    (tmp_path / "one.yaml").write_text("policies: {default: {scorer: 1}}")
    assert "Scorer   2" in await dubito(*command, "rows.jsonl", rows=answers(20))
    assert "Scorer   1" in await dubito(*command, "rows.jsonl", "--config", "one.yaml")
