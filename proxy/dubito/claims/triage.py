"""Tell what kind of answer was served, and which of its sentences are claims.

Wording excuses no sentence: one with a figure, a date or a name that the request lacks is a claim.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from dubito.claims.statement import read_statement
from dubito.core.checkpoints import lazy, with_checkpoints
from dubito.core.errors import Unavailable
from dubito.core.evidence import Claims, ComparedTexts, Context
from dubito.core.generation import Generation, Kind, Prompt, Span, Unchecked
from dubito.core.limits import MAX_CLAIMS
from dubito.text.claims import asks_only_for_fiction, declines, sort_sentences
from dubito.text.conclusion import calculates, is_arithmetic
from dubito.text.content import sort_of_number
from dubito.text.json_data import json_in, json_span
from dubito.text.markdown import code_spans
from dubito.text.wordlists import phrases
from dubito.text.words import Term

_PARTS = "step|part|option|tip|method|section|fact|point|reason|example|idea|question|takeaway|suggestion"
# "Here are 5 tips", "Step 2", "3. Setup" and "5 key facts" count the answer's own parts.
_OWN_COUNT = re.compile(
    rf"(?i)(?:\b(?:here(?:'s| is| are)|below are|following|these|top|day|{_PARTS})"
    rf"(?: the| some| my| our| an?)? #?|\A\W*(?=\d\d?[.)] )"
    rf"|(?:\A\W*|\b(?:like|want) )(?=\w+ (?:[a-z]+ )?(?:{_PARTS})s\b))"
    r"(\d\d?|[a-z]+)\b(?![,.:]\d| ?%)"
)
# "Would you like to hear about Gustave Eiffel?" says nothing of him.
_OFFERED_TOPIC = re.compile(r"\byou(?:['’]d| would)? (?:like|want)\b[a-z ]{0,40} about (?:the )?[A-Z][^,]*\Z")
# Figures that say what the model asks for or when its knowledge ends, and nothing about the world.
_OF_THE_CONVERSATION = re.compile(
    r"(?i)\b\w+[- ](?:digit|character|letter)s?\b|\A(?:do|did) you mean [\w ]+ \d or [\w ]+ \d(?=\?)"
    r"|\b(?:information|knowledge|data|training|update|cut-?off)(?: \w+)?"
    r" (?:after|beyond|past|up to|until|in) (?:[a-z]+ )?20\d\d\b"
)
_CURRENCY = r"(?:[$€£¥₹]|usd|eur|gbp|dollar|pound)"
_LARGEST_OWN_COUNT = 20
_LONG_WORD = re.compile(r"[^\W\d]{4,}")
# A heading with this many words that are found nowhere else says more than what follows is about.
_TELLING_HEADING = 3


class Sentences(Struct, frozen=True):
    """The answer's kind, its claims before a model splits any, and the parts of it that are not checked."""

    kind: Kind
    spans: tuple[Span, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()


class FactualSteps(Struct, frozen=True):
    """The claims of worked reasoning that bring in a fact. The other steps stand or fall with its result."""

    spans: frozenset[Span]


class _Request:
    """What a request has said already, so that an answer asserts nothing by repeating it."""

    def __init__(self, prompt: Prompt, arguments: Sequence[str] = ()) -> None:
        self._prompt = prompt
        self._arguments = arguments

    @lazy
    def whole(self) -> str:
        return "\n".join([*(turn.text for turn in self._prompt.turns), *self._arguments]).lower()

    @lazy
    def users(self) -> str:
        turns = (turn.text for turn in self._prompt.turns if turn.role == "user")
        return "\n".join([*turns, *self._arguments]).lower()

    def lacks(self, text: str, span: Span) -> Iterator[tuple[Term, str]]:
        """Yield a sentence's names that the request lacks, and its figures that the user did not give.

        A document has so many figures that one of them may well be there by chance.
        """
        statement = read_statement(text, span, frozenset())
        counts = {found.start(1) for found in _OWN_COUNT.finditer(statement.text)}
        for term in with_checkpoints(statement.specifics):
            written = statement.text[term.start : term.end].lower().removesuffix("'s").removesuffix("’s")
            if term.kind == "number":
                is_count = term.start in counts and term.key.isdigit() and int(term.key) <= _LARGEST_OWN_COUNT
                is_new = not is_count and not _has(self.users, written)
            else:
                is_new = written.partition("'")[0] not in phrases.NOBODY and not _has(self.whole, written)
            if is_new:
                yield term, written


def sentences(prompt: Prompt, answer: Generation, context: Context | None) -> Sentences:
    """Tell the answer's kind, and find the sentences of it that assert something."""
    text = answer.text
    if answer.refused and not text.strip() and not answer.tool_calls:
        return Sentences("refusal")
    if not answer.tool_calls and (json_in(text) is not None or (prompt.wants_json and text.strip())):
        return Sentences("structured")
    request = _Request(prompt, [call.arguments for call in answer.tool_calls])
    spans = _claims(text, request, context)
    if len(spans) > MAX_CLAIMS:
        raise Unavailable(
            "too_many_claims", f"the answer has more than Dubito's limit of {MAX_CLAIMS:,} claims"
        )
    code = tuple(Unchecked("code", span.start, span.end) for span in code_spans(text))
    if answer.tool_calls:
        checked = tuple(span for span in spans if _reports_a_fact(text, span, request, context))
        rest = (Unchecked("beside_tool_call", span.start, span.end) for span in sorted({*spans} - {*checked}))
        return Sentences("tool_call", checked, (*code, *rest))
    if (data := json_span(text)) and _is_all_that_is_said(answer, data, spans):
        return Sentences("structured")
    if not spans and declines(text):
        return Sentences("refusal", (), code)
    # Whoever asked for a check against the context gets it, however the user words the request.
    if context is None and text.strip() and asks_only_for_fiction(prompt.request):
        return Sentences("creative")
    return Sentences("factual" if spans else "no_claims", spans, code)


classified_sentences = sentences


def factual_steps(prompt: Prompt, answer: Generation, claims: Claims, texts: ComparedTexts) -> FactualSteps:
    """Find the steps before a conclusion that have a new name, or a new figure that is not worked out."""
    if texts.conclusion is None:
        return FactualSteps(frozenset())
    text, request = answer.text, _Request(prompt)
    has_sums = is_arithmetic(prompt.request, text, texts.conclusion)

    def is_fact(span: Span) -> bool:
        new = (term for term, _ in request.lacks(text, span))
        return not calculates(span.of(text)) and any(not has_sums or _is_year(term) for term in new)

    return FactualSteps(frozenset(filter(is_fact, claims.spans)))


def _claims(text: str, request: _Request, context: Context | None) -> tuple[Span, ...]:
    claims, headings, filler = sort_sentences(text)
    below = " ".join(span.of(text) for span in claims).lower() if headings else ""
    stating = (span for span in headings if _states_something(text, span, below, request, context))
    telling = (span for span in filler if _tells_something(text, span, request, context))
    return tuple(sorted([*claims, *stating, *telling]))


def _tells_something(text: str, filler: Span, request: _Request, context: Context | None) -> bool:
    """Whether courtesy, a refusal or a question has a new figure or name.

    To greet someone by name, to ask "A or B?" or to offer more on them claims nothing about them.
    """
    sentence = filler.of(text).rstrip("*_")
    is_choice = sentence.endswith("?") and " or " in sentence
    is_title = sentence.endswith(("?", ":")) and _is_title(sentence)
    # Samples each end with another question or offer, so only a context can tell that its names are wrong.
    invites = context is None and (sentence.endswith("?") or re.match(phrases.INVITATION, sentence))
    has_names = not (is_choice or is_title or invites or _OFFERED_TOPIC.search(sentence))
    addressed = len(greeting[0]) if (greeting := re.match(phrases.ADDRESS, sentence)) else 0
    own = [found.span() for found in _OF_THE_CONVERSATION.finditer(sentence)]
    new = (term for term, _ in request.lacks(text, filler) if not any(a <= term.start < b for a, b in own))
    return any(term.kind == "number" or (has_names and term.start >= addressed) for term in new)


def _is_title(line: str) -> bool:
    """In title case, or in a table's header, a capital makes no name."""
    return "|" in line or not any(map(str.islower, _LONG_WORD.findall(line)))


def _states_something(
    text: str, heading: Span, below: str, request: _Request, context: Context | None
) -> bool:
    """Whether a heading has a figure, a name or, against a context, several words that no claim repeats."""
    words, has_names = _LONG_WORD.findall(heading.of(text)), not _is_title(heading.of(text))
    for term, written in request.lacks(text, heading):
        if (term.kind == "number" or has_names) and not _has(below, written):
            return True
    if context is None or "|" in heading.of(text) or len(words) < _TELLING_HEADING:
        return False
    known = (below, request.whole, *map(str.lower, context.passages))
    return not any(word.lower()[:5] in other for word in words for other in known)


def _reports_a_fact(text: str, span: Span, request: _Request, context: Context | None) -> bool:
    """Beside a tool call a model mostly says what it will do, in words that no sample or context repeats."""
    sentence = span.of(text).replace("’", "'")
    if not re.match(phrases.INTENT, sentence) and context is not None:
        return (
            any(map(str.isdigit, sentence))
            or bool(re.search(phrases.HAS_VERB, sentence))
            or any(request.lacks(text, span))
        )
    return any(not _is_repeated(written, sentence, request) for _, written in request.lacks(text, span))


def _is_repeated(written: str, sentence: str, request: _Request) -> bool:
    """Whether the request has a name or a figure. "30 days" does not give "$30", but a bare value does."""
    figure = re.escape(written)
    money = rf"{_CURRENCY} ?{figure}(?![.,]?\d)|(?<![\d.,]){figure} ?{_CURRENCY}"
    if not re.search(money, sentence.lower()):
        return _has(request.whole, written)
    return re.search(rf"{money}|(?<![\d.,]){figure}(?![.,]?\d|[ -]?[a-z%])", request.whole) is not None


def _is_all_that_is_said(answer: Generation, data: Span, spans: Sequence[Span]) -> bool:
    """JSON that was cut off, or a valid block between pleasantries. A broken one may be an example."""
    is_meant = answer.truncated or json_in(data.of(answer.text)) is not None
    return is_meant and all(data.start <= span.start < data.end for span in spans)


def _has(text: str, written: str) -> bool:
    """Whether `written` is in `text`, and not only as part of a longer word or number."""
    edges = (r"(?<![\d.,])", r"(?![.,]?\d)") if written[:1].isdigit() else (r"(?<![a-z])", r"(?![a-z])")
    return written in text and re.search(re.escape(written).join(edges), text) is not None


def _is_year(term: Term) -> bool:
    return term.kind == "number" and sort_of_number(term) == "year"
