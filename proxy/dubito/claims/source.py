"""The context as scorer 2 reads it: statements indexed by their terms, and figures with their subjects."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from dubito.claims.matching import SearchableText
from dubito.claims.reference import Reference, without_questions
from dubito.core.checkpoints import with_checkpoints
from dubito.core.generation import Span
from dubito.text.figures import Figure, figures, named
from dubito.text.instructions import without_examples, without_instructions
from dubito.text.search import Sentence
from dubito.text.statements import LONGEST_STATEMENT, statements
from dubito.text.stemming import UNKNOWN, language_code, stemmed
from dubito.text.terms import Term
from dubito.text.wordlists.units import CURRENCIES, SCALES, UNITS

_CLAUSE_BREAK = re.compile(r"[,;] |[|=]|\s(?:and|but|while|whereas|versus|vs|compared|und|et|y)\s")
_WORD = re.compile(r"[^\W\d_]{2,}|[$€£%]")
_HAS_WORDS = re.compile(r"[^\W\d_]")
_DECLARED_SCALE = re.compile(
    r"(?i)(?:\bin (?:\S{1,3} )?|\((?:\S{1,7} )?)(thousand|million|billion|lakh|crore)s?\b"
)
_DENIED_FIELD = re.compile(r"([^,:]{1,60}): (?i:no|none|false|[✗✘❌])(?=[,.]|\Z)")
_EMPTY_FIELD = re.compile(r"[^,:]{1,60}: not given(?:[,.]|\Z)")
_DOCUMENT = re.compile(r"(?im)^\W{0,3}(?:passage|source|doc(?:ument)?) ?\[?#?(\d{1,2})\b|^\[(\d{1,2})\]")
# As in `temp_min`, `birth_year`, `games_won` and `requests_per_second`.
_NO_UNITS = frozenset({"min", "second", "hour", "day", "week", "month", "year", "won", "per"})
_MOSTLY_ASCII = 0.85
_MOST_EQUALS = 200


class Clause(Struct, frozen=True, gc=False):
    """Where a figure's clause starts, and the keys of its words, other than those of any amount."""

    start: int
    keys: frozenset[str]


class SourceFigure(Struct, frozen=True, gc=False):
    """A figure of the context, with the words that say what it is a figure of."""

    figure: Figure
    sentence: Sentence
    label: frozenset[str]
    """The keys of its own clause, field or column."""
    is_field: bool
    scale: float
    """What its passage says that amounts are given in, as by "in millions"."""
    currencies: frozenset[str]
    """The dimensions of the currencies that its statement names apart from any figure."""


class _Line(Struct, gc=False):
    topic: str
    text: str
    quote: str
    passage: int


class Source:
    """Passages, indexed in time and space that are linear in their size."""

    def __init__(self, passages: tuple[str, ...], question: str) -> None:
        self.passages = passages
        lines = [line for at, passage in enumerate(passages) for line in _lines(passage, at)]
        said = "\n".join(line.text for line in lines)
        code = language_code(said)
        self.is_surely_english = code == "en"
        self.language = "en" if code == UNKNOWN and _may_be_english(said, question) else code
        texts = [stemmed(line.topic + line.text, self.language) for line in with_checkpoints(lines)]
        starts = list(accumulate((len(text) + 1 for text in texts), initial=0))
        spans = [Span(start, start + len(text)) for start, text in zip(starts, texts, strict=False)]
        self.text = SearchableText("\n".join(texts), spans)
        self._lines = dict(zip(spans, lines, strict=True))
        scales = [_declared_scale(passage) for passage in passages]
        self._entries = {
            sentence.span: list(_entries(sentence, len(line.topic), scales[line.passage]))
            for sentence in with_checkpoints(self.text.index.sentences)
            for line in (self._lines[sentence.span],)
        }
        every = [entry for entries in self._entries.values() for entry in entries]
        self._columns: dict[tuple[int, frozenset[str]], list[Figure]] = defaultdict(list)
        for entry in with_checkpoints(every):
            self._columns[self._column(entry)].append(entry.figure)
        self._sizes = sorted(
            (abs(size), at)
            for at, e in enumerate(with_checkpoints(every))
            for size in {e.figure.amount, e.figure.value, e.figure.face}
        )
        self._every = every

    def quote(self, sentence: Sentence) -> str:
        """Return a statement as people should see it."""
        return self._lines[sentence.span].quote

    def entries(self, sentence: Sentence) -> Sequence[SourceFigure]:
        return self._entries[sentence.span]

    def beside(self, sentence: Sentence) -> Sequence[Sentence]:
        """Return a statement with the one before it and the one after."""
        every = self.text.index.sentences
        at = bisect_left(every, sentence.span, key=lambda one: one.span)
        return every[max(0, at - 1) : at + 2]

    def column(self, entry: SourceFigure) -> Sequence[Figure]:
        """Return the figures of a passage that have the same label, such as a table's column."""
        return self._columns[self._column(entry)]

    def between(self, low: float, high: float) -> list[SourceFigure]:
        """Return some of the figures in a range, whether by their face, their amount or their value."""
        first, end = bisect_left(self._sizes, (low, 0)), bisect_right(self._sizes, (high, len(self._every)))
        return [self._every[at] for _, at in self._sizes[first : min(end, first + _MOST_EQUALS)]]

    def documents(self, by_order: bool) -> dict[int, str]:
        """Return the texts that an answer may cite, by the numbers that they bear, or else `by_order`."""
        found: dict[int, str] = defaultdict(str)
        for passage in self.passages:
            marks = list(_DOCUMENT.finditer(passage))
            for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(passage)], strict=False):
                found[int(mark[1] or mark[2])] += passage[mark.end() : end]
        return dict(enumerate(self.passages, 1)) if by_order and not found else found

    def _column(self, entry: SourceFigure) -> tuple[int, frozenset[str]]:
        return self._lines[entry.sentence.span].passage, entry.label


