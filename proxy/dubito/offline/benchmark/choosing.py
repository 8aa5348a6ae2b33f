"""Ask a model multiple-choice questions, and keep each option's probability as it comes."""

import logging
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from msgspec import Struct

from dubito.core.errors import SetupError, Skipped, Unavailable
from dubito.core.generation import Generation
from dubito.offline.benchmark.figures import ChoiceOutputs, OptionScores
from dubito.offline.benchmark.inputs import ChoiceTask
from dubito.offline.benchmark.protocol import STYLES, ChoiceQuestion, messages
from dubito.offline.client import (
    NO_BUDGET,
    ChatClient,
    RequestRejected,
    TransientError,
    ask,
    run_concurrently,
)
from dubito.offline.journal import Journal
from dubito.offline.recording import draw_samples
from dubito.offline.records import digest
from dubito.offline.rows import quoted
from dubito.offline.terminal import progress
from dubito.text.final_answer import final_answer
from dubito.text.labels import NO_LABEL, LabelProbabilities, from_logprobs, from_samples
from dubito.upstream.exchange import Exchange
from dubito.upstream.sampler import UpstreamSampler
from dubito.wire.chat import CHAT
from dubito.wire.objects import Members, raw

log = logging.getLogger(__name__)

# OpenAI's cap. The five that Dubito usually asks for could not show six options.
_TOP_LOGPROBS = 20
# Room for "The correct answer is (B)".
_SHORT = {"temperature": raw(0), "max_tokens": raw(12)}
_Form = Literal["many logprobs", "short", "bare"]
_FORMS: tuple[_Form, ...] = ("many logprobs", "short", "bare")
_SAMPLE_TEMPERATURE = 1.0
_LITTLE_MASS = 0.5


class ChoiceReply(Struct, frozen=True):
    """The journal's entry for one question under one prompt."""

    key: str
    text: str
    found: LabelProbabilities | None
    """None if the model gave no letter."""
    samples: int = 0
    """How many were counted, for want of logprobs."""


class ChoiceAsker:
    """Asks one model a multiple-choice task, in the most telling form of request that it takes."""

    def __init__(self, client: ChatClient, model: str, samples: int, journal: Journal[ChoiceReply]) -> None:
        self._client = client
        self._model = model
        self._samples = samples
        self._journal = journal
        self._forms = _FORMS
        self._rejections: list[str] = []
        self._has_warned = False

    async def answer(self, task: ChoiceTask, name: str) -> tuple[ChoiceOutputs, list[str]]:
        """The outputs, and notes for the user. One style at a time, so a server can cache the shared part."""
        calls = [(style, question) for style in STYLES for question in task.questions]
        replies: dict[tuple[str, ChoiceQuestion], ChoiceReply | None] = {}
        self._rejections = []

        async def answer_one(call: tuple[str, ChoiceQuestion]) -> None:
            style, question = call
            replies[call] = await self._reply(question, messages(question, style, task.file))

        with progress(f"Asking {quoted(self._model)}, {quoted(name)}", len(calls)) as advance:
            await run_concurrently(answer_one, calls, advance)
        given = [reply for call in calls if (reply := replies[call])]
        if not given:
            raise SetupError(f"{self._model} took no question. See {name}, {self._rejections[0]}")
        mass = fmean(reply.found.mass if reply.found else 0 for reply in given)
        by_prompt = {style: [_choice(q, replies[style, q]) for q in task.questions] for style in STYLES}
        return ChoiceOutputs(self._model, by_prompt, mass), self._notes(given, len(calls), mass)

    async def _reply(self, question: ChoiceQuestion, turns: list[dict[str, str]]) -> ChoiceReply | None:
        key = digest(self._model, turns)
        reply = self._journal.get(key)
        if reply and reply.samples in (0, self._samples):
            return reply
        try:
            reply = await self._ask(key, {"messages": raw(turns)}, list(question.offered))
        except RequestRejected as error:
            self._rejections.append(f"{question.place}: {error}")
            return None
        except (TransientError, Unavailable) as error:
            problem = str(error).rstrip(".")
            raise SetupError(f"{problem}. What has come is kept: run the same command to go on") from None
        self._journal.add(reply)
        return reply

    async def _ask(self, key: str, body: Members, letters: Sequence[str]) -> ChoiceReply:
        exchange, generation = await self._generate(body)
        found, count = from_logprobs(generation, letters), 0
        if isinstance(found, Skipped) and found != NO_LABEL:
            if not self._has_warned:
                self._has_warned = True
                message = "%s: %s, so each such call is sampled %d times"
                log.warning(message, quoted(self._model), found.message, self._samples)
            sampler = UpstreamSampler(exchange, _SAMPLE_TEMPERATURE)
            await draw_samples(sampler, self._samples)
            found, count = from_samples(sampler.samples, letters), self._samples
        return ChoiceReply(key, generation.text, None if isinstance(found, Skipped) else found, count)

    async def _generate(self, body: Members) -> tuple[Exchange, Generation]:
        """By the most telling form of request that the model takes, which is then kept to."""
        *better, last = forms = self._forms
        for index, form in enumerate(better):
            exchange = self._exchange(body, form)
            try:
                generation = (await ask(exchange)).generation
            except TransientError:
                raise
            except SetupError:  # If the form is not to blame, the last attempt fails the same way.
                continue
            if not _was_still_thinking(generation):
                self._forms = forms[index:]
                return exchange, generation
        exchange = self._exchange(body, last)
        generation = (await ask(exchange)).generation
        self._forms = (last,)
        return exchange, generation

    def _exchange(self, body: Members, form: _Form) -> Exchange:
        body = body if form == "bare" else {**body, **_SHORT}
        exchange = self._client.exchange(self._model, body, NO_BUDGET)
        if form != "many logprobs" or "logprobs" in exchange.refused_fields(exchange.shape):
            return exchange
        wanted = CHAT.logprob_fields(body, _TOP_LOGPROBS, exchange.backend.logprobs_as_count)
        return self._client.exchange(self._model, {**body, **wanted}, NO_BUDGET)

    def _notes(self, replies: Sequence[ChoiceReply], total: int, mass: float) -> list[str]:
        notes = []
        unanswered = "They count as wrong, with all options equally likely."

        def share(count: int) -> str:
            return f"{count:,} of {total:,} calls"

        if rejections := self._rejections:
            notes.append(f"{share(len(rejections))} were rejected. {unanswered} See {min(rejections)}")
        if blank := [reply.text for reply in replies if reply.found is None]:
            notes.append(f"{share(len(blank))} gave no letter, as in {quoted(blank[0])}. {unanswered}")
        if counted := sum(bool(reply.samples) for reply in replies):
            notes.append(f"{share(counted)} gave no logprobs, so {self._samples} samples were counted.")
        if mass < _LITTLE_MASS:
            notes.append(f"Only {mass:.0%} of its probability fell on the letters, which is a weak basis.")
        return notes


def _was_still_thinking(generation: Generation) -> bool:
    return generation.truncated and not final_answer(generation).text.strip()


def _choice(question: ChoiceQuestion, reply: ChoiceReply | None) -> OptionScores:
    count = len(question.offered)
    return OptionScores(
        reply.found.probabilities if reply and reply.found else [1 / count] * count, question.answer
    )
