"""White-box evidence that rests on the policy: the answer's logprobs under other prompts, and its states."""

from bisect import bisect_left
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import Unavailable
from dubito.core.evidence import Claims, Context, States, Tokens, UnpromptedLogprobs
from dubito.core.generation import Generation, Message, Messages, Prompt, Span, Token
from dubito.core.judging import Vector
from dubito.core.signals import ClaimSignal
from dubito.core.sources import Probe
from dubito.policy.plan import Plan
from dubito.text.question import asked_in
from dubito.workers.offload import offload

# Servers refuse a prompt with nothing in it, and give its first token no logprob.
_NO_PROMPT = (Message("user", "\n"),)


class ContextGaps(Struct, frozen=True):
    """How much likelier the tokens are without the context than with it, as a mean logprob."""

    of_answer: float
    of_claims: tuple[float | None, ...]


class FeatureStates(Struct, frozen=True):
    """The answer's mean state at the layer of each feature that `dubito fit feature-gaps` found."""

    items: tuple[Vector, ...]


async def unprompted_logprobs(answer: Generation, tokens: Tokens, probe: Probe) -> UnpromptedLogprobs:
    """Have the model read its answer with nothing asked."""
    return UnpromptedLogprobs(_laid_over(tokens.items, await probe.force(_NO_PROMPT, answer.text)))


async def context_gaps(
    prompt: Prompt,
    answer: Generation,
    context: Context,
    claims: Claims,
    plan: Plan,
    probe: Probe,
    tokens: Tokens | None,
) -> ContextGaps:
    """Have the model read its answer with the context and without it."""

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

    return ContextGaps(fmean(gaps), tuple(map(mean_in, claims.spans)))


def context_contrast(gaps: ContextGaps) -> ClaimSignal:
    """The gap as a signal: far below 0 the answer comes from the context, and near 0 from the model."""
    return ClaimSignal(gaps.of_claims, gaps.of_answer)


async def states(prompt: Prompt, answer: Generation, plan: Plan, probe: Probe) -> States:
    """Have the model read its answer once, for the layers that any signal needs."""
    layers = [feature.layer for feature in plan.feature_gaps.features] if plan.feature_gaps else []
    return await probe.states(prompt.messages, answer.text, layers)


async def feature_states(prompt: Prompt, answer: Generation, plan: Plan, probe: Probe) -> FeatureStates:
    """Return the states that the policy's `feature_gaps` weigh, if they were fitted on these weights."""
    if (fitted := plan.feature_gaps) is None:
        raise Unavailable("not_requested", "the policy names no file from dubito fit feature-gaps")
    if prompt.sources == (asked_in(prompt.request),):
        raise Unavailable("not_requested", "the request holds nothing but its question")
    found = await states(prompt, answer, plan, probe)
    if found.fingerprint != fitted.fingerprint:
        raise Unavailable(
            "mismatch", f"the policy's feature_gaps were fitted on other weights: {fitted.model}"
        )
    return FeatureStates(found.means)


def feature_gaps(states: FeatureStates, plan: Plan) -> float:
    """Bakman et al., "Uncertainty as Feature Gaps" (2025): the fitted chance that the answer is wrong."""
    assert plan.feature_gaps
    return 1 - plan.feature_gaps.chance_of_right(states.items)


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
