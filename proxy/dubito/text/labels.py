"""Find which of a closed set of labels an answer gives, and how likely each is by logprobs or by samples."""

import json
import math
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from dubito.core.errors import Skipped
from dubito.core.generation import Alternative, Generation, Span, Token
from dubito.text.final_answer import FinalAnswer

# Signs are not here: "-1", "A+" and "C#" are labels of their own.
_WRAPPING = " \t\r\n\"'`*_:()[]{}<>“”‘’«»「」（）："
_WRAP = f"[{re.escape(_WRAPPING)}]"
# Thai, Japanese and Chinese put no space around a word.
_LETTER = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
_INSIDE_A_WORD = re.compile(rf"(?<={_LETTER}){_LETTER}|(?<=\d)[.,]\d|(?<=[^\W\d])['’-]{_LETTER}")
_JSON_OPENING = re.compile(r'\s*+(?:```\w*+\s*+)?(?:\[\s*+)?\{\s*+"')
_JSON_SCALAR = re.compile(r'"(?P<string>(?:[^"\\]|\\.)*+)"?(?P<key>\s*+:)?|(?P<bare>[-\w.]++)')
_ANNOUNCED = re.compile(
    rf"(?i)\b(?:answer|label|category|class|classification|sentiment|verdict|(?:correct|best) \w+)"
    rf"(?: is| would be|\**[:：])(?:{_WRAP}+(?:option|choice))?{_WRAP}*\Z"
)
_DENIED = re.compile(rf"(?i)(?:\bnot|n['’]t|\bnever|\bnon-?){_WRAP}*\Z")
_ARTICLE = re.compile(r"[AaI] (?!(?:is|was|because|and|or)\b)[^\W_]")
_LOOK_BACK = 60

NO_LABEL = Skipped("no_label", "the model gave none of the labels")
NO_RIVALS = Skipped("unsupported", "the upstream returned no top logprobs where the label is chosen")

# Some servers list tokens as their vocabulary spells them.
_BLANKS = str.maketrans("▁ĠĊ", "  \n")
_SAME_LOGPROB = 1e-3

Branch = tuple[set[int], float]
"""The labels that a way of going on may lead to, and its probability."""


class LabelMention(Struct, frozen=True):
    label: int
    start: int


class LabelMatcher:
    """Finds labels in a text.

    Case, spaces for underscores, and quotes or brackets are ignored, unless two labels differ only in them.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        loose = {_loosely(label).rstrip(_WRAPPING + ".") for label in labels}
        self._is_loose = len(loose - {""}) == len(labels)
        self._labels = labels
        self._label_of = {
            key: index
            for index, label in enumerate(labels)
            for written in (json.dumps(label)[1:-1], label)
            if (key := self._key(written))
        }
        keys = map(re.escape, sorted(self._label_of, key=len, reverse=True))
        either = "|".join(key.replace(r"\ ", "[ _]+") if self._is_loose else key for key in keys)
        self._pattern = re.compile(either or "(?!)", re.IGNORECASE if self._is_loose else 0)

    def given_in(self, text: str) -> LabelMention | None:
        """The label that the text answers with. None if it names none, or several without choosing."""
        final = FinalAnswer(Generation(text))
        if (mention := self._given_in(final.generation.text)) is None:
            return None
        return LabelMention(mention.label, final.in_served(Span(mention.start, mention.start + 1)).start)

    def _given_in(self, text: str) -> LabelMention | None:
        if _JSON_OPENING.match(text):
            return _if_unanimous(list(self._json_values(text)))
        mentions = list(self._mentions(text))
        opening = [m for m in mentions[:1] if not text[: m.start].strip(_WRAPPING + "#")]
        announced = [m for m in mentions if _precedes(_ANNOUNCED, text, m.start)]
        if announced and not (opening and opening[0].label == announced[-1].label):
            return announced[-1]
        return _if_unanimous(opening or [m for m in mentions if not _precedes(_DENIED, text, m.start)])

    def begun_by(self, beginning: str) -> set[int] | None:
        """The labels that a text with this beginning may give. None while it holds only quotes and such."""
        begun = self._fold(beginning)
        if not begun:
            return None
        longer = [key for key in self._label_of if key.startswith(begun) and key != begun]
        whole = [k for k in self._label_of if begun.startswith(k) and not _INSIDE_A_WORD.match(begun, len(k))]
        if begun in whole:
            # A tokeniser would not cut "not" after "no", but cuts "no answer" there, and "10" after "1".
            longer = [key for key in longer if not re.match(rf"(?!\d){_LETTER}", key[len(begun) :])]
        elif longer and begun.rstrip() not in whole:
            whole = []
        return {self._label_of[key] for key in (*longer, *sorted(whole, key=len)[-1:])}

    def _fold(self, text: str) -> str:
        return _loosely(text) if self._is_loose else text.lstrip(' \t\r\n"')

    def _key(self, label: str) -> str:
        return self._fold(label).rstrip(_WRAPPING + "." if self._is_loose else ' \t\r\n"')

    def _json_values(self, text: str) -> Iterator[LabelMention]:
        for scalar in _JSON_SCALAR.finditer(text):
            part = "bare" if scalar["bare"] else "string"
            label = self._label_of.get(self._key(scalar[part]))
            if label is not None and not scalar["key"]:
                yield LabelMention(label, scalar.start(part))

    def _mentions(self, text: str) -> Iterator[LabelMention]:
        for found in self._pattern.finditer(text):
            at, label = found.start(), self._label_of.get(self._key(found[0]))
            edges = (at, max(at - 1, 0), found.end()) if text[at - 1 : at] in "'’-.," else (at, found.end())
            if label is None or any(_INSIDE_A_WORD.match(text, edge) for edge in edges):
                continue
            is_lone_letter = len(found[0]) == 1 and found[0].isalpha()
            is_in_other_case = found[0] not in self._labels[label] and text[found.end() :][:1] == " "
            if not (is_lone_letter and (is_in_other_case or _ARTICLE.match(text, at))):
                yield LabelMention(label, at)


def _lead_in(text: str, start: int) -> int:
    """Where the choice of the label at `start` begins: " (A" and " B" part ways at the space."""
    earliest = len(text[:start].rstrip(_WRAPPING))
    spaces = [gap.start() for gap in re.finditer(r"\s+", text[earliest:start])]
    return earliest + spaces[-1] if earliest and spaces else earliest


def _loosely(text: str) -> str:
    return re.sub("[ _]+", " ", text.lstrip(_WRAPPING).lower())


def _precedes(pattern: re.Pattern[str], text: str, position: int) -> bool:
    return pattern.search(text, max(position - _LOOK_BACK, 0), position) is not None


def _if_unanimous(mentions: Sequence[LabelMention]) -> LabelMention | None:
    return mentions[0] if len({mention.label for mention in mentions}) == 1 else None


class LabelProbabilities(Struct, frozen=True):
    """A distribution over the labels, and how much it rests on."""

    probabilities: tuple[float, ...]
    """In the labels' order, adding up to 1. A label that was not seen has 0."""
    mass: float
    """The probability, or the share of samples, that fell on any label. Little means a weak basis."""
    shared: float = 0.0
    """The part of `mass` on beginnings that several labels share. It is divided evenly among them."""


