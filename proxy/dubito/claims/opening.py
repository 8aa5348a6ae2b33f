"""An answer's first claim: whether it is the request's one short answer, and what samples open with.

Only the request, that claim and the samples are read, so that the answer's later text moves no score.
"""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median, median_high
from typing import NamedTuple

from dubito.claims.reasons import QUOTED_VALUE, Reason, samples_give
from dubito.claims.slots import Value, is_same, values_in
from dubito.claims.triage.classified import ClaimKinds
from dubito.core.evidence import Backing
from dubito.core.generation import Generation, Span
from dubito.core.report import DEFAULT_THRESHOLD
from dubito.text.conclusion import calculates
from dubito.text.excerpts import shortened
from dubito.text.question import read_question
from dubito.text.sentences import sentences
from dubito.text.terms import keys_of, terms
from dubito.text.triage import sentence_kinds
from dubito.text.words import NOT, YES

_LIKELY, _CLEAR = 0.5, 0.75
_SQUEEZE = 0.2
_FEW_WORDS, _FEW_TERMS, _FEW_SENTENCES = 6, 2, 2
# In characters: a name or a phrase, and about two sentences.
_BARE, _BRIEF = 50, 250
_REGRET = re.compile(r"(?i)\W*(?:unfortunately|sadly|(?:i['’]m )?sorry|i['’]m afraid)\b")
_PAUSE = re.compile(r"\W*?(?:[,.!，。、]|\Z)")


class Objection(NamedTuple):
    """The share of samples that open with another answer, and the reason that says so."""

    share: float
    reason: Reason


class Opening:
    """The first claim of an answer, beside its request and its samples."""

    def __init__(
        self, answer: str, claim: Span, question: str, kinds: ClaimKinds, samples: Sequence[Generation]
    ) -> None:
        self._claim, self._text, self._question, self._kinds = claim, claim.of(answer), question, kinds
        self._samples = [sample.text for sample in samples]
        self._length = median(map(len, self._samples)) if samples else 0
        self._reply = _yes_or_no(self._text)
        self._replies = [] if self._reply is None else list(map(_yes_or_no, self._samples))
        self._asked = read_question(question).given
        self._adds_little = len(set(keys_of(self._text)) - self._asked) <= _FEW_TERMS
        self._is_terse = self._adds_little or len(self._text.split()) <= _FEW_WORDS
        self._is_pointed = kinds.request.question >= _LIKELY and kinds.weight_of(0) >= _LIKELY

    def is_the_answer(self, has_sources: bool) -> bool:
        """Whether the request has one short answer, which this claim gives. Short samples show that."""
        if has_sources and not self._is_terse:
            return False  # Each sample retells the sources in its own words.
        is_asked = self._question.rstrip().endswith(("?", "？"))
        if self._length > _BARE and self._kinds.request.account >= _LIKELY and not is_asked:
            return False  # An account may open with any of its facts.
        if self._length > _BARE and calculates(self._text):
            return False  # It is the first step.
        if self._length > _BRIEF:
            return self._is_pointed and self._adds_little
        if self._text.count(" ") > _FEW_TERMS and sentence_kinds(self._text).advice >= _CLEAR:
            return False
        if self._is_terse or not self._samples:
            return self._is_terse or self._is_pointed
        counts = (len(sentences(sample[:_BRIEF])) for sample in self._samples)
        return self._kinds.closed >= _LIKELY and median(counts) <= _FEW_SENTENCES

    def score(self, whole: float, backing: Backing | None) -> float:
        """Return what the claim takes of `whole`, the score of the direct answer."""
        is_echoed = set(self._replies) - {None} == {self._reply}
        if is_echoed or (backing and self._length > _BARE and median_high(backing.degrees) >= _LIKELY):
            # Samples that say "No" too, or half of which back it, most likely only word the rest otherwise.
            whole = min(whole, DEFAULT_THRESHOLD - (1 - whole) * _SQUEEZE)
        # To "Name a fruit", each sample may rightly give another.
        is_open = self._kinds.request.open + self._kinds.request.fiction
        return whole * min(1, (1 - is_open) / _LIKELY)

    def objection(self) -> Objection | None:
        """Find the other answer that most samples open with. They may well go on to mention this one."""
        count, others, focus = len(self._samples), list[str](), None
        if self._reply is not None:
            others = ["No" if self._reply else "Yes"] * self._replies.count(not self._reply)
        elif (
            self._is_pointed
            and self._adds_little
            and self._length > _BARE
            and (name := self._name(self._text))
        ):
            leading = (
                self._name(span.of(one)) for one in self._samples for span in sentences(one[:_BRIEF])[:1]
            )
            others = [other.text for other in leading if other and not is_same(name, other)]
            focus = Span(self._claim.start + name.span.start, self._claim.start + name.span.end)
        for other, votes in Counter(others).most_common(1):
            if 2 * votes > count > 1:
                example = shortened(other, QUOTED_VALUE)
                return Objection(
                    votes / count, Reason(f'{samples_give(votes, count)} "{example}" as the answer', focus)
                )
        return None

    def _name(self, sentence: str) -> Value | None:
        """The first name that a sentence adds to the question. "British" and the like answer nothing."""
        names = (
            value for value in values_in(sentence, terms(sentence)) if not (value.figure or value.is_plain)
        )
        return next((name for name in names if not name.keys <= self._asked and not name.is_adjective), None)


def _yes_or_no(text: str) -> bool | None:
    if _REGRET.match(text):
        return False
    first = next(iter(terms(text[:_BARE])), None)
    is_reply = first and first.key in (YES, NOT) and not any(map(str.isalnum, text[: first.start]))
    return first.key == YES if first and is_reply and _PAUSE.match(text, first.end) else None
