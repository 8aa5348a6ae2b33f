"""Scorer 1's triage, by lists of phrases."""

import re

from dubito.claims.triage.request import LONG_WORD, Request, is_title, mentions
from dubito.core.evidence import Context
from dubito.core.generation import Span
from dubito.text.claims import asks_only_for_fiction, declines, sort_sentences
from dubito.text.wordlists import phrases

# A heading with this many words that are found nowhere else says more than what follows is about.
_TELLING_HEADING = 3


class ListedTriage:
    """An answer's sentences as the lists sort them. Whether a heading is a claim depends on what follows."""

    def __init__(self, text: str, request: Request, context: Context | None) -> None:
        self._text, self._request, self._context = text, request, context

    def claims(self) -> tuple[Span, ...]:
        text, is_strict = self._text, self._context is not None
        claims, headings, filler = sort_sentences(text)
        below = " ".join(span.of(text) for span in claims).lower() if headings else ""
        stating = (span for span in headings if self._states_something(span, below))
        telling = (span for span in filler if any(self._request.lacks_in_aside(text, span, is_strict)))
        return tuple(sorted([*claims, *stating, *telling]))

    def beside_call(self, claims: tuple[Span, ...]) -> dict[Span, bool]:
        return {span: self._reports_a_fact(span) for span in claims}

    def declines(self) -> bool:
        return declines(self._text)

    def is_fiction(self) -> bool:
        return self._context is None and asks_only_for_fiction(self._request.prompt.request)

    def _states_something(self, span: Span, below: str) -> bool:
        """Whether a heading has a figure, a name or, against a context, words that nothing repeats."""
        heading = span.of(self._text)
        words, has_names = LONG_WORD.findall(heading), not is_title(heading)
        for term, written in self._request.lacks(self._text, span):
            if (term.kind == "number" or has_names) and not mentions(below, written):
                return True
        if self._context is None or "|" in heading or len(words) < _TELLING_HEADING:
            return False
        known = (below, self._request.whole, *map(str.lower, self._context.passages))
        return not any(word.lower()[:5] in other for word in words for other in known)

    def _reports_a_fact(self, span: Span) -> bool:
        sentence = span.of(self._text).replace("’", "'")
        if re.match(phrases.INTENT, sentence) or self._context is None:
            return self._request.is_exceeded_by(self._text, span)
        return (
            any(map(str.isdigit, sentence))
            or bool(re.search(phrases.HAS_VERB, sentence))
            or any(self._request.lacks(self._text, span))
        )
