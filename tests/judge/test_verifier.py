"""The verifier's child process with the shipped model. Nothing here depends on what the weights believe."""

import asyncio
import threading

import psutil
import pytest
from tests.support.proxy import until

from dubito.core.errors import Unavailable
from dubito.core.generation import Span
from dubito.judge import verifier as module
from dubito.judge.verifier import WEIGHTS, LocalVerifier
from dubito.text.sentences import sentences
from dubito.workers.judging import Overloaded
from dubito.workers.verifier import AskedClaim, ClaimsRequest, service
from dubito.workers.verifier.model import VerifierModel

PASSAGES = ("Cats purr.", "The hotel opened in 1912. It has 240 rooms.")
ANSWER = "🏨 The hotel opened in 1914. It has 240 rooms. Grey parrots can learn many words."
SPANS = sentences(ANSWER)


def children():
    return [child for child in psutil.Process().children() if "verifier" in " ".join(child.cmdline())]


def asking(answer, passages=PASSAGES):
    return ClaimsRequest("", passages, answer, tuple(AskedClaim(s.start, s.end) for s in sentences(answer)))


@pytest.fixture
async def verifier():
    verifier = LocalVerifier()
    yield verifier
    await verifier.close()
    assert not children()


@pytest.fixture(scope="module")
def model():
    return VerifierModel(WEIGHTS)


class Gated:
    """The real model, which notes each turn's claims and waits to be let through."""

    def __init__(self, model):
        self.tokenizer, self._run = model.tokenizer, model.run
        self.turns, self.gate = [], threading.Event()

    def run(self, claims):
        self.turns.append([encoded.claim for encoded in claims])
        self.gate.wait()
        return self._run(claims)


@pytest.fixture
def gated(model):
    gated = Gated(model)
    yield gated
    gated.gate.set()


async def test_one_child_starts_when_first_asked_and_returns_after_it_dies(verifier):
    assert await verifier.read("", PASSAGES, ANSWER, []) == []
    assert not children()
    impatient = asyncio.create_task(verifier.read("", PASSAGES, ANSWER, SPANS))
    await until(children)
    impatient.cancel()
    together, alone = await asyncio.gather(
        verifier.read("", PASSAGES, ANSWER, SPANS), verifier.read("", PASSAGES, ANSWER, SPANS[1:2])
    )
    assert alone == together[1:2]
    assert [one.quote for one in together] == ["The hotel opened in 1912.", "It has 240 rooms.", None]
    for span, one in zip(SPANS, together, strict=True):
        assert one.supported + one.contradicted + one.not_found == pytest.approx(1, abs=1e-4)
        assert span.start <= one.doubtful.start < one.doubtful.end <= span.end

    (child,) = children()
    child.kill()
    with pytest.raises(Unavailable) as failure:
        await verifier.read("", PASSAGES, ANSWER, SPANS)
    assert failure.value.skipped.code == "judge_unavailable"
    async with asyncio.timeout(60):
        while isinstance(again := (await _outcome(verifier)), Unavailable):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    assert again == together


async def _outcome(verifier):
    return (await asyncio.gather(verifier.read("", PASSAGES, ANSWER, SPANS), return_exceptions=True))[0]


async def test_missing_weights_are_logged_once_and_looked_for_again_later(tmp_path, caplog, monkeypatch):
    verifier = LocalVerifier(tmp_path / "weights")
    for _ in range(2):
        assert "could not be loaded" in str(await _outcome(verifier))
    (line,) = caplog.messages
    assert "tokenizer.json" in line
    await verifier.close()

    monkeypatch.setattr(module, "MAX_RESTART_SECONDS", 0)
    verifier = LocalVerifier(tmp_path / "weights")
    assert isinstance(await _outcome(verifier), Unavailable)
    (tmp_path / "weights").symlink_to(WEIGHTS)
    assert len(await _outcome(verifier)) == len(SPANS)
    await verifier.close()


async def test_a_restated_claim_is_read_as_its_statement_and_doubted_within_its_span(model):
    answer, part = "The inn is small, and opened in 1914.", Span(18, 37)
    claim = AskedClaim(part.start, part.end, "Cats purr.")
    (found,) = await service.VerifierService(model).verify(ClaimsRequest("", PASSAGES, answer, (claim,)))
    assert (found.quote, found.doubtful) == ("Cats purr.", part)


async def test_a_quote_from_json_with_half_a_surrogate_pair_can_be_sent(verifier):
    (found,) = await verifier.read(
        "", ['{"review": "Lovely hotel \\ud83d"}'], "A lovely hotel.", [Span(0, 15)]
    )
    assert "Lovely hotel" in found.quote


async def test_a_context_is_indexed_once(model, monkeypatch):
    made, index = [], service.ContextIndex
    monkeypatch.setattr(service, "ContextIndex", lambda *a, **k: made.append(a) or index(*a, **k))
    shared = service.VerifierService(model)
    for answer in (ANSWER, "Cats bark."):
        await shared.verify(asking(answer))
    assert len(made) == 1


async def test_a_long_answer_takes_turns_with_a_short_one_and_its_rest_goes_when_it_is_abandoned(gated):
    shared = service.VerifierService(gated)
    long = asyncio.create_task(shared.verify(asking("Cats purr. " * 80)))
    await until(lambda: gated.turns)
    short = asyncio.create_task(shared.verify(asking("Dogs bark.")))
    await asyncio.sleep(0)
    gated.gate.set()
    await short
    long.cancel()
    await shared.verify(asking("Owls hoot."))
    assert gated.turns.index(["Dogs bark."]) == 2
    assert len(gated.turns) <= 5


async def test_an_endless_claim_is_read_whole_in_several_turns(gated):
    gated.gate.set()
    text = "cats purr and " * 250 + "dogs bark"
    request = ClaimsRequest("", PASSAGES, text, (AskedClaim(0, len(text)),))
    assert len(await service.VerifierService(gated).verify(request)) == 1
    assert len(gated.turns) > 1
    assert sum(len(piece) for turn in gated.turns for piece in turn) == len(text)


async def test_a_slow_model_sheds_before_the_queue_is_full(gated, monkeypatch):
    monkeypatch.setattr("dubito.workers.judging.MAX_WAIT_SECONDS", 1e-9)
    gated.gate.set()
    shared = service.VerifierService(gated)

    async def outcomes():
        both = (shared.verify(asking("Cats purr.")) for _ in range(2))
        return [type(outcome) for outcome in await asyncio.gather(*both, return_exceptions=True)]

    assert await outcomes() == [list, list]
    assert await outcomes() == [list, Overloaded]


async def test_a_full_queue_sheds(gated):
    shared = service.VerifierService(gated)
    waiting = [asyncio.create_task(shared.verify(asking("Cats purr."))) for _ in range(60)]
    await until(lambda: gated.turns)
    assert not waiting[0].done()
    assert isinstance(waiting[-1].exception(), Overloaded)
    for task in waiting:
        task.cancel()
    await asyncio.gather(*waiting, return_exceptions=True)
