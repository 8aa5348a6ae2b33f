"""The direct answer, and the signals from which scorer 2 fuses its score.

It is the first claim, or the conclusion of worked reasoning, so its score does not depend on later text.
"""

import math
from itertools import combinations
from statistics import fmean

from msgspec import Struct

from dubito.answers.agreement import agreement, overlaps
from dubito.answers.compared_texts import against_claim
from dubito.answers.same_facts import same_facts
from dubito.claims.replies import Comparison, comparisons
from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import (
    Agreement,
    Backing,
    Claims,
    ClaimTokens,
    ComparedTexts,
    Overlaps,
    Samples,
    TokenDoubt,
)
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge
from dubito.core.signals import Stage
from dubito.text.terms import normalised, terms

_NO_CLAIMS = Skipped("no_claims", "the answer has no claims")
_ONLY_THE_RESULT = Skipped("worked_reasoning", "steps can be put in many ways, and only their result counts")
# A double cannot tell a probability nearer to 1 from 1.
_LEAST_DOUBT = 1e-16
_BARE_WORDS, _BARE_LETTERS = 4, 40


class DirectAnswer(Struct, frozen=True):
    """The direct answer and what each sample says to its point, compared in pairs. Row 0 is the answer."""

    texts: ComparedTexts
    by_words: Overlaps
    by_facts: tuple[tuple[float, ...], ...]
    by_short_answer: tuple[Comparison | None, ...]
    """For each sample, where the direct answer holds a short one."""


def direct_answer(
    prompt: Prompt,
    answer: Generation,
    claims: Claims,
    samples: Samples,
    texts: ComparedTexts,
    whole: Overlaps,
) -> DirectAnswer:
    """Compare the direct answer with the samples, by the word rules."""
    if claims.kind != "factual" or not claims.spans:
        raise Unavailable.of(_NO_CLAIMS)
    by_words = whole
    if not texts.conclusion and len(claims.spans) > 1:
        texts = against_claim(prompt, answer, claims.spans[0].of(answer.text), samples)
        by_words = overlaps(prompt, texts)
    compared = [one for at, one in enumerate(samples.items) if at not in texts.left_out]
    short = (
        [None] * len(compared) if texts.conclusion else comparisons(prompt.question, texts.answer, compared)
    )
    return DirectAnswer(texts, by_words, same_facts(prompt.question, texts, by_words), tuple(short))


async def backing(
    prompt: Prompt, direct: DirectAnswer, texts: ComparedTexts, whole: Agreement, judge: Judge
) -> Backing:
    """Find how far each sample backs it. A model judge has the last word, where it is asked."""
    is_whole = direct.texts is texts
    judged = (whole if is_whole else await agreement(prompt, direct.texts, direct.by_words, judge)).on_answer
    degrees = (
        by_facts if found == row[0] else max(found.entailment, by_facts * (1 - found.contradiction))
        for found, row, by_facts in zip(judged, direct.by_words.rows[1:], direct.by_facts[0][1:], strict=True)
    )
    found = list(map(_settled, direct.texts.samples, degrees, direct.by_short_answer))
    return Backing(tuple(said for said, _ in found), tuple(degree for _, degree in found))


def _settled(said: str, degree: float, short: Comparison | None) -> tuple[str, float]:
    """Where two short answers can be told, they overrule the words around them."""
    if short and short.stance == "other" and short.answer:
        return short.answer.text, 0.0
    return said, 1.0 if short and short.stance == "same" else degree


def direct_tokens(tokens: ClaimTokens) -> TokenDoubt:
    """Return the doubt of the first claim's tokens."""
    if not tokens.items:
        raise Unavailable.of(_NO_CLAIMS)
    if (found := tokens.items[0]) is None:
        raise Unavailable("partial_logprobs", "some of the answer's key words have no logprobs")
    return found


def doubt(tokens: TokenDoubt, texts: ComparedTexts | None) -> float:
    """The probability that the model would have stated another fact."""
    if texts and texts.conclusion:
        raise Unavailable.of(_ONLY_THE_RESULT)
    return -math.expm1(-tokens.nll)


def faint_doubt(tokens: TokenDoubt, texts: ComparedTexts | None) -> float:
    """`doubt` on a double log scale, which still ranks the answers of a model that is always 99.99% sure.

    It runs from -3.6 to 0, so that no certainty of the tokens outweighs samples that say otherwise.
    """
    return -math.log1p(-math.log(max(_LEAST_DOUBT, doubt(tokens, texts))))


def dissent(backed: Backing) -> float:
    """The share of samples that give another answer."""
    return 1 - fmean(backed.degrees)


def scatter(direct: DirectAnswer, backed: Backing) -> float:
    """How far the samples give other answers than each other. Two that both back the answer do not."""
    if direct.texts.conclusion:
        # Slips scatter and right results coincide, so samples that agree on another result are no comfort.
        raise Unavailable.of(_ONLY_THE_RESULT)
    if len(backed.degrees) < 2:
        raise Unavailable("too_few_samples", "it needs at least two samples")
    pairs = combinations(enumerate(backed.degrees, 1), 2)
    return 1 - fmean(max(direct.by_facts[a][b], min(one, other)) for (a, one), (b, other) in pairs)


def variety(direct: DirectAnswer) -> float:
    """How far the wording varies: half for not being the same to the letter, and half for other words.

    A model says what it knows well in the same way each time, so this ranks answers that all samples back.
    """
    if direct.texts.conclusion:
        raise Unavailable.of(_ONLY_THE_RESULT)
    keys, rows = list(map(normalised, (direct.texts.answer, *direct.texts.samples))), direct.by_words.rows
    return 1 - fmean(
        ((keys[a] == keys[b]) + max(rows[a][b].entailment, rows[b][a].entailment)) / 2
        for a, b in combinations(range(len(keys)), 2)
    )


def bare_figure(direct: DirectAnswer) -> float:
    """1 if the answer is just a number or a date. Models repeat wrong figures more than wrong names."""
    text = direct.texts.answer
    is_bare = len(text) <= _BARE_LETTERS and len(text.split()) <= _BARE_WORDS
    return float(is_bare and any(term.kind == "number" for term in terms(text)))


PROVIDERS = (direct_answer, backing, direct_tokens)
ESTIMATORS: dict[str, Stage] = {
    f"answer.{estimator.__name__}": estimator
    for estimator in (doubt, faint_doubt, dissent, scatter, variety, bare_figure)
}
