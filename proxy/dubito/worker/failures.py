"""Log a failure with its traceback but not its message, which may quote a prompt or an answer."""

import logging
import traceback
from typing import Any


def without_message(error: BaseException) -> str:
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


class DiscreetFormatter(logging.Formatter):
    """For the exceptions that uvicorn and other libraries log."""

    def formatException(self, ei: Any) -> str:
        return without_message(ei[1])
