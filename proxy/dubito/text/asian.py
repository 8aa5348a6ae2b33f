"""Terms of Korean, where particles stick to words, and of the scripts written without spaces."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from dubito.text.numbers import asian_value, key_of
from dubito.text.spelling import LONGEST_WORD
from dubito.text.wordlists import asian
from dubito.text.wordlists.forms import MONTHS
from dubito.text.words import NOT, YES, Term

_HAN = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HANGUL = "\u1100-\u11ff\uac00-\ud7a3"
_HIRAGANA = "\u3041-\u309f"
_KATAKANA = "\u30a1-\u30fa\u30fc-\u30ff\uff66-\uff9f"
_SOUTHEAST = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"
_NUMERALS = "零〇一二两兩三四五六七八九十"
_UNITS = "十百千万萬亿億兆"
_KOREAN_UNITS = "십백천만억조"
_AMOUNT = r"\d{1,20}(?:,\d{3}){0,6}(?:\.\d{1,20})?"


@cache
def runs() -> re.Pattern[str]:
    """Return the pattern of what `asian_terms` reads. Compiled on first use, which takes milliseconds."""
    letters = f"〇{_HAN}{_HANGUL}{_HIRAGANA}{_KATAKANA}{_SOUTHEAST}"
    amount = rf"(?<![\d.,]){_AMOUNT}(?=[{_UNITS}{_KOREAN_UNITS}月월])"
    rest = rf"(?<=[{_UNITS}{_KOREAN_UNITS}]){_AMOUNT}|(?<=[만억조]) (?={_AMOUNT}[십백천만억])"
    return re.compile(rf"(?:[{letters}]+|{rest}|{amount})+")


@cache
def _pieces() -> re.Pattern[str]:
    special = f"{asian.NEGATION}|{asian.HAN_FUNCTION_WORDS}|[{_NUMERALS}]"
    return re.compile(
        rf"(?P<yes>(?<!\w)(?:{asian.AFFIRMATION}))|(?P<negation>{asian.NEGATION}|ไม่)|{asian.HAN_FUNCTION_WORDS}"
        rf"|(?P<number>\d[\d.,{_UNITS}{_KOREAN_UNITS} ]*|[{_NUMERALS}][{_NUMERALS}{_UNITS}]*"
        rf"|(?<!\w)(?:[일이삼사오육칠팔구][십백천만억]{{1,2}})+[일이삼사오육칠팔구]?)(?P<month>[月월])?"
        rf"|(?P<korean>[{_HANGUL}]+)|(?P<katakana>[{_KATAKANA}]+)"
        rf"|(?P<unspaced>(?:(?!{special})[{_HAN}])+|(?:(?!ไม่)[{_SOUTHEAST}])+)"
    )


def asian_terms(text: str, start: int, end: int) -> Iterator[Term]:
    """Yield the terms of one run. Hiragana is left out: it mostly spells particles and endings."""
    for piece in _pieces().finditer(text, start, end):
        written, (first, last) = piece[0], piece.span()
        match piece.lastgroup:
            case "yes":
                yield Term(YES, first, last, "word")
            case "negation":
                yield Term(NOT, first, last, "negation")
            case "number" | "month" if written != "一" or _counts(text, first):
                yield _number(piece)
            case "korean" if term := _korean(written, first, last):
                yield term
            case "katakana":
                yield Term(_composed(written), first, last, "name")
            case "unspaced":
                for at in range(first, max(first + 1, last - 1)):
                    stop = min(at + 2, last)
                    yield Term(text[at:stop], at, stop, "word")


def _composed(word: str) -> str:
    return unicodedata.normalize("NFKC", word) if len(word) <= LONGEST_WORD else word


def _counts(text: str, at: int) -> bool:
    """Is this 一 a number, rather than an article or a part of a word?"""
    following = text[at + 1 : at + 2]
    return text[at - 1 : at] == "第" or following in "年日号" or (at == 0 and len(text) <= 3)


def _number(piece: re.Match[str]) -> Term:
    value = asian_value(piece["number"])
    if value is not None and piece["month"] and value in range(1, 13):
        return Term(MONTHS[int(value) - 1], *piece.span(), "number")
    return Term(piece["number"] if value is None else key_of(value), *piece.span("number"), "number")


def _korean(written: str, start: int, end: int) -> Term | None:
    if len(written) > LONGEST_WORD:
        return Term(written, start, end, "word")
    word = _composed(written)
    if re.match(asian.KOREAN_NEGATION, word):
        return Term(NOT, start, end, "negation")
    if word in ("네", "예", "맞습니다", "그렇습니다"):
        return Term(YES, start, end, "word")
    key = _korean_stem(word)
    if key in asian.KOREAN_NUMBERS:
        return Term(str(asian.KOREAN_NUMBERS[key]), start, end, "number")
    return None if key in asian.KOREAN_FUNCTION_WORDS else Term(key, start, end, "word")


@lru_cache(maxsize=4096)
def _korean_stem(word: str) -> str:
    """Strip endings repeatedly, so that 제주도 and 제주도에서는 get the same key."""
    if word in asian.KOREAN_FUNCTION_WORDS or len(word) == 1:
        return word
    for size in range(min(5, len(word) - 1), 0, -1):
        if word[-size:] in asian.KOREAN_ENDINGS:
            return _korean_stem(word[:-size])
    after_consonant = (ord(word[-2]) - ord("가")) % 28 != 0
    particles = asian.KOREAN_AFTER_CONSONANT if after_consonant else asian.KOREAN_AFTER_VOWEL
    if word[-1] in particles or (len(word) > 2 and word[-1] in asian.KOREAN_WEAK_ENDINGS):
        return _korean_stem(word[:-1])
    return word
