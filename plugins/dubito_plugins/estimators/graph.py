"""How tightly the samples hang together, as a graph whose edges are their entailment.

Lin, Trivedi and Sun, "Generating with Confidence" (2023).
"""

from statistics import fmean
from typing import TYPE_CHECKING

from dubito import Relation, Relations, Unavailable

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import NDArray

# The paper's cut-off: eigenvectors below it tell meanings apart, and the rest only wordings.
_INFORMATIVE_BELOW = 0.9


def graph_degree(relations: Relations) -> float:
    """One minus the mean edge weight."""
    return 1 - fmean(relation.entailment for row in among_samples(relations) for relation in row)


def graph_eigenvalues(relations: Relations) -> float:
    """A soft count of the meanings, from 1 to the number of samples."""
    values, _ = _spectrum(relations)
    return float((1 - values).clip(min=0).sum())


def graph_eccentricity(relations: Relations) -> float:
    """How far the samples lie from their centre in the graph's spectral embedding."""
    values, vectors = _spectrum(relations)
    embedding = vectors[:, values < _INFORMATIVE_BELOW]
    return float(((embedding - embedding.mean(axis=0)) ** 2).sum() ** 0.5)


def among_samples(relations: Relations) -> list[tuple[Relation, ...]]:
    """Without the served answer, which was not drawn as the samples were."""
    if len(relations.rows) < 3:
        raise Unavailable("too_few_samples", "it needs at least two samples")
    return [row[1:] for row in relations.rows[1:]]


def _spectrum(relations: Relations) -> "tuple[NDArray[float64], NDArray[float64]]":
    """The eigenvalues and eigenvectors of the normalised Laplacian."""
    import numpy as np  # Here, so that a proxy that is never asked for these does not load it.

    directed = np.array([[relation.entailment for relation in row] for row in among_samples(relations)])
    weights = (directed + directed.T) / 2
    scale = weights.sum(axis=1) ** -0.5
    values, vectors = np.linalg.eigh(np.eye(len(weights)) - weights * np.outer(scale, scale))
    return values, vectors
