"""What a model made of a task's questions, live or stored: all that the figures are worked out from."""

from collections.abc import Sequence

from msgspec import Struct


class Choice(Struct, frozen=True, gc=False):
    probabilities: Sequence[float]
    answer: int


class Sampled(Struct, frozen=True, gc=False):
    meanings: Sequence[int]
    """Each sample's."""
    right: Sequence[int]


class ChoiceOutputs(Struct, frozen=True):
    model: str
    by_prompt: dict[str, list[Choice]]
    """The same questions under each prompt."""
    mass: float | None = None
    """The mean probability that fell on the options before they were made to add up to 1, if it is known."""


class FreeFormOutputs(Struct, frozen=True):
    model: str
    questions: list[Sampled]
