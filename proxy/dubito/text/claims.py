"""Which sentences assert something. When in doubt, one does: a missed claim is false comfort."""

import re
from functools import cache

from dubito.core.generation import Span
from dubito.text.markdown import Block, blocks
from dubito.text.sentences import sentences_of
from dubito.text.wordlists import phrases

# Nobody greets or refuses at such length in one sentence, and the patterns stay cheap.
_LONGEST_FILLER = 400
_DECORATION = " \t\r\n*_.!?。！？…¡()"
_EMOJI = re.compile("[\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]")
_BOLD_LINE = re.compile(r"\*\*[^*]+\*\*")
_CLAUSE_BREAK = re.compile(phrases.CLAUSE_BREAK)
_BARE_ASSENT = re.compile(r"(?i)\W*(?:sure|certainly|of course|absolutely)\W*")


@cache
def _pattern(*choices: str) -> re.Pattern[str]:
    """Compiled on first use, which keeps the import quick."""
    return re.compile("|".join(choices))


def claim_spans(text: str) -> list[Span]:
    found = blocks(text)
    spans = [(span, block) for block in found for span in sentences_of(text, block)]
    if len(spans) == 1 and _is_bare_answer(spans[0][0].of(text)):
        return [spans[0][0]]
    return [
        span
        for span, block in spans
        if _asserts(sentence := span.of(text), last=span is spans[-1][0])
        and (block is found[-1] or not _is_heading(sentence, block, first=block is found[0]))
    ]


def declines(text: str) -> bool:
    """Does a clause near the start refuse, or plead ignorance?"""
    return any(map(_pattern(*phrases.DECLINING).fullmatch, _clauses(text[:_LONGEST_FILLER], r"[.?\n。？]")))


def _clauses(sentence: str, stops: str = "") -> list[str]:
    lowered = sentence.lower()
    if not lowered.isascii():
        lowered = _EMOJI.sub("", lowered).replace("’", "'")
    breaks = _pattern(phrases.CLAUSE_BREAK, stops) if stops else _CLAUSE_BREAK
    return [clause for piece in breaks.split(lowered) if (clause := piece.strip(_DECORATION))]


def _is_filler(clause: str) -> bool:
    return bool(_pattern(*phrases.DECLINING, *phrases.COURTESIES).fullmatch(clause))


def _is_bare_answer(sentence: str) -> bool:
    """A whole reply that only looks like small talk: "Of course.", a title, or a symbol."""
    if len(sentence) > _LONGEST_FILLER:
        return False
    if not any(map(str.isalnum, sentence)):
        return bool(_EMOJI.sub("", sentence).strip(".…?! "))
    words = sentence.split()
    if len(words) == 1 and sentence.isascii() and sentence.isalpha():
        return True
    long_words = [word for word in words[1:] if len(word) > 3] or words[1:]
    titled = bool(long_words) and all(word[0].isupper() for word in long_words)
    return (titled and all(word[0].isupper() for word in words[1:] if word not in _MINOR_WORDS)) or bool(
        _BARE_ASSENT.fullmatch(sentence)
    )


_MINOR_WORDS = frozenset(["a", "an", "the", "of", "to", "in", "on", "at", "for", "and", "or", "with", "from"])


def _asserts(sentence: str, last: bool) -> bool:
    if not any(map(str.isalnum, sentence)):
        return False
    if len(sentence) > _LONGEST_FILLER:
        return True
    clauses = _clauses(sentence)
    ending = sentence.rstrip("*_ ")[-1]
    for n, clause in enumerate(clauses):
        if _is_filler(clause):
            continue
        if ending in "?？":
            return not _is_question(clause, " ".join(clauses[n:]))
        if ending in ":：" and _pattern(phrases.LEAD_IN).fullmatch(clause):
            continue
        return not (n == len(clauses) - 1 and _is_announcement(clause, last))
    return False


def _is_question(clause: str, rest: str) -> bool:
    """Not so "Paris?" or "It was 1912, right?", which are answers."""
    asks = _pattern(phrases.QUESTION_OPENING).match(clause) or _pattern(phrases.QUESTION_ENDING).search(
        clause
    )
    return bool(asks) and not _pattern(phrases.LOADED_QUESTION).search(rest)


def _is_announcement(clause: str, last: bool) -> bool:
    """A lead-in that ends in a full stop: "Here are some facts.", with the facts to follow."""
    return not last and bool(
        _pattern(r"here(?:'s| is| are) (?:some|a few|an? \w*\s?(?:summary|list|overview))\b\D*").fullmatch(
            clause
        )
    )


def _is_heading(sentence: str, block: Block, first: bool) -> bool:
    """A heading or a label for what follows, unless it is a statement itself."""
    if block.kind == "header_row":
        return True
    words = sentence.strip("*_ ")
    label = block.kind == "paragraph" and words[-1] in ":：" and words.count(" ") < 4 and len(words) < 40
    # A first line in bold is more often the answer than a title.
    bold = block.kind == "paragraph" and not first and _BOLD_LINE.fullmatch(sentence)
    if not (block.kind == "heading" or label or bold):
        return False
    states = r"[.。]$|[:：]\W*\w|\d{3}|^[\W\d]*$"
    return not _pattern(states, phrases.FINITE_VERB + r"(?=.*\w)").search(
        re.sub(r"^(?i:step|part) \d+:", "Step", words)
    )
