"""The names in Redis. All begin with the version of the stored format. A caller of None is the operator."""

FORMAT_VERSION = 1
_PREFIX = f"dubito:{FORMAT_VERSION}:"

PROBE = _PREFIX + "probe"
FEEDBACK = _PREFIX + "feedback"
"""A hash from a report's id to its label. It never expires."""
RECENT = _PREFIX + "recent"


def report(report_id: str) -> str:
    """The key of a report's entry."""
    return f"{_PREFIX}report:{report_id}"


def summary(report_id: str) -> str:
    """The report's line in the list of traffic. Release 1 stored none."""
    return f"{_PREFIX}summary:{report_id}"


def drawn(report_id: str) -> str:
    """The key that exists if a report was drawn for review."""
    return f"{_PREFIX}drawn:{report_id}"


def first(caller: str, question: str) -> str:
    """The id of the question's first report."""
    return f"{_PREFIX}first:{caller}:{question}"


def undrawn(caller: str | None) -> str:
    """The reports that could be drawn for review, by age."""
    return f"{_PREFIX}undrawn:{caller or ''}"


def awaiting(caller: str | None) -> str:
    """The drawn reports that have no label yet, by age."""
    return f"{_PREFIX}awaiting:{caller or ''}"


def labelled(caller: str) -> str:
    """The questions that were drawn and labelled. It never expires."""
    return f"{_PREFIX}labelled:{caller}"


def counter(name: str) -> str:
    """The key of a rate limit's or a budget's count."""
    return f"{_PREFIX}count:{name}"


def cached(key: bytes) -> str:
    """The key of a cached value."""
    return f"{_PREFIX}cache:{key.hex()}"
