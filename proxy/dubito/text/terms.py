"""The content words of a text, keyed so that different spellings of one thing are equal."""

import re
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter

from dubito.core.checkpoints import checkpoint, with_checkpoints
from dubito.text import asian
from dubito.text.language import language_of
from dubito.text.numbers import Tokens, quantity
from dubito.text.spelling import normalised, stem
from dubito.text.wordlists.forms import MONTHS, NAMES_LIKE_FUNCTION_WORDS
from dubito.text.wordlists.languages import ENGLISH, Language
from dubito.text.words import TOKEN, Term, TermKind, Word, look_up, plain

__all__ = ["Term", "normalised", "opens_sentence", "terms"]

_BEYOND_INDIC = re.compile("[^\x00-\u0dff\u2000-\u206f]")
_NOT_A_NEGATION = re.compile(r"(?i:no\. ?\d|not (?:only|just|sure)\b|no (?:doubt|wonder)\b)|(?<=[DM]r\. )No")
_PRONOUN_ONE = re.compile(r"(?i)one (?:of|who|that|which|another)\b")
_SENTENCE_START = re.compile(r"(?:\A|[.!?:\n])\W*\Z")
_COMMON_OPENING = re.compile(
    r"\w{3,}ly, (?:the|it|they|he|she|an?)\b|\w{3,}(?:ing|ed) (?:in|on|by|to|for|with|as|at)\b"
    r"|\w+ (?:the|a|an|your|it)\b(?! [A-Z])"
)


def terms(text: str) -> tuple[Term, ...]:
    """Return the text's terms in order. Function words are left out, unless it has nothing else."""
    checkpoint()
    return _remembered_terms(text) if len(text) <= _REMEMBERED_CHARACTERS else _terms(text)


def _terms(text: str) -> tuple[Term, ...]:
    if text.isascii() or not _BEYOND_INDIC.search(text):
        found = _spaced_terms(text)
    else:
        runs = with_checkpoints(asian.runs().finditer(text))
        found = [term for run in runs for term in asian.asian_terms(text, *run.span())]
        found += _spaced_terms(asian.runs().sub(lambda run: " " * len(run[0]), text))
        found.sort(key=attrgetter("start"))
    return tuple(found or _all_words(text))


# Several stages of one answer's scoring read the same sentences.
_REMEMBERED_CHARACTERS = 400
_remembered_terms = lru_cache(128)(_terms)


def _all_words(text: str) -> list[Term]:
    words = list(TOKEN.finditer(text)) or list(re.finditer(r"\S+", text))
    return [
        Term(stem(plain(w[0])) or w[0], *w.span(), "name" if w[0][0].isupper() else "word") for w in words
    ]


def _spaced_terms(text: str) -> list[Term]:
    tokens = list(with_checkpoints(TOKEN.finditer(text)))
    written = [token[0] for token in tokens]
    language = language_of(map(plain, with_checkpoints(written)))
    words = [look_up(word, language) for word in with_checkpoints(written)]
    found: list[Term] = []
    resume = 0
    for at, word in enumerate(with_checkpoints(words)):
        role = word.role
        if at < resume:
            continue
        start, end = tokens[at].span()
        if word.month and _in_date(words, at):
            found.append(Term(MONTHS[word.month - 1], start, end, "number"))
        elif role == "function":
            if word.key in NAMES_LIKE_FUNCTION_WORDS and _is_in_name(text, tokens, words, at):
                found.append(Term(word.key, start, end, "name"))
            elif word.key == "am" and language is ENGLISH and at and words[at - 1].role == "digits":
                found.append(Term(word.key, start, end, "word"))
        elif role == "word":
            found.append(Term(word.key, start, end, "word"))
        elif role == "name":
            found.append(Term(word.key, start, end, _capitalised_kind(text, start)))
        elif role == "fixed_number":
            found.append(Term(word.key, start, end, "number"))
        elif role == "negation":
            if not _NOT_A_NEGATION.match(text, start):
                found.append(Term(word.key, start, end, "negation"))
        elif role == "letter":
            found += _letter(text, tokens, words, at, language)
        elif not _PRONOUN_ONE.match(text, start):
            numbers, resume = quantity(text, tokens, words, at, language)
            if found and found[-1].end > numbers[0].start:  # The "minus" of "minus five".
                found.pop()
            found += numbers
    return found


def _in_date(words: Sequence[Word], at: int) -> bool:
    before = [word.role for word in words[max(0, at - 2) : at] if word.key not in ("of", "de")][-1:]
    after = [word.role for word in words[at + 1 : at + 3] if word.key not in ("of", "de")][:1]
    if words[at].role == "function":  # "The 3 may differ"
        return after == ["digits"] or (before == ["digits"] and not after) or len(words) == 1
    return "digits" in before + after


def _is_in_name(text: str, tokens: Tokens, words: Sequence[Word], at: int) -> bool:
    """Is this the Will of Will Smith, or the May of Theresa May? Not if it opens a question."""
    start, end = tokens[at].span()
    beside_name = any(word.role == "name" for word in words[max(0, at - 1) : at + 2])
    return text[start].isupper() and beside_name and "?" not in text[end : end + 200]


def keys_of(text: str) -> set[str]:
    """Return the keys of a text's terms."""
    return {term.key for term in terms(text)}


def opens_sentence(text: str, start: int) -> bool:
    """Whether only punctuation stands between `start` and the text's start or a stop, colon or line break."""
    return bool(_SENTENCE_START.search(text, max(0, start - 6), start))


def _capitalised_kind(text: str, start: int) -> TermKind:
    """A sentence's first word passes for a name unless it looks like an adverb or a verb."""
    return "word" if _COMMON_OPENING.match(text, start) and opens_sentence(text, start) else "name"


def _letter(text: str, tokens: Tokens, words: Sequence[Word], at: int, language: Language) -> list[Term]:
    """A capital on its own: a numeral (Henry V), a function word (I, A), or a name (vitamin A, option B)."""
    word, (start, end) = words[at], tokens[at].span()
    if word.value and at and words[at - 1].role == "name" and text[tokens[at - 1].end() : start] == " ":
        return [Term(str(word.value), start, end, "number")]
    if word.key in language.function_words:
        in_phrase = text[end : end + 1] == " " and not text.startswith(" is ", end)
        if end - start > 1 or (in_phrase and (word.key == "i" or opens_sentence(text, start))):
            return []
    return [Term(word.key, start, end, "name")]
