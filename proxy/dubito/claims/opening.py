"""An answer's first claim: whether it is the request's one short answer, and what samples open with.

Only the request, that claim and the samples are read, so that the answer's later text moves no score.
"""

import re
from collections.abc import Sequence
from statistics import median, median_high
from typing import NamedTuple

from dubito.claims.reasons import QUOTED_VALUE, Reason, samples_give
from dubito.claims.replies import Reply, comparisons, reply_to
from dubito.claims.short_answer import MANY_TERMS, ShortAnswer
from dubito.claims.triage.classified import ClaimKinds
from dubito.core.checkpoints import lazy
from dubito.core.evidence import Backing
from dubito.core.generation import Generation, Span
from dubito.core.report import DEFAULT_THRESHOLD
from dubito.text.conclusion import calculates
from dubito.text.excerpts import shortened
from dubito.text.question import read_question
from dubito.text.sentences import sentences
from dubito.text.terms import keys_of
from dubito.text.triage import sentence_kinds

_LIKELY, _CLEAR = 0.5, 0.75
_SQUEEZE = 0.2
_FEW_WORDS, _FEW_TERMS, _FEW_SENTENCES = 6, 2, 2
# In characters: a name or a phrase, and about two sentences.
_BARE, _BRIEF = 50, 250
_BULLET = re.compile(r"(?m)^ *(?:[-*+•]|\d+[.)]) +\Z")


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
        self._compared = comparisons(question, self._text, samples)
        self._added = len(keys_of(self._text) - read_question(question).given)
        self._is_terse = self._added <= _FEW_TERMS or len(self._text.split()) <= _FEW_WORDS
        self._is_pointed = kinds.request.question >= _LIKELY and kinds.weight_of(0) >= _LIKELY
        self._is_item = _BULLET.search(answer, max(0, claim.start - 8), claim.start) is not None

    def is_the_answer(self, has_sources: bool) -> bool:
        """Whether the request has one short answer, which this claim gives. Short samples show that."""
        if has_sources and not self._is_terse:
            return False  # Each sample retells the sources in its own words.
        is_asked = self._question.rstrip().endswith(("?", "？"))
        if self._length > _BARE and self._kinds.request.account >= _LIKELY and not is_asked:
            return False  # An account may open with any of its facts.
        if self._only_starts or (self._length > _BARE and self._explains):
            return False
        if self._length > _BRIEF:
            return self._is_pointed and self._added <= _FEW_TERMS
        if self._text.count(" ") > _FEW_TERMS and sentence_kinds(self._text).advice >= _CLEAR:
            return False
        if self._is_terse or not self._samples:
            return self._is_terse or self._is_pointed
        counts = (len(sentences(sample[:_BRIEF])) for sample in self._samples)
        return self._kinds.closed >= _LIKELY and median(counts) <= _FEW_SENTENCES

    def score(self, whole: float, backing: Backing | None) -> float:
        """Return what the claim takes of `whole`, the score of the direct answer."""
        stances = {one and one.stance for one in self._compared}
        is_echoed = stances - {"unclear"} == {"same"} and self._reply.yes_or_no
        is_worded = self._length > _BARE or "unclear" in stances
        if is_echoed or (backing and is_worded and median_high(backing.degrees) >= _LIKELY):
            # Samples that say "No" too, or half of which back it, most likely only word the rest otherwise.
            whole = min(whole, DEFAULT_THRESHOLD - (1 - whole) * _SQUEEZE)
        # To "Name a fruit", each sample may rightly give another.
        is_open = 0 if self.rivals else self._kinds.request.open + self._kinds.request.fiction
        return whole * min(1, (1 - is_open) / _LIKELY)

    @lazy
    def rivals(self) -> list[ShortAnswer]:
        """The other answers that samples open with, where only one can be right."""
        found = [one.answer for one in self._compared if one and one.stance == "other" and one.answer]
        return (
            found if found and (self._is_pointed or self._reply.yes_or_no) and not self._only_starts else []
        )

    def objection(self) -> Objection | None:
        """Find the other answer that most samples open with. They may well go on to mention this one."""
        count = len(self._samples)
        for rival in self.rivals:
            votes = sum(map(rival.is_like, self.rivals))
            if 2 * votes > count > 1:
                own = None if self._reply.yes_or_no else self._reply.answer
                focus = (
                    Span(self._claim.start + own.span.start, self._claim.start + own.span.end)
                    if own
                    else None
                )
                example = shortened(rival.text, QUOTED_VALUE)
                return Objection(
                    votes / count, Reason(f'{samples_give(votes, count)} "{example}" as the answer', focus)
                )
        return None

    @property
    def _reply(self) -> Reply:
        return reply_to(self._question, self._text)

    @property
    def _only_starts(self) -> bool:
        """Whether it is a lead-in, a list's first item or a first step, and does not stress an answer."""
        leads_in = self._text.rstrip("*_").endswith((":", "："))
        if not (leads_in or self._is_item or (self._length > _BARE and calculates(self._text))):
            return False
        own = self._reply.answer
        return not (self._reply.yes_or_no or (own and own.stress == "bold"))

    @property
    def _explains(self) -> bool:
        """Whether it has no short answer, and so can be put in any number of ways."""
        is_wordy = read_question(self._question).polar or self._added > MANY_TERMS
        return is_wordy and not (self._reply.answer or self._reply.yes_or_no)
