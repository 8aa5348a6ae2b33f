"""Compare two replies to one question by their short answers.

They may share few words and give the same one, or name the same things and give two.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from dubito.claims.short_answer import BARE_WORDS, ReplySentence, ShortAnswer
from dubito.claims.slots import competes
from dubito.core.generation import Generation, Span
from dubito.judge.lexical import content_of
from dubito.text.claims import is_filler
from dubito.text.content import opposites_of
from dubito.text.language import is_english_word
from dubito.text.markdown import bold_spans
from dubito.text.question import read_question
from dubito.text.sentences import sentences
from dubito.text.triage import sentence_kinds
from dubito.text.words import YES

# A reply that has not given its answer by then is an essay.
_READ, _MOST_SENTENCES = 1200, 12
_LIKELY = 0.5

_IT_IS = r"(?i)\W*(?:actually,? )?(?:(?:that|this|it|you)(?:['’]s|['’]re| is| are) )?"
_PAUSE = r"\b[*_]*\s*(?:[,.!;:—–]|- |\Z)"
_AGREES = re.compile(rf"{_IT_IS}(?:true|correct|right){_PAUSE}")
_DISAGREES = re.compile(rf"{_IT_IS}(?:false|incorrect|nope|no|not (?:true|correct|quite|really)){_PAUSE}")
_REGRETS = re.compile(r"(?i)\W*(?:unfortunately|sadly|(?:i['’]m )?sorry|i['’]m afraid)\b")
_STRESSED_YES_OR_NO = re.compile(r"(?i)\*\*(yes|no)\*\*")
_ASIDE = re.compile(r", (?:(?:al)?though|but|while|whereas|which|who|because|since|after|followed)\b")
_ALIAS = re.compile(r"(?i)\(|\b(?:or|known|called|i\.e)\b")


class Comparison(NamedTuple):
    """What another reply says to a short answer."""

    stance: Literal["same", "other", "unclear"]
    """`other` excludes it. `unclear` is in other words, which may or may not mean the same."""
    answer: ShortAnswer | None = None
    """What that reply gives instead, if it can be told."""


_SAME = Comparison("same")
_YES, _NO = (ShortAnswer(word, Span(0, 0), frozenset([word])) for word in ("Yes", "No"))


class Reply:
    """A text, read as the reply to a question."""

    def __init__(self, question: str, text: str) -> None:
        parts = [span.of(text) for span in sentences(text)[:_MOST_SENTENCES]] or [text]
        start = next((at for at, part in enumerate(parts) if not _leads_in(part)), 0)
        self._question, self._rest = question, parts[start + 1 :]
        self._first = ReplySentence(question, parts[start])
        self.yes_or_no = _yes_or_no(question, parts[0])
        self.answer = self._first.short_answer()

    def compare(self, other: "Reply") -> Comparison | None:
        """Return what `other` says to this reply's short answer, or None where the word rules know better."""
        if self.yes_or_no:
            theirs = other.yes_or_no
            return _SAME if theirs is self.yes_or_no else Comparison("other" if theirs else "unclear", theirs)
        own, theirs = self.answer, other.answer
        if own is None or (own.figure and not own.stress and read_question(self._question).numbers > 1):
            return None  # In a word problem, a figure that is not set apart may be only a step.
        if theirs and own.is_like(theirs) and (theirs.stress or own.value or own.keys <= theirs.keys):
            return _SAME
        candidates = (*filter(None, [theirs]), *other._first.candidates())
        rival = next((one for one in candidates if self._is_rival(own, one)), None)
        if rival and rival.stress and own.stress:
            # "Paracetamol, also known as acetaminophen" is one answer.
            is_alias = rival.stress == "first" and _ALIAS.search(other._first.text, rival.span.end)
            return _SAME if is_alias and other._first.gives(own) else Comparison("other", rival)
        aside = _ASIDE.search(other._first.text, rival.span.end) if rival and rival is theirs else None
        main = ReplySentence(self._question, other._first.text[: aside.start()]) if aside else other._first
        if main.gives(own):
            return _SAME
        is_given_later = any(ReplySentence(self._question, part).gives(own) for part in other._rest)
        if rival and (rival is theirs or not is_given_later):
            return Comparison("other", rival)
        if is_given_later and not (theirs and theirs.stress):
            return _SAME
        if own.value:  # A figure may be in an unknown unit or notation, but a name has few other forms.
            return Comparison("unclear") if own.figure else None
        return Comparison("unclear", theirs)

    def _is_rival(self, own: ShortAnswer, other: ShortAnswer) -> bool:
        """Whether only one of the two can be the answer. What this reply says itself is no rival."""
        if own.is_like(other) or (self._first.gives(other) and not (own.stress and other.stress)):
            return False
        ours, theirs = self._first.options_in(own), self._first.options_in(other)
        if ours and theirs:
            return bool(other.stress) and ours.isdisjoint(theirs)
        if own.value and other.value:
            return competes(own.value, other.value) and not (_is_akin(own, other) or _is_akin(other, own))
        # "An exact match" against "an approximate match".
        is_varied = own.stress == other.stress == "bold" and len(own.keys - other.keys) == 1 < len(own.keys)
        return is_varied or any(opposites_of(key) & other.keys for key in own.keys)


def comparisons(question: str, claim: str, samples: Sequence[Generation]) -> list[Comparison | None]:
    """Compare each sample with a claim's short answer. Two bare answers are left to the word rules."""

    def compare(sample: Generation) -> Comparison | None:
        is_one_sentence = len(sentences(sample.text[:_READ])) < 2
        if is_one_sentence and (sample.truncated or (_is_bare(claim) and _is_bare(sample.text))):
            return None
        own = reply_to(question, claim)
        found = own.compare(reply_to(question, sample.text))
        # All of a bare answer is its point, so other words are another answer.
        return (
            None if found and found.stance == "unclear" and _is_bare(claim) and not own.yes_or_no else found
        )

    return list(map(compare, samples))


def reply_to(question: str, text: str) -> Reply:
    """Read a reply. Several stages read the same ones, so the last few are kept."""
    return _reply_to(question[-_READ:], text[:_READ])


_reply_to = lru_cache(maxsize=64)(Reply)


def _is_bare(text: str) -> bool:
    return len(text[:_READ].split()) <= BARE_WORDS


def _yes_or_no(question: str, sentence: str) -> ShortAnswer | None:
    if stressed := _STRESSED_YES_OR_NO.search(sentence):
        sentence = stressed[1]
    if _DISAGREES.match(sentence) or _REGRETS.match(sentence):
        return _NO
    stance = {YES} if _AGREES.match(sentence) else content_of(question, sentence).slots.get("stance")
    return None if not stance else _YES if YES in stance else _NO


def _leads_in(sentence: str) -> bool:
    """Whether it is a greeting, a disclaimer or an introduction, with no answer in it."""
    if " " not in sentence or bold_spans(sentence) or any(map(str.isdigit, sentence)):
        return False
    kinds = sentence_kinds(sentence)
    return kinds.courtesy + kinds.label + kinds.not_found > _LIKELY or is_filler(sentence)


def _is_akin(one: ShortAnswer, other: ShortAnswer) -> bool:
    """Whether it may be the other in an unknown unit, or by another name: "Seljuk Empire", "Seljuk Turks"."""
    if one.figure and other.figure:
        return bool(one.figure.noun and other.figure.unit)
    words = set(one.text.split())
    added = words - set(other.text.split())
    return added != words and all(map(is_english_word, added))
