"""The context as verifiers read it: passages and tool results as prose, in which claims are looked up."""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from dubito.claims.matching import ClaimMatch, SearchableText, compare
from dubito.claims.statement import Statement, read_statement
from dubito.core.checkpoints import lazy, with_checkpoints
from dubito.core.evidence import Claims
from dubito.core.generation import Prompt, Span
from dubito.core.judging import Relation
from dubito.text.question import read_question
from dubito.text.search import Sentence
from dubito.text.sentences import sentences
from dubito.text.sources import Sources
from dubito.text.words import NOT, YES

T = TypeVar("T")

_SENTENCES = 3
_QUESTION_CHARACTERS = 500
# "Where is my order 123?" takes for granted that there is one. A yes-or-no question grants nothing.
_OPEN_QUESTION = re.compile(r"(?i)\b(?:who|what|when|where|why|how)\b(?!.* or )")
_FENCE = re.compile(r"^[ \t]*+(?:`{3,}+|~{3,}+)\w*+", re.MULTILINE)
_DATA = re.compile(r'\{\s*+"|\[\s*+[{"]')
_KEY_JOINT = re.compile(r"[_-]+|(?<=[a-z])(?=[A-Z])")
_ASKING = re.compile(r"(?i)question ?:|[^?？]*+[?？]\W*\Z")
# A longer string is a passage of its own, not a field of a record.
_LONGEST_FIELD = 200
_MOST_FALSE_STARTS = 20
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


class Reference:
    """A request's context. It is indexed once, when the first of the request's answers needs that."""

    def __init__(self, passages: tuple[str, ...], prompt: Prompt, sources: Sources | None = None) -> None:
        """`sources` is given if the passages were found in the prompt, and not named by the app."""
        self.passages = passages
        self.prompt = prompt
        self.sources = sources
        self.request = sources.request if sources else prompt.request
        self.size = sum(map(len, passages))
        self._kept: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what `make` gives, and keep it for the request's other answers and judges."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast("T", self._kept[key])

    @lazy
    def text(self) -> SearchableText:
        return SearchableText(_searchable(self.passages, self.prompt))

    @lazy
    def question(self) -> Statement:
        """The last question of the request."""
        tail = self.request[-_QUESTION_CHARACTERS:]
        spans = sentences(tail) or [Span(0, 0)]
        asking = [span for span in spans if span.of(tail).endswith(("?", "？"))]
        return read_statement(tail, (asking or spans)[-1], frozenset())

    def matches(self, answer: str, claims: Claims) -> list[ClaimMatch]:
        """Return what the context's words say on each claim. It is kept, as it is the same for any judge."""
        return self.once((ClaimMatch, answer, claims.spans), lambda: list(self._match(answer, claims)))

    def as_reply(self, claim: Statement, match: ClaimMatch, source: SearchableText) -> ClaimMatch:
        """Return a claim's match, unless it is a bare yes or no, or says only what the question grants."""
        keys, question = {term.key for term in claim.terms}, self.question
        if keys in ({YES}, {NOT}):
            return _yes_or_no(YES in keys, question, source)
        if len(keys) > 1 and keys <= {term.key for term in question.terms} and not match.conflicts:
            is_granted = self.prompt.request in self.passages and _OPEN_QUESTION.search(question.text)
            return _settled(question.text) if is_granted else match
        return match

    def _match(self, answer: str, claims: Claims) -> Iterator[ClaimMatch]:
        source, asked = self.text, read_question(self.prompt.request).given
        statements = [
            read_statement(answer, span, asked, claims.statements.get(span)) for span in claims.spans
        ]
        is_reply = len(statements) == 1
        lookups = [(one, source, bearing_on(one, self.question, source, is_reply)) for one in statements]
        for claim, match in zip(statements, compare("", lookups), strict=True):
            yield self.as_reply(claim, match, source)


