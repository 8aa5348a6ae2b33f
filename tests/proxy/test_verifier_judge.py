"""When the verifier judges an answer, and what stands in when it cannot."""

import asyncio
import contextlib
import os
import subprocess
import sys

import pytest
from aiohttp import web
from tests.support.claims import scored
from tests.support.proxy import until

from dubito.app import engines
from dubito.core.errors import SetupError, Unavailable
from dubito.core.judging import Reading
from dubito.judge.shared import create_shared_app
from dubito.judge.verifier import LocalVerifier
from dubito.server.hosting import listen, serving, url_of

CONTEXT = ["The Hotel Marvolio stands in Lisbon. It welcomes dogs at no charge."]
ANSWER = "Guests may bring their furry companions along without paying extra."


class Reader:
    """Stands where the verifier would, and finds every claim supported unless it is told to fail."""

    def __init__(self, proxy, failure=None):
        self.failure, self.calls = failure, 0
        proxy.dubito.engine.judges.reader = self

    async def read(self, question, passages, answer, spans, statements=None):
        self.calls += 1
        if self.failure:
            await self.failure()
        return [Reading(0.999, 0.0005, 0.0005, passages[0], span) for span in spans]


async def busy():
    raise Unavailable("overloaded", "the verifier has too much work queued")


def judged(report):
    return report["judge"], report["skipped"].get("judge", {}).get("code")


async def case_of(proxy, report):
    return (await proxy.dubito.store.get(report["id"], None)).seen.case.judge


@contextlib.asynccontextmanager
async def judge_without_torch(key=None):
    verifier, listener = LocalVerifier(), listen("127.0.0.1", 0)
    try:
        async with serving(create_shared_app(verifier, None, "m", key), listener):
            yield url_of(listener)
    finally:
        await verifier.close()


async def test_auto_takes_the_shipped_model_for_a_context_and_the_word_rules_for_samples(start_proxy):
    proxy = await start_proxy(judge="auto", policy={"deadline_ms": 60_000})
    grounded = await scored(proxy, ANSWER, context=CONTEXT)
    assert (judged(grounded), grounded["status"]) == (("verifier", None), "complete")
    sampled = await scored(proxy, "Lisbon.", ["Porto."] * 3, "Which city?", signals=["embedding_distance"])
    assert judged(sampled) == ("lexical", None)
    assert "judge: nli" in sampled["skipped"]["embedding_distance"]["message"]


async def test_its_reading_decides_the_score_and_calibrations_know_it_from_the_rules(start_proxy):
    Reader(proxy := await start_proxy(judge="verifier"))
    plain = await start_proxy()
    read, ruled = [await scored(each, ANSWER, context=CONTEXT) for each in (proxy, plain)]
    assert read["score"] < ruled["score"]
    assert [await case_of(proxy, read), await case_of(plain, ruled)] == ["verifier", "lexical"]


@pytest.mark.parametrize(
    ("failure", "code"), [(busy, "overloaded"), (lambda: asyncio.Event().wait(), "deadline")]
)
async def test_when_it_fails_the_rules_judge_alone(start_proxy, failure, code):
    Reader(proxy := await start_proxy(judge="auto", policy={"deadline_ms": 1000}), failure)
    report = await scored(proxy, ANSWER, context=CONTEXT)
    assert (judged(report), report["status"]) == (("lexical", code), "partial")
    assert report["claims"] == (await scored(await start_proxy(), ANSWER, context=CONTEXT))["claims"]


async def test_it_is_shed_under_load(start_proxy):
    reader = Reader(proxy := await start_proxy(judge="auto", max_requests=2))
    proxy.dubito.traffic.in_flight += 1
    assert judged(await scored(proxy, ANSWER, context=CONTEXT)) == ("lexical", "overloaded")
    assert not reader.calls


@pytest.mark.parametrize(("judge", "code"), [("auto", None), ("verifier", "language")])
async def test_it_reads_no_other_language(start_proxy, judge, code):
    reader = Reader(proxy := await start_proxy(judge=judge))
    report = await scored(
        proxy, "호텔은 서울에 있습니다.", (), "호텔은 어디에 있습니까?", context=["호텔은 서울에 있다."]
    )
    assert (judged(report), reader.calls) == (("lexical", code), 0)


