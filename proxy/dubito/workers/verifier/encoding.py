"""Turn a context and a claim into the model's inputs. Training reads its examples through this module too."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from dubito.core.generation import Span
from dubito.text.sentences import sentences
from dubito.text.statements import LONGEST_STATEMENT, PassageStatement, Topic, pieces, statements
from dubito.text.terms import Term, terms
from dubito.workers.verifier import LOOK_BACK

START, SEPARATOR = 1, 2
# A token's marks index one table of embeddings. 0 is no mark.
LEAD, FUNCTION_WORD, _ASKED, _PAIRED, _OVERLAP = 1, 2, 3, 4, 8
_KINDS = ("word", "name", "number", "negation")
MARKS = _OVERLAP + 4 * len(_KINDS)

_FEWEST_EXCERPTS, _MOST_EXCERPTS = 4, 6
_MOST_CANDIDATES = 64
_LONGEST_PART = 600
_LONGEST_QUESTION, _LONGEST_LEAD = 160, 100

_DECORATION = re.compile(
    r"(?i)[*`]|\[\^?(?:[a-z]{3,8} ?)?\d{1,2}(?:, ?\d{1,2}){0,5}\]|【[^】]{1,40}】"
    r"|\((?:passage|source|doc|document)s? \d[^()]{0,30}\)"
    r"|(?:(?<=passage )|(?<=passages )|(?<=document )|(?<=source ))\d(?:(?:,| and|, and) \d\b){0,4}\b(?!\.\d)"
)
_LOOKS_BACK = re.compile(
    r"(?i)\W*(?:\S+ ){0,4}(?:it|its|they|their|them|this|these|those|s?he|his|her|both)\b|That\b"
)
_ITEM = re.compile(r"(\s*+)(?:[-*+•]|\d{1,3}[.)])\s++")
_TITLE = re.compile(r"#.*|.*:\**\s*|\*\*[^*]*\*\*\s*")


class ClaimText(Struct, frozen=True):
    text: str
    before: str = ""
    """The answer up to the claim. Only its last 2,000 characters are read."""


class Quote(Struct, frozen=True):
    """The statement of the context that shares most with a claim."""

    passage: int
    span: Span
    """In that passage: a sentence, a table's row or a whole JSON document."""
    text: str
    """As the model read it, with its headings, keys or column names."""


class EncodedPart(Struct, frozen=True):
    """One run of the model: T tokens of a claim, which attend to the M tokens of its excerpts."""

    excerpts: tuple[tuple[int, ...], ...]
    """The tokens of each. They do not depend on the claim, so the model reads an excerpt once for all."""
    tokens: NDArray[np.int64]
    marks: NDArray[np.int64]
    """(T, 3): where else each token's word occurs."""
    matches: NDArray[np.float32]
    """(T, M): 1 where two tokens belong to the same term."""
    relevance: NDArray[np.float32]
    """(M,): how well each token's statement covers the claim."""
    offsets: NDArray[np.int64]
    """(T, 2): in the claim's text. Empty for tokens that are not the claim's own."""
    quote: Quote | None


class Encoded(Struct, frozen=True):
    """A claim that is ready for the model. It has one part unless it is very long."""

    claim: str
    parts: tuple[EncodedPart, ...]


class _Excerpt(Struct, frozen=True):
    tokens: tuple[int, ...]
    keys: list[str]
    """Of each token's term, or empty."""
    owners: list[int]
    """Each token's statement."""
    statement_keys: list[set[str]]
    pairs: set[tuple[str, str]]


