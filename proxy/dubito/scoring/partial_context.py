"""With part of the context out of sight, what the rest lacks is evidence of nothing."""

from collections.abc import Sequence

from msgspec import UNSET
from msgspec.structs import replace

from dubito.core.errors import Skipped
from dubito.core.evidence import Fields
from dubito.core.report import Claim, Field

UNSEEN = Skipped("partial_context", "it may rest on context that the upstream holds and Dubito cannot see")


def unscore_claims(claims: Sequence[Claim]) -> tuple[Claim, ...]:
    """Return the claims, with no score for those that the context neither supports nor contradicts."""
    return tuple(
        replace(claim, score=None, flagged=False, reason=UNSEEN.message, focus=UNSET)
        if claim.support == "not_found"
        else claim
        for claim in claims
    )


def unscore_fields(fields: Sequence[Field], data: Fields) -> tuple[Field, ...]:
    """Return the fields, with no score for those whose value the context lacks."""
    return tuple(
        replace(field, score=None, flagged=False, reason=UNSEEN.message)
        if found.is_grounded is False
        else field
        for field, found in zip(fields, data.items, strict=True)
    )