async def test_data_in_the_question_does_not_hide_an_english_answer_nor_a_name_pass_for_one(start_proxy):
    Reader(proxy := await start_proxy(judge="auto"))
    data = '{"hotel": "Marvolio", "city": "Lisbon", "pets": "dogs", "pet_fee": "free", "rooms": "double"}' * 9
    assert judged(await scored(proxy, ANSWER, (), data, context=CONTEXT)) == ("verifier", None)
    german = "In welcher Stadt steht das Hotel?", ["Das Hotel steht nicht in Porto, sondern in Lissabon."]
    assert judged(await scored(proxy, "Lissabon", (), german[0], context=german[1])) == ("lexical", None)


async def test_it_reads_each_choice_once_and_never_for_a_provisional_score(start_proxy, upstream):
    reader = Reader(proxy := await start_proxy(judge="auto", policy={"sampling": "after"}))
    upstream.answer, upstream.samples = ANSWER, [ANSWER, "Dogs are banned."]
    report = (await proxy.chat("Tell me about it.", uncertainty={"context": CONTEXT})).report
    assert (judged(report), reader.calls) == (("verifier", None), 1)


async def test_scorer_1_never_has_it_and_scorer_2_takes_nli_only_by_name(start_proxy, monkeypatch):
    monkeypatch.setattr(engines, "installed", lambda *_: True)
    monkeypatch.setattr("dubito.workers.process.installed", lambda *_: True)
    pool = engines.EnginePool(None)
    for scorer in (1, 2):  # Finding the plugins reads files.
        await asyncio.to_thread(pool.engine, scorer, "lexical", None, None)

    def models(*choice):
        judges = pool.engine(*choice, None).judges
        return bool(judges.model), bool(judges.reader)

    assert models(1, "auto", None) == models(2, "nli", None) == (True, False)
    assert models(2, "auto", None) == models(2, "verifier", None) == (False, True)
    assert (models(2, "auto", "named"), models(2, "lexical", None)) == ((True, True), (False, False))
    assert (
        pool.engine(2, "auto", None, None).judges.reader
        is pool.engine(2, "verifier", None, None).judges.reader
    )
    with pytest.raises(
        SetupError, match=r"judge: verifier needs scorer 2, and policies\.default uses scorer 1"
    ):
        await start_proxy(judge="verifier", policy={"scorer": 1})


async def test_a_shared_judge_without_torch_serves_it_and_leaves_samples_to_the_rules(start_proxy):
    async with judge_without_torch("jk-1") as url:
        proxy = await start_proxy(judge=url, judge_key="jk-1", policy={"deadline_ms": 60_000})
        await until(lambda: proxy.dubito.engine.judges.shares_only_verifier)
        report = await scored(proxy, ANSWER, [ANSWER] * 3, context=CONTEXT)
        assert (judged(report), report["status"]) == (("verifier", None), "complete")
        stranger = await start_proxy(judge=url, judge_key="jk-2")
        await until(lambda: stranger.dubito.engine.judges.reader.problem)
        assert "judge_key" in (await scored(stranger, ANSWER, context=CONTEXT))["skipped"]["judge"]["message"]


async def test_an_older_shared_judge_leaves_the_context_to_the_rules(start_proxy, upstream):
    def older(seen):
        if not seen.request.path.endswith("/compare"):
            return web.Response(status=404)
        verdicts = [{"entailment": 0.9, "contradiction": 0}] * len(seen.body)
        return web.json_response(verdicts, headers={"x-dubito-judge-model": "m"})

    upstream.hook = older
    proxy = await start_proxy(judge=upstream.origin, judge_model="m")
    await until(lambda: proxy.dubito.engine.judges.reader.problem)
    report = await scored(proxy, ANSWER, context=CONTEXT)
    assert (judged(report), report["status"]) == (("lexical", "judge_unavailable"), "partial")
    assert "of this release" in report["skipped"]["judge"]["message"]


def test_the_proxy_imports_nothing_of_the_models():
    heavy = "{'numpy', 'onnxruntime', 'tokenizers'}"
    code = f"import sys, dubito.cli.serve; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_verifier_keeps_no_device_id_and_no_usage_events(tmp_path):
    code = "import dubito.workers.verifier.model as m; m.VerifierModel(m.Path(m.__file__).parent / 'weights')"
    env = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=env, check=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("action", "context", "starts"), [("block", True, 1), ("block", False, 0), ("annotate", True, 0)]
)
async def test_it_is_loaded_before_ready_if_answers_would_be_withheld_meanwhile(
    start_proxy, monkeypatch, action, context, starts
):
    started = []

    async def start(verifier):
        started.append(verifier)

    monkeypatch.setattr(LocalVerifier, "start", start)
    await start_proxy(judge="auto", policy={"action": action, "on_unscored": "block", "context": context})
    assert len(started) == starts
