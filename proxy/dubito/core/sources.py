"""Where samples come from: a live upstream, or a recording."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from dubito.core.errors import Unavailable
from dubito.core.generation import Generation, Messages, Token
from dubito.core.judging import Vector
from dubito.core.report import Usage


class Sampler(Protocol):
    @property
    def samples(self) -> Sequence[Generation]:
        """Those that have arrived. They stay when a draw is cancelled or falls short."""

    @property
    def usage(self) -> Usage:
        """The calls and tokens that they took."""

    @property
    def is_round_costly(self) -> bool:
        """Whether paying for the prompt a second time would cost more than stopping early saves."""

    async def draw(self, count: int) -> None:
        """Add `count` samples, or add what can be had and raise `Unavailable`."""


class GivenSamples:
    """Samples that exist already, handed out as if they were drawn."""

    usage = Usage()

    def __init__(self, given: Sequence[Generation] = (), is_round_costly: bool = False) -> None:
        self._given = given
        self.is_round_costly = is_round_costly
        self.samples: Sequence[Generation] = ()

    async def draw(self, count: int) -> None:
        wanted = len(self.samples) + count
        self.samples = self._given[:wanted]
        if len(self.samples) < wanted:
            raise Unavailable("too_few_samples", f"only {len(self._given)} samples were given")


class States(Struct, frozen=True):
    """What went on inside the model while it read one text."""

    fingerprint: str
    """Of the model's weights."""
    entropies: tuple[float, ...]
    """Over the whole vocabulary, for each token."""
    means: tuple[Vector, ...]
    """For each layer that was asked for and exists, the mean state of the positions that predict the text."""


class Draws(Struct, frozen=True):
    """For each draw of a Bayesian adapter's weights, the probability of each label."""

    draws: tuple[tuple[float, ...], ...]


class Probe(Protocol):
    """Each method raises `Unavailable` with what the server lacks. An equal call is made only once."""

    @property
    def is_white_box(self) -> bool:
        """Whether the server is known to show more than its replies."""

    @property
    def can_force(self) -> bool: ...

    @property
    def is_busy(self) -> bool:
        """Whether a call that reads given text would have to wait for others'."""

    def hides_reasoning(self, answers: Sequence[Generation]) -> bool:
        """Whether the answers may follow from text that cannot be given back to the model."""

    async def force(self, messages: Messages, text: str) -> tuple[Token, ...]:
        """The tokens of `text`, with the logprobs that they would have as the answer to `messages`."""

    async def first_token(self, messages: Messages) -> Token:
        """Of the greedy answer, with its alternatives."""

    async def states(self, messages: Messages, text: str, layers: Sequence[int]) -> States: ...

    async def last_states(self, messages: Messages, texts: Sequence[str]) -> tuple[Vector, ...]:
        """For each text, the hidden state at its end."""

    async def draws(self, messages: Messages) -> Draws: ...


class ClaimContrasts(Struct, frozen=True):
    """How much likelier the tokens are without the context than with it, as a mean logprob."""

    of_answer: float
    of_claims: tuple[float | None, ...]


class ClaimVerdicts(Struct, frozen=True):
    """For each claim, the probability with which the model calls it false."""

    items: tuple[float, ...]


Shots = Sequence[tuple[object, object]]
"""Examples of data, each with the reply that it should get."""

# With fewer for each variant, next to no difference could be told from chance.
LEAST_SAMPLES = 4


class AuxiliaryModel(Protocol):
    @property
    def usage(self) -> Usage:
        """Of all the request's extra calls, which share one budget."""

    async def consult(
        self, instructions: str, data: object, shots: Shots = (), max_tokens: int | None = None
    ) -> str:
        """`data` goes as JSON in a message of its own, so that no text in it can pass for an instruction."""


class AnswerLength(Struct, frozen=True):
    """How much room the answers need."""

    served: Generation
    is_shortened: bool
    """The variants ask for a few words in place of what was served."""


class VariantSampler(Protocol):
    """Sends the client's request again, with other messages. All variants get as many answers."""

    async def check(self) -> None:
        """Raises `Unavailable` if the request cannot be varied at all, or not twice within its budget."""

    async def samples(
        self, variants: Sequence[Messages], count: int, temperatures: Sequence[float], length: AnswerLength
    ) -> list[list[Generation]]:
        """Up to `count` for each, shared among the temperatures."""

    async def beams(
        self, variants: Sequence[Messages], count: int, length: AnswerLength
    ) -> list[list[Generation]]: ...


class Access(Struct, frozen=True):
    """The calls that scoring may make, beside those for its samples."""

    consultant: AuxiliaryModel | None = None
    probe: Probe | None = None
    varier: VariantSampler | None = None
    clarifier: AuxiliaryModel | None = None


NO_ACCESS = Access()
