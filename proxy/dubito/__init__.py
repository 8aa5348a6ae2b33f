"""Dubito's Python API, for writing plugins: see docs/reference/plugins.md. All else is internal."""

from dubito.core.backend import Backend
from dubito.core.errors import Unavailable
from dubito.core.evidence import (
    Agreement,
    ClaimRelations,
    Claims,
    ComparedTexts,
    ContentWords,
    Context,
    Embeddings,
    Fields,
    Meanings,
    Relations,
    ReverseEntailment,
    Samples,
    States,
    Tokens,
    UnpromptedLogprobs,
)
from dubito.core.generation import Generation, Message, Prompt, Span, Token
from dubito.core.judging import Judge, Pair, Relation
from dubito.core.signals import ClaimSignal, FieldSignal, entropy
from dubito.core.sources import Probe

__all__ = [
    "Agreement",
    "Backend",
    "ClaimRelations",
    "ClaimSignal",
    "Claims",
    "ComparedTexts",
    "ContentWords",
    "Context",
    "Embeddings",
    "FieldSignal",
    "Fields",
    "Generation",
    "Judge",
    "Meanings",
    "Message",
    "Pair",
    "Probe",
    "Prompt",
    "Relation",
    "Relations",
    "ReverseEntailment",
    "Samples",
    "Span",
    "States",
    "Token",
    "Tokens",
    "Unavailable",
    "UnpromptedLogprobs",
    "entropy",
]
