"""The interfaces through which scoring calls models: for samples, for help, and for white-box readings."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from dubito.core.errors import Unavailable
from dubito.core.evidence import States
from dubito.core.generation import Generation, Messages, Token
from dubito.core.judging import Vector
from dubito.core.report import Usage

Shots = Sequence[tuple[object, object]]
"""Few-shot examples: data, each with the reply that it should get."""

# With fewer for each variant, next to no difference could be told from chance.
LEAST_SAMPLES = 4


class Sampler(Protocol):
    """Where a request's samples come from: a live upstream, or a recording."""

    @property
    def samples(self) -> Sequence[Generation]:
        """The samples that have arrived. They stay when a draw is cancelled or falls short."""

    @property
    def under_way(self) -> Sequence[str]:
        """The text so far of those that are being streamed."""

    @property
    def is_round_costly(self) -> bool:
        """Whether paying for the prompt a second time would cost more than stopping early saves."""

    async def draw(self, count: int) -> None:
        """Add `count` samples, or add what can be had and raise `Unavailable`."""


class GivenSamples:
    """Samples that exist already, handed out as if they were drawn."""

    under_way: Sequence[str] = ()

    def __init__(self, given: Sequence[Generation] = (), is_round_costly: bool = False) -> None:
        self._given = given
        self.size = sum(sample.size for sample in given)
        self.is_round_costly = is_round_costly
        self.samples: Sequence[Generation] = ()
        self.rounds = 0

    async def draw(self, count: int) -> None:
        self.rounds += len(self.samples) < len(self._given)
        wanted = len(self.samples) + count
        self.samples = self._given[:wanted]
        if len(self.samples) < wanted:
            raise Unavailable("too_few_samples", f"only {len(self._given)} samples were given")


def by_source(
    given: Sequence[Generation], model: str
) -> tuple[list[Generation], dict[str, list[Generation]]]:
    """Part given samples into the model's own and each witness's: those that name another model."""
    own: list[Generation] = []
    witnesses: dict[str, list[Generation]] = {}
    for sample in given:
        (own if sample.model in ("", model) else witnesses.setdefault(sample.model, [])).append(sample)
    return own, witnesses


class Draws(Struct, frozen=True):
    """For each draw of a Bayesian adapter's weights, the probability of each label."""

    draws: tuple[tuple[float, ...], ...]


class Probe(Protocol):
    """The served model as a white box. An equal call is made only once, and may raise `Unavailable`."""

    @property
    def is_white_box(self) -> bool:
        """Whether the server is known to show more than its replies."""

    @property
    def can_force(self) -> bool:
        """Whether the server is known to score given text, by teacher forcing."""

    @property
    def is_busy(self) -> bool:
        """Whether a call that reads given text would have to wait for others'."""

    def hides_reasoning(self, answers: Sequence[Generation]) -> bool:
        """Whether the answers may follow from text that cannot be given back to the model."""

    async def force(self, messages: Messages, text: str) -> tuple[Token, ...]:
        """Return the tokens of `text`, with the logprobs that they would have as the answer to `messages`."""

    async def first_token(self, messages: Messages) -> Token:
        """Return the first token of the greedy answer, with its alternatives."""

    async def states(self, messages: Messages, text: str, layers: Sequence[int]) -> States:
        """Return the model's states at these layers while it reads `text` as its answer."""

    async def last_states(self, messages: Messages, texts: Sequence[str]) -> tuple[Vector, ...]:
        """Return the hidden state at the end of each text."""

    async def draws(self, messages: Messages) -> Draws:
        """Return a C-LoRA classifier's draws."""


class AuxiliaryModel(Protocol):
    """A chat model that helps with scoring: it judges, splits claims or writes clarifications."""

    async def consult(
        self, instructions: str, data: object, shots: Shots = (), max_tokens: int | None = None
    ) -> str:
        """Return its reply. `data` goes as JSON in a message of its own, so that it passes for no order."""


class AnswerLength(Struct, frozen=True):
    """How much room the answers to a request's variants need."""

    served: Generation
    is_shortened: bool
    """The variants ask for a few words in place of what was served."""


class VariantSampler(Protocol):
    """Sends the client's request again, with other messages. All variants get as many answers."""

    async def check(self) -> None:
        """Raise `Unavailable` if the request cannot be varied at all, or not twice within its budget."""

    async def samples(
        self, variants: Sequence[Messages], count: int, temperatures: Sequence[float], length: AnswerLength
    ) -> list[list[Generation]]:
        """Return up to `count` samples for each variant, shared among the temperatures."""

    async def beams(
        self, variants: Sequence[Messages], count: int, length: AnswerLength
    ) -> list[list[Generation]]:
        """Return up to `count` answers for each variant, by beam search."""


class ModelAccess(Protocol):
    """The models that scoring may call beside the sampler. Each is built when it is first asked for."""

    @property
    def usage(self) -> Usage:
        """The calls and tokens of all the request's extra calls, which share one budget."""

    @property
    def auxiliary(self) -> AuxiliaryModel: ...

    @property
    def clarifier(self) -> AuxiliaryModel: ...

    def reviewer(self, model: str) -> AuxiliaryModel:
        """Return the model for a second opinion. Like a witness, it gets no credential meant for another."""

    @property
    def probe(self) -> Probe | None:
        """None, like `variants`, if no upstream serves the model that answered."""

    @property
    def variants(self) -> VariantSampler | None: ...
