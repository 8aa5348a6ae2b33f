"""Dubito's Python API, which is for writing plugins: see docs/plugins.md. All else is internal."""

from dubito.core.backend import Backend
from dubito.core.errors import Unavailable
from dubito.core.evidence import Context, Meanings, Samples, Tokens
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge, Pair, Relation

__all__ = [
    "Backend",
    "Context",
    "Generation",
    "Judge",
    "Meanings",
    "Pair",
    "Prompt",
    "Relation",
    "Samples",
    "Tokens",
    "Unavailable",
]