def label_in(text: str, labels: Sequence[str]) -> int | None:
    """The position in `labels` of the one that a text answers with, in prose or as a value in JSON."""
    mention = LabelMatcher(labels).given_in(text)
    return mention.label if mention else None


def from_samples(samples: Sequence[Generation], labels: Sequence[str]) -> LabelProbabilities | Skipped:
    """Return each label's share of the samples that give one."""
    matcher = LabelMatcher(labels)
    mentions = [matcher.given_in(sample.text) for sample in samples]
    return _summed([({mention.label}, 1 / len(samples)) for mention in mentions if mention], len(labels))


def from_logprobs(generation: Generation, labels: Sequence[str]) -> LabelProbabilities | Skipped:
    """Return the labels' probabilities at the place where the answer gives one, or else at its start.

    Logprobs show only the branches off the path that was taken. So a label gets a branch's whole probability
    as soon as no other label begins that way, and that goes for the served label too.
    """
    if isinstance(generation.tokens, Skipped):
        return generation.tokens
    matcher = LabelMatcher(labels)
    mention = matcher.given_in(generation.text)
    branches = _branches(generation, generation.tokens, matcher, mention)
    return NO_RIVALS if branches is None else _summed(branches, len(labels))


def answers_with_each(text: str, labels: Sequence[str]) -> list[str]:
    """The answer up to its label, followed by each label in the letter case that the answer chose."""
    if (mention := LabelMatcher(labels).given_in(text)) is None:
        return list(labels)
    own, rest = labels[mention.label], text[mention.start :]
    cases = (str, str.capitalize, str.lower, str.title, str.upper)
    cased = next((case for case in cases if rest.startswith(case(own))), str)
    return [text[: mention.start] + cased(label) for label in labels]


def from_forced(texts: Sequence[str], forced: Sequence[Sequence[Token]]) -> tuple[float, ...]:
    """Return each teacher-forced text's share. "no" does not get what belongs to "no answer"."""
    logprobs = [math.fsum(token.logprob for token in tokens) for tokens in forced]
    chances = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
    own: dict[int, float] = {}
    for at in sorted(range(len(texts)), key=lambda at: -len(texts[at])):
        text = texts[at]
        longer = (o for o in own if texts[o].startswith(text) and any(t.end == len(text) for t in forced[o]))
        own[at] = max(0.0, chances[at] - sum(own[other] for other in longer))
    return tuple(own[at] / sum(own.values()) for at in range(len(texts)))


def _branches(
    generation: Generation, tokens: Sequence[Token], matcher: LabelMatcher, mention: LabelMention | None
) -> list[Branch] | None:
    """List the ways in which the label could have gone, or None if a deciding token lacks logprobs."""
    text = generation.text
    opening = _lead_in(text, mention.start) if mention else 0
    branches: list[Branch] = []
    reached, path = opening, 1.0
    for token in (token for token in tokens if token.end > opening):
        left = matcher.begun_by(text[opening:reached])
        if token.start >= reached and _is_settled(left, mention):
            break
        if token.start > reached and matcher.begun_by(text[opening : token.start]) != left:
            return None
        rivals = list(_rivals(token, text))
        if not rivals and token.logprob < -_SAME_LOGPROB:
            return None
        for rival in rivals:
            other = text[: token.start] + (rival.token.translate(_BLANKS) or "\n")
            if _opens_alike(other, text, opening):
                branches.append((matcher.begun_by(other[opening:]) or set(), path * math.exp(rival.logprob)))
        reached, path = token.end, path * math.exp(token.logprob)
    left = matcher.begun_by(text[opening:reached])
    if not _is_settled(left, mention) and text[reached:].strip():
        return None
    if not (generation.truncated and reached == len(text)):
        left = {mention.label} if mention else None
    return [*branches, (left or set(), path)]


def _is_settled(candidates: set[int] | None, mention: LabelMention | None) -> bool:
    """Whether no other label can still follow. Of an answer with no label, only the first word is read."""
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
    """Whether `other` starts a word at `opening`. After "Answer", the token "s" does not begin "sad"."""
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
