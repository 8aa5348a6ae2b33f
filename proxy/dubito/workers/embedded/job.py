"""One request's work, and the rows that its choices take in a batch."""

import random
from collections.abc import Callable

from torch import Tensor

from dubito.core.errors import ApiError
from dubito.workers.embedded.model import Model
from dubito.workers.embedded.request import Options
from dubito.workers.embedded.sampling import choose
from dubito.workers.embedded.transcript import FinishReason, Piece, Token, Transcript

DEFAULT_MAX_TOKENS = 512


class Job:
    """`deliver` is called on the generation thread."""

    def __init__(
        self, model: Model, prompt: list[int], options: Options, deliver: Callable[[Piece | ApiError], object]
    ) -> None:
        self.model = model
        self.prompt = prompt
        self.options = options
        self.deliver = deliver
        asked = options.max_completion_tokens or options.max_tokens or DEFAULT_MAX_TOKENS
        self.max_tokens = min(asked, model.context - len(prompt))
        self.completion_tokens = 0
        self.cancelled = False

    def rows(self) -> list["Row"]:
        # Each choice has its own random numbers, so that a seed holds whatever shares the batch.
        seeds = random.Random(None if self.options.seed is None else str(self.options.seed))
        return [Row(self, index, seeds.getrandbits(64)) for index in range(self.options.n)]


class Row:
    def __init__(self, job: Job, index: int, seed: int) -> None:
        self.job = job
        self.tokens_left = job.max_tokens
        self._random = random.Random(seed)
        self._transcript = Transcript(index, job.options.stops)

    def advance(self, logprobs: Tensor) -> int | None:
        """Choose a token and deliver what it settles. Return it, or None when this choice is finished."""
        job = self.job
        chosen = choose(logprobs, job.options, self._random.random())
        self.tokens_left -= 1
        job.completion_tokens += 1
        finish_reason: FinishReason | None = (
            "stop" if chosen in job.model.end_tokens else None if self.tokens_left else "length"
        )
        likeliest = logprobs.topk(job.options.alternatives or 0).indices.tolist()
        alternatives = tuple(self._token(other, logprobs) for other in likeliest)
        piece = self._transcript.add(self._token(chosen, logprobs, alternatives), finish_reason)
        if piece:
            job.deliver(piece)
        return None if piece and piece.finish_reason else chosen

    def _token(self, token: int, logprobs: Tensor, alternatives: tuple[Token, ...] = ()) -> Token:
        model = self.job.model
        data = b"" if token in model.end_tokens else model.vocabulary.data(token)
        return Token(data, model.vocabulary.name(token), float(logprobs[token]), alternatives)
