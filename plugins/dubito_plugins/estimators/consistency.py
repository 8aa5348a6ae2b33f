"""Do the samples say what the served answer says? Entropy alone cannot tell: they may agree on another."""

from itertools import permutations
from statistics import fmean

from dubito.core.errors import Unavailable
from dubito.core.evidence import Agreement, Gists
from dubito.core.generation import Prompt
from dubito.core.judging import Pair
from dubito.judge.lexical import relate_all


def disagreement(agreement: Agreement) -> float:
    """The share of samples that do not entail the answer, each counted by degree."""
    return 1 - fmean(relation.entailment for relation in agreement.on_answer)


def contradiction(agreement: Agreement) -> float:
    """One minus non-contradiction (Chen and Mueller, 2023): the mean over samples and both directions."""
    return fmean(relation.contradiction for relation in agreement.on_answer + agreement.on_sample)


def word_disagreement(prompt: Prompt, gists: Gists) -> float:
    """`disagreement` by graded word overlap, whichever judge is in use."""
    return _unshared(prompt, gists, [(sample, gists.answer) for sample in gists.samples])


def word_dispersion(prompt: Prompt, gists: Gists) -> float:
    """How little the samples overlap with each other."""
    if len(gists.samples) < 2:
        raise Unavailable("too_few_samples", "it needs at least two samples")
    return _unshared(prompt, gists, list(permutations(gists.samples, 2)))


def _unshared(prompt: Prompt, gists: Gists, texts: list[tuple[str, str]]) -> float:
    question = prompt.question
    unequal = [] if gists.are_exact else [Pair(question, a, b) for a, b in texts if a != b]
    shared = sum(a == b for a, b in texts) + sum(relation.entailment for relation in relate_all(unequal))
    return 1 - shared / len(texts)
