"""Tell languages apart by script and by their words. Only naming one takes a model."""

import importlib
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from dubito.text.spelling import fold
from dubito.text.wordlists.languages import (
    ENGLISH,
    FOREIGN,
    LOOKALIKES,
    NAME_PARTICLES,
    OTHER_FUNCTION_WORDS,
    Language,
)

KNOWN_LETTERS = 7
"""An English word is known by this many of its first letters, which covers its inflections."""

_KNOWN = frozenset((files("dubito.text.wordlists") / "english.txt").read_text("ascii").split())
_ENGLISH_WORDS = (ENGLISH.function_words | ENGLISH.negations) - LOOKALIKES
_VOCABULARIES = {language: language.function_words | language.negations for language in FOREIGN}
_FOREIGN_WORDS = frozenset().union(*_VOCABULARIES.values()) - _ENGLISH_WORDS
_AMBIGUOUS_WORDS = LOOKALIKES | NAME_PARTICLES
_TELLING_WORDS = (_FOREIGN_WORDS | OTHER_FUNCTION_WORDS) - _AMBIGUOUS_WORDS
_ONLY_ENGLISH_WORDS = _ENGLISH_WORDS.difference(*_VOCABULARIES.values())

_WORD = re.compile(r"[^\W\d_]{1,40}")
_PASSAGE = re.compile(r'[^\n.?!。？！"|\t]+')
# Addresses, units, identifiers, words run together, and the keys and escapes of JSON are in no language.
_CODE = re.compile(
    r"""\b(?: https?://\S+ | [\w.]{1,40}@[\w.]+ | \d+\ ?[a-zµ]{1,2}(?![^\ .,;)\n])
    | [a-zA-Z]{0,40}[_\d]\w* | \w{25,} ) | "\w{1,40}"\ ?: | \\\w""",
    re.ASCII | re.VERBOSE,
)
_CUT_WORDS = re.compile(r"\A[a-zA-Z]+|\b[a-zA-Z]+\Z")
# An even sample of a long text tells as much as all of it.
_EXCERPTS, _EXCERPT_CHARACTERS = 12, 250
_LAST_LATIN_LETTER = "\u024f"
# Signs of a language are counted in ordinary words. One unknown word alone may be a rare English one.
_WEAK, _STRONG, _DECISIVE = 0.5, 1.5, 3

_fold = lru_cache(maxsize=4096)(fold)


def language_of(words: Iterable[str]) -> Language:
    """The language whose function words are the best represented among folded words. English by default."""
    present = set(words)
    foreign = present & _FOREIGN_WORDS
    if not foreign or (len(foreign) < 2 and foreign <= LOOKALIKES):
        return ENGLISH
    best = max(FOREIGN, key=lambda language: len(present & _VOCABULARIES[language]))
    return best if len(present & _VOCABULARIES[best]) > len(present & _ENGLISH_WORDS) else ENGLISH


def is_english(text: str) -> bool:
    """Whether an English-only model may read the text: little of it is in another language.

    Names, figures and code are in no language, so a text that has nothing else counts as English.
    """
    english = foreign = 0.0
    for passage in _PASSAGE.findall(_CODE.sub(" ", _sample(text))):
        own, other = _signs(_WORD.findall(passage))
        if other > own:
            foreign += other
        else:
            english += own
    return foreign < _STRONG or foreign * 4 <= english


def language_code(text: str) -> str:
    """Return the ISO 639 code of a text's language. The model alone would mislabel short English."""
    return "en" if is_english(text) else str(_identifier().classify(_sample(text))[0])


def known_languages() -> list[str]:
    """Return the codes that `language_code` can give."""
    return [code for code, _ in _identifier().rank("")]


@cache
def _identifier() -> Any:
    return importlib.import_module("py3langid")  # It takes a second to load, and few policies need it.


def is_english_word(word: str) -> bool:
    """Whether a word, in any letter case, is a common English one."""
    return word.lower()[:KNOWN_LETTERS] in _KNOWN


def _sample(text: str) -> str:
    if len(text) <= _EXCERPTS * _EXCERPT_CHARACTERS:
        return text
    starts = range(0, len(text), len(text) // _EXCERPTS + 1)
    return "\n".join(_CUT_WORDS.sub("", text[start : start + _EXCERPT_CHARACTERS]) for start in starts)


def _signs(words: list[str]) -> tuple[float, float]:
    """How much a passage's words speak for English, and how much against it."""
    own = other = doubtful = 0.0
    for at, word in enumerate(words):
        key, is_plain = _fold(word), word.islower()
        # A capital inside a sentence marks a name, and one at its start may.
        is_name = not is_plain and (at > 0 or word.isupper())
        if word >= "\u0900" and key[-1:] > _LAST_LATIN_LETTER:  # Such a run of letters may be several words.
            other += max(len(word) / 2, _STRONG)
        elif len(word) == 1 and (word.isascii() or not key.isascii()):
            continue  # An initial, a unit or a symbol.
        elif key[-1:] > _LAST_LATIN_LETTER:
            other += _STRONG
        elif word.isascii() and key in _ONLY_ENGLISH_WORDS:
            own += _DECISIVE if len(key) > 2 else 1
        elif word.isascii() and key in _AMBIGUOUS_WORDS:
            doubtful += 0 if is_name else _WEAK
        elif key in _TELLING_WORDS and not is_name:
            other += _STRONG
        elif word.isascii() and key[:KNOWN_LETTERS] in _KNOWN:
            # Short words are shared with other languages by chance, and long ones by their Latin roots.
            own += 1 if is_plain and 3 < len(key) <= KNOWN_LETTERS else _WEAK
        elif is_plain:
            other += 1 if word.isascii() else _STRONG
        elif not is_name:
            doubtful += _WEAK
    # A few doubtful words alone make a name: "Oscar de la Renta".
    return own, other + doubtful if other or doubtful > _STRONG else 0
