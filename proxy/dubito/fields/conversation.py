"""What the conversation says of a value, when nobody said that the answer must rest on it alone."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement, pairwise
from math import isclose

from dubito.core.checkpoints import checkpoint, lazy, with_checkpoints
from dubito.core.generation import Prompt
from dubito.fields.context import ContextValues
from dubito.text.terms import keys_of, terms

_TOKEN = re.compile(r"[a-z0-9]++(?:[-_][a-z0-9]++)*+")
_EXAMPLE = re.compile(r"(?:e\.g\b|such as|example|like|format)[^.]{0,60}\Z|e\.g\.[^.]{0,60}\Z")
_PERIOD = re.compile(
    r"(?i)\b(?:\d+|an?|one|two|three|six|twelve|next|last|this|of(?: the)?)[ -](?:\w+ )?"
    r"(?:day|week|fortnight|month|quarter|year|night|tag|woche|monat|jour|semaine|mois|día|dia|semana|mes|giorn)"
    r"|\bnet ?\d|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b|\bq[1-4]\b"
    r"|\d ?(?:日[以間後]|天|일 ?(?:이내|후))"
)
_MOST_OPERANDS = 60


class Conversation:
    """The texts that a value may come from. Each index is built when it is first needed."""

    def __init__(self, prompt: Prompt, values: ContextValues) -> None:
        self._prompt = prompt
        self._values = values
        self.is_whole = not (prompt.is_partial or prompt.attached)
        """The model saw nothing that Dubito cannot read, such as an image or a stored turn."""

    def has(self, value: object) -> bool | None:
        """Whether the sources have a value, however it is written. None if words cannot tell."""
        return self._values.index.has(value)

    def mentions(self, value: object) -> bool:
        """Whether the sources surely have a value, even one that a schema offers too."""
        return bool(self._values.index.spells(value))

    def has_id(self, value: object) -> bool | None:
        """Whether the sources have this very id. None if it may have been made from what is there."""
        wanted = str(int(value) if isinstance(value, float) and value.is_integer() else value).lower()
        if wanted in self._tokens or _found(wanted, self._text):
            return True
        if "@" not in wanted and sum(map(str.isdigit, wanted)) > 8 and wanted[0] in "+(" and self.has(value):
            return True  # A phone number, with or without its country.
        if _found(wanted, self._own_words):
            return None
        mention = _found(wanted, self._schemas)
        if mention and not _EXAMPLE.search(self._schemas, max(0, mention.start() - 80), mention.start()):
            return None
        # The user's "order 1042" may be the tool's "ORD-1042".
        numbered = re.fullmatch(r"[a-z]*[-_#]?0*(\d+)", wanted)
        return None if numbered and numbered[1] in self._tokens else False

    def has_ids_like(self, value: str) -> bool:
        """Whether a value is shaped like ids in the sources, as "ORD-1042" is like "ORD-7310"."""
        shape = _shape(value.lower())
        return shape.count("0") >= 3 and shape[0].isalpha() and shape in self._shapes

    def implies(self, amount: float, known: Sequence[float]) -> bool:
        """Whether an amount follows in one step from the answer's `known` figures and the sources'."""
        operands = list(dict.fromkeys([*known[-_MOST_OPERANDS:], *self._figures]))[:_MOST_OPERANDS]
        return any(isclose(abs(amount), abs(one), abs_tol=0.0051) for one in _results(operands, known))

    @lazy
    def has_period(self) -> bool:
        """Whether the sources have a span of time, such as "30 days", from which a date may be worked out."""
        return _PERIOD.search(self._text) is not None

    @lazy
    def _text(self) -> str:
        return self._values.text.lower()

    @lazy
    def _tokens(self) -> set[str]:
        return {token[0] for token in with_checkpoints(_TOKEN.finditer(self._text))}

    @lazy
    def _shapes(self) -> set[str]:
        return {_shape(token) for token in with_checkpoints(self._tokens)}

    @lazy
    def _figures(self) -> list[float]:
        keys = (term.key for term in terms(self._text) if term.kind == "number")
        return [float(key) for key in keys if re.fullmatch(r"-?\d+(?:\.\d+)?", key)][::-1]

    @lazy
    def _own_words(self) -> str:
        """An id in the model's earlier turns may rest on a tool result that the app has since dropped."""
        said = (turn.text for turn in self._prompt.turns if turn.role == "assistant")
        return "\n".join([*said, *self._prompt.earlier_calls]).lower()

    @lazy
    def _schemas(self) -> str:
        return b"\n".join(self._prompt.schemas).decode(errors="replace").lower()


def asks_for(prompt: Prompt, words: Iterable[str]) -> bool:
    """Whether the user's turns have any of these words, in any inflection."""
    wanted = keys_of(" ".join(words))
    said = (turn.text for turn in prompt.turns if turn.role == "user")
    return bool(wanted) and any(not wanted.isdisjoint(keys_of(text)) for text in said)


def _found(wanted: str, text: str) -> re.Match[str] | None:
    """Find an id, however it is spaced, but not as part of a longer one."""
    checkpoint()
    if "@" in wanted:
        return re.search(rf"(?<![\w.+-]){re.escape(wanted)}(?![\w-]|\.\w)", text)
    spaced = r"[-_ .()/:#]{0,2}".join(map(re.escape, filter(str.isalnum, wanted)))
    return re.search(rf"(?<![a-z0-9]){spaced}(?![a-z0-9])", text) if spaced else None


def _shape(token: str) -> str:
    return re.sub(r"\d", "0", token)


def _results(operands: Sequence[float], known: Sequence[float]) -> Iterable[float]:
    """Sums of the answer's figures and of their products, and then all that any two figures give."""
    products = [one * other for one, other in pairwise(known)]
    for series in (known, products):
        for step in (1, 2, 3):  # A list of items repeats its one, two or three figures.
            for start in range(min(len(series), _MOST_OPERANDS)):
                total = 0.0
                for figure in series[start::step]:
                    yield (total := total + figure)
    for one, other in with_checkpoints(combinations_with_replacement(operands, 2)):
        share = one * other / 100
        yield from (one + other, one - other, one * other, share, one / 2, other / 2)
        yield from (one + share, one - share, other + share, other - share)
        yield from (one / other, other / one) if one and other else ()
