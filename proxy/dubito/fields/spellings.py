"""Whether another value in the same place is the same one spelt otherwise, or a rival."""

import posixpath
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal

from dubito.fields.dates import Moment, moment_in, times_in
from dubito.fields.roles import Role
from dubito.text.terms import Term, normalised, opens_sentence, terms

SAME, UNCLEAR, RIVAL = 1.0, 0.5, 0.0

_NOTHING: tuple[object, ...] = (None, "", [], {})
_NUMBER = re.compile(r"[$€£¥₹]?(-?(?:0|[1-9]\d{0,2}(?:,\d{3}){1,4}|[1-9]\d{0,14})(?:\.\d{1,20})?)")
_SQL = re.compile(r"(?i)[\s(]*+(?:select|with|insert|update|delete)\s")
_CLOCK = re.compile(r"(?i)\d\d?(?::\d\d)? ?[ap]\.?m\.?")
_PHONE = re.compile(r"\+?\(?\d(?:[ ().-]{0,2}\d){8,14}")
_FORMULA = re.compile(r"[=^*<>]|\d[a-z]? ?\+ ?\w")
_BETWEEN_LETTERS = re.compile(r"(?<=[^\W\d])[ _.'-](?=\w)|(?<=\d)[ _-](?=[^\W\d])")
_IMPLIED_TIMES = re.compile(r"(?<=\d)\*(?=[a-z(])")


def is_nothing(value: object) -> bool:
    """Whether a value is null or empty."""
    return value in _NOTHING


def sameness(value: object, other: object, role: Role, is_stated: Callable[[str], bool]) -> float:
    """Return `SAME`, `RIVAL` or `UNCLEAR`. `is_stated` says whether the conversation has a name."""
    if isinstance(value, bool) or isinstance(other, bool):
        return float(str(value).lower() == str(other).lower())
    if value == other or (is_nothing(value) and is_nothing(other)):
        return SAME
    if isinstance(other, list) and len(other) == 1:
        return sameness(value, other[0], role, is_stated)
    if not isinstance(value, str | int | float) or not isinstance(other, str | int | float):
        return UNCLEAR if role == "prose" else RIVAL
    text, other_text = str(value), str(other)
    if normalised(text) == normalised(other_text):
        return SAME
    if _SQL.match(text) and _SQL.match(other_text):
        from dubito.fields.sql import contradicts

        if (verdict := contradicts(text, other_text)) is not None:
            return float(not verdict)
    if role == "prose":
        return float(not _changes_a_fact(text, other_text, is_stated))
    if role == "code":
        return float(not _changes_an_operand(text.split(), other_text.split()))
    if (one := _moment(text)) and (two := _moment(other_text)):
        return _of_moments(one, two)
    if _PHONE.fullmatch(text) and _PHONE.fullmatch(other_text) and not (text + other_text).isdigit():
        return float(_letters(text)[-9:] == _letters(other_text)[-9:])
    if "@" in text and " " not in text:  # In an address every dot counts.
        return float(text.casefold() == other_text.casefold())
    if role in ("id", "label"):
        return float(_letters(text) == _letters(other_text) != "" and not _NUMBER.fullmatch(text))
    if (number := _NUMBER.fullmatch(text)) and (other_number := _NUMBER.fullmatch(other_text)):
        # As two strings, "1.10" and "1.1" may be versions.
        is_amount = role == "amount" or not (isinstance(value, str) and isinstance(other, str))
        return float(
            is_amount and _are_equal(*(Decimal(n[1].replace(",", "")) for n in (number, other_number)))
        )
    return _of_texts(text, other_text)


def _letters(text: str) -> str:
    return re.sub(r"[\s_#().-]|^\+", "", text).casefold()


def _are_equal(one: Decimal, other: Decimal) -> bool:
    """3.14 is 3.14159, rounded. Fewer decimals than two may be all that there are."""
    places = min(-int(number.as_tuple().exponent) for number in (one, other))
    return one == other or (
        places >= 2 and abs(one - other) <= min(Decimal(5) / 10 ** (places + 1), abs(one) / 100)
    )


def _moment(text: str) -> Moment | None:
    return Moment(None, next(times_in(text), None)) if _CLOCK.fullmatch(text) else moment_in(text)


def _of_moments(one: Moment, other: Moment) -> float:
    """What only one of them says, such as the year, the hour or the zone, is no contradiction."""
    if (instant := _instant(one)) and (other_instant := _instant(other)):
        return float(instant == other_instant)
    if one.day and other.day:
        is_same_day = (one.day.month, one.day.day) == (other.day.month, other.day.day)
        if not is_same_day or len({one.day.year, other.day.year} - {None}) > 1:
            return RIVAL
    return float(len({one.time, other.time} - {None}) < 2)


