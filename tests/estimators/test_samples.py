"""Signals from judged samples, against values worked by hand from each paper's formula."""

import math
import subprocess
import sys

import pytest

from dubito.answers import signals
from dubito.answers.agreement import Embeddings
from dubito.core.errors import Unavailable
from dubito.core.evidence import (
    Agreement,
    ComparedTexts,
    Meanings,
    Overlaps,
    Relations,
    ReverseEntailment,
    Samples,
    Tokens,
)
from dubito.core.generation import Generation, Span, Token
from dubito.core.judging import Relation
from dubito_plugins.estimators import consistency, graph
from dubito_plugins.estimators.consistency import cocoa, embedding_distance, semantic_density
from dubito_plugins.estimators.graph import kernel_language_entropy, sentence_sar
from dubito_plugins.estimators.semantic_entropy import semantic_entropy, weighted_semantic_entropy

SOFT = [[1, 0.9, 0.1], [0.9, 1, 0.2], [0.1, 0.2, 1]]


def near(value):
    return pytest.approx(value, abs=1e-6)


def drawn(*logprobs, texts="abcdefgh"):
    """Samples with these token logprobs, and their gists."""
    texts = tuple(texts[: len(logprobs)])
    tokens = [tuple(Token(0, 1, logprob) for logprob in each) for each in logprobs]
    return Samples(tuple(map(Generation, texts, tokens))), ComparedTexts("answer", texts)


def likely(*probabilities, **options):
    return drawn(*([math.log(p)] for p in probabilities), **options)


def entailing(*shares):
    return tuple(Relation(share, 1 - share) for share in shares)


def among(weights):
    """A served answer that is like no sample goes first, to show that it is left out."""
    return Relations((entailing(1, *[0] * len(weights)), *(entailing(0, *row) for row in weights)))


@pytest.mark.parametrize(("meanings", "entropy"), [((0, 1, 2), 0.943348), ((0, 0, 1), 0.325083)])
def test_the_capital_of_france(meanings, entropy):
    """Table 1 of Kuhn, Gal and Farquhar: Paris, Rome, London, and then Paris, It's Paris, London."""
    assert weighted_semantic_entropy(Meanings(meanings), *likely(0.5, 0.4, 0.1)) == near(entropy)


def test_semantic_entropy():
    meanings = Meanings((0, 0, 0, 1, 2))
    samples = drawn([-0.1, -0.2], [-0.1, -0.2], [-0.5, -0.3, -0.1, -0.3], [-1.5, -0.9], [-2])
    assert semantic_entropy(meanings) == near(0.950271)
    assert weighted_semantic_entropy(meanings, *samples) == near(0.516968)


def test_a_sample_without_a_gist_has_no_weight():
    samples, _ = likely(0.5, 0.99, 0.4, 0.1)
    gists = ComparedTexts("answer", ("a", "c", "d"), left_out=frozenset({1}))
    assert weighted_semantic_entropy(Meanings((0, 1, 2)), samples, gists) == near(0.943348)


def test_weighing_samples_needs_their_logprobs():
    with pytest.raises(Unavailable, match="for a sample"):
        weighted_semantic_entropy(
            Meanings((0, 1)), Samples((Generation("a"),) * 2), ComparedTexts("a", ("a", "a"))
        )


@pytest.mark.parametrize(
    "estimate",
    [
        lambda: semantic_entropy(Meanings((0,))),
        lambda: signals.word_dispersion(Overlaps(among([[1]]).rows), ComparedTexts("a", ("a",))),
        lambda: graph.graph_degree(among([[1]])),
        lambda: kernel_language_entropy(among([[1]])),
    ],
)
def test_one_sample_has_no_spread(estimate):
    with pytest.raises(Unavailable, match="two samples"):
        estimate()


def test_disagreement_and_contradiction():
    agreement = Agreement((Relation(0.9, 0.0), Relation(0.1, 0.5)))
    assert signals.disagreement(agreement) == near(0.5)
    assert consistency.contradiction(
        agreement, ReverseEntailment((Relation(0.2, 0.1), Relation(0, 1)))
    ) == near(0.4)


