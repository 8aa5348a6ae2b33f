"""Everyday answers and factual paragraphs with their samples, and the same answers with one value changed."""

import random
import re
from collections import Counter, defaultdict
from dataclasses import replace

from recorded import read_rows

from dubito.core.generation import Generation, Span

_NUMBER = re.compile(r"(?<![\w.,#/^-])\d+(?:[.,]\d+)*(?![\w/^]|[.,]\d)")
_NAME = re.compile(r"(?<![\w'’.-])[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,})*(?![\w-])")
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_MARKER = re.compile(r"(?im)^\W*(?:step |day |part |week )?\d+")


def everyday(data_dir, held_out):
    """Sets of answers to everyday requests, by name. They have no labels, and all are taken for right."""
    sets = {name: read_rows(data_dir, name, held_out) for name in ("noveltybench", "alpacaeval-styles")}
    return sets | {"alpacaeval-models": _with_other_models(data_dir, held_out)}


def longform(data_dir, held_out):
    return [
        row for name in ("longform-bios", "longform-popqa") for row in read_rows(data_dir, name, held_out)
    ]


def _with_other_models(data_dir, held_out):
    """GPT-4o's everyday answers, with five other models' for samples. They vary more than its own would."""
    by_request = defaultdict(list)
    for row in read_rows(data_dir, "alpacaeval-models", held_out):
        by_request[row.fields["id"]].append(row)
    rows = []
    for group in by_request.values():
        (own,) = (row for row in group if row.fields["model"] == "gpt-4o-2024-05-13")
        others = [row.answer for row in group if row is not own and "8B" not in row.fields["model"]]
        rows.append(replace(own, samples=random.Random(own.fields["id"]).sample(others, 5)))
    return rows


def changed(rows, sort, samples):
    """Each answer with one `number` or `name` changed that its first samples all have and its request lacks.

    Values are found by patterns of their own, and not by the rules under test. The row's `changed` is where
    the new value stands, and its `was` the old one.
    """
    lower = Counter(word for row in rows for word in re.findall(r"\b[a-z]{3,}", row.answer.text))
    found = [(row, _values(row, sort, row.samples[:samples], lower)) for row in rows]
    pool = sorted({value[0] for _, values in found for value in values})
    for row, values in found:
        if not values:
            continue
        chance, text = random.Random(row.fields["id"] + row.fields["model"]), row.answer.text
        old = chance.choice(values)
        said = "\n".join([row.prompt.request, text, *(sample.text for sample in row.samples)])
        if sort == "number":
            new = _other_number(old[0], chance)
        else:
            new = chance.choice([name for name in pool if not any(word in said for word in name.split())])
        answer = Generation(text[: old.start()] + new + text[old.end() :])
        where = {"changed": Span(old.start(), old.start() + len(new)), "was": old[0]}
        yield replace(row, answer=answer, fields=row.fields | where)


def _values(row, sort, samples, lower):
    def prose(text):
        for pattern in (_CODE, _MARKER):
            text = pattern.sub(lambda found: " " * len(found[0]), text)
        return text

    def has(text, value):
        return re.search(rf"(?<![\w.,]){re.escape(value)}(?!\w|[.,]\d)", text)

    texts = [prose(sample.text) for sample in samples]
    return [
        value
        for value in (_NUMBER if sort == "number" else _NAME).finditer(prose(row.answer.text))
        if all(has(text, value[0]) for text in texts) and not has(row.prompt.request, value[0])
        # A word that is ever written in lower case may have its capital from a title.
        if sort == "number" or not lower[value[0].split()[-1].lower()]
    ]


def _other_number(old, chance):
    """A year moves by up to twelve, and any other number gets another first digit."""
    if old.isdecimal() and 1000 < int(old) < 2100:
        return str(int(old) + chance.choice([-1, 1]) * chance.randint(1, 12))
    first = re.search("[1-9]|0$", old).start()
    return old[:first] + chance.choice("123456789".replace(old[first], "")) + old[first + 1 :]


def is_wrong(fields, span):
    """Whether a claim is wrong by the label that covers most of it. None if none does."""
    if "changed" in fields:
        return span.start <= fields["changed"].start < span.end
    if "claims" not in fields:
        return False
    overlap, correct = max(
        (
            (min(span.end, part["end"]) - max(span.start, part["start"]), part["correct"])
            for part in fields["claims"]
        ),
        default=(0, None),
    )
    return not correct if overlap > 0 else None
