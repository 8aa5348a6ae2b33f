"""Tie a model's tokens to the text that was served.

Tokens rarely spell that text exactly: they include reasoning and end markers, split characters in ways that
differ by server, and sometimes go missing.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

Place = tuple[int, int] | None

_END_MARKER = re.compile(r"<\S{1,40}>|\[/?[A-Z_]{2,20}\]")
_END_OF_REASONING = ("</think>", "</thinking>", "[/THINK]", "<|channel|>final<|message|>", "<channel|>")
_BROKEN = "\ufffd"
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
# After a gap, how far ahead to look, and how many tokens to look for at once.
_WINDOW = 4096
_ANCHOR_TOKENS = 8
# Tokens of which more than this share are not in the text are some other text's.
_MAX_LOST = 0.2


def align(pieces: Sequence[str], text: str) -> list[Place] | None:
    """Return each piece's slice of `text` (None for one outside it), or None if they don't spell it.

    An empty piece is the start of a character that a later piece completes, and shares that piece's slice.
    """
    first, last = _answer_range(pieces, text)
    answer = pieces[first:last]
    places = _exactly(answer, text) or _with_gaps(answer, text)
    if places is None:
        return None
    if "" in answer:
        for index in reversed(range(len(answer) - 1)):
            if not answer[index]:
                places[index] = places[index + 1]
    return [None] * first + places + [None] * (len(pieces) - last)


def _answer_range(pieces: Sequence[str], text: str) -> tuple[int, int]:
    """Leave out hidden reasoning and end markers, in which the answer's words may also occur."""
    last = len(pieces)
    while last and _is_end_marker(pieces[last - 1], text):
        last -= 1
    spelled = "".join(pieces[:last])
    hidden = [m for m in _END_OF_REASONING if m in spelled and m not in text]
    if not hidden:
        return 0, last
    cut = max(spelled.rindex(marker) + len(marker) for marker in hidden)
    starts = list(accumulate(map(len, pieces[:last]), initial=0))
    first = bisect_left(starts, cut)
    return first - (starts[first] > cut), last  # A piece that runs past the marker is the answer's.


def _is_end_marker(piece: str, text: str) -> bool:
    return not piece or (_END_MARKER.fullmatch(piece) is not None and piece not in text)


def _exactly(pieces: Sequence[str], text: str) -> list[Place] | None:
    spelled, core = "".join(pieces), text.strip()
    if spelled == text:
        ends = accumulate(map(len, pieces), initial=0)
        return [place if place[0] < place[1] else None for place in pairwise(ends)]
    # What ends the tokens is the answer, not an earlier mention of it in unmarked reasoning.
    found = spelled.rfind(core) if spelled.rstrip().endswith(core) else spelled.find(core)
    if found < 0 or not core:
        return None
    shift, size = text.index(core) - found, len(text)
    return [
        (max(start, 0), min(end, size)) if start < end and end > 0 and start < size else None
        for start, end in pairwise(accumulate(map(len, pieces), initial=shift))
    ]


def _with_gaps(pieces: Sequence[str], text: str) -> list[Place] | None:
    places: list[Place] = [None] * len(pieces)
    cursor = lost = 0
    fragment: Place = None
    for index, piece in enumerate(pieces):
        if not piece:
            continue
        if _BROKEN in piece and not text.startswith(piece, cursor):
            # The bytes are gone, so a run of fragments shares the characters up to the next whole token.
            fragment = fragment or _broken_run(pieces, index, text, cursor)
            places[index] = fragment
            cursor = fragment[1] if fragment else cursor
            lost += fragment is None
        elif (start := _find(pieces, index, text, cursor)) >= 0:
            cursor, fragment = start + len(piece), None
            places[index] = (start, cursor)
        elif piece.strip():
            lost += 1
        if lost > _MAX_LOST * len(pieces):
            return None
    return places if any(places) else None


def _find(pieces: Sequence[str], index: int, text: str, cursor: int) -> int:
    piece = pieces[index]
    if text.startswith(piece, cursor):
        return cursor
    if piece.isspace():
        return -1
    anchored = text.find("".join(pieces[index : index + _ANCHOR_TOKENS]), cursor, cursor + _WINDOW)
    return anchored if anchored >= 0 else text.find(piece, cursor, cursor + _WINDOW)


def _broken_run(pieces: Sequence[str], index: int, text: str, cursor: int) -> Place:
    run = _NON_ASCII.search(text, cursor, cursor + _WINDOW)
    if run is None or text[cursor : run.start()].strip() != pieces[index].partition(_BROKEN)[0].strip():
        return None
    ahead = (pieces[i] for i in range(index, len(pieces)))
    whole = next((piece for piece in ahead if piece and _BROKEN not in piece), "")
    resumes = text.find(whole, run.start() + 1, cursor + _WINDOW) if whole else len(text)
    return cursor, resumes if resumes >= 0 else run.end()
