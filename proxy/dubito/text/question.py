"""Read questions: what one already says, which options it offers, and whether it is a follow-up."""

import re
from functools import lru_cache

from msgspec import Struct

from dubito.core.generation import Prompt
from dubito.text.sentences import sentences
from dubito.text.terms import Term, terms

# Only the end of a question is read, which bounds the cost of each pair and the size of the cache.
_TAIL = 1500
# A longer one carries a document. Its words are not given: the answer is to be picked from among them.
_LONGEST_PLAIN = 300
_LISTED = re.compile(r"(?:^|(?<=\s))\(?([A-J])[.):] +(.+?)(?=\s+\(?[A-J][.):] |$)", re.MULTILINE)
_OR = re.compile(r",? (?:or|oder|ou|o|или|vs\.?|versus|아니면|또는) |还是|還是|それとも")
_POLAR = re.compile(r"(?i)\W*(?:is|are|was|were|do|does|did|can|could|has|have|had|will|would|should)\b")
_NOT_AN_OPTION = re.compile(r"(?i)(?:more|less|fewer|not|no|so|false|later|earlier)\b")

_ASKS_FOR = (
    (
        re.compile(r"(?i)(?:\A|[.,?] )when (?:is|was|were|did|does|will)\b|\b(?:what|which) (?:year|date)\b"),
        ("year", "date", "time"),
    ),
    (re.compile(r"(?i)\bhow (?:many|much|long|old|far|often|tall|high|deep|fast|big|large)\b"), ("number",)),
    (re.compile(r"(?i)(?:\A|[.,?] |\band )whom?\b"), ("name",)),
)

_QUOTED = re.compile(r"“[^“”]*”")
_INNER_DOT = re.compile(r"\.(?=\w)|(?<=\b\w)\.")
_ONE_QUESTION = re.compile(r"[^.!?\n。！？؟]+[?？؟]")


class ParsedQuestion(Struct, frozen=True):
    """What the word rules need to know about a question, with the count of its distinct `numbers`."""

    given: frozenset[str]
    """Keys that an answer adds nothing by repeating."""
    options: dict[str, int]
    """Keys that point to exactly one of the options on offer, with that option's index."""
    polar: bool
    """It asks for yes or no."""
    numbers: int


def read_question(question: str) -> ParsedQuestion:
    """Parse the end of a request. Results are cached."""
    return _read(question[-_TAIL:])


def asked_in(request: str) -> str:
    """Return all of a short request, or the last question, if any, of one that carries a document."""
    if len(request) <= _LONGEST_PLAIN:
        return request
    tail = request[-_TAIL:]
    parts = [span.of(tail) for span in sentences(tail)]
    asked = [part for part in parts if part[-1] in "?？" or part.lower().startswith("question")]
    return asked[-1] if asked else ""


def sorts_asked_for(question: str) -> tuple[str, ...]:
    """Return the sorts of value that answer an English question, such as a name for "who", if it shows."""
    asking = asked_in(question)
    return next((sorts for pattern, sorts in _ASKS_FOR if pattern.search(asking)), ())


@lru_cache(maxsize=128)
def _read(question: str) -> ParsedQuestion:
    asking = asked_in(question)
    found = terms(asking)
    options = _distinctive(_listed_options(question) or _alternatives(asking, found))
    given = frozenset(term.key for term in found if term.kind != "negation") - {"yes"}
    numbers = len({term.key for term in found if term.kind == "number"})
    return ParsedQuestion(given, options, bool(_POLAR.match(asking)) and not options, numbers)


def _distinctive(options: list[set[str]]) -> dict[str, int]:
    owners: dict[str, list[int]] = {}
    for n, keys in enumerate(options):
        for key in keys:
            owners.setdefault(key, []).append(n)
    return {key: found[0] for key, found in owners.items() if len(found) == 1}


def _listed_options(question: str) -> list[set[str]]:
    listed = _LISTED.findall(question)
    if [letter for letter, _ in listed[:2]] != ["A", "B"]:
        return []
    return [{letter.lower(), *(term.key for term in terms(option))} for letter, option in listed]


def _alternatives(question: str, found: tuple[Term, ...]) -> list[set[str]]:
    """The phrases on either side of "or", and those listed with commas before it."""
    joints = list(_OR.finditer(question))
    if not joints or _NOT_AN_OPTION.match(question, joints[-1].end()):
        return []
    phrases: list[list[Term]] = []
    for term in found:
        last = phrases[-1][-1] if phrases else None
        if last and last.kind == term.kind != "word" and question[last.end : term.start] in (" ", "-", ". "):
            phrases[-1].append(term)
        else:
            phrases.append([term])
    right = next((n for n, phrase in enumerate(phrases) if phrase[0].start >= joints[-1].end()), 0)
    if not right:
        return []
    left = right - 1
    while (
        left
        and phrases[left - 1][0].kind == phrases[left][0].kind
        and question[phrases[left - 1][-1].end : phrases[left][0].start] in (", ", " or ")
    ):
        left -= 1
    return [{term.key for term in phrase} for phrase in phrases[left : right + 1]]


def is_follow_up(text: str) -> bool:
    """Whether the text is one question. Dubito knows its own follow-ups by this, and so keeps no state."""
    return _ONE_QUESTION.fullmatch(_INNER_DOT.sub("", _QUOTED.sub("…", text.strip()))) is not None


def questions_asked(prompt: Prompt) -> int:
    """Count the assistant's follow-up questions, Dubito's or the model's, since the first user turn."""
    roles = [turn.role for turn in prompt.turns]
    since = prompt.turns[roles.index("user") :] if "user" in roles else ()
    return sum(turn.role == "assistant" and is_follow_up(turn.text) for turn in since)
