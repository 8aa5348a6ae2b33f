"""The served answer's logprobs: its own, or by teacher forcing if it came with none to trust."""

import asyncio

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import LATE, Skipped, Unavailable
from dubito.core.evidence import AnswerWithLogprobs, Deadline, Tokens
from dubito.core.generation import Generation, Prompt, Token
from dubito.core.sources import Probe

_LEAST_COVERAGE = 0.9


class TeacherForcing(Struct, frozen=True):
    """A probe that can give the answer the logprobs that it lacks."""

    probe: Probe


class ForcedLogprobs(Struct, frozen=True):
    """The answer's tokens by teacher forcing, or why that failed."""

    tokens: tuple[Token, ...] | Skipped


async def forced_logprobs(
    prompt: Prompt, answer: Generation, forcing: TeacherForcing, deadline: Deadline
) -> ForcedLogprobs:
    """Have the served model read its own answer, in half of the time left. The rest is for the samples."""
    if answer.tool_calls or not answer.text.strip():
        raise Unavailable("not_requested", "only text is rescored")
    try:
        async with asyncio.timeout_at((asyncio.get_running_loop().time() + deadline.at) / 2):
            return ForcedLogprobs(await forcing.probe.force(prompt.messages, answer.text))
    except TimeoutError:
        return ForcedLogprobs(LATE)
    except Unavailable as error:
        return ForcedLogprobs(error.skipped)


def answer_with_logprobs(answer: Generation, forced: ForcedLogprobs | None) -> AnswerWithLogprobs:
    """Put forced logprobs in the place of those that the answer lacks."""
    if forced is None or not isinstance(lack := answer.tokens, Skipped):
        return AnswerWithLogprobs(answer)
    if isinstance(found := forced.tokens, Skipped):
        found = Skipped(lack.code, f"{lack.message}, and rescoring failed: {found.message}")
    return AnswerWithLogprobs(replace(answer, tokens=found))


def tokens(served: AnswerWithLogprobs) -> Tokens:
    """Return the answer's tokens, if they cover enough of it for a sum or a mean."""
    items = served.answer.trusted_tokens()
    covered = sum([end - start for start, end in {(token.start, token.end) for token in items}])
    coverage = covered / max(1, len(served.answer.text.strip()))
    if coverage < _LEAST_COVERAGE:
        raise Unavailable("partial_logprobs", f"logprobs cover only {coverage:.0%} of the answer")
    return Tokens(items)
