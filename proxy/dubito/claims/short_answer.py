"""Find the short answer in a sentence, such as the Venus of "It is Venus, though Mercury is nearer"."""

import math
import re
from collections.abc import Iterator, Sequence, Set
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dubito.claims.slots import Value, is_jargon, is_same, values_in
from dubito.core.generation import Span
from dubito.judge.lexical import content_of
from dubito.text.figures import Figure
from dubito.text.markdown import bold_spans
from dubito.text.question import read_question, sorts_asked_for
from dubito.text.terms import Term, terms
from dubito.text.words import NOT

BARE_WORDS = 5
"""The most words of an answer that is no sentence."""
MANY_TERMS = 10
"""A sentence that adds more than this to its question explains, and has no one point."""
_FEW_TERMS = 2
_ROUNDING = 0.02
_LOOK_BACK = 20
_HEDGES = ("about", "aroun", "rough", "appro", "nearl", "some")  # Cut as in `Value.before`.

_FRAGMENT = re.compile(
    r"\W*(?:(?i:it|that)(?:['’]s| is| was) )?(\S+?(?: \S+?){0,3}?)[*_`]*(?:[,;—]\s| [-–(]|[.!]?\Z)"
)
_CODE = re.compile(r"`([^`\n]{1,80})`")
_SET_ASIDE = re.compile(r"(?i)\b(?:rather than|instead of|unlike)\W+(?:the |an? )?\W*\Z")
_IN_A_FORMULA = re.compile(r" ?[\^π×÷]| [-+*/] [\d(]")


class ShortAnswer(Struct, frozen=True):
    """A name, a figure or a few words that answer the question."""

    text: str
    span: Span
    """In its sentence."""
    keys: frozenset[str]
    value: Value | None = None
    stress: Literal["bold", "code", "first", ""] = ""
    """How the sentence sets it apart: in bold, as code, or on its own at the start."""

    @classmethod
    def of(cls, value: Value) -> "ShortAnswer":
        year = str(value.figure.year or "") if value.figure else ""
        return cls(
            value.text if year in value.text else f"{value.text} {year}", value.span, value.keys, value
        )

    @property
    def figure(self) -> Figure | None:
        return self.value.figure if self.value else None

    def is_like(self, other: "ShortAnswer") -> bool:
        """Whether the two are one, but for units, rounding or a part of a name or a date."""
        if not (self.value and other.value):
            return self.keys <= other.keys or other.keys <= self.keys
        a, b = self.figure, other.figure
        if not (a and b):
            return is_same(self.value, other.value)
        if {a.kind, b.kind} == {"year", "date"}:
            return a.face == b.year or b.face == a.year
        is_same_year = not (a.year and b.year) or a.year == b.year
        pairs = (self.value, other.value), (other.value, self.value)
        return is_same_year and any(is_same(*pair) or _rounds(*pair) for pair in pairs)


