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
from dubito.text.question import asked_in, read_question
from dubito.text.sentences import sentences
from dubito.text.terms import keys_of
from dubito.text.triage import sentence_kinds
from dubito.text.words import NOT, YES

# A reply that has not given its answer by then is an essay.
_READ, _MOST_SENTENCES = 1200, 12
_LIKELY = 0.5

_VERDICT = re.compile(
    r"(?i)\W*(?:(?:that|this|it|you)(?:['’]s|['’]re| is| are) )?(?P<not>not )?"
    r"(?P<word>true|false|correct|incorrect|right)\b[*_]*\s*(?:[,.!;:—–]|- |\Z)"
)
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
        own, theirs = self.answer, other.answer
        if own and theirs and own.value and own.stress == theirs.stress == "bold" and own.is_like(theirs):
            return _SAME  # Whether they say yes or no to "Are you sure?"
        if self.yes_or_no and other.yes_or_no:
            return _SAME if other.yes_or_no is self.yes_or_no else Comparison("other", other.yes_or_no)
        if self.yes_or_no:
            return Comparison("unclear")
        if own is None or (own.figure and not own.stress and read_question(self._question).numbers > 1):
            return None  # In a word problem, a figure that is not set apart may be only a step.
        if other._opens_with(own):
            # Of two in bold, such as a place and its country, either may come first.
            is_displaced = theirs and theirs.stress and own.stress and self._is_rival(own, theirs)
            return Comparison("other", theirs) if is_displaced and not other._also_gives(own) else _SAME
        candidates = (*filter(None, [theirs]), *other._first.candidates())
        rival = next((one for one in candidates if self._is_rival(own, one)), None)
        is_given_later = any(ReplySentence(self._question, part).gives(own) for part in other._rest)
        if rival and (rival is theirs or not is_given_later):
            return Comparison("other", rival)
        if is_given_later and not (theirs and (theirs.stress or not own.value)):
            return _SAME
        if own.figure:  # It may be in an unknown unit or notation.
            return Comparison("unclear")
        has_its_words = other._first.denies(own.keys) or (theirs and own.keys & theirs.keys)
        return None if own.value or has_its_words else Comparison("unclear", theirs)

    def _opens_with(self, answer: ShortAnswer) -> bool:
        """Whether its first sentence gives an answer, and not only in an aside to its own."""
        own = self.answer
        if own and answer.is_like(own) and (own.stress or answer.value or answer.keys <= own.keys):
            return True
        aside = _ASIDE.search(self._first.text, own.span.end) if own else None
        return (
            ReplySentence(self._question, self._first.text[: aside.start()]) if aside else self._first
        ).gives(answer)

    def _also_gives(self, answer: ShortAnswer) -> bool:
        """Whether it has an answer beside its own: in bold too, or as in "Adrenaline, or epinephrine"."""
        text, end = self._first.text, self.answer.span.end if self.answer else 0
        is_bold = any(ReplySentence(self._question, span.of(text)).gives(answer) for span in bold_spans(text))
        return is_bold or _ALIAS.search(text, end) is not None

    def _is_rival(self, own: ShortAnswer, other: ShortAnswer) -> bool:
        """Whether only one of the two can be the answer. What this reply says itself is no rival."""
        if own.is_like(other) or self._first.gives(other):
            return False
        ours, theirs = self._first.options_in(own), self._first.options_in(other)
        if ours and theirs:
            return bool(other.stress) and ours.isdisjoint(theirs)
        if own.value and other.value:
            return competes(own.value, other.value) and not (_is_akin(own, other) or _is_akin(other, own))
        return any(opposites_of(key) & other.keys for key in own.keys)


def comparisons(question: str, claim: str, samples: Sequence[Generation]) -> list[Comparison | None]:
    """Compare each sample with a claim's short answer. Two bare answers are left to the word rules."""

    def compare(sample: Generation) -> Comparison | None:
        is_slight = sample.truncated or (_is_bare(claim) and _is_bare(sample.text))
        if is_slight and len(sentences(sample.text[:_READ])) < 2:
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
    if NOT in keys_of(asked_in(question)):
        return None  # To "It isn't, is it?", both may mean the same.
    # Unless yes or no is asked for, "Sorry" and "You're right" are courtesy.
    is_polar = read_question(question).polar
    regret = _REGRETS.match(sentence)
    stressed = _STRESSED_YES_OR_NO.search(sentence)
    said = stressed[1] if stressed else sentence[regret.end() :] if regret else sentence
    verdict = _VERDICT.match(said)
    if verdict and ((word := verdict["word"].lower()) in ("true", "false") or is_polar):
        return _YES if bool(verdict["not"]) == (word in ("false", "incorrect")) else _NO
    if stance := content_of(question, said).slots.get("stance"):
        return _YES if YES in stance else _NO
    return _NO if regret and is_polar else None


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
