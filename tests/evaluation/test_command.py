import asyncio
import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from sklearn.metrics import roc_auc_score

from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.core.errors import SetupError, Unavailable
from dubito.offline import outcomes
from dubito.offline.evaluation.pipeline import ProfileRun, caveats
from dubito.offline.journal import Journal, locked_folder
from dubito.offline.reader import read_records
from dubito.policy.options import Options
from dubito.upstream.target import Caller

CITIES = ["Lyon", "Nice", "Lille", "Metz", "Brest", "Dijon", "Tours", "Nantes", "Reims", "Nancy"]
MESSAGES = [{"role": "user", "content": "What is the capital of France?"}]


def row(agreeing, correct, **fields):
    samples = [{"text": text} for text in ["Paris"] * agreeing + CITIES[agreeing:]]
    return {"messages": MESSAGES, "answer": "Paris", "samples": samples, "correct": correct, **fields}


ROWS = [row(10, True), row(8, False), row(6, True), row(1, False)]
THOROUGH = ("--profile", "thorough")


async def test_scores_are_the_proxys_and_figures_follow_from_them(evaluate, proxy):
    printed, results = await evaluate(ROWS)
    fast, balanced, thorough = results["profiles"]
    asked = [{**given, "uncertainty": {"profile": "thorough"}} for given in ROWS]
    served = [(await proxy.post("/v1/uncertainty", body)).report["score"] for body in asked]

    assert results["format_version"] == 1
    assert [answer["scores"]["thorough"] for answer in results["answers"]] == served
    assert thorough["answers"]["auroc"] == roc_auc_score([not given["correct"] for given in ROWS], served)
    assert balanced["samples_per_answer"] < 5 < thorough["samples_per_answer"]
    assert (fast["answers"]["unscored"], fast["answers"]["auroc"]) == (4, None)
    assert "fast: 4 unscored because" in printed
    assert "4 from the file" in printed


async def test_a_file_with_few_samples_uses_them_and_says_so(evaluate):
    printed, results = await evaluate(
        [{**given, "samples": given["samples"][:2]} for given in ROWS], *THOROUGH
    )
    (profile,) = results["profiles"]
    assert (profile["samples_per_answer"], profile["answers"]["unscored"]) == (2, 0)
    assert "up to 10 samples, and used what there is: 2 for 4 answers" in printed


async def test_claims_are_measured_even_if_every_answer_is_wrong(evaluate):
    answer = "Ada was born in London. She died in 1901."
    claims = [{"start": 0, "end": 23, "correct": True}, {"start": 24, "end": 41, "correct": False}]
    samples = ["Ada was born in London. She died in 1852."] * 10
    rows = [{"question": "Who was Ada?", "answer": answer, "samples": samples, "claims": claims}]
    printed, results = await evaluate(rows, *THOROUGH)
    assert results["profiles"][0]["claims"]["auroc"] == 1
    assert "only claims are measured" in printed


async def test_context_gives_the_scores_that_the_proxy_gives_with_that_option(evaluate, proxy):
    passage, question = "The bridge opened in 1912.", "When did the bridge open?"
    answers = [f"The bridge opened in {year}." for year in (1912, 1950)]
    rows = [{"question": question, "context": passage, "answer": answer, "gold": 1912} for answer in answers]
    printed, results = await evaluate(rows, "--context", "--profile", "fast")

    messages = [{"role": "system", "content": passage}, {"role": "user", "content": question}]
    body = {"messages": messages, "uncertainty": {"profile": "fast", "context": True}}
    served = [(await proxy.post("/v1/uncertainty", {**body, "answer": answer})).report for answer in answers]
    assert [answer["scores"]["fast"] for answer in results["answers"]] == [r["score"] for r in served]
    assert "lexical, with context" in printed
    assert "2 by normalised match" in printed


async def test_only_new_and_changed_rows_are_scored_again(evaluate, out, monkeypatch):
    monkeypatch.setattr(outcomes, "code_version", lambda: "unchanged")
    await evaluate(ROWS, *THOROUGH, "--limit", "2")
    await evaluate([ROWS[0], row(7, False), *ROWS[2:]], *THOROUGH)
    assert len((out / "scores.jsonl").read_text().splitlines()) == 2 + 3


class BrokenJudge:
    name = "nli"

    async def compare(self, pairs):
        raise Unavailable("judge_failed", "the model is gone")


async def test_a_judge_that_falls_back_is_reported_and_not_remembered(tmp_path):
    (path := tmp_path / "rows.json").write_text(json.dumps(ROWS[1:]))
    records = read_records(path)
    dubito = await asyncio.to_thread(Dubito, Settings(judge="lexical", store=":memory:"))
    dubito.engine.judges.model = BrokenJudge()
    plan = dubito.planner.plan(Options(profile="thorough"))
    with Journal(tmp_path / "scores.jsonl", outcomes.Outcome) as journal:
        run = ProfileRun(
            plan,
            await outcomes.score_all(
                records, outcomes.RecordScorer(dubito.engine, Caller([])), plan, "", journal
            ),
        )
    assert "fell back to lexical on 3 of 3 answers: the model is gone" in " ".join(caveats(records, [run]))
    assert (tmp_path / "scores.jsonl").read_text() == ""


async def test_users_text_stays_text_and_the_page_needs_nothing_else(evaluate, out):
    printed, _ = await evaluate([{**given, "model": "<script>\x1b[2J"} for given in ROWS], *THOROUGH)
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.feed(page := (out / "results.html").read_text(encoding="utf-8"))
    assert "&lt;script&gt;" in page
    assert not [name for name, given in tags if name == "script" or given.keys() & {"src", "href"}]
    assert sum(given.get("role") == "img" for _, given in tags) == 3
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (ROWS[:1], (), r"Every answer \(1\) is right"),
        (ROWS, ("--profile", "thorogh"), "Did you mean 'thorough'"),
        (ROWS, ("--signal", "mean_nl"), "Did you mean 'mean_nll'"),
        (ROWS, ("--grader", "m"), "has none. Add them as gold"),
        ([{"question": "q", "gold": "a"}], (), "line 1 has no answer, so an upstream is needed"),
        ("absent.csv", (), "absent.csv cannot be read"),
    ],
)
async def test_what_cannot_be_measured_gets_a_message(evaluate, rows, flags, message):
    with pytest.raises(SetupError, match=message):
        await evaluate(rows, *flags)


async def test_two_runs_cannot_share_a_folder(evaluate, out):
    with locked_folder(out), pytest.raises(SetupError, match="Another run is using"):
        await evaluate(ROWS)


def test_the_other_commands_do_not_load_the_evaluation():
    check = "import sys, dubito.cli; print('dubito.offline' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "False"


async def test_a_context_is_checked_by_the_verifier(evaluate):
    messages = [{"role": "user", "content": "The inn stands in Lisbon and welcomes dogs. Tell me about it."}]
    answers = {"Pets may stay at the inn.": True, "The inn has a pool.": False}
    rows = [{"messages": messages, "answer": text, "correct": is_right} for text, is_right in answers.items()]
    _, results = await evaluate(rows, "--profile", "fast", "--context", "--judge", "verifier")
    assert results["profiles"][0]["judges"] == {"verifier": 2}
