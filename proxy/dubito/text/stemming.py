"""Name a text's language, and stem its words with that language's Snowball stemmer."""

import re
from collections import Counter

from dubito.text.language import is_english, language_of
from dubito.text.wordlists import languages
from dubito.text.wordlists.forms import MONTHS_IN_DATES
from dubito.text.wordlists.units import SCALES, UNITS
from dubito.text.words import TOKEN, plain

UNKNOWN = ""
"""The code of a language whose negations the word lists do not hold. Turkish and Czech, say, use an affix."""

# Neighbours share function words, so a language must also account for a text's letters.
_LISTED = {
    languages.GERMAN: ("de", "äöüß"),
    languages.FRENCH: ("fr", "àâæçéèêëîïôœùûü"),
    languages.SPANISH: ("es", "áéíñóúü"),
    languages.ITALIAN: ("it", "àèéìòù"),
    languages.PORTUGUESE: ("pt", "áàâãçéêíóôõú"),
    languages.DUTCH: ("nl", "éèëïó"),
    languages.SWEDISH: ("sv", "åäöé"),
    languages.POLISH: ("pl", "ąćęłńóśźż"),
    languages.RUSSIAN: ("ru", "абвгдеёжзийклмнопрстуфхцчшщъыьэюя"),
}
_SCRIPTS = {
    "ko": re.compile("[\uac00-\ud7a3]"),
    "zh": re.compile("[\u3041-\u30ff\u4e00-\u9fff]"),  # Japanese is read by the same rules.
    "hi": re.compile(r"(?:है|हैं|था|थी|थे|में|और|नहीं)(?![\u0900-\u0963])"),
}
_HINDI_FUNCTION_WORDS = re.compile(
    r"(?<![^\s,])(?:का|के|की|को|में|से|पर|ने|है|हैं|था|थी|थे|और|या|यह|वह|एक|भी|लिए|द्वारा|गया|गई|किया|जो|कि)"
    r"(?![^\s,।.])"
)
_KEPT = frozenset().union(
    *(one.function_words | one.negations | one.numbers.keys() for one in languages.FOREIGN),
    *(languages.OTHER_NEGATIONS, MONTHS_IN_DATES, UNITS, SCALES),
)
_SAMPLES, _SAMPLE_CHARACTERS = 4, 500
_LEAST_FUNCTION_WORDS, _MOST_ODD_WORDS = 0.1, 0.04


def language_code(text: str) -> str:
    """Return the ISO 639-1 code of a text's language, or `UNKNOWN`, from an even sample of the text."""
    if is_english(text):
        return "en"
    stride = max(_SAMPLE_CHARACTERS, len(text) // _SAMPLES)
    sample = "\n".join(text[start : start + _SAMPLE_CHARACTERS] for start in range(0, len(text), stride))
    words = [word for word in TOKEN.findall(sample) if word[0].isalpha()]
    counts = Counter({code: len(script.findall(sample)) for code, script in _SCRIPTS.items()})
    ((code, count),) = counts.most_common(1)
    if count > len(words) / 20:
        return code
    language = language_of(map(plain, words))
    code, letters = _LISTED.get(language, (UNKNOWN, ""))
    known = sum(plain(word) in language.function_words or plain(word) in language.negations for word in words)
    odd = sum(
        word.islower() and any(c.isalpha() and c > "z" and c not in letters for c in word) for word in words
    )
    if known >= _LEAST_FUNCTION_WORDS * len(words) and odd <= _MOST_ODD_WORDS * len(words):
        return code
    return UNKNOWN


def stemmed(text: str, code: str) -> str:
    """Return the text with each word cut to its stem and padded with spaces, so that offsets hold."""
    if code in ("en", "ko", "zh", UNKNOWN):  # `terms` stems these, as far as they can be.
        return text
    import Stemmer  # type: ignore[import-not-found]

    stemmer = Stemmer.Stemmer(code)

    def cut(found: re.Match[str]) -> str:
        word = found[0]
        if not word[0].isalpha() or word.isupper() or plain(word) in _KEPT:
            return word
        stem: str = stemmer.stemWord(word.lower())
        if len(stem) > len(word) or plain(stem or word) in _KEPT:
            return word
        return (stem.capitalize() if word[0].isupper() else stem).ljust(len(word))

    if code == "hi":
        text = _HINDI_FUNCTION_WORDS.sub(lambda word: " " * len(word[0]), text)
    return TOKEN.sub(cut, text)
