"""Semantic entropy without hard clusters: the von Neumann entropy of a heat kernel over the samples.

Nikitin, Kossen, Gal and Marttinen, "Kernel Language Entropy" (2024).
"""

import math

from dubito import Relations
from dubito_plugins.estimators.graph import among_samples

_DIFFUSION_TIME = 0.3


def kernel_language_entropy(relations: Relations) -> float:
    """As a share of its maximum. Equal samples do not give 0, and the floor falls as their number grows."""
    import numpy as np  # Here, so that a proxy that is never asked for this does not load it.

    directed = np.array([[r.entailment + r.neutral / 2 for r in row] for row in among_samples(relations)])
    weights = directed + directed.T
    values, vectors = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)
    kernel = (vectors * np.exp(-_DIFFUSION_TIME * values)) @ vectors.T
    scale = kernel.diagonal() ** -0.5
    shares = np.linalg.eigvalsh(kernel * np.outer(scale, scale)) / len(kernel)
    shares = shares[shares > 0]
    return float(-(shares * np.log(shares)).sum() / math.log(len(kernel)))
