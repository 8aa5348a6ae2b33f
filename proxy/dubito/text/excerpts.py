"""Shorten a text for people to read."""


def shortened(text: str, limit: int) -> str:
    """Return `text`, or its start and an ellipsis in `limit` characters."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def both_ends(text: str, limit: int) -> str:
    """Return `text`, or `limit` characters from its two ends, where a long prompt has its question."""
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-(limit // 2) :]}"
