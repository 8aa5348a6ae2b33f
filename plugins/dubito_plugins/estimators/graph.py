"""How tightly the samples hang together, as a graph whose edges are their entailment.

The `graph_` signals are those of Lin, Trivedi and Sun, "Generating with Confidence" (2023).
"""

import math
from statistics import fmean
from typing import TYPE_CHECKING

from dubito import ComparedTexts, Relation, Relations, Samples, Unavailable
from dubito_plugins.estimators.likelihood import sample_tokens

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import NDArray

# The paper's cut-off: eigenvectors below it tell meanings apart, and the rest only wordings.
_INFORMATIVE_BELOW = 0.9
_DIFFUSION_TIME = 0.3
_SAR_TEMPERATURE = 0.001


def graph_degree(relations: Relations) -> float:
    """One minus the mean edge weight."""
    return 1 - fmean(relation.entailment for row in _among_samples(relations) for relation in row)


def graph_eigenvalues(relations: Relations) -> float:
    """A soft count of the meanings, from 1 to the number of samples."""
    values, _ = _spectrum(relations)
    return float((1 - values).clip(min=0).sum())


def graph_eccentricity(relations: Relations) -> float:
    """How far the samples lie from their centre in the graph's spectral embedding."""
    values, vectors = _spectrum(relations)
    embedding = vectors[:, values < _INFORMATIVE_BELOW]
    return float(((embedding - embedding.mean(axis=0)) ** 2).sum() ** 0.5)


def _among_samples(relations: Relations) -> list[tuple[Relation, ...]]:
    """The graph without the served answer, which was not drawn as the samples were."""
    if len(relations.rows) < 3:
        raise Unavailable("too_few_samples", "it needs at least two samples")
    return [row[1:] for row in relations.rows[1:]]


def _spectrum(relations: Relations) -> "tuple[NDArray[float64], NDArray[float64]]":
    """The eigenvalues and eigenvectors of the normalised Laplacian."""
    import numpy as np  # Here, so that a proxy that is never asked for these does not load it.

    directed = np.array([[relation.entailment for relation in row] for row in _among_samples(relations)])
    weights = (directed + directed.T) / 2
    scale = weights.sum(axis=1) ** -0.5
    values, vectors = np.linalg.eigh(np.eye(len(weights)) - weights * np.outer(scale, scale))
    return values, vectors


def kernel_language_entropy(relations: Relations) -> float:
    """The von Neumann entropy of a heat kernel over the samples, as a share of its maximum.

    Nikitin, Kossen, Gal and Marttinen, "Kernel Language Entropy" (2024): semantic entropy without hard
    clusters. Equal samples do not give 0, and the floor falls as their number grows.
    """
    import numpy as np  # Here, so that a proxy that is never asked for this does not load it.

    directed = np.array([[r.entailment + r.neutral / 2 for r in row] for row in _among_samples(relations)])
    weights = directed + directed.T
    values, vectors = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)
    kernel = (vectors * np.exp(-_DIFFUSION_TIME * values)) @ vectors.T
    scale = kernel.diagonal() ** -0.5
    shares = np.linalg.eigvalsh(kernel * np.outer(scale, scale)) / len(kernel)
    shares = shares[shares > 0]
    return float(-(shares * np.log(shares)).sum() / math.log(len(kernel)))


def sentence_sar(relations: Relations, samples: Samples, texts: ComparedTexts) -> float:
    """The mean NLL of the samples, each credited with the probability of those like it. Often negative.

    Duan et al., "Shifting Attention to Relevance" (2023), with the judge for the paper's similarity model.
    """
    rows = _among_samples(relations)
    logprobs = [sum(token.logprob for token in tokens) for tokens in sample_tokens(samples, texts)]

    def credited(own: int) -> float:
        terms = [logprobs[own]]
        for other, logprob in enumerate(logprobs):
            similarity = (rows[own][other].entailment + rows[other][own].entailment) / 2
            if other != own and similarity > 0:
                terms.append(logprob + math.log(similarity / _SAR_TEMPERATURE))
        return max(terms) + math.log(sum(math.exp(term - max(terms)) for term in terms))

    return -fmean(map(credited, range(len(rows))))
