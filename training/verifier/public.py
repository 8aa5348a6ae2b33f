"""The public sets, their split, and their rows as examples."""

import json
import lzma
import re
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from random import Random
from typing import Any

from training.verifier.corruptions import corrupted
from training.verifier.example import Example, Label, Labelled, Source

from dubito.core.generation import Span
from dubito.text.claims import claim_spans
from dubito.workers.verifier.encoding import ClaimText

Row = dict[str, Any]

SPLITS = {"train": {0, 2, 4, 6, 7}, "validation": {5}, "report": {1, 3}}
"""By a row's id modulo 8. Rows that share a source share an id, across files too."""

_LABELS = {
    "REFUTES": Label.CONTRADICTED,
    "C": Label.CONTRADICTED,
    "NOT ENOUGH INFO": Label.NOT_FOUND,
    "N": Label.NOT_FOUND,
}
# Many tokens for each claim, and claims that no few excerpts can settle.
_COSTLY = {"qmsumm", "podcast", "openweather", "owid"}
_MOST_WRONG, _MOST_RIGHT = 8, 12
_WORD = re.compile(r"\w+|\S")


def rows(data: Path, name: str, split: str) -> list[Row]:
    [path] = data.glob(f"*/{name}.jsonl*")
    with (
        lzma.open(path, "rt", encoding="utf-8")
        if path.suffix == ".xz"
        else path.open(encoding="utf-8") as lines
    ):
        return [row for row in map(json.loads, lines) if int(row["id"], 16) % 8 in SPLITS[split]]


def request(row: Row) -> tuple[str, list[str]]:
    """The question, or else the instruction, and the passages."""
    instruction, _, body = row["messages"][-1]["content"].partition("\n\n")
    passages, asked, question = body.rpartition("\n\nQuestion: ")
    if not asked:
        passages, question = body, "" if instruction.startswith("State one fact") else instruction
    return question, row.get("context") or [p for p in re.split(r"(?m)^passage \d:", passages) if p.strip()]


def answer_claims(answer: str) -> list[tuple[Span, ClaimText]]:
    return [(span, ClaimText(span.of(answer), answer[: span.start])) for span in claim_spans(answer)]


def source(data: Path, name: str) -> Source:
    """Goes through a set's contexts in a fixed random order, with a new draw of claims at each visit."""
    by_context: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows(data, name, "train"):
        if row.get("task") not in _COSTLY:
            by_context[(row["id"],) if name == "vitaminc" else tuple(request(row)[1])].append(row)
    groups = list(by_context.values())
    if name == "vitaminc":
        groups = _revisions(groups)
    Random(0).shuffle(groups)

    def nth(n: int, random: Random) -> Example:
        group = groups[n % len(groups)]
        passages = request(group[0])[1]
        claims = list({c.claim.text: c for row in group for c in _labelled(row, group)}.values())
        random.shuffle(claims)
        right = [claim for claim in claims if claim.label is Label.SUPPORTED]
        wrong = [claim for claim in claims if claim.label is not Label.SUPPORTED][:_MOST_WRONG]
        if name == "infotabs":  # Two of its three claims are wrong.
            wrong = wrong[:4]
        if name == "summedits":
            wrong = wrong[: len(right) + 2]
        made = []
        if name.startswith("ragtruth") or name == "defacto":
            made = [bad for claim in right[:6] if (bad := corrupted(claim, passages, random))]
            made = made[: 3 if len(wrong) < 4 and name != "defacto" else int(len(wrong) != 1)]
        if name == "vitaminc":
            passages = [f"{group[0]['title']}: {_detokenised(passages[0])}"]
        return Example(passages, right[:_MOST_RIGHT] + wrong + made)

    return nth


def _revisions(pages: list[list[Row]]) -> list[list[Row]]:
    by_evidence: dict[str, list[Row]] = defaultdict(list)
    for page in pages:
        for row in page:
            by_evidence[row["context"][0]].append(row)
    # A third of the claims compare a count with a bound. Exact rules do that better, so most are left out.
    bound = re.compile(r"(?:more|less|fewer) than|\b(?:over|under|above|below) \W*\d")
    return [g for n, g in enumerate(by_evidence.values()) if n % 4 == 0 or not bound.search(g[0]["answer"])]


def _detokenised(text: str) -> str:
    text = text.replace("-LRB-", "(").replace("-RRB-", ")").replace("`` ", '"').replace(" ''", '"')
    return re.sub(r"(?<=[($]) | (?=[.,;:)%]|'s\b|n't)", "", text)


def _labelled(row: Row, group: list[Row]) -> Iterator[Labelled]:
    answer, question = row["answer"], request(row)[0]
    if "title" in row:
        answer = _detokenised(answer)
    if "unsupported" in row:
        marked, second = _spans(row["unsupported"]), _spans(row.get("unsupported_llm", row["unsupported"]))
    elif "original" in row and not row["correct"]:
        marked = second = _edits(row["original"], answer)
        if sum(bool(_within(marked, span)) for span in claim_spans(answer)) != 1:
            return  # Several sentences were edited, and only one need be wrong.
    elif "original" in row:
        marked = second = []
    else:
        fixes = [other["answer"] for other in group if other["model"] == "human-corrected"]
        spans = _edits(fixes[0], answer) if fixes and not row["correct"] else []
        label = Label.SUPPORTED if row["correct"] else _LABELS.get(row.get("label", ""), Label.UNSUPPORTED)
        yield Labelled(ClaimText(answer), label, tuple(spans), question)
        return
    for span, claim in answer_claims(answer):
        wrong = _within(marked, span)
        if bool(wrong) == bool(_within(second, span)):  # Where there are two labellings, they must agree.
            yield Labelled(claim, Label.UNSUPPORTED if wrong else Label.SUPPORTED, wrong, question)


def _spans(marked: list[dict[str, int]]) -> list[Span]:
    return [Span(span["start"], span["end"]) for span in marked]


def _within(spans: list[Span], claim: Span) -> tuple[Span, ...]:
    cut = (Span(max(s.start, claim.start) - claim.start, min(s.end, claim.end) - claim.start) for s in spans)
    return tuple(span for span in cut if span.start < span.end)


def _edits(right: str, wrong: str) -> list[Span]:
    """The words of `wrong` that differ. A deletion marks the word after it."""
    words = list(_WORD.finditer(wrong))
    matcher = SequenceMatcher(None, _WORD.findall(right), [word[0] for word in words], autojunk=False)
    return [
        Span(words[first].start(), words[max(first, last - 1)].end())
        for change, _, _, first, last in matcher.get_opcodes()
        if change != "equal" and first < len(words)
    ]
