"""Recognise a closed set of labels in a text: where one is given, and which ones a beginning may lead to."""

import json
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

# Signs are not here: "-1", "A+" and "C#" are labels of their own.
_WRAPPING = " \t\r\n\"'`*_:()[]{}<>“”‘’«»「」（）："
_WRAP = f"[{re.escape(_WRAPPING)}]"
# Thai, Japanese and Chinese put no space around a word.
_LETTER = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
_INSIDE_A_WORD = re.compile(rf"(?<={_LETTER}){_LETTER}|(?<=\d)[.,]\d|(?<=[^\W\d])['’-]{_LETTER}")
_JSON_OPENING = re.compile(r'\s*+(?:```\w*+\s*+)?(?:\[\s*+)?\{\s*+"')
_JSON_SCALAR = re.compile(r'"(?P<string>(?:[^"\\]|\\.)*+)"?(?P<key>\s*+:)?|(?P<bare>[-\w.]++)')
_ANNOUNCED = re.compile(
    rf"(?i)\b(?:answer|label|category|class|classification|sentiment|verdict|(?:correct|best) \w+)"
    rf"(?: is| would be|\**[:：])(?:{_WRAP}+(?:option|choice))?{_WRAP}*\Z"
)
_DENIED = re.compile(rf"(?i)(?:\bnot|n['’]t|\bnever|\bnon-?){_WRAP}*\Z")
_ARTICLE = re.compile(r"[AaI] (?!(?:is|was|because|and|or)\b)[^\W_]")
_LOOK_BACK = 60


class Mention(Struct, frozen=True):
    label: int
    start: int


class Spellings:
    """Case, spaces for underscores, and quotes or brackets around a label do not count.

    They do count if two labels differ in nothing else.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        loose = {_loosely(label).rstrip(_WRAPPING + ".") for label in labels}
        self._is_loose = len(loose - {""}) == len(labels)
        self._labels = labels
        self._label_of = {
            key: index
            for index, label in enumerate(labels)
            for written in (json.dumps(label)[1:-1], label)
            if (key := self._key(written))
        }
        keys = map(re.escape, sorted(self._label_of, key=len, reverse=True))
        either = "|".join(key.replace(r"\ ", "[ _]+") if self._is_loose else key for key in keys)
        self._pattern = re.compile(either or "(?!)", re.IGNORECASE if self._is_loose else 0)

    def given_in(self, text: str) -> Mention | None:
        """The label that the text answers with. None if it names none, or several without choosing."""
        start = text.rfind("</think>") + len("</think>") if "</think>" in text else 0
        if _JSON_OPENING.match(text, start):
            return _if_unanimous(list(self._json_values(text, start)))
        mentions = list(self._mentions(text, start))
        opening = [m for m in mentions[:1] if not text[start : m.start].strip(_WRAPPING + "#")]
        announced = [m for m in mentions if _precedes(_ANNOUNCED, text, m.start)]
        if announced and not (opening and opening[0].label == announced[-1].label):
            return announced[-1]
        return _if_unanimous(opening or [m for m in mentions if not _precedes(_DENIED, text, m.start)])

    def begun_by(self, beginning: str) -> set[int] | None:
        """The labels that a text with this beginning may give. None while it holds only quotes and such."""
        begun = self._fold(beginning)
        if not begun:
            return None
        longer = [key for key in self._label_of if key.startswith(begun) and key != begun]
        whole = [k for k in self._label_of if begun.startswith(k) and not _INSIDE_A_WORD.match(begun, len(k))]
        if begun in whole:
            # A tokeniser would not cut "not" after "no", but cuts "no answer" there, and "10" after "1".
            longer = [key for key in longer if not re.match(rf"(?!\d){_LETTER}", key[len(begun) :])]
        elif longer and begun.rstrip() not in whole:
            whole = []
        return {self._label_of[key] for key in (*longer, *sorted(whole, key=len)[-1:])}

    def _fold(self, text: str) -> str:
        return _loosely(text) if self._is_loose else text.lstrip(' \t\r\n"')

    def _key(self, label: str) -> str:
        return self._fold(label).rstrip(_WRAPPING + "." if self._is_loose else ' \t\r\n"')

    def _json_values(self, text: str, start: int) -> Iterator[Mention]:
        for scalar in _JSON_SCALAR.finditer(text, start):
            part = "bare" if scalar["bare"] else "string"
            label = self._label_of.get(self._key(scalar[part]))
            if label is not None and not scalar["key"]:
                yield Mention(label, scalar.start(part))

    def _mentions(self, text: str, start: int) -> Iterator[Mention]:
        for found in self._pattern.finditer(text, start):
            at, label = found.start(), self._label_of.get(self._key(found[0]))
            edges = (at, max(at - 1, 0), found.end()) if text[at - 1 : at] in "'’-.," else (at, found.end())
            if label is None or any(_INSIDE_A_WORD.match(text, edge) for edge in edges):
                continue
            is_lone_letter = len(found[0]) == 1 and found[0].isalpha()
            is_in_other_case = found[0] not in self._labels[label] and text[found.end() :][:1] == " "
            if not (is_lone_letter and (is_in_other_case or _ARTICLE.match(text, at))):
                yield Mention(label, at)


def lead_in(text: str, start: int) -> int:
    """Where the choice of the label at `start` begins: " (A" and " B" part ways at the space."""
    earliest = len(text[:start].rstrip(_WRAPPING))
    spaces = [gap.start() for gap in re.finditer(r"\s+", text[earliest:start])]
    return earliest + spaces[-1] if earliest and spaces else earliest


def _loosely(text: str) -> str:
    return re.sub("[ _]+", " ", text.lstrip(_WRAPPING).lower())


def _precedes(pattern: re.Pattern[str], text: str, position: int) -> bool:
    return pattern.search(text, max(position - _LOOK_BACK, 0), position) is not None


def _if_unanimous(mentions: Sequence[Mention]) -> Mention | None:
    return mentions[0] if len({mention.label for mention in mentions}) == 1 else None
