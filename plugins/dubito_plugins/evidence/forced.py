"""The answer's logprobs under other prompts: none at all, and the request without its context."""

from bisect import bisect_left
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import Unavailable
from dubito.core.evidence import Claims, Context, Tokens
from dubito.core.generation import Generation, Message, Messages, Prompt, Span, Token
from dubito.core.sources import ClaimContrasts, Probe
from dubito.policy.plan import Plan
from dubito.text.question import asked_in
from dubito.workers.offload import offload

# Servers refuse a prompt with nothing in it, and give its first token no logprob.
_NO_PROMPT = (Message("user", "\n"),)


class Unprompted(Struct, frozen=True):
    """For each of the answer's tokens, its logprob when nothing was asked."""

    logprobs: tuple[float, ...]


async def unprompted(answer: Generation, tokens: Tokens, probe: Probe) -> Unprompted:
    return Unprompted(_laid_over(tokens.items, await probe.force(_NO_PROMPT, answer.text)))


async def claim_contrasts(
    prompt: Prompt,
    answer: Generation,
    context: Context,
    claims: Claims,
    plan: Plan,
    probe: Probe,
    tokens: Tokens | None,
) -> ClaimContrasts:
    async def under(messages: Messages) -> Sequence[Token]:
        if tokens and messages == prompt.messages:
            return tokens.items
        return await probe.force(messages, answer.text)

    with_it, without_it = _only_the_question(prompt) if plan.context is True else await _both(prompt, context)
    informed = await under(with_it)
    uninformed = _laid_over(informed, await under(without_it))
    gaps = [other - token.logprob for token, other in zip(informed, uninformed, strict=True)]
    starts, ends = [token.start for token in informed], [token.end for token in informed]

    def mean_in(span: Span) -> float | None:
        own = gaps[bisect_left(ends, span.start + 1) : bisect_left(starts, span.end)]
        return fmean(own) if own else None

    return ClaimContrasts(fmean(gaps), tuple(map(mean_in, claims.spans)))


def _only_the_question(prompt: Prompt) -> tuple[Messages, Messages]:
    question = asked_in(prompt.request)
    if prompt.sources == (question,):
        raise Unavailable("not_requested", "the request holds nothing but its question")
    if not question:
        raise Unavailable("no_question", "the question cannot be told from the context: give the passages")
    return prompt.messages, (Message("user", question),)


async def _both(prompt: Prompt, context: Context) -> tuple[Messages, Messages]:
    """The request with all the passages, and with none. It need not have held them itself."""
    passages = list(filter(None, map(str.strip, context.passages)))
    if not passages:
        raise Unavailable("not_requested", "the context is empty")
    without, absent = await offload(sum(map(len, passages)), lambda: _cut_out(passages, prompt.messages))
    first, *rest = prompt.messages
    return (replace(first, text="\n\n".join([*absent, first.text])), *rest), without


def _cut_out(passages: Sequence[str], messages: Messages) -> tuple[Messages, list[str]]:
    """The messages without the passages, and those of the passages that they never held."""
    absent = [passage for passage in passages if not any(passage in one.text for one in messages)]
    for passage in sorted(passages, key=len, reverse=True):
        messages = tuple(replace(one, text=one.text.replace(passage, "")) for one in messages)
    return messages, absent


def _laid_over(tokens: Sequence[Token], others: Sequence[Token]) -> tuple[float, ...]:
    """A model may spell a text in other tokens than its tokeniser does. Each other goes where it ends."""
    ends, sums = [token.end for token in tokens], [0.0] * len(tokens)
    is_alike = ends == [other.end for other in others]
    for at, other in enumerate(others):
        sums[at if is_alike else min(bisect_left(ends, other.end), len(sums) - 1)] += other.logprob
    return tuple(sums)
