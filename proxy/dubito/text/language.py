"""Tell languages apart by script and by function words."""

import re
from collections.abc import Iterable
from functools import lru_cache

from dubito.text.spelling import fold
from dubito.text.wordlists.languages import ENGLISH, FOREIGN, LOOKALIKES, Language

_WORD = re.compile(r"[^\W\d_]{1,40}")
_ENGLISH_WORDS = (ENGLISH.function_words | ENGLISH.negations) - LOOKALIKES
_VOCABULARIES = {language: language.function_words | language.negations for language in FOREIGN}
_FOREIGN_WORDS = frozenset().union(*_VOCABULARIES.values()) - _ENGLISH_WORDS
_TELLING_WORDS = _FOREIGN_WORDS - LOOKALIKES
_ONLY_ENGLISH_WORDS = _ENGLISH_WORDS.difference(*_VOCABULARIES.values())
_PASSAGE = re.compile(r"[^\n.?!。？！]{1,1000}")
# An even sample of a long text tells as much as all of it.
_MOST_PASSAGES = 200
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
    """Whether an English-only model may read the text: at most a fifth is in another language."""
    english = foreign = 0
    passages = _PASSAGE.findall(text)
    for passage in passages[:: len(passages) // _MOST_PASSAGES + 1]:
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
    signs = sum(0.5 if key in LOOKALIKES else 1 for key in plain if key in _FOREIGN_WORDS)
    signs += 0.6 * sum(not word.isascii() for word in words if word.islower())
    if english:
        return signs > english + 1
    content = sum(key not in _FOREIGN_WORDS for key in plain[1:])
    # Particles alone make a name: "Oscar de la Renta".
    if signs >= 1 and (content or not _TELLING_WORDS.isdisjoint(plain)):
        return len(words) > 1
    # A language with no word list shows by its accents, or as a long run without an English function word.
    return (content >= 8 or (content >= 3 and signs > 0.5)) and _ENGLISH_WORDS.isdisjoint(folded)
