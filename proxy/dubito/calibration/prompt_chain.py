"""The file of `dubito fit textual-bayes`: system prompts drawn from their posterior."""

from typing import Annotated

from msgspec import Meta, Struct


class PromptChain(Struct, frozen=True, kw_only=True):
    """The system prompts that samples are drawn across."""

    format_version: int = 1
    model: str
    start: str
    """The prompt that the chain began with. Where a request has it, the others take its place."""
    prompts: Annotated[tuple[Annotated[str, Meta(min_length=1)], ...], Meta(min_length=1)]
    """In the chain's order, with repeats, which are their weights."""
