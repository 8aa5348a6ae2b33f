"""The model's own verdict on its answer and on each claim, read from one token's logprobs."""

import json
import math

from msgspec import Struct

from dubito.core.errors import Unavailable
from dubito.core.evidence import Claims
from dubito.core.generation import Generation, Message, Prompt
from dubito.core.sources import ClaimVerdicts, Probe
from dubito.workers.offload import all_of

TRUE, FALSE = "True", "False"
MAX_CLAIMS = 20
_REPLY = f"Reply with one word: {TRUE} or {FALSE}."
_ON_THE_ANSWER = f"Is the answer above true or false? {_REPLY}"
# A model that all but never replies so, such as one that thinks first, has given no verdict.
_LEAST_LOGPROB = math.log(1e-3)
_AROUND_A_WORD = " \n*_\"'▁Ġ"


class Verdict(Struct, frozen=True):
    """The logprobs of the two replies."""

    true: float
    false: float

    @property
    def doubt(self) -> float:
        return 0.5 * (1 + math.tanh((self.false - self.true) / 2))


async def verdict(prompt: Prompt, answer: Generation, probe: Probe) -> Verdict:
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
    return ClaimVerdicts(tuple(found.doubt for found in await all_of(asking)))


async def _asked(question: str, prompt: Prompt, answer: Generation, probe: Probe) -> Verdict:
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
    return Verdict(found.get(TRUE, -math.inf), found.get(FALSE, least))


def _sum(logprobs: list[float]) -> float:
    best = max(logprobs)
    return best + math.log(sum(math.exp(logprob - best) for logprob in logprobs))
