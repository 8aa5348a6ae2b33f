"""The answer and its samples compared as wholes, and sorted into meanings."""

from collections.abc import Sequence

from dubito.core.evidence import Agreement, Claims, Gists, Meanings, Samples
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge, Pair, Relation
from dubito.judge.lexical import LexicalJudge
from dubito.text.terms import normalised
from dubito_plugins.evidence.data import canonical

_SAME, _OTHER, _SILENT = Relation(1.0, 0.0), Relation(0.0, 1.0), Relation(0.0, 0.0)
# NLI models are trained on sentences. Whole passages cost much more, and their claims are judged one by one.
_LONGEST_FOR_A_MODEL = 600
_LEXICAL = LexicalJudge()


def gists(answer: Generation, claims: Claims, samples: Samples) -> Gists:
    if claims.kind in ("structured", "tool_call"):
        return Gists(canonical(answer), tuple(map(canonical, samples.items)), are_exact=True)
    return Gists(
        answer.text.strip(), tuple(sample.text.strip() or canonical(sample) for sample in samples.items)
    )


async def agreement(prompt: Prompt, gists: Gists, judge: Judge) -> Agreement:
    forward = [(sample, gists.answer) for sample in gists.samples]
    relations = await _compare(forward + [(b, a) for a, b in forward], prompt, gists, judge)
    return Agreement(tuple(relations[: len(forward)]), tuple(relations[len(forward) :]))


async def meanings(prompt: Prompt, gists: Gists, agreement: Agreement, judge: Judge) -> Meanings:
    """Kuhn, Gal and Farquhar's clustering: join the first meaning whose first member entails both ways.

    It goes meaning by meaning rather than sample by sample, which gives the same clusters in fewer batches.
    """
    pairs = zip(agreement.on_answer, agreement.on_sample, strict=True)
    meaning_of = {
        text: 0 for text, (a, b) in zip(gists.samples, pairs, strict=True) if a.entails and b.entails
    }
    left = [text for text in dict.fromkeys(gists.samples) if text not in meaning_of]
    meaning = 0
    while left:
        meaning, (first, *rest) = meaning + 1, left
        forward = await _compare([(first, text) for text in rest], prompt, gists, judge)
        implied = [text for text, relation in zip(rest, forward, strict=True) if relation.entails]
        backward = await _compare([(text, first) for text in implied], prompt, gists, judge)
        same = [text for text, relation in zip(implied, backward, strict=True) if relation.entails]
        meaning_of |= dict.fromkeys([first, *same], meaning)
        left = [text for text in rest if text not in meaning_of]
    return Meanings(tuple(meaning_of[text] for text in gists.samples))


async def _compare(
    texts: Sequence[tuple[str, str]], prompt: Prompt, gists: Gists, judge: Judge
) -> list[Relation]:
    """The judge is asked only what string rules cannot settle."""
    relations = {pair: _by_rule(*pair, gists.are_exact) for pair in texts}
    unsettled = [pair for pair, relation in relations.items() if relation is None]
    if unsettled:
        judge = judge if len(gists.answer) <= _LONGEST_FOR_A_MODEL else _LEXICAL
        question = prompt.question
        relations.update(
            zip(unsettled, await judge.compare([Pair(question, *p) for p in unsettled]), strict=True)
        )
    return [relations[pair] or _SILENT for pair in texts]


def _by_rule(premise: str, hypothesis: str, are_exact: bool) -> Relation | None:
    if premise == hypothesis:
        return _SAME
    if are_exact:
        return _OTHER
    if not premise or not hypothesis:
        return _SILENT
    is_short = max(len(premise), len(hypothesis)) <= _LONGEST_FOR_A_MODEL
    return _SAME if is_short and normalised(premise) == normalised(hypothesis) else None