@pytest.mark.parametrize(
    ("judged", "by_words", "expected"),
    [
        pytest.param(Relation(0.9, 0), 0, 0.1, id="other words"),
        pytest.param(Relation(0, 0), 1, 0, id="says less"),
        pytest.param(Relation(0, 0.8), 1, 0.8, id="like words that contradict"),
        pytest.param(Relation(0, 0), 0, 1, id="unrelated"),
    ],
)
def test_dissent(judged, by_words, expected):
    overlaps = Overlaps((entailing(1, by_words), entailing(0, 1)))
    assert signals.dissent(Agreement((judged,)), overlaps) == near(expected)


def test_word_signals_take_the_better_direction():
    overlaps = Overlaps((entailing(1, 0.2, 0.4), entailing(1, 1, 0.3), entailing(0, 0.1, 1)))
    assert signals.word_disagreement(overlaps) == near(0.3)
    assert signals.word_dispersion(overlaps, ComparedTexts("a", ("b", "c"))) == near(0.7)


def test_the_results_of_worked_reasoning_have_no_dispersion():
    overlaps = Overlaps((entailing(1, 0, 0), entailing(0, 1, 1), entailing(0, 1, 1)))
    with pytest.raises(Unavailable, match="own result"):
        signals.word_dispersion(overlaps, ComparedTexts("7", ("8", "8"), conclusion=Span(0, 1)))


def test_cocoa():
    tokens = Tokens((Token(0, 1, -0.1), Token(1, 2, -0.7), Token(2, 3, -0.4)))
    forward, backward = entailing(1, 1, 0.1, 0.5), entailing(1, 0.8, 0.3, 0.5)
    assert cocoa(tokens, Agreement(forward), ReverseEntailment(backward)) == near(0.42)


def test_semantic_density_counts_a_repeated_sample_once():
    relations = (Relation(0.9, 0), Relation(0.5, 0.1), Relation(0, 0.9), Relation(0.9, 0))
    samples = likely(0.8, 0.5, 0.2, 0.8, texts="abca")
    assert semantic_density(Agreement(relations), *samples) == near(1 - 0.746667)


@pytest.mark.parametrize(
    ("weights", "eigenvalues", "degree", "eccentricity"),
    [
        ([[1, 1, 1]] * 3, 1, 0, 0),
        ([[1, 0, 0], [0, 1, 0], [0, 0, 1]], 3, 0.666667, 1.414214),
        ([[1, 1, 0], [1, 1, 0], [0, 0, 1]], 2, 0.444444, 1),
        (SOFT, 1.745421, 0.4, 1.000148),
        ([[1, 1, 0], [0.8, 1, 0.4], [0.2, 0, 1]], 1.745421, 0.4, 1.000148),
    ],
)
def test_graph_scores(weights, eigenvalues, degree, eccentricity):
    assert graph.graph_eigenvalues(among(weights)) == near(eigenvalues)
    assert graph.graph_degree(among(weights)) == near(degree)
    assert graph.graph_eccentricity(among(weights)) == near(eccentricity)


@pytest.mark.parametrize(
    ("weights", "entropy"),
    [
        ([[1, 1, 0], [1, 1, 0.5], [0, 0.5, 1]], 0.883256),
        ([[1, 0, 0], [0, 1, 0], [0, 0, 1]], 1),
        ([[1] * 3] * 3, 0.667071),
        ([[1] * 5] * 5, 0.422406),
        ([[1] * 10] * 10, 0.066445),
    ],
)
def test_kernel_language_entropy(weights, entropy):
    assert kernel_language_entropy(among(weights)) == near(entropy)


def test_a_neutral_edge_weighs_half():
    rows = [list(row) for row in among([[1, 1, 0], [1, 1, 0], [0, 0, 1]]).rows]
    rows[2][3] = rows[3][2] = Relation(0, 0)
    assert kernel_language_entropy(Relations(tuple(map(tuple, rows)))) == near(0.883256)


def test_sentence_sar():
    assert sentence_sar(among(SOFT), *likely(0.5, 0.3, 0.1)) == near(-5.497111)


def test_sentence_sar_of_long_samples_does_not_underflow():
    assert sentence_sar(among([[1, 0], [0, 1]]), *drawn([-2000], [-3000])) == near(2500)


def test_embedding_distance():
    assert embedding_distance(Embeddings((1, 0), ((1, 0), (0.6, 0.8), (0, 1)))) == near(1 - 1.6 / 3)


def test_loading_the_plugins_imports_no_numpy():
    code = "import sys, dubito.scoring.registry as r, dubito.scoring.scorers as s\n"
    code += "r.Registry.installed(s.NEWEST); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