def _instant(moment: Moment) -> datetime | None:
    if not (moment.day and moment.time and moment.zone):
        return None
    day, (hour, minute) = moment.day, moment.time
    try:
        return datetime.fromisoformat(
            f"{day.year}-{day.month:02}-{day.day:02}T{hour:02}:{minute:02}{moment.zone}"
        )
    except ValueError:
        return None


def _of_texts(text: str, other: str) -> float:
    if _FORMULA.search(text) or _FORMULA.search(other):
        return float(_formula(text) == _formula(other))
    if "/" in text + other and " " not in text + other:
        return float(_location(text) == _location(other))
    if "," in text + other and not any(map(str.isdigit, text + other)):
        # "New York, NY" narrows "New York" down, but "Portland, OR" is not "Portland, ME".
        pairs = zip(text.split(","), other.split(","), strict=False)
        by_parts = min(_of_names(one.strip(), two.strip()) for one, two in pairs)
        return by_parts if "," in text and "," in other else max(_of_names(text, other), by_parts)
    return _of_names(text, other)


def _formula(text: str) -> str:
    return _IMPLIED_TIMES.sub("", "".join(text.lower().split()).replace("**", "^")).replace("'", '"')


def _location(text: str) -> str:
    return posixpath.normpath(re.sub(r"\Ahttps?://(?:www\.)?", "", text))


def _of_names(text: str, other: str) -> float:
    short, long = sorted((text, other), key=len)
    if _BETWEEN_LETTERS.sub("", text.casefold()) == _BETWEEN_LETTERS.sub("", other.casefold()):
        return SAME
    if _abbreviates(short, long):
        return SAME
    if " " not in long and long.isascii() and not long.isalpha():  # File names and the like: near is wrong.
        return RIVAL
    few, many = sorted((terms(one.replace("_", " ")) for one in (text, other)), key=len)
    keys, more = [term.key for term in few], [term.key for term in many]
    if not keys or not set(keys) <= set(more) or _figures(few) != _figures(many):
        return RIVAL
    # "Acme Corp" is Acme. "Giant panda" may be what "panda" meant, and "West Virginia" is not Virginia.
    return SAME if more[: len(keys)] == keys or set(keys) == set(more) else UNCLEAR


def _figures(found: Sequence[Term]) -> list[str]:
    return [term.key for term in found if term.kind in ("number", "negation")]


def _abbreviates(short: str, long: str) -> bool:
    """Whether a code such as "NYC", "U.S." or "TX" may stand for a name that is spelt out."""
    code = short.replace(".", "")
    if not (2 <= len(code) <= 4 and code.isupper() and code.isalpha() and len(long) > 4):
        return False
    letters = iter(long.upper())
    initials = "".join(word[0] for word in long.upper().split())
    is_spelt = long[0].upper() == code[0] and all(letter in letters for letter in code)
    return is_spelt or (len(initials) > 1 and code.startswith(initials))


def _changes_an_operand(words: Sequence[str], others: Sequence[str]) -> bool:
    """Two commands may do one job. The same command on another file or number does not."""
    if len(words) != len(others) or words[:1] != others[:1]:
        return False
    pairs = ((one.strip("\"';"), two.strip("\"';")) for one, two in zip(words, others, strict=True))
    changed = [(one, two) for one, two in pairs if _location(one) != _location(two)]
    return len(changed) == 1 and any(re.match(r"(?!-).*[/\d]|\w+\.\w", word) for word in changed[0])


def _changes_a_fact(text: str, other: str, is_stated: Callable[[str], bool]) -> bool:
    """Whether beside the same word the other text has another figure, or a stated name for an unstated."""
    mine, theirs = terms(text), terms(other)
    rivals = {
        (term.kind, side)
        for term, sides in _own_specifics(other, theirs, mine)
        if term.kind == "number" or is_stated(other[term.start : term.end])
        for side in sides
    }
    return any(
        any((term.kind, side) in rivals for side in sides)
        and (term.kind == "number" or not is_stated(text[term.start : term.end]))
        for term, sides in _own_specifics(text, mine, theirs)
    )


def _own_specifics(text: str, found: Sequence[Term], others: Sequence[Term]) -> list[tuple[Term, set[str]]]:
    """The figures and names that the other text lacks, each with the words on either side of it."""
    shared, keys = {term.key for term in others}, ["", *(term.key for term in found), ""]
    is_title = not any(term.kind == "word" for term in found)
    return [
        (term, {f"{keys[at]}<", f">{keys[at + 2]}"} - {"<", ">"})
        for at, term in enumerate(found)
        if term.key not in shared
        and (
            term.kind == "number"
            or (term.kind == "name" and not is_title and not opens_sentence(text, term.start))
        )
    ]