class ReplySentence:
    """A sentence, read beside the question that it replies to."""

    def __init__(self, question: str, text: str) -> None:
        self.text, self._question, self._asked = text, question, read_question(question)
        self._terms, self._content = terms(text), content_of(question, text)
        self._values = values_in(text, self._terms)
        given = self._asked.given - self._asked.options.keys()
        self._new = [term for term in self._terms if term.key not in given]

    def short_answer(self) -> ShortAnswer | None:
        """Find it by the way it is set apart, or else by what the question asks for."""
        bold = bold_spans(self.text)
        if stressed := [one for span in bold if (one := self._within(span, self._new))]:
            return replace(stressed[-1 if "=" in self.text else 0], stress="bold")
        # Code that opens the sentence, or that the question names, is what it is about.
        new_code = (
            one for one in _CODE.finditer(self.text) if one[1].partition("(")[0] not in self._question
        )
        if code := next(new_code, None) if not self.text.startswith("`") else None:
            return ShortAnswer(code[1], Span(*code.span(1)), frozenset([code[0]]), stress="code")
        if found := self._at_the_start() or self._unstressed():
            return found
        # A figure in bold is the answer even if the question has it too.
        picked = self._within(bold[0], self._terms) if len(bold) == 1 else None
        return replace(picked, stress="bold") if picked and picked.figure else None

    def candidates(self) -> Iterator[ShortAnswer]:
        """Yield the names and figures that could be the answer. Of a calculation, only results could."""
        results = [value for value in self._values if value.figure and self._is_result(value)]
        for value in results[::-1] or self._values:
            if _inside(value.span, self._new) and self._stands(value.span) and not _is_wording(value):
                yield ShortAnswer.of(value)

    def gives(self, answer: ShortAnswer) -> bool:
        """Whether it has this answer anywhere, and does not set it aside."""
        if answer.stress == "code":
            return answer.text in self.text
        if answer.value and any(
            answer.is_like(ShortAnswer.of(v)) and self._stands(v.span) for v in self._values
        ):
            return True
        if answer.figure:
            return False
        options = self.options_in(answer)
        found = [t for t in self._terms if t.key in answer.keys or self._asked.options.get(t.key) in options]
        has_all = answer.keys <= self._content.keys or bool(options and found)
        return has_all and all(self._stands(Span(term.start, term.end)) for term in found[:1])

    def denies(self, keys: Set[str]) -> bool:
        """Whether one of these keys stands under a negation."""
        return any(not denial.isdisjoint(keys) for denial in self._content.denials)

    def options_in(self, answer: ShortAnswer) -> set[int]:
        """Return which of the question's options an answer names."""
        return {self._asked.options[key] for key in answer.keys & self._asked.options.keys()}

    def _at_the_start(self) -> ShortAnswer | None:
        """A few new words and then a pause, as in "Venus, because of its clouds"."""
        start = None if "=" in self.text else _FRAGMENT.match(self.text)
        if not (start and (found := self._within(span := Span(*start.span(1)), self._new))):
            return None
        is_clause = not found.value and _inside(span, self._new) != _inside(span, self._terms)
        # "In 1618, ..." only sets the scene.
        is_setting = found.figure and any(map(str.isalpha, self.text[span.start : found.span.start]))
        return None if is_clause or is_setting else replace(found, stress="first")

    def _unstressed(self) -> ShortAnswer | None:
        """The first value of the sort that is asked for, or failing that one that comes before all else."""
        sorts = sorts_asked_for(self._question)
        for one in self.candidates() if sorts or len(self._new) <= MANY_TERMS else ():
            is_early = len(_inside(Span(0, one.span.start), self._new)) < _FEW_TERMS
            if one.value and (one.value.sort in sorts if sorts else is_early):
                return None if one.value.is_listed else one
        return self._within(Span(0, len(self.text)), self._new) if len(self._new) <= _FEW_TERMS else None

    def _within(self, span: Span, among: Sequence[Term]) -> ShortAnswer | None:
        """The answer that these terms give in a span, unless that is a clause."""
        found = _inside(span, among)
        if not found or len(found) > BARE_WORDS or any(t.key == NOT for t in _inside(span, self._terms)):
            return None
        keys, words = frozenset(term.key for term in found), Span(found[0].start, found[-1].end)
        values = [value for value in self._values if not set(found).isdisjoint(value.terms)]
        if values and (values[0].figure or keys <= {key for value in values for key in value.keys}):
            return (
                ShortAnswer.of(values[0])
                if self._stands(values[0].span) and not values[0].is_listed
                else None
            )
        return ShortAnswer(words.of(self.text), words, keys) if self._stands(words) else None

    def _is_result(self, value: Value) -> bool:
        return self.text[: value.span.start].rstrip(" *").endswith(("=", "≈"))

    def _stands(self, span: Span) -> bool:
        """Whether the sentence asserts what is in a span, and as more than an operand."""
        is_denied = self.denies({term.key for term in _inside(span, self._terms)})
        is_set_aside = _SET_ASIDE.search(self.text, max(0, span.start - _LOOK_BACK), span.start)
        return not (is_denied or is_set_aside or _IN_A_FORMULA.match(self.text, span.end))


def _inside(span: Span, found: Sequence[Term]) -> list[Term]:
    return [term for term in found if span.start <= term.start < span.end]


def _is_wording(value: Value) -> bool:
    """As a sentence's first word, "AI", "British", "Kenya's" and "one" mostly are."""
    if value.figure:
        return value.text.lower() == "one"
    return (
        value.is_opening or is_jargon(value.text) or value.is_adjective or value.text.endswith(("'s", "’s"))
    )


def _rounds(rough: Value, exact: Value) -> bool:
    """Whether a hedged amount is near enough to another, as "about $1,200" is to $1,199.10."""
    a, b = rough.figure, exact.figure
    if not (a and b and a.kind == b.kind == "amount" and a.dimension == b.dimension):
        return False
    return (
        any(word in _HEDGES for word in rough.before[:1])
        and a.digits < b.digits
        and math.isclose(a.value, b.value, rel_tol=_ROUNDING)
    )
