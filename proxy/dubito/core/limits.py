"""Hard limits, each well above real use. docs/reference/operations.md states them."""

_MB = 1024 * 1024

MAX_REQUEST_BYTES = 64 * _MB
MAX_REPLY_BYTES = 256 * _MB
MAX_EVENT_BYTES = 128 * _MB
MAX_CLAIMS = 20_000
MAX_GIVEN_SAMPLES = 128
MAX_LABELS = 1000
MAX_POOL = 10_000
MAX_VARIANTS = 10


def megabytes(size: int) -> str:
    """Write a number of bytes for a message."""
    return f"{size // _MB} MB"
