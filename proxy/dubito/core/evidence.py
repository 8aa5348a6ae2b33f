"""The pieces of evidence that plugins share. A plugin asks for one by naming its type.

`Prompt`, `Generation` (the served answer), `Samples`, `Context`, `Judge` and `Probe` are given, and providers
make the rest. A plugin that can do without a piece annotates it as `Piece | None`.
"""

from msgspec import Struct

from dubito.core.generation import Generation, Kind, Span, Token
from dubito.core.judging import Relation


class Samples(Struct, frozen=True):
    """Other answers to the same request. There is at least one, and the served answer is not among them."""

    items: tuple[Generation, ...]


class Context(Struct, frozen=True):
    """The passages that the answer must rest on."""

    passages: tuple[str, ...]


class Claims(Struct, frozen=True):
    """What kind of answer was served, and the sentences of it that assert something."""

    kind: Kind
    spans: tuple[Span, ...]
    statements: dict[Span, str] = {}
    """For each span that is only part of a sentence, what it says as a sentence of its own."""


class Tokens(Struct, frozen=True):
    """The served answer's tokens. They can be trusted, and cover nearly all of it."""

    items: tuple[Token, ...]


class KeyWords(Struct, frozen=True):
    """How unlikely the words were that carry one claim's information."""

    nll: float
    weakest: Span


class ClaimTokens(Struct, frozen=True):
    """For each claim, its key words, or None where logprobs are missing."""

    items: tuple[KeyWords | None, ...]


class ComparedTexts(Struct, frozen=True):
    """What stands for the answer and for each sample when they are compared as wholes."""

    answer: str
    samples: tuple[str, ...]
    are_exact: bool = False
    """They are data, equal or not, and no judge is asked."""
    conclusion: Span | None = None
    """Where the final answer of worked reasoning stands, if the gists are such final answers."""
    left_out: frozenset[int] = frozenset()
    """The positions in `Samples` of those that have no gist, as they were cut off before their conclusion."""


class Overlaps(Struct, frozen=True):
    """`rows[i][j]` is how gist i bears on gist j by their words alone. Gist 0 is the served answer's."""

    rows: tuple[tuple[Relation, ...], ...]


class Relations(Struct, frozen=True):
    """The same table as the judge fills it in. A model's work grows with the square of the samples."""

    rows: tuple[tuple[Relation, ...], ...]


class Agreement(Struct, frozen=True):
    """For each sample, how it bears on the served answer."""

    on_answer: tuple[Relation, ...]


class ReverseEntailment(Struct, frozen=True):
    """For each sample, how the served answer bears on it."""

    on_sample: tuple[Relation, ...]


class Meanings(Struct, frozen=True):
    """For each sample, the number of its meaning. The served answer's meaning is 0."""

    of_samples: tuple[int, ...]


class LabelChances(Struct, frozen=True):
    """For each of the request's labels, its probability."""

    probabilities: tuple[float, ...]
    served: int | None
    """The position of the label that the answer gives, if it gives one."""
    are_exact: bool = False
    """No label was taken for impossible because the server did not list it."""