def source_of(reference: Reference, only_facts: bool = False) -> Source:
    """Return a request's context without the user's questions and the prompt's sample replies.

    With `only_facts` it lacks rules and requests too, which are no evidence that something was done.
    """

    def read() -> Source:
        turns = reference.prompt.turns
        asked, results = ({turn.text for turn in turns if turn.role == role} for role in ("user", "tool"))
        if reference.sources and reference.sources.purpose in ("rewrite", "details"):
            results = set(reference.passages)  # All of such a text counts, its questions and requests too.
        passages = [
            text if text in results else without_examples(without_questions(text) if text in asked else text)
            for text in reference.passages
        ]
        if not only_facts:
            return Source(tuple(passages), reference.question.text)
        facts = tuple(text if text in results else without_instructions(text) for text in passages)
        return source_of(reference) if facts == tuple(passages) else Source(facts, reference.question.text)

    return reference.once((Source, only_facts), read)


def clauses_of(text: str, found: Sequence[Term], read: Sequence[Figure], start: int = 0) -> list[Clause]:
    """Return the clause or field of each figure. What stands before `start` is a clause of its own."""
    inside = {at for figure in read for at in range(figure.span.start, figure.span.end + (figure.year > 0))}
    cuts = (cut.end() for cut in _CLAUSE_BREAK.finditer(text, start) if cut.start() not in inside)
    starts = [0, start, *cuts]
    amounts = {
        at for one in read if one.kind in ("amount", "time") for at in range(one.span.start, one.span.end)
    }
    words: dict[int, list[Term]] = defaultdict(list)
    for term in found:
        if term.start not in amounts and term.kind != "negation":
            words[bisect_right(starts, term.start)].append(term)
    clauses = []
    for span in (figure.span for figure in read):
        at = bisect_right(starts, span.start)
        keys = frozenset(term.key for term in words[at] if not span.start <= term.start < span.end)
        clauses.append(Clause(starts[at - 1], keys))
    return clauses


def _may_be_english(text: str, question: str) -> bool:
    """Data, and a PDF's words run together, look like no language. An English question settles it."""
    sample = text[:: len(text) // 2000 + 1]
    is_plain = len(sample.encode("ascii", "ignore")) >= _MOSTLY_ASCII * len(sample)
    return is_plain and language_code(question) == "en"


def _lines(passage: str, number: int) -> list[_Line]:
    """A table from a PDF has each cell on a line of its own, so a line without words joins the one before."""
    lines: list[_Line] = []
    for statement in with_checkpoints(statements(passage)):
        topic = ", ".join(statement.topic) + ": " if statement.topic else ""
        text, written = statement.text.removeprefix(":"), statement.span
        is_prose = written.end - written.start <= len(text) + 20 and ": " not in text and bool(text)
        last = lines[-1] if lines and lines[-1].topic == topic else None
        if last and not _HAS_WORDS.search(text) and len(last.text) + len(text) < LONGEST_STATEMENT:
            last.quote = last.text = f"{last.text.removesuffix('.')} {text}"
        else:
            said = _DENIED_FIELD.sub(r" no \1", _EMPTY_FIELD.sub("", text))
            lines.append(_Line(topic, said, written.of(passage) if is_prose else topic + text, number))
    return lines


def _declared_scale(passage: str) -> float:
    return SCALES[found[1].lower()] if (found := _DECLARED_SCALE.search(passage)) else 1


def _entries(sentence: Sentence, topic_end: int, scale: float) -> Iterator[SourceFigure]:
    text = sentence.text
    if not any(term.kind == "number" or term.key[-1].isdigit() for term in sentence.terms) and not re.search(
        "noon|mid(?:day|night)|half|quarter", text
    ):
        return
    # A number in the topic that ends a name is the place of an item in its list.
    read = [
        figure
        for figure in figures(text, sentence.terms)
        if figure.span.start >= topic_end or figure.kind != "amount" or figure.face > 50 or figure.unit
    ]
    named_apart = (CURRENCIES.get(word.lower()) for word in _WORD.findall(text) if word.isupper())
    currencies = frozenset(unit.dimension for unit in named_apart if unit)
    for figure, clause in zip(read, clauses_of(text, sentence.terms, read, topic_end), strict=True):
        is_field = ": " in text[clause.start : figure.span.start]
        if figure.span.start < topic_end and figure.kind == "amount" and not figure.unit:
            figure = replace(figure, kind="code")  # It names the record, and is no rival of its values.
        yield SourceFigure(_with_field_unit(text, figure), sentence, clause.keys, is_field, scale, currencies)


def _with_field_unit(text: str, figure: Figure) -> Figure:
    """A bare value takes its unit and scale from its key or column: `amount_cents`, `Sales ($ millions)`."""
    before = text[max(0, figure.span.start - 60) : figure.span.start]
    if figure.kind not in ("amount", "year") or figure.unit or figure.noun or not before.endswith(": "):
        return figure
    words = _WORD.findall(re.split(r", |: ", before[:-2])[-1])
    scale = (
        next(filter(None, (named(word, SCALES) for word in words)), 1) if figure.scale == 1 else figure.scale
    )
    unit = next(filter(None, (named(word, UNITS) for word in words[1:][::-1][:2])), None)
    if unit and not _NO_UNITS.intersection(map(str.lower, words)):
        return replace(figure, kind="amount", step=figure.step or 1, scale=scale, unit=unit)
    return replace(figure, scale=scale)
