"""How likely each of a closed set of labels is, by an answer's top logprobs or by counting samples."""

import math
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from dubito.core.errors import Skipped
from dubito.core.generation import Alternative, Generation, Token
from dubito.text.label_spelling import Mention, Spellings, lead_in

NO_LABEL = Skipped("no_label", "the model gave none of the labels")
NO_RIVALS = Skipped("unsupported", "the upstream returned no top logprobs where the label is chosen")

# Some servers list tokens as their vocabulary spells them.
_BLANKS = str.maketrans("▁ĠĊ", "  \n")
_SAME_LOGPROB = 1e-3

Branch = tuple[set[int], float]
"""The labels that a way of going on may lead to, and its probability."""


class LabelProbabilities(Struct, frozen=True):
    probabilities: tuple[float, ...]
    """In the labels' order, adding up to 1. A label that was not seen has 0."""
    mass: float
    """The probability, or the share of samples, that fell on any label. Little means a weak basis."""
    shared: float = 0.0
    """The part of `mass` on beginnings that several labels share. It is divided evenly among them."""


def label_in(text: str, labels: Sequence[str]) -> int | None:
    """The position in `labels` of the one that a text answers with, in prose or as a value in JSON."""
    mention = Spellings(labels).given_in(text)
    return mention.label if mention else None


def from_samples(samples: Sequence[Generation], labels: Sequence[str]) -> LabelProbabilities | Skipped:
    spellings = Spellings(labels)
    mentions = [spellings.given_in(sample.text) for sample in samples]
    return _summed([({mention.label}, 1 / len(samples)) for mention in mentions if mention], len(labels))


def from_logprobs(generation: Generation, labels: Sequence[str]) -> LabelProbabilities | Skipped:
    """Read where the answer gives its label, so given whatever it said before; else at its beginning.

    Logprobs show only the branches off the path that was taken. So a label gets a branch's whole probability
    as soon as no other label begins that way, and that goes for the served label too.
    """
    if isinstance(generation.tokens, Skipped):
        return generation.tokens
    spellings = Spellings(labels)
    mention = spellings.given_in(generation.text)
    branches = _branches(generation, generation.tokens, spellings, mention)
    return NO_RIVALS if branches is None else _summed(branches, len(labels))


def answers_with_each(text: str, labels: Sequence[str]) -> list[str]:
    """The answer up to its label, followed by each label in the letter case that the answer chose."""
    if (mention := Spellings(labels).given_in(text)) is None:
        return list(labels)
    own, rest = labels[mention.label], text[mention.start :]
    cases = (str, str.capitalize, str.lower, str.title, str.upper)
    cased = next((case for case in cases if rest.startswith(case(own))), str)
    return [text[: mention.start] + cased(label) for label in labels]


def from_forced(texts: Sequence[str], forced: Sequence[Sequence[Token]]) -> tuple[float, ...]:
    """Each text's share of their probability. "no" does not get what belongs to "no answer"."""
    logprobs = [math.fsum(token.logprob for token in tokens) for tokens in forced]
    chances = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
    own: dict[int, float] = {}
    for at in sorted(range(len(texts)), key=lambda at: -len(texts[at])):
        text = texts[at]
        longer = (o for o in own if texts[o].startswith(text) and any(t.end == len(text) for t in forced[o]))
        own[at] = max(0.0, chances[at] - sum(own[other] for other in longer))
    return tuple(own[at] / sum(own.values()) for at in range(len(texts)))


def _branches(
    generation: Generation, tokens: Sequence[Token], spellings: Spellings, mention: Mention | None
) -> list[Branch] | None:
    """None if the logprobs of a token that helps to choose the label are missing."""
    text = generation.text
    opening = lead_in(text, mention.start) if mention else 0
    branches: list[Branch] = []
    reached, path = opening, 1.0
    for token in (token for token in tokens if token.end > opening):
        left = spellings.begun_by(text[opening:reached])
        if token.start >= reached and _is_settled(left, mention):
            break
        if token.start > reached and spellings.begun_by(text[opening : token.start]) != left:
            return None
        rivals = list(_rivals(token, text))
        if not rivals and token.logprob < -_SAME_LOGPROB:
            return None
        for rival in rivals:
            other = text[: token.start] + (rival.token.translate(_BLANKS) or "\n")
            if _opens_alike(other, text, opening):
                branches.append(
                    (spellings.begun_by(other[opening:]) or set(), path * math.exp(rival.logprob))
                )
        reached, path = token.end, path * math.exp(token.logprob)
    left = spellings.begun_by(text[opening:reached])
    if not _is_settled(left, mention) and text[reached:].strip():
        return None
    if not (generation.truncated and reached == len(text)):
        left = {mention.label} if mention else None
    return [*branches, (left or set(), path)]


def _is_settled(candidates: set[int] | None, mention: Mention | None) -> bool:
    """Of an answer that gives no label, only the first word is read."""
    return candidates is not None and (mention is None or candidates <= {mention.label})


def _rivals(token: Token, text: str) -> Iterator[Alternative]:
    """The alternatives but for the token itself, whose spaces the server may have trimmed from the text."""
    written, is_found = text[token.start : token.end].strip(), False
    for alternative in token.alternatives:
        is_as_likely = abs(alternative.logprob - token.logprob) < _SAME_LOGPROB
        if not is_found and is_as_likely and alternative.token.translate(_BLANKS).strip() == written:
            is_found = True
        else:
            yield alternative


def _opens_alike(other: str, text: str, opening: int) -> bool:
    """After "Answer", the token "s" goes on with that word and does not begin "sad"."""
    runs_on = opening > 0 and re.fullmatch(r"\w\w", other[opening - 1 : opening + 1], re.ASCII)
    return other[:opening] == text[:opening] and not runs_on


def _summed(branches: Sequence[Branch], count: int) -> LabelProbabilities | Skipped:
    found = [
        math.fsum(chance / len(labels) for labels, chance in branches if label in labels)
        for label in range(count)
    ]
    mass = math.fsum(found)
    if not mass:
        return NO_LABEL
    shared = math.fsum(chance for labels, chance in branches if len(labels) > 1)
    return LabelProbabilities(tuple(chance / mass for chance in found), min(mass, 1.0), shared)
