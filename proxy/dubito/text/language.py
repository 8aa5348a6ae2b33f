"""Tell languages apart by script and by function words."""

import re
from collections.abc import Iterable
from functools import lru_cache

from dubito.text.folding import fold
from dubito.text.wordlists.languages import ENGLISH, FOREIGN, LOOKALIKES, Language

_WORD = re.compile(r"[^\W\d_]{1,40}")
_ENGLISH_WORDS = ENGLISH.function_words | ENGLISH.negations
_VOCABULARIES = {language: language.function_words | language.negations for language in FOREIGN}
_FOREIGN_WORDS = frozenset().union(*_VOCABULARIES.values()) - _ENGLISH_WORDS
_ONLY_ENGLISH_WORDS = _ENGLISH_WORDS.difference(*_VOCABULARIES.values())
_PASSAGE = re.compile(r"[^\n.?!。？！]{1,1000}")
_LAST_LATIN_LETTER = "\u024f"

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
    """May a model that knows only English read this? Not if a fifth of it is in another language."""
    english = foreign = 0
    for passage in _PASSAGE.findall(text):
        words = _WORD.findall(passage)
        size = sum(map(_size, words))
        if _is_foreign(words):
            foreign += size
        else:
            english += size
    return foreign * 4 <= english


def _size(word: str) -> int:
    # A syllable or an ideograph says as much as three letters.
    return len(word) * 3 if word[0] >= "\u3040" else len(word)


def _is_foreign(words: list[str]) -> bool:
    folded = [_fold(word) for word in words]
    english = sum(word in _ONLY_ENGLISH_WORDS for word in folded)
    other_script = sum(word[-1:] > _LAST_LATIN_LETTER for word in folded if len(word) > 1 or word >= "\u0900")
    if other_script:
        return other_script > 2 * english
    # Capitalised words inside a sentence belong to names, such as "Ponce De León", and tell nothing.
    plain = [key for n, (word, key) in enumerate(zip(words, folded, strict=True)) if n == 0 or word.islower()]
    signs = sum(0.4 if key in LOOKALIKES else 1 for key in plain if key in _FOREIGN_WORDS)
    signs += sum(not word.isascii() for word in words if word.islower()) * 0.6
    if english:
        return signs > english + 1
    # A language with no word list shows as a long sentence with no English function word.
    unlisted = sum(map(str.islower, words)) >= 6 and _ENGLISH_WORDS.isdisjoint(folded)
    return unlisted or (signs >= 1 and len(words) > 1 and any(map(str.islower, words)))
