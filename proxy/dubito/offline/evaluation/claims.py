"""Line Dubito's claims up with a file's labelled spans."""

import math
from collections.abc import Sequence

from dubito.core.generation import Span
from dubito.offline.evaluation.outcomes import ScoredClaim
from dubito.offline.evaluation.record import Record

# Text that Dubito did not take for a claim is never flagged, so it ranks below every claim.
OVERLOOKED = -math.inf


def labelled_claims(record: Record, scored: Sequence[ScoredClaim]) -> list[tuple[float | None, bool]]:
    """The score of each claim, and whether it is wrong."""
    if record.claims is not None:
        return [(_score_of(label.span, scored), not label.correct) for label in record.claims]
    if record.unsupported is None:
        return []
    found = [
        (claim.score, any(_overlap(claim.span, span) for span in record.unsupported)) for claim in scored
    ]
    missed = [span for span in record.unsupported if not any(_overlap(claim.span, span) for claim in scored)]
    return [*found, *((OVERLOOKED, True) for _ in missed)]


def is_in_false_text(span: Span, record: Record) -> bool:
    is_unsupported = any(_overlap(span, other) for other in record.unsupported or ())
    return is_unsupported or any(not c.correct and _coincide(span, c.span) for c in record.claims or ())


def _score_of(span: Span, scored: Sequence[ScoredClaim]) -> float | None:
    scores = [claim.score for claim in scored if _coincide(claim.span, span)]
    return max((score for score in scores if score is not None), default=None) if scores else OVERLOOKED


def _coincide(one: Span, other: Span) -> bool:
    """Two splitters seldom cut at the very same place, so a sliver of a neighbour does not count."""
    return 2 * _overlap(one, other) > min(one.end - one.start, other.end - other.start)


def _overlap(one: Span, other: Span) -> int:
    return max(0, min(one.end, other.end) - max(one.start, other.start))
