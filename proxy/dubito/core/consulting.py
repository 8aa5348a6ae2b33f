"""Asking a chat model for help with scoring, at the expense of the request that is being scored."""

from typing import Protocol

from dubito.core.report import Usage


class Consultant(Protocol):
    @property
    def usage(self) -> Usage:
        """Of all the request's extra calls, which share one budget."""

    async def consult(self, instructions: str, data: object) -> str:
        """`data` goes as JSON in a message of its own, so that no text in it can pass for an instruction."""
