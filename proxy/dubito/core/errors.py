"""The three ways in which things go wrong, by who has to hear of it."""

from msgspec import Struct


class SetupError(Exception):
    """For the operator: shown as one line in the terminal, never as a traceback."""


class ApiError(Exception):
    """For the caller: sent in OpenAI's error shape."""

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


class Unavailable(Exception):
    """For the report: evidence could not be had, so what depends on it is skipped."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.skipped = Skipped(code, message)

    @classmethod
    def of(cls, skipped: Skipped) -> "Unavailable":
        """Return the error that passes `skipped` on."""
        return cls(skipped.code, skipped.message)
