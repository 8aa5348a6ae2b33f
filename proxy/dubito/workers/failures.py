"""Log a failure with its traceback but not its message, which may quote a prompt or an answer."""

import logging
import traceback
from typing import Any

log = logging.getLogger(__name__)


def log_failure(what: str, error: BaseException) -> None:
    """Log that `what` failed, with the error's type and traceback."""
    log.error("%s failed with %s", what, without_message(error))


def without_message(error: BaseException) -> str:
    """Return the error's type and traceback as text."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


def first_line(error: Exception) -> str:
    """Return the first line of a library's error, for errors that cannot quote a prompt."""
    return str(error).strip().partition("\n")[0]


class RedactingFormatter(logging.Formatter):
    """A log formatter that drops the messages of the exceptions that uvicorn and other libraries log."""

    def formatException(self, ei: Any) -> str:
        return without_message(ei[1])
