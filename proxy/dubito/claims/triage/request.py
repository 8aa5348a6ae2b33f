"""Find the figures and names that a sentence adds to its request. No wording excuses those."""

import re
from collections.abc import Iterator, Sequence

from dubito.claims.statement import read_statement
from dubito.core.checkpoints import lazy, with_checkpoints
from dubito.core.generation import Prompt, Span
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
LONG_WORD = re.compile(r"[^\W\d]{4,}")


class Request:
    """What a request has said already, so that an answer asserts nothing by repeating it."""

    def __init__(self, prompt: Prompt, arguments: Sequence[str] = ()) -> None:
        self.prompt = prompt
        self._arguments = arguments

    @lazy
    def whole(self) -> str:
        return "\n".join([*(turn.text for turn in self.prompt.turns), *self._arguments]).lower()

    @lazy
    def users(self) -> str:
        turns = (turn.text for turn in self.prompt.turns if turn.role == "user")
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
                is_new = not is_count and not mentions(self.users, written)
            else:
                is_new = written.partition("'")[0] not in phrases.NOBODY and not mentions(self.whole, written)
            if is_new:
                yield term, written

    def lacks_in_aside(self, text: str, aside: Span, is_strict: bool) -> Iterator[tuple[Term, str]]:
        """Yield the new figures and names of courtesy, a refusal or a question.

        To greet someone by name, to ask "A or B?" or to offer more on them claims nothing about them.
        """
        sentence = aside.of(text).rstrip("*_")
        is_choice = sentence.endswith("?") and " or " in sentence
        is_heading = sentence.endswith(("?", ":")) and is_title(sentence)
        # Samples each end with another question or offer, so only a context can tell a wrong name in it.
        invites = not is_strict and (sentence.endswith("?") or re.match(phrases.INVITATION, sentence))
        has_names = not (is_choice or is_heading or invites or _OFFERED_TOPIC.search(sentence))
        addressed = len(greeting[0]) if (greeting := re.match(phrases.ADDRESS, sentence)) else 0
        own = [found.span() for found in _OF_THE_CONVERSATION.finditer(sentence)]
        for term, written in self.lacks(text, aside):
            is_told = term.kind == "number" or (has_names and term.start >= addressed)
            if is_told and not any(start <= term.start < end for start, end in own):
                yield term, written

    def is_exceeded_by(self, text: str, span: Span) -> bool:
        """Whether a sentence has a figure or a name that is nowhere in the request or its documents."""
        sentence = span.of(text).lower()
        return any(not self._repeats(written, sentence) for _, written in self.lacks(text, span))

    def _repeats(self, written: str, sentence: str) -> bool:
        """Whether the request has it. "30 days" does not give "$30", but a bare value does."""
        figure = re.escape(written)
        money = rf"{_CURRENCY} ?{figure}(?![.,]?\d)|(?<![\d.,]){figure} ?{_CURRENCY}"
        if not re.search(money, sentence):
            return mentions(self.whole, written)
        return re.search(rf"{money}|(?<![\d.,]){figure}(?![.,]?\d|[ -]?[a-z%])", self.whole) is not None


def is_title(line: str) -> bool:
    """In title case, or in a table's header, a capital makes no name."""
    return "|" in line or not any(map(str.islower, LONG_WORD.findall(line)))


def mentions(text: str, written: str) -> bool:
    """Whether `written` is in `text`, and not only as part of a longer word or number."""
    edges = (r"(?<![\d.,])", r"(?![.,]?\d)") if written[:1].isdigit() else (r"(?<![a-z])", r"(?![a-z])")
    return written in text and re.search(re.escape(written).join(edges), text) is not None
