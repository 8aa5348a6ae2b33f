"""What a model's replies show of it: whether it thinks, how long it writes, and whether `n` clones."""

import math
from collections.abc import Sequence

from msgspec import Struct

from dubito.core.generation import Generation
from dubito.wire.api import Output, Request, TokenCount, tokens_of

# A model that thinks only when it sees fit may answer many easy questions in a row without.
_REPLIES_TO_FORGET = 100
# A chat template's own tokens, which are billed and not shown.
_UNSHOWN_TOKENS = 32
# Within this many tokens a model may say nothing and yet not be thinking.
_TOO_SHORT_TO_TELL = 8
# In shorter prompts, the chat template outweighs the text.
_TELLING_PROMPT = 500
# A later prompt may be in another language or format, and take more tokens than the last.
_SCALE_MARGIN = 1.05
_LEAST_SCALE = 0.6
# Each strike has a chance of at most a half where choices are independent, so seven have under 1%.
_STRIKES = 7
_LONGEST_PAUSE = 63
_PAUSE_WITHOUT_LOGPROBS = 3
_SURE_TOKEN = math.log(0.75)


class ModelHabits(Struct, frozen=True):
    """How one model answers, going by its replies so far."""

    is_known: bool = False
    thinking: int = 0
    """For how many more replies without a sign of it the model is still taken to think."""
    thinks_in_text: bool = False
    length: int = 0
    """The tokens that its longer answers take, reasoning included. It rises at once, and sinks slowly."""
    passes_default_cap: bool = False
    """Its server does not apply the length cap that the protocol sets by default."""
    prompt_scale: float = 1.0
    """Its count of a prompt's tokens, as a share of Dubito's estimate."""

    def after(self, request: Request, output: Output, finals: Sequence[Generation]) -> "ModelHabits":
        """Return the habits as one more reply shows them. `finals` are its final answers."""
        has_thought = shows_thinking(request, output, finals)
        is_in_text = any(
            _has_reasoning(final) and len(final.text) < len(whole.text)
            for whole, final in zip(output.generations, finals, strict=True)
        )
        length = length_of(output, has_thought and not is_in_text) or self.length
        is_cut = any(generation.truncated for generation in output.generations)
        return ModelHabits(
            is_known=True,
            thinking=_REPLIES_TO_FORGET if has_thought else max(0, self.thinking - 1),
            thinks_in_text=is_in_text or (self.thinks_in_text and self.thinking > 0),
            length=max(length, self.length if is_cut else (3 * self.length + length) // 4),
            passes_default_cap=self.passes_default_cap or _passes_default_cap(request, output),
            prompt_scale=_prompt_scale(request, output.tokens) or self.prompt_scale,
        )


def shows_thinking(request: Request, output: Output, finals: Sequence[Generation]) -> bool:
    """Whether a reply has reasoning, bills more tokens than it shows, or ran out of room saying nothing."""
    if any(map(_has_reasoning, finals)):
        return True
    had_room = (request.max_tokens or math.inf) > _TOO_SHORT_TO_TELL
    if had_room and any(final.truncated and not final.size for final in finals):
        return True
    if output.tokens is None:
        return False
    # No token is shorter than a byte.
    shown = sum(
        len(one.text.encode()) + sum(len(f"{c.name}{c.arguments}".encode()) for c in one.tool_calls)
        for one in output.generations
    )
    is_hidden = output.tokens.completion > shown + _UNSHOWN_TOKENS * len(finals)
    return output.tokens.reasoning > 0 or (is_hidden and not any(final.refused for final in finals))


def length_of(output: Output, hides_reasoning: bool) -> int | None:
    """Return the tokens that one of a reply's answers took, if that can be told."""
    if output.tokens is None and hides_reasoning:
        return None
    return tokens_of(output, 0).completion // max(1, len(output.generations)) or None


def counted_prompt(request: Request, tokens: TokenCount | None) -> int | None:
    """Return the upstream's count of a prompt, unless it is too low to cover more than an uncached part."""
    return tokens.prompt if tokens and 10 * tokens.prompt > (request.prompt_tokens or 0) else None


def _has_reasoning(final: Generation) -> bool:
    return any(part.reason == "reasoning" for part in final.unchecked)


def _passes_default_cap(request: Request, output: Output) -> bool:
    if request.max_tokens or not request.default_cap or not output.generations:
        return False
    if output.tokens:
        return output.tokens.completion > request.default_cap * len(output.generations)
    return any(_least_tokens(generation) > request.default_cap for generation in output.generations)


def _least_tokens(generation: Generation) -> int:
    listed = len(generation.tokens) if isinstance(generation.tokens, tuple) else 0
    return max(listed, len(generation.text.split()), len(generation.text.encode()) // 10)


def _prompt_scale(request: Request, tokens: TokenCount | None) -> float | None:
    counted, estimated = counted_prompt(request, tokens), request.prompt_tokens or 0
    if not counted or estimated < _TELLING_PROMPT or request.prompt.attached:
        return None
    return min(1.0, max(_LEAST_SCALE, _SCALE_MARGIN * counted / estimated))


class CloneTest(Struct, frozen=True):
    """A sign test of whether a server gives all `n` choices of a call the same seed.

    Identical choices prove nothing, as the model may be sure. So all but one are drawn again by single
    calls. If choices are independent, such calls are no likelier to differ than the choices were. A strike
    is a check in which they did. Choices that differ end the test.
    """

    strikes: int = 0
    idle_checks: int = 0
    """Checks in a row in which the single calls agreed too."""
    unchecked: int = 0
    """Calls with identical choices since the last check."""

    @property
    def finds_clones(self) -> bool:
        return self.strikes >= _STRIKES

    def is_due(self, shows_doubt: bool) -> bool:
        """Whether to check a call. A model that is merely sure is checked ever more seldom."""
        pause = min(_LONGEST_PAUSE, 4 ** min(self.idle_checks, 4) // 4 - 1)
        return self.unchecked >= max(pause, 0 if shows_doubt or self.strikes else _PAUSE_WITHOUT_LOGPROBS)

    def after_check(self, differed: bool) -> "CloneTest":
        return CloneTest(self.strikes + 1) if differed else CloneTest(self.strikes, self.idle_checks + 1)


def are_identical(generations: Sequence[Generation]) -> bool:
    """Whether they all say the same, to the letter."""
    return len({(g.text, *((c.name, c.arguments) for c in g.tool_calls)) for g in generations}) == 1


def is_sure(generation: Generation) -> bool | None:
    """Whether every token was far likelier than its rivals, or None if there are no logprobs to tell."""
    if not isinstance(generation.tokens, tuple) or generation.tool_calls:
        return None
    return all(token.logprob >= _SURE_TOKEN for token in generation.tokens)
