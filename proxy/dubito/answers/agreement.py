"""The answer and its samples compared as wholes. A model is asked only what their words cannot settle."""

from collections.abc import Sequence
from itertools import product

from dubito.core.evidence import (
    Agreement,
    ComparedTexts,
    Embeddings,
    Meanings,
    Overlaps,
    Relations,
    ReverseEntailment,
)
from dubito.core.generation import Prompt
from dubito.core.judging import Judge, Pair, Relation, embedder_of
from dubito.judge.lexical import SAME, UNRELATED, LexicalJudge, relate_all
from dubito.text.terms import normalised

Cell = tuple[int, int]
"""A premise and a hypothesis, by their positions in `Overlaps`."""

_OTHER = Relation(0.0, 1.0)
# NLI models are trained on sentences. Whole passages cost much more, and their claims are judged one by one.
_LONGEST_FOR_A_MODEL = 600
# The lexical judge is this sure only of the same words, or of another number, date, option, yes or no.
_SURE = 0.9
# Two rivals of the answer that overlap less than this are taken to differ.
_NEAR = 0.3


def overlaps(prompt: Prompt, compared: ComparedTexts) -> Overlaps:
    """Relate every pair of the compared texts by their words."""
    texts = (compared.answer, *compared.samples)
    keys = {text: text if compared.are_exact or _is_long(text) else normalised(text) for text in set(texts)}
    question = prompt.question
    unequal = [(a, b) for a, b in product(keys, keys) if keys[a] != keys[b]]
    judged = (
        [_OTHER if a and b else UNRELATED for a, b in unequal]
        if compared.are_exact
        else relate_all([Pair(question, a, b) for a, b in unequal])
    )
    table = dict(zip(unequal, judged, strict=True))
    return Overlaps(tuple(tuple(table.get((a, b), SAME) for b in texts) for a in texts))


async def agreement(prompt: Prompt, compared: ComparedTexts, overlaps: Overlaps, judge: Judge) -> Agreement:
    """Judge whether each sample entails the answer."""
    cells = [(at, 0) for at in range(1, len(overlaps.rows))]
    return Agreement(await _judged(cells, prompt, compared, overlaps, judge))


async def reverse_entailment(
    prompt: Prompt, compared: ComparedTexts, overlaps: Overlaps, judge: Judge
) -> ReverseEntailment:
    """Judge whether the answer entails each sample."""
    cells = [(0, at) for at in range(1, len(overlaps.rows))]
    return ReverseEntailment(await _judged(cells, prompt, compared, overlaps, judge))


async def relations(prompt: Prompt, compared: ComparedTexts, overlaps: Overlaps, judge: Judge) -> Relations:
    """Judge every pair. A model's work grows with the square of the samples."""
    size = len(overlaps.rows)
    found = await _judged(list(product(range(size), range(size))), prompt, compared, overlaps, judge)
    return Relations(tuple(found[start : start + size] for start in range(0, len(found), size)))


async def embeddings(compared: ComparedTexts, judge: Judge) -> Embeddings:
    """Embed the compared texts with the judge's embedding model."""
    texts = list(dict.fromkeys((compared.answer, *compared.samples)))
    vectors = dict(zip(texts, await embedder_of(judge).embed(texts), strict=True))
    return Embeddings(vectors[compared.answer], tuple(vectors[text] for text in compared.samples))


async def meanings(
    prompt: Prompt, compared: ComparedTexts, overlaps: Overlaps, agreement: Agreement, judge: Judge
) -> Meanings:
    """Cluster as Kuhn, Gal and Farquhar do: join the first meaning whose first member entails both ways.

    It goes meaning by meaning rather than sample by sample, which gives the same clusters in fewer batches.
    """

    async def entailing(cells: list[Cell]) -> list[Cell]:
        found = await _judged(cells, prompt, compared, overlaps, judge)
        return [cell for cell, relation in zip(cells, found, strict=True) if relation.entails]

    rows, samples = overlaps.rows, range(1, len(overlaps.rows))
    served = await entailing([(0, at) for at in samples if agreement.on_answer[at - 1].entails])
    meaning_of, meaning = {at: 0 for _, at in served}, 0
    while left := [at for at in samples if at not in meaning_of]:
        meaning, (first, *rest) = meaning + 1, left
        near = [at for at in rest if min(rows[at][first].entailment, rows[first][at].entailment) >= _NEAR]
        implied = await entailing([(first, at) for at in near])
        same = await entailing([(at, first) for _, at in implied])
        meaning_of |= dict.fromkeys([first, *(at for at, _ in same)], meaning)
    return Meanings(tuple(meaning_of[at] for at in samples))


async def _judged(
    cells: Sequence[Cell], prompt: Prompt, compared: ComparedTexts, overlaps: Overlaps, judge: Judge
) -> tuple[Relation, ...]:
    texts, rows = (compared.answer, *compared.samples), overlaps.rows
    if judge.name == LexicalJudge.name or _is_for_words_alone(compared):
        return tuple(rows[a][b] for a, b in cells)
    question, spoken_for = prompt.question, _representatives(texts, overlaps)
    unsettled = {
        (a, b): Pair(question, spoken_for[a], spoken_for[b])
        for a, b in cells
        if texts[a] and texts[b] and max(rows[a][b].entailment, rows[a][b].contradiction) < _SURE
    }
    pairs = list(dict.fromkeys(unsettled.values()))
    verdicts = dict(zip(pairs, await judge.compare(pairs) if pairs else (), strict=True))
    return tuple(verdicts[unsettled[a, b]] if (a, b) in unsettled else rows[a][b] for a, b in cells)


def _is_for_words_alone(compared: ComparedTexts) -> bool:
    # A result such as "120 socks and 180 dishes" is its numbers, which models read less exactly than rules.
    is_numeric_result = compared.conclusion is not None and any(map(str.isdigit, compared.answer))
    return compared.are_exact or is_numeric_result or _is_long(compared.answer)


def _representatives(texts: Sequence[str], overlaps: Overlaps) -> list[str]:
    """For each text, the first that is surely the same."""
    rows, every = overlaps.rows, range(len(texts))
    return [
        next(texts[b] for b in every if min(rows[a][b].entailment, rows[b][a].entailment) >= _SURE)
        for a in every
    ]


def _is_long(text: str) -> bool:
    return len(text) > _LONGEST_FOR_A_MODEL
