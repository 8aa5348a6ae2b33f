"""Whether the context has a field's value, perhaps written in another way."""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise

from dubito.core.checkpoints import checkpoint, lazy, with_checkpoints
from dubito.core.generation import Prompt
from dubito.fields.comparison import is_free_text
from dubito.fields.dates import (
    Day,
    Moment,
    days_in,
    either_order,
    has_relative_day,
    moment_in,
    times_in,
)
from dubito.fields.leaves import values
from dubito.text.numbers import key_of
from dubito.text.terms import Term, opens_sentence, terms

# USD, DE and LHR stand for words, and the context may have only the words.
_CODE = re.compile(r"[A-Z]{2,3}|[a-z]{2}[-_][A-Z]{2}|[A-Z][a-z]+/[A-Z][A-Za-z_]+")
_ADDRESS = re.compile(r"(?i)[\w.+-]{1,64}+@[\w-]++(?:\.[\w-]++)++")
_FIGURES = re.compile(r"\+?\(?\d(?:[ ().-]{0,2}\d){6,}+")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[nt])++")


class ContextValues:
    """A request's context for fields. It is indexed once, when the first of its answers needs that."""

    def __init__(self, passages: Sequence[str], prompt: Prompt) -> None:
        self._passages = passages
        self._prompt = prompt

    @lazy
    def index(self) -> "ValueIndex":
        return ValueIndex(self._passages, offered(self._prompt.schemas))

    @lazy
    def text(self) -> str:
        return "\n".join(_ESCAPES.sub(_unescaped, passage) for passage in self._passages)


class ValueIndex:
    """The context, indexed once so that a look-up takes no longer for a long one."""

    def __init__(self, passages: Sequence[str], offered: frozenset[object]) -> None:
        self._offered = offered
        self._keys: set[str] = set()
        self._neighbours: set[tuple[str, str]] = set()
        self._first_names: set[str] = set()
        self._days: set[Day] = set()
        self._without_year: set[Day] = set()
        self._has_relative_day = False
        self._times: set[tuple[int, int]] = set()
        self._addresses: set[str] = set()
        self._figures: set[str] = set()
        for passage in passages:
            self._add(_ESCAPES.sub(_unescaped, passage))

    def _add(self, text: str) -> None:
        found = terms(text)
        self._keys.update(term.key for term in with_checkpoints(found))
        self._neighbours.update((one.key, other.key) for one, other in pairwise(with_checkpoints(found)))
        names = list(_joined_names(text, found))
        self._first_names.update(one.key for one, _ in names)
        # A middle name may be left out.
        self._neighbours.update((a.key, d.key) for (a, b), (c, d) in pairwise(names) if b is c)
        for day in (*days_in(found), *either_order(text)):
            self._days.update((day, Day(None, day.month, day.day)))
            if day.year is None:
                self._without_year.add(day)
        checkpoint()
        self._has_relative_day |= has_relative_day(text)
        checkpoint()
        self._times.update(times_in(text))
        checkpoint()
        self._addresses.update(address.lower() for address in _ADDRESS.findall(text))
        self._figures.update(_phone(figures) for figures in _FIGURES.findall(text))

    def has(self, value: object) -> bool | None:
        """Whether the context has a value. None if words cannot tell, as for a boolean or a label."""
        return None if isinstance(value, str | int | float) and value in self._offered else self.spells(value)

    def spells(self, value: object) -> bool | None:
        """The same, even for a value that a schema offers."""
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            return None
        if not isinstance(value, str):
            return self._has_number(Decimal(str(value)))
        if moment := moment_in(value):
            return self._has_moment(moment)
        if _ADDRESS.fullmatch(value):
            return value.lower() in self._addresses
        if _FIGURES.fullmatch(value) and _phone(value) in self._figures:
            return True
        return self._has_prose(value) if is_free_text(value) else self._has_words(value)

    def _has_number(self, number: Decimal) -> bool | None:
        if not number.is_finite():
            return None
        if key_of(number) in self._keys:
            return True
        # A debit, a percentage as a fraction, or a price in cents: right only if the schema means that.
        in_other_units = (-number, number * 100 if abs(number) < 1 else number / 100)
        return None if not number or any(key_of(other) in self._keys for other in in_other_units) else False

    def _has_moment(self, moment: Moment) -> bool | None:
        day, time = moment.day, moment.time
        if day and time in ((0, 0), (23, 59)):  # The start or the end of the day.
            time = None
        if time and self._times and time not in self._times:
            return False
        if day and day not in self._days:
            # "Tomorrow" and "on 4 March" leave something to be worked out.
            return (
                None
                if self._has_relative_day or Day(None, day.month, day.day) in self._without_year
                else False
            )
        return True if not time or self._times else None

    def _has_words(self, value: str) -> bool | None:
        found = terms(value)
        if not found:
            return None
        if missing := [term for term in found if term.key not in self._keys]:
            is_copied = any(_is_specific(term) or _is_caseless(term) for term in missing)
            return False if is_copied and not _CODE.fullmatch(value) else None
        for one, other in _joined_names(value, found):
            if self._neighbours.isdisjoint({(one.key, other.key), (other.key, one.key)}):
                # One person's first name with another's surname.
                return False if one.key in self._first_names else None
        return True

    def _has_prose(self, value: str) -> bool | None:
        """Prose is in the model's own words, but its names and numbers are not."""
        found = terms(value)
        missing = [term for term in found if term.key not in self._keys]
        for term in missing:
            if term.kind == "number" or (term.kind == "name" and not opens_sentence(value, term.start)):
                return False
        return True if 2 * len(missing) < len(found) else None


def _joined_names(text: str, found: Sequence[Term]) -> list[tuple[Term, Term]]:
    return [
        (one, other)
        for one, other in pairwise(with_checkpoints(found))
        if one.kind == other.kind == "name" and text[one.end : other.start] in _joints(one)
    ]


def _joints(name: Term) -> tuple[str, ...]:
    return (" ", ". ") if len(name.key) == 1 else (" ",)


def _is_specific(term: Term) -> bool:
    return term.kind in ("name", "number") or any(character.isdigit() for character in term.key)


def _is_caseless(term: Term) -> bool:
    """Korean, Chinese or Arabic has no capital to tell a name by, and a schema's labels are seldom in it."""
    return term.key.isalpha() and term.key.upper() == term.key


def _phone(figures: str) -> str:
    """The last nine digits, as a country code or a leading zero may come and go."""
    return re.sub(r"\D", "", figures)[-9:]


def _unescaped(escapes: re.Match[str]) -> str:
    """Tool results are mostly JSON, which may have "Zo\\u00eb" for "Zoë"."""
    text = escapes[0].encode().decode("unicode_escape")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def offered(schemas: Sequence[bytes]) -> frozenset[object]:
    """Return the values that the schemas offer, which the model chooses and does not copy.

    Those are each `enum` member, `const` and `default`, wherever it stands, so no `$ref` is followed.
    """
    return frozenset(value for schema in schemas for value in _offered(json.loads(schema)))


def _offered(schema: object) -> Iterator[object]:
    for path, value in values(schema):
        is_offered = path[-1:] in (("const",), ("default",)) or path[-2:-1] == ("enum",)
        if is_offered and isinstance(value, str | int | float) and not isinstance(value, bool):
            yield value
