"""A claim in the form in which it is looked up: what it says, and which of its words must be exact."""

import re
from collections.abc import Sequence

from msgspec import Struct

from dubito.core.generation import Span
from dubito.text.language import language_of
from dubito.text.spelling import stem
from dubito.text.terms import Term, terms
from dubito.text.wordlists.languages import GERMAN
from dubito.text.words import plain

# Words with which an answer points to its sources or strings its points together. No source need have them.
_FRAMING = frozenset(
    map(
        stem,
        """according article author based context document excerpt given information passage provide
        provided source summary summarize text mention state say said note suggest describe discuss explain
        highlight emphasize express argue report indicate conclude conclusion include involve follow
        following despite due during specific specifically various several main key important example
        instance additional finally however meanwhile ultimately currently recently please""".split(),  # noqa: SIM905
    )
)
_NUMBERED = r"\b(?:passage|source|document|step)s? #?\d{1,2}(?:(?:, and|,| and| &) \d{1,2})*+\b"
_NAMED = r"the (?:given |provided )?(?:passages?|context|text|article|documents?|information)\b(?: provided)?"
_CITATION = re.compile(
    rf"(?i)\b(?:based on|according to) (?:{_NUMBERED}|{_NAMED}),?|\(?{_NUMBERED}[):]?"
    r"|\[\^?\d{1,3}(?:, ?\d{1,3})*+\]|\b(?:in|within|under) \d{1,4} words\b|\A\W{0,2}(?:yes|no)\W{0,2},"
)
# "**Keep a Schedule:** go to bed at ten" opens with a title, whose capitals make no names.
_LABEL = re.compile(r"\*\*[^*]{1,60}(?::\*\*|\*\*:)(?= +\S)|[^:,.\d]{1,40}:(?= +\S)")
_OPENING = re.compile(r"(?:\A|[:：.!?])\W*\Z")
# All that "Yes, it does." and "No, there isn't." say is in their first word.
_ECHO = re.compile(r"\W*(?:it|he|she|they|there|you|we|that) [\w'’]{2,9}(?: not)?\W*")
_GERMAN_NOUN = re.compile(r"(?:\A|[a-zäöüß] )(?:[Dd](?:er|ie|as)|[Ee]ine) [A-ZÄÖÜ]")
_WORD = re.compile(r"\w+")
# "The two sides" and "a third party" are wording more often than they are counts.
_SMALL_COUNTS = frozenset("123")
_LONGEST_VALUE = 5


class Statement(Struct, frozen=True):
    """A claim, read for looking up."""

    span: Span
    text: str
    """With blanks in the place of citations."""
    terms: tuple[Term, ...]
    """Without framing words. Their offsets are in the statement's own text."""
    new: tuple[Term, ...]
    """Those that the question lacks, or all if it has them all."""
    specifics: tuple[Term, ...]
    """The new ones that are surely names or numbers."""
    served: str | None = None
    """The span's own text, if `text` restates it."""

    @property
    def hypothesis(self) -> str:
        """The text that judges see."""
        return " ".join(self.text.replace("**", "").split())

    @property
    def is_bare(self) -> bool:
        """Whether it is a name, a date or a few words, which mean something only as a reply."""
        is_value = all(term.kind in ("name", "number") for term in self.terms)
        return (
            len(self.terms) <= (_LONGEST_VALUE if is_value else 2)
            and len(self.text.split()) <= len(self.terms) + 1
        )

    def place(self, part: Term | Span) -> Span:
        """Return where a part of it stands in the served text."""
        if self.served is None:
            return Span(self.span.start + part.start, self.span.start + part.end)
        keys = {term.key for term in self.terms if part.start <= term.start < part.end}
        same = [term for term in terms(self.served) if term.key in keys]
        return Span(self.span.start + same[0].start, self.span.start + same[-1].end) if same else self.span


def read_statement(answer: str, span: Span, asked: frozenset[str], restated: str | None = None) -> Statement:
    """Read a claim. `asked` holds the question's keys, and `restated` is an atomic claim as a sentence."""
    written = restated or span.of(answer)
    text = _CITATION.sub(lambda found: " " * len(found[0]), written)
    if not _WORD.search(text) or _ECHO.fullmatch(text):
        text = written
    every = terms(text)
    found = tuple(t for t in every if t.key not in _FRAMING or is_name(text, t)) or every
    served = span.of(answer) if restated else None
    if served:  # The subject that an atom borrows is checked where it stands.
        asked |= {term.key for term in found} - {term.key for term in terms(served)}
    new = tuple(term for term in found if term.key not in asked) or found
    return Statement(span, text, found, new, tuple(_specifics(text, new)), served)


def _specifics(text: str, found: Sequence[Term]) -> list[Term]:
    label = _LABEL.match(text)
    names_from = len(text) if _capitalises_nouns(text) else label.end() if label else 0
    return [
        term
        for term in found
        if (term.kind == "number" and not (term.key in _SMALL_COUNTS and text[term.start].isalpha()))
        or (term.start >= names_from and is_name(text, term))
    ]


def is_name(text: str, term: Term) -> bool:
    """Whether a term is surely a name. Any word may have a capital at the start of a sentence."""
    return term.kind == "name" and not _OPENING.search(text, max(0, term.start - 6), term.start)


def may_be_german(text: str) -> bool:
    """Whether a capital may make no name in it. A short sentence shows that only by an article."""
    return _GERMAN_NOUN.search(text) is not None or _capitalises_nouns(text)


def _capitalises_nouns(text: str) -> bool:
    return language_of(map(plain, _WORD.findall(text))) is GERMAN
