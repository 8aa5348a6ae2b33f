"""What the classifiers see of a text: its words, their parts, and how it starts and ends.

The weights were fitted on exactly these features, so a change here needs new weights.
"""

import re
from functools import lru_cache
from itertools import pairwise

from dubito.text.triage.model import Features

# Chinese and Japanese are read a character at a time. `\w` lacks Devanagari's vowel signs.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0900-\u0963])+|\S|\n")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_QUOTES = str.maketrans("’‘“”„«»", '\'\'"""""')
_CLAUSE_BREAKS = frozenset(":,;：，、")
_HANGUL = "\uac00"

READ_WHOLE = 400
"""Of a longer text only the two ends are read. Between them, a long request has a document."""


def sentence_features(sentence: str) -> Features:
    """Return the features of a sentence. Its markup tells something, but must not hide the first word."""
    text = _ends(sentence)
    tokens = _tokens(text.lstrip("#").replace("*", ""))
    markup = f"markup {text.startswith('#')} {text.startswith('**')} {text.endswith('**')}"
    # An imperative opens a clause, which in a list of tips often follows a label.
    openers = {f"opens {token}" for before, token in pairwise([":", *tokens]) if before in _CLAUSE_BREAKS}
    return _words(tokens), _parts(tokens), _edges(tokens) | _shape(text) | {markup}, openers or {"opens"}


def request_features(request: str) -> Features:
    """Return the features of a request. Its first and last words are where the instruction mostly is."""
    tokens = _tokens(text := _ends(request))
    opening = {f"opens {token}" for token in ["", *tokens[:8]]}
    closing = {f"closes {token}" for token in tokens[-5:]}
    return _words(tokens), _parts(tokens), _edges(tokens) | _shape(text), opening | closing


def _ends(text: str) -> str:
    text = text.strip()
    return text if len(text) <= READ_WHOLE else f"{text[: READ_WHOLE // 2]} … {text[-READ_WHOLE // 2 :]}"


def _tokens(text: str) -> list[str]:
    """A number's value tells nothing, but whether it may be a year does."""
    plain = _NUMBER.sub(
        lambda number: "0000" if len(number[0]) == 4 else "0",
        text if text.isascii() else text.translate(_QUOTES),
    )
    return _TOKEN.findall(plain.lower())


def _words(tokens: list[str]) -> set[str]:
    return {*tokens, *map(" ".join, pairwise(["<s>", *tokens, "</s>"]))}


def _parts(tokens: list[str]) -> set[str]:
    """Character n-grams, which stand in for stems and endings. A Korean syllable is several letters."""
    return {"#"}.union(*map(_parts_of, tokens))


@lru_cache(maxsize=2048)
def _parts_of(token: str) -> tuple[str, ...]:
    word, sizes = f"<{token}>", (2, 3) if token >= _HANGUL else (3, 4)
    return tuple([f"#{word[at : at + size]}" for size in sizes for at in range(len(word) - size + 1)])


def _edges(tokens: list[str]) -> set[str]:
    words = [token for token in tokens if token[0].isalnum()] or [""]
    return {
        *(f"first {' '.join(words[:count])}" for count in (1, 2, 3)),
        *(f"last {' '.join(words[-count:])}" for count in (1, 2, 3)),
        f"first ends {words[0][-2:]}",
        f"last ends {words[-1][-2:]}",
    }


def _shape(text: str) -> set[str]:
    last = text.rstrip("*_ ")[-1:]
    mark = "none" if last.isalnum() else last
    words = text.lstrip("#").split()
    capitals = sum(word[0].isupper() for word in words[1:])
    return {
        f"mark {mark}",
        f"length {len(words).bit_length()} {mark}",
        f"capitals {min(capitals, 3)} {mark}",
    }
