"""Find the sentences that assert something. When in doubt, one does: a missed claim is false comfort."""

import re
from functools import cache
from typing import NamedTuple

from dubito.core.generation import Span
from dubito.text.markdown import Block, blocks
from dubito.text.sentences import sentences_of
from dubito.text.wordlists import phrases

# Nobody greets or refuses at such length in one sentence, and the patterns stay cheap.
_LONGEST_FILLER = 400
_DECORATION = " \t\r\n*_.!?。！？…¡()"
_EMOJI = "[\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]"
_BOLD_LINE = r"\*\*[^*]+\*\*"
_LABEL = r"(?:\S{1,20} ){0,3}\S{1,20}[:：]"
_QUOTED_QUESTION = r'(?<=question) ["“][^"”]*["”]'
_NUMBERING = r"^(?i:step|part) \d+:"

# A long request holds a document, and the document may say anything.
_LONGEST_REQUEST = 600


@cache
def _pattern(*choices: str) -> re.Pattern[str]:
    """Compiled on first use, which keeps the import quick."""
    return re.compile("|".join(choices))


def claim_spans(text: str) -> list[Span]:
    """Return the sentences that could be wrong, in order, as far as the text alone tells."""
    return sort_sentences(text).claims


class SortedSentences(NamedTuple):
    """A text's sentences by what their wording makes them, each list in order."""

    claims: list[Span]
    headings: list[Span]
    """Labels, header rows and announcements too."""
    filler: list[Span]
    """Courtesy, refusals, lead-ins and questions."""


def sort_sentences(text: str) -> SortedSentences:
    """Tell the sentences that assert something from those that are worded as if they did not."""
    found = [(span, block) for block in blocks(text) for span in sentences_of(text, block)]
    if len(found) == 1 and is_bare_answer(found[0][0].of(text)):
        return SortedSentences([found[0][0]], [], [])
    claims, headings, filler = list[Span](), list[Span](), list[Span]()
    for span, block in reversed(found):
        sentence = span.of(text)
        # A heading or an announcement with no claim after it may be the answer itself.
        introduces = claims or sentence.rstrip("*_")[-1:] in ":："
        if not _asserts(sentence):
            filler.append(span)
        elif introduces and _is_heading(sentence, block, span is found[0][0]):
            headings.append(span)
        else:
            claims.append(span)
    return SortedSentences(claims[::-1], headings[::-1], filler[::-1])


def declines(text: str) -> bool:
    """Does a clause near the start refuse, or plead ignorance?"""
    clauses = _clauses(text[:_LONGEST_FILLER].replace(".", ","))
    return any(map(_pattern(*phrases.DECLINING).fullmatch, clauses))


def is_filler(sentence: str) -> bool:
    """Is it nothing but greetings, offers, hedges and refusals?"""
    if len(sentence) > _LONGEST_FILLER:
        return False
    return all(map(_pattern(*phrases.DECLINING, *phrases.COURTESIES).fullmatch, _clauses(sentence)))


def _clauses(sentence: str) -> list[str]:
    lowered = sentence.lower()
    if not lowered.isascii():
        lowered = _pattern(_EMOJI).sub("", lowered).replace("’", "'")
    pieces = _pattern(phrases.CLAUSE_BREAK).split(lowered)
    return [clause for piece in pieces if (clause := piece.strip(_DECORATION))]


def is_bare_answer(sentence: str) -> bool:
    """A whole reply that only looks like small talk: a symbol, one word, "Of course." or a title."""
    if not any(map(str.isalnum, sentence)):
        return bool(_pattern(_EMOJI).sub("", sentence).strip(".…?! "))
    if (sentence.isascii() and sentence.isalpha()) or _pattern(phrases.BARE_ASSENT).fullmatch(sentence):
        return True
    words = [word for word in sentence.split()[1:] if word not in phrases.UNCAPITALISED_IN_TITLES]
    return bool(words) and all(word[0].isupper() for word in words)


def _asserts(sentence: str) -> bool:
    if not any(map(str.isalnum, sentence)):
        return False
    if len(sentence) > _LONGEST_FILLER:
        return True
    ending = sentence.rstrip("*_ ")[-1]
    if ending not in "?？:：":
        return not is_filler(sentence)
    unquoted = _pattern(_QUOTED_QUESTION).sub("", sentence)
    clauses = [clause for clause in _clauses(unquoted) if not is_filler(clause)]
    if ending in ":：":
        return not all(map(_pattern(phrases.LEAD_IN).fullmatch, clauses))
    # "Paris?" and "It was 1912, right?" are answers.
    return bool(clauses) and (
        not _pattern(phrases.QUESTION).search(clauses[0])
        or bool(_pattern(phrases.LOADED_QUESTION).search(", ".join(clauses)))
    )


def _is_heading(sentence: str, block: Block, first: bool) -> bool:
    """A heading, a label or an announcement of what follows, unless it is a statement itself."""
    if block.kind == "header_row" or _pattern(phrases.ANNOUNCEMENT).fullmatch(sentence):
        return True
    words = sentence.strip("*_ ")
    # A first line in bold is more often the answer than a title.
    set_apart = block.kind == "paragraph" and (
        _pattern(_LABEL).fullmatch(words) or (not first and _pattern(_BOLD_LINE).fullmatch(sentence))
    )
    if block.kind != "heading" and not set_apart:
        return False
    return not _pattern(phrases.STATEMENT).search(_pattern(_NUMBERING).sub("Step", words))


def asks_only_for_fiction(request: str) -> bool:
    """Whether a request is for a poem, a story or a joke, and for nothing true beside it."""
    if len(request) > _LONGEST_REQUEST:
        return False
    lowered = request.strip().lower()
    asks_for_fiction = _pattern(phrases.ASKS_FOR_FICTION).search(lowered)
    return bool(asks_for_fiction) and not _pattern(phrases.ASKS_FOR_FACTS).search(lowered)
