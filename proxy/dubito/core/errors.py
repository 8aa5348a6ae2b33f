"""The three ways in which things go wrong, by who has to hear of it."""

from msgspec import Struct


class SetupError(Exception):
    """An error for the operator: shown as one line in the terminal, never as a traceback."""


class ApiError(Exception):
    """An error for the caller: sent in the error shape of its protocol."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        param: str | None = None,
        headers: tuple[tuple[bytes, bytes], ...] = (),
    ) -> None:
        super().__init__(message)
        self.headers = headers
        self.status = status
        self.code = code
        self.message = message
        self.param = param


class Skipped(Struct, frozen=True):
    """Why a signal or a piece of evidence is absent."""

    code: str
    message: str


LATE = Skipped("deadline", "the deadline passed")
SHED = Skipped("overloaded", "Dubito is overloaded, so this was shed")


class Unavailable(Exception):
    """Evidence could not be had. What depends on it is skipped, and the report gives the reason."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.skipped = Skipped(code, message)

    @classmethod
    def of(cls, skipped: Skipped) -> "Unavailable":
        """Return the error that passes `skipped` on."""
        return cls(skipped.code, skipped.message)
