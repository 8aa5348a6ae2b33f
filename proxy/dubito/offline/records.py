"""A labelled answer or a question from a file, and whether an answer matches the gold ones."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

import msgspec
from msgspec import Raw, Struct
from scipy.optimize import linear_sum_assignment

from dubito.core.errors import ApiError
from dubito.core.generation import Generation, Span, ToolCall
from dubito.core.records import ClaimLabel
from dubito.text.conclusion import conclusion
from dubito.text.final_answer import final_text
from dubito.text.json_data import canonical, json_in
from dubito.text.labels import label_in
from dubito.text.spelling import normalised
from dubito.text.terms import terms
from dubito.text.words import NOT, YES
from dubito.wire.api import Request
from dubito.wire.chat import CHAT
from dubito.wire.given import read_calls
from dubito.wire.objects import Members

LabelSource = Literal["file", "match", "model"]


class Record(Struct, frozen=True, kw_only=True):
    """One row of a file: a request, perhaps its answer and samples, and what says whether that is right."""

    id: str
    place: str
    """Where it is in its file, for messages."""
    model: str = ""
    body: Members
    """The chat request without its model: `messages`, and any settings."""
    answer: Generation | None = None
    """None for a question that is yet to be asked."""
    samples: tuple[Generation, ...] = ()
    witnesses: dict[str, tuple[Generation, ...]] = {}
    """Other models' answers, by model."""
    gold: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """The closed set that the answer is chosen from."""
    correct: bool | None = None
    """None until it is graded."""
    graded_by: LabelSource = "file"
    claims: tuple[ClaimLabel, ...] | None = None
    unsupported: tuple[Span, ...] | None = None

    @property
    def request(self) -> Request:
        return CHAT.read_request(self.body, self.model)

    @property
    def text(self) -> str:
        """The answer's text, or its tool calls written out."""
        if self.answer is None:
            return ""
        return canonical(self.answer) if self.answer.tool_calls else self.answer.text


def label_sources(counts: Mapping[LabelSource, int], grader: str | None) -> str:
    """Say how many labels came from where."""
    sources = {
        "file": "from the file",
        "match": "by normalised match",
        "model": f"model-labelled by {grader}",
    }
    return ", ".join(f"{count:,} {sources[source]}" for source, count in counts.items())


def digest(*parts: object) -> str:
    """A stable key for anything that can be written as JSON."""
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:32]


def calls_in(gold: str) -> tuple[ToolCall, ...]:
    """Return the calls that a gold answer spells as JSON, if it does."""
    try:
        is_meant = '"arguments"' in gold and json_in(gold) is not None
        return read_calls(Raw(gold.strip().encode())) if is_meant else ()
    except ApiError:
        return ()


def is_gold(answer: Generation, gold: Sequence[str], labels: Sequence[str] = ()) -> bool:
    """Whether an answer matches a gold one. Calls match the name of their tool, or the calls expected."""
    if not (calls := answer.tool_calls):
        return matches(answer.text, [text for text in gold if not calls_in(text)], labels)
    return any({call.name for call in calls} == {one} or _are_expected(calls, calls_in(one)) for one in gold)


def _are_expected(calls: Sequence[ToolCall], expected: Sequence[ToolCall]) -> bool:
    """Whether each call is another of those expected, in any order. It may have further arguments."""
    if len(calls) != len(expected):
        return False
    fits = [[_is_expected(call, one) for one in expected] for call in calls]
    return all(fits[row][column] for row, column in zip(*linear_sum_assignment(fits, True), strict=True))


def _is_expected(call: ToolCall, expected: ToolCall) -> bool:
    given, wanted = (json_in(one.arguments or "{}") for one in (call, expected))
    if not (isinstance(given, dict) and isinstance(wanted, dict)):
        return (call.name, call.arguments) == (expected.name, expected.arguments)
    return call.name == expected.name and all(_plain(given.get(k)) == _plain(v) for k, v in wanted.items())


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return normalised(value) if isinstance(value, str) else value


def matches(answer: str, gold: Iterable[str], labels: Sequence[str] = ()) -> bool:
    """Whether an answer gives a gold one, whatever its case, accents, articles, inflection or numerals.

    Worked reasoning is matched by its result, as the right number often turns up on the way to a wrong one.
    """
    if labels:
        return label_in(answer, labels) in {label_in(accepted, labels) for accepted in gold} - {None}
    result = conclusion(answer := final_text(answer))
    stated = result.of(answer) if result else answer
    words, whole = _keys(stated), normalised(stated)
    return any(normalised(accepted) == whole or _gives(words, _keys(accepted)) for accepted in gold)


def _keys(text: str) -> list[str]:
    """A word that is denied, as in "not Paris" but not in "No, Paris", is another word than the plain one."""
    found = terms(text)
    denied = {
        term
        for before, term in pairwise(found)
        if before.key == NOT and text[before.end : term.start].isspace()
    }
    return [f"{NOT} {term.key}" if term in denied else term.key for term in found]


def _gives(words: Sequence[str], gold: Sequence[str]) -> bool:
    if gold in ([YES], [NOT]):  # "Yes, it is not far" does not say no.
        return words[:1] == gold
    # Room for a middle name, or for "4 July" against "July 4", but not for words from all over a passage.
    width, wanted = len(gold) + 1, set(gold)
    return any(
        word in wanted and wanted <= set(words[start : start + width]) for start, word in enumerate(words)
    )