def bearing_on(
    claim: Statement, question: Statement, source: SearchableText, is_reply: bool
) -> Sequence[Sentence]:
    """Find a claim's sentences. A bare "1912" says nothing of what it is about, so the question says it."""
    if not is_reply or not claim.is_bare:
        return source.index.search(claim.terms, _SENTENCES)
    keys, topic = {term.key for term in claim.terms}, {term.key for term in question.terms}
    found = source.index.search((*claim.terms, *question.terms), _SENTENCES)
    found += source.index.search(claim.terms, 1)
    best = max(
        found, key=lambda sentence: (len(sentence.keys & keys), len(sentence.keys & topic)), default=None
    )
    if best is None:
        return []
    # The number may be in the context, but about something else.
    if all(term.kind == "number" for term in claim.terms):
        for other in found:
            has_number = any(term.kind == "number" and term.key not in topic for term in other.terms)
            if has_number and other.keys & topic > best.keys & topic:
                return [other]
    return [best]


def _yes_or_no(is_yes: bool, question: Statement, source: SearchableText) -> ClaimMatch:
    """A bare yes claims what the question says, and a bare no the opposite."""
    (match,) = compare("", [(question, source, source.index.search(question.terms, _SENTENCES))])
    match = replace(match, pair=None, rival=None, missing=())  # They are about the question's text.
    if is_yes:
        return match
    if match.conflicts:
        return _settled(match.quote)
    stated = match.by_words.entailment
    return replace(match, by_words=Relation(0.0, stated), conflict=stated, absent=1.0, scattered=1.0)


def _settled(quote: str) -> ClaimMatch:
    return ClaimMatch(quote, None, Relation(1.0, 0.0), 0.0, None, (), 0.0, 0.0)


def _searchable(passages: tuple[str, ...], prompt: Prompt) -> str:
    """The user's questions are left out: "Did it open in 1912?" is no evidence that it did."""
    asked = {turn.text for turn in prompt.turns if turn.role == "user"}
    prose = ("\n\n".join(_prose(_FENCE.sub("", passage))) for passage in passages)
    return "\n\n".join(
        without_questions(text) if passage in asked else text
        for passage, text in zip(passages, prose, strict=True)
    )


def without_questions(text: str) -> str:
    """Return a user's turn with only what it states."""
    kept, start = [], 0
    for span in sentences(text):
        if _ASKING.match(span.of(text)):
            kept.append(text[start : span.start])
            start = span.end
    return "\n".join([*kept, text[start:]])


def _prose(text: str) -> Iterator[str]:
    done = start = false_starts = 0
    while false_starts < _MOST_FALSE_STARTS and (found := _DATA.search(text, start)):
        try:
            value, start = _DECODER.raw_decode(text, found.start())
            records = list(_records(value, ""))
        except (ValueError, RecursionError):
            start, false_starts = found.end(), false_starts + 1
            continue
        yield text[done : found.start()]
        # An escape can stand for half a character.
        yield from (record.encode(errors="replace").decode() for record in records)
        done = start
    yield text[done:]


def _records(value: object, name: str) -> Iterator[str]:
    """One line for each object, so that its fields are found together and not mixed with its neighbours'."""
    fields, nested = [], []
    for key, part in with_checkpoints(value.items() if isinstance(value, dict) else [("", value)]):
        label = _KEY_JOINT.sub(" ", key).strip()
        for item in part if isinstance(part, list) else [part]:
            if isinstance(item, dict | list) or len(str(item)) > _LONGEST_FIELD:
                nested.append((item, label or name))
            else:
                fields.append(_field(label, item))
    if fields:
        yield " ".join((f"{name}: " if name else "").split() + "; ".join(fields).split())
    for item, label in nested:
        yield from _prose(item) if isinstance(item, str) else _records(item, label)


def _field(label: str, value: object) -> str:
    if value is None or value is False:
        return f"no {label}"
    return label if value is True else f"{label}: {value}" if label else str(value)
