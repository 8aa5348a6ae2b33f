"""The model's own verdict on its answer and on each claim, read from one token's logprobs.

Kadavath et al., "Language Models (Mostly) Know What They Know" (2022).
"""

import asyncio
import json
import math

from msgspec import Struct

from dubito import Claims, ClaimSignal, Generation, Message, Probe, Prompt, Unavailable

TRUE, FALSE = "True", "False"
MAX_CLAIMS = 20
_REPLY = f"Reply with one word: {TRUE} or {FALSE}."
_ON_THE_ANSWER = f"Is the answer above true or false? {_REPLY}"
# A model that all but never replies so, such as one that thinks first, has given no verdict.
_LEAST_LOGPROB = math.log(1e-3)
_AROUND_A_WORD = " \n*_\"'▁Ġ"


class SelfVerdict(Struct, frozen=True):
    """The logprobs of the two replies."""

    true: float
    false: float

    @property
    def doubt(self) -> float:
        return 0.5 * (1 + math.tanh((self.false - self.true) / 2))


class ClaimVerdicts(Struct, frozen=True):
    """For each claim, the probability with which the model calls it false."""

    items: tuple[float, ...]


def p_true(verdict: SelfVerdict) -> float:
    """One minus P(True), so that it is higher where there is more doubt."""
    return verdict.doubt


def claim_p_true(verdicts: ClaimVerdicts) -> ClaimSignal:
    """The same for each claim."""
    return ClaimSignal(verdicts.items)


async def self_verdict(prompt: Prompt, answer: Generation, probe: Probe) -> SelfVerdict:
    return await _asked(_ON_THE_ANSWER, prompt, answer, probe)


async def claim_verdicts(prompt: Prompt, answer: Generation, claims: Claims, probe: Probe) -> ClaimVerdicts:
    if not claims.spans:
        raise Unavailable("no_claims", "the answer has no claims")
    if len(claims.spans) > MAX_CLAIMS:
        raise Unavailable("too_many_claims", f"the model is asked about at most {MAX_CLAIMS} claims")
    said = [claims.statements.get(span) or span.of(answer.text) for span in claims.spans]
    questions = [
        f"Is this claim from your answer true or false?\n{json.dumps(text, ensure_ascii=False)}\n{_REPLY}"
        for text in said
    ]
    asking = (_asked(one, prompt, answer, probe) for one in (questions if said[1:] else [_ON_THE_ANSWER]))
    doubts = []
    for found in await asyncio.gather(*asking, return_exceptions=True):  # Calls under way are paid for.
        if isinstance(found, BaseException):
            raise found
        doubts.append(found.doubt)
    return ClaimVerdicts(tuple(doubts))


async def _asked(question: str, prompt: Prompt, answer: Generation, probe: Probe) -> SelfVerdict:
    """The question follows the conversation, which the server has cached, and which keeps its own turns."""
    messages = (*prompt.messages, Message("assistant", answer.text), Message("user", question))
    try:
        listed = (await probe.first_token(messages)).alternatives
    except Unavailable as error:
        if not probe.can_force or error.skipped.code not in ("unsupported", "degenerate"):
            raise
        listed = ()
    spellings = {
        word: [one.logprob for one in listed if one.token.strip(_AROUND_A_WORD).lower() == word.lower()]
        for word in (TRUE, FALSE)
    }
    found = {word: _sum(logprobs) for word, logprobs in spellings.items() if logprobs}
    for word in [word for word in spellings if word not in found and probe.can_force]:
        try:
            found[word] = sum(token.logprob for token in await probe.force(messages, word))
        except Unavailable:
            if not found:
                raise
    if not found or _sum(list(found.values())) < _LEAST_LOGPROB:
        raise Unavailable("no_verdict", f"neither {TRUE} nor {FALSE} is among the model's likeliest replies")
    # One that is not listed is at most as likely as the last that is. The doubtful end of that is taken.
    least = min((one.logprob for one in listed), default=0.0)
    return SelfVerdict(found.get(TRUE, -math.inf), found.get(FALSE, least))


def _sum(logprobs: list[float]) -> float:
    best = max(logprobs)
    return best + math.log(sum(math.exp(logprob - best) for logprob in logprobs))