class ContextIndex:
    """Passages, cut into excerpts of a few statements and indexed by their terms."""

    def __init__(self, passages: Iterable[str], tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._groups = [
            (number, group)
            for number, passage in enumerate(passages)
            for group in _grouped(statements(passage))
        ]
        self._holders: dict[str, set[int]] = defaultdict(set)
        for at, (_, group) in enumerate(self._groups):
            for term in terms(" ".join(_worded(group))):
                self._holders[term.key].add(at)
        self._excerpts: dict[int, _Excerpt] = {}

    def encode(self, question: str, claim: ClaimText) -> Encoded:
        text = _undecorated(claim.text)
        asked = _keys(question[-LOOK_BACK:])
        lead = _undecorated(_lead(question, claim))
        parts = (self._part(lead, span.of(text), span.start, asked) for span in pieces(text, _LONGEST_PART))
        return Encoded(claim.text, tuple(parts))

    def _part(self, lead: str, text: str, start: int, asked: set[str]) -> EncodedPart:
        found = terms(text)
        weights = self._weights(_keys(lead), 0.4) | self._weights(
            {t.key for t in found if t.kind != "negation"}, 1
        )
        chosen = self._choose(weights)
        excerpts = [self._excerpt(at) for at in chosen]
        covers = [[_covered(weights, keys) for keys in excerpt.statement_keys] for excerpt in excerpts]
        most, which, nth = max(
            ((cover, -which, -nth) for which, row in enumerate(covers) for nth, cover in enumerate(row)),
            default=(0.0, 0, 0),
        )
        quote = self._quote(chosen[-which], -nth) if most else None
        quoted = excerpts[-which].statement_keys[-nth] if most else set()
        term_marks = self._marks(found, excerpts, quoted, asked)

        lead_tokens, own = (self._tokenized(s) for s in (lead, text))
        owners = _owners(found, own.offsets)
        lead_terms = terms(lead)
        keys = ["", *_token_keys(lead_terms, lead_tokens.offsets), *_token_keys(found, own.offsets), ""]
        before = 1 + len(lead_tokens.ids)
        marks = [(LEAD, 0, 0)] * before + [
            term_marks[n] if n >= 0 else (FUNCTION_WORD, 0, 0) for n in [*owners, -1]
        ]
        numbers = {key: number for number, key in enumerate(keys) if key}
        ours = np.array([numbers.get(key, -1) for key in keys])
        theirs = np.array([numbers.get(key, -2) for excerpt in excerpts for key in excerpt.keys])
        relevance = [row[n] / (most or 1) for row, e in zip(covers, excerpts, strict=True) for n in e.owners]
        return EncodedPart(
            excerpts=tuple(excerpt.tokens for excerpt in excerpts),
            tokens=np.array([SEPARATOR, *lead_tokens.ids, *own.ids, SEPARATOR], np.int64),
            marks=np.array(marks, np.int64),
            matches=(ours[:, None] == theirs).astype(np.float32),
            relevance=np.array(relevance, np.float32),
            offsets=np.array([(0, 0)] * before + own.offsets + [(0, 0)], np.int64) + start,
            quote=quote,
        )

    def _tokenized(self, text: str) -> Encoding:
        # JSON can carry half of a surrogate pair, which the tokenizer refuses.
        return self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)

    def _weights(self, keys: set[str], scale: float) -> dict[str, float]:
        size = len(self._groups)
        return {
            key: scale * math.log(1 + size / len(self._holders[key])) for key in keys if key in self._holders
        }

    def _choose(self, weights: dict[str, float]) -> list[int]:
        """The excerpts that together cover the most, best first."""
        size = len(self._groups)
        candidates = set(range(size)) if size <= _MOST_CANDIDATES else self._candidates(weights)
        held = {at: {key for key in weights if at in self._holders[key]} for at in sorted(candidates)}
        left = dict(weights)
        chosen: list[int] = []
        while held and len(chosen) < _MOST_EXCERPTS:
            # Among equals take a neighbour of the best, which may say the same in other words.
            best = max(held, key=lambda at: (_covered(left, held[at]), -abs(at - (chosen or [0])[0])))
            keys = held.pop(best)
            adds = any(left[key] == weights[key] for key in keys)
            if not adds and len(chosen) >= _FEWEST_EXCERPTS and size > _FEWEST_EXCERPTS + 1:
                break
            chosen.append(best)
            left.update({key: left[key] / 4 for key in keys})
        return chosen

    def _candidates(self, weights: dict[str, float]) -> set[int]:
        """Where the rarest terms meet, then where each occurs."""
        holders = [self._holders[key] for key in sorted(weights, key=lambda k: (len(self._holders[k]), k))]
        meeting = holders[0] if holders else {0}
        for others in holders[1:]:
            meeting = meeting & others or meeting
        few = _MOST_CANDIDATES // 8
        return {
            at for held in [meeting, *holders[: 2 * few]] for at, _ in zip(held, range(few), strict=False)
        }

    def _excerpt(self, at: int) -> _Excerpt:
        if at not in self._excerpts:
            group = self._groups[at][1]
            worded = _worded(group)
            text = " ".join(worded)
            found = terms(text)
            encoding = self._tokenized(text)
            ends = np.cumsum([len(words) + 1 for words in worded]).tolist()
            held = [_keys(" ".join(statement.topic)) for statement in group]
            for term in found:
                held[bisect_right(ends, term.start)].add(term.key)
            self._excerpts[at] = _Excerpt(
                tokens=(START, *encoding.ids, SEPARATOR),
                keys=["", *_token_keys(found, encoding.offsets), ""],
                owners=[0, *(bisect_right(ends, end - 1) for _, end in encoding.offsets), len(group) - 1],
                statement_keys=held,
                pairs=set(pairwise(term.key for term in found)),
            )
        return self._excerpts[at]

    def _marks(
        self, found: Sequence[Term], excerpts: list[_Excerpt], quoted: set[str], asked: set[str]
    ) -> list[tuple[int, int, int]]:
        near = {key for excerpt in excerpts for key in excerpt.keys}
        pairs = pairwise(term.key for term in found)
        paired = [False, *(any(pair in excerpt.pairs for excerpt in excerpts) for pair in pairs), False]
        marks = []
        for n, term in enumerate(found):
            closeness = 3 if term.key in quoted else 2 if term.key in near else int(term.key in self._holders)
            overlap = _OVERLAP + 4 * _KINDS.index(term.kind) + closeness
            marks.append((overlap, _PAIRED + 2 * paired[n] + paired[n + 1], _ASKED * (term.key in asked)))
        return marks

    def _quote(self, at: int, nth: int) -> Quote:
        passage, group = self._groups[at]
        return Quote(passage, group[nth].span, _worded([group[nth]])[0])


