"""The pieces of evidence that providers give and estimators read. Each is asked for by its type."""

from typing import TypeVar

from msgspec import Struct

from dubito.core.errors import Skipped
from dubito.core.generation import Generation, Kind, Span, Token
from dubito.core.judging import Relation, Vector

T = TypeVar("T")

_NOT_GATHERED = Skipped("not_requested", "the profile does not gather it")


class Evidence(dict[type, object]):
    """All that is known of one answer: each piece under its type, or the `Skipped` for why it is absent."""

    def find(self, kind: type[T]) -> T | None:
        """Return the piece of this type, if it could be had."""
        found = self.get(kind)
        return None if isinstance(found, Skipped) else found  # type: ignore[return-value]

    def why_absent(self, *kinds: type) -> Skipped | None:
        """Return the reason for the first of these pieces that is absent, if any is."""
        for kind in kinds:
            if isinstance(found := self.get(kind, _NOT_GATHERED), Skipped):
                return found
        return None


class Samples(Struct, frozen=True):
    """Other answers to the same request. There is at least one, and the served answer is not among them."""

    items: tuple[Generation, ...]


class WitnessSamples(Struct, frozen=True):
    """Other models' answers to the same request, each with its `model`. There is at least one."""

    items: tuple[Generation, ...]


class Context(Struct, frozen=True):
    """The passages that the answer must rest on."""

    passages: tuple[str, ...]
    is_partial: bool = False
    """The model also saw others, which the upstream holds."""
    is_strict: bool = True
    """The app said that the answer must rest on them alone. Otherwise they were found in the prompt."""


class Deadline(Struct, frozen=True):
    """When scoring must end, in the event loop's time."""

    at: float


class Claims(Struct, frozen=True):
    """What kind of answer was served, and the parts of it that assert something."""

    kind: Kind
    spans: tuple[Span, ...]
    statements: dict[Span, str] = {}
    """For each span that is only part of a sentence, what it says as a sentence of its own."""


class ContentWords(Struct, frozen=True):
    """For each claim, where its names, numbers and other content words stand in the answer."""

    of_claims: tuple[tuple[Span, ...], ...]


class AnswerWithLogprobs(Struct, frozen=True):
    """The served answer, with logprobs by teacher forcing if it came with none to trust."""

    answer: Generation


class Tokens(Struct, frozen=True):
    """The served answer's tokens. They can be trusted, and cover nearly all of it."""

    items: tuple[Token, ...]


class UnpromptedLogprobs(Struct, frozen=True):
    """For each of `Tokens.items`, its logprob when the model was asked nothing."""

    items: tuple[float, ...]


class KeyWords(Struct, frozen=True):
    """How unlikely the words were that carry one claim's information, and the least likely of them."""

    nll: float
    weakest: Span


class ClaimKeyWords(Struct, frozen=True):
    """For each claim, its key words, or None where logprobs are missing."""

    items: tuple[KeyWords | None, ...]


class TokenDoubt(Struct, frozen=True):
    """How likely the model was to state another fact in a claim. As evidence, it is of the first claim."""

    nll: float
    """Of the claim's facts, given its wording."""
    weakest: Span | None = None
    """The word that had the strongest rivals."""
    rival: str | None = None
    """The likeliest of those that the server listed. It may be only the start of a word."""


class ClaimTokens(Struct, frozen=True):
    """The same for each claim, or None where logprobs are missing."""

    items: tuple[TokenDoubt | None, ...]


class Backing(Struct, frozen=True):
    """How far each sample gives the direct answer: the first claim, or the conclusion of worked reasoning."""

    samples: tuple[str, ...]
    """What each says to the point."""
    degrees: tuple[float, ...]
    """For each, from 0 for another answer to 1 for the same, in any words and with any further detail."""


class ComparedTexts(Struct, frozen=True):
    """What stands for the answer and for each sample when they are compared as wholes."""

    answer: str
    samples: tuple[str, ...]
    are_exact: bool = False
    """They are data, equal or not, and no judge is asked."""
    conclusion: Span | None = None
    """Where the final answer of worked reasoning stands, if the texts are such final answers."""
    left_out: frozenset[int] = frozenset()
    """The positions in `Samples` of those that were cut off too early, and are not compared."""


class Overlaps(Struct, frozen=True):
    """The compared texts' relations by words alone: `rows[i][j]` is of i to j, and 0 is the answer."""

    rows: tuple[tuple[Relation, ...], ...]


class Relations(Struct, frozen=True):
    """The compared texts' relations by the judge: `rows[i][j]` is of i to j, and 0 is the answer."""

    rows: tuple[tuple[Relation, ...], ...]


class Agreement(Struct, frozen=True):
    """For each compared sample, how it bears on the served answer."""

    on_answer: tuple[Relation, ...]


class ReverseEntailment(Struct, frozen=True):
    """For each compared sample, how the served answer bears on it."""

    on_sample: tuple[Relation, ...]


class Meanings(Struct, frozen=True):
    """For each compared sample, the number of its meaning. The served answer's meaning is 0."""

    of_samples: tuple[int, ...]


class Embeddings(Struct, frozen=True):
    """The compared texts as vectors of length 1."""

    answer: Vector
    samples: tuple[Vector, ...]


class ClaimRelations(Struct, frozen=True):
    """For each claim, how each sample that got that far bears on it. By words, nothing is neutral."""

    of_claims: tuple[tuple[Relation, ...], ...]
    of_samples: tuple[tuple[tuple[Relation, ...], ...], ...] = ()
    """The same for each sample's own claims, against the answer and the other samples. Only for `luq`."""


class LabelChances(Struct, frozen=True):
    """For each of the request's labels, its probability."""

    probabilities: tuple[float, ...]
    served: int | None
    """The position of the label that the answer gives, if it gives one."""
    are_exact: bool = False
    """No label was taken for impossible because the server did not list it."""


class FieldEvidence(Struct, frozen=True):
    """One value of JSON output or of a tool call, and what is known of it."""

    path: str
    """A JSON Pointer into the output or the arguments. For a call, the empty one is the choice of tool."""
    tool_call_id: str | None
    agreement: tuple[float, ...] = ()
    """For each sample, how far it has the same value there, from 0 to 1."""
    nll: float | None = None
    """The negative log likelihood of the value's own tokens."""
    is_grounded: bool | None = None
    """Whether the context has the value, if that can be told."""
    is_broken: bool = False
    """The output or the arguments are not valid JSON."""
    value: object = None
    """The string, number, boolean or null. For the choice of tool, the tool's name."""
    silent: int = 0
    """From scorer 2, the samples that neither have the value nor a rival. `agreement` leaves them out."""
    unconfirmed: float = 0
    """From 0 to 1, how far the samples and the conversation fail to back it, which is no dispute."""
    fault: str | None = None
    """How it breaks the request's schema."""
    absence: str | None = None
    """Why it counts against the value that the context lacks it."""
    is_left_out: bool = False
    """It is an optional argument that the call lacks and the samples have."""


class Fields(Struct, frozen=True):
    """The values of JSON output or of tool calls. Prose has none."""

    items: tuple[FieldEvidence, ...]


class States(Struct, frozen=True):
    """What went on inside the model while it read one text."""

    fingerprint: str
    """A digest of the model's weights."""
    entropies: tuple[float, ...]
    """For each token, the entropy over the whole vocabulary."""
    means: tuple[Vector, ...]
    """For each layer that was asked for and exists, the mean state of the positions that predict the text."""