def _grouped(found: Iterable[PassageStatement]) -> Iterator[list[PassageStatement]]:
    group: list[PassageStatement] = []
    size = 0
    for statement in found:
        length = len(_words(statement, group[-1].topic if group else ()))
        if group and size + length > LONGEST_STATEMENT:
            yield group
            group, size, length = [], 0, len(_words(statement, ()))
        group.append(statement)
        size += length
    if group:
        yield group


def _worded(group: Sequence[PassageStatement]) -> list[str]:
    return list(map(_words, group, [(), *(statement.topic for statement in group)]))


def _words(statement: PassageStatement, last: Topic) -> str:
    """The statement, after as much of its topic as has changed."""
    topic = statement.topic
    shared = next((n for n, name in enumerate(topic) if last[n : n + 1] != (name,)), len(topic))
    if shared == len(topic) < len(last):
        shared -= 1
    if not (changed := ", ".join(topic[shared:])):
        return statement.text
    return f"{changed}: {statement.text.removeprefix(':')}".rstrip()


def _lead(question: str, claim: ClaimText) -> str:
    """What a reader needs to understand the claim: the question, a heading or the sentence before."""
    before = claim.before[-LOOK_BACK:]
    *lines, opening = before.split("\n")
    if opening.strip() == "|":
        rows = next((n for n, line in enumerate(reversed(lines)) if "|" not in line), len(lines))
        return lines[-rows].strip("| \r")[:_LONGEST_LEAD] if rows else ""
    if len(before.strip()) < 40:
        return f"{question.strip()[-_LONGEST_QUESTION:]} {before.strip(' -#|')}".strip()
    if item := _ITEM.fullmatch(opening):
        for line in reversed(lines):
            outer = _ITEM.match(line)
            if len(outer[1]) < len(item[1]) if outer else _TITLE.fullmatch(line):
                return line[outer.end() if outer else 0 :].strip("# \r")[-_LONGEST_LEAD:]
    if _LOOKS_BACK.match(claim.text[:200]) or claim.text.count(" ") < 5:
        recent = before[-600:]
        last = next((span.of(recent) for span in reversed(sentences(recent))), "")
        return last if len(last) <= _LONGEST_LEAD else next(pieces(last, _LONGEST_LEAD)).of(last) + "."
    return ""


def _undecorated(text: str) -> str:
    """Emphasis and citations become spaces, so that offsets hold."""
    return _DECORATION.sub(lambda found: " " * len(found[0]), text)


def _keys(text: str) -> set[str]:
    return {term.key for term in terms(text)}


def _covered(weights: dict[str, float], keys: set[str]) -> float:
    return math.fsum(weights[key] for key in keys & weights.keys())


def _owners(found: Sequence[Term], offsets: Sequence[tuple[int, int]]) -> list[int]:
    """The term that each token is part of, or -1."""
    starts = [term.start for term in found]
    nearest = ((bisect_right(starts, end - 1) - 1, start) for start, end in offsets)
    return [n if n >= 0 and found[n].end > start else -1 for n, start in nearest]


def _token_keys(found: Sequence[Term], offsets: Sequence[tuple[int, int]]) -> list[str]:
    return [found[n].key if n >= 0 else "" for n in _owners(found, offsets)]
