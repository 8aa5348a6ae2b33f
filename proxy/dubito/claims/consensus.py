"""Scorer 1's rule for samples that agree on another value."""

from collections.abc import Callable, Sequence, Set
from functools import cache

from msgspec.structs import replace

from dubito.claims.conflicts import ConflictingValue
from dubito.claims.matching import ClaimMatch, SearchableText, WithRivals
from dubito.text.terms import terms

# Names are left out. Samples that list other films or colleagues do not deny the claim's.
_EXCLUSIVE = ("year", "month", "number")
# One sample must put the rival in a sentence that shares this much with the claim.
_RELATED = 0.4
_SURENESS = 0.85
_LEAST_SAMPLES = 2


def by_consensus(text: str) -> WithRivals:
    """Return the rule for the claims of one text."""
    said = cache(lambda: frozenset(term.key for term in terms(text)))
    return lambda _, matches, sources: _with_consensus(matches, sources, said)


def _with_consensus(
    matches: tuple[ClaimMatch, ...], sources: Sequence[SearchableText], said: Callable[[], Set[str]]
) -> tuple[ClaimMatch, ...]:
    """Have samples that agree on another date or number dispute a claim, however they word the rest.

    `said` gives the keys of the whole answer. A value that it has elsewhere is about something else.
    """
    best: tuple[list[bool], ConflictingValue] | None = None
    rivals = (f.rival for f in matches if f.rival and f.rival.sort in _EXCLUSIVE and f.conflict >= _RELATED)
    for rival in dict.fromkeys(rivals):
        keys = {term.key for term in terms(rival.text)}
        agreeing = [
            keys <= source.index.keys and any(rival.of.start <= m.start < rival.of.end for m in match.missing)
            for match, source in zip(matches, sources, strict=True)
        ]
        is_shared = sum(agreeing) >= max(_LEAST_SAMPLES, len(matches) / 2)
        if is_shared and not keys <= said() and (best is None or sum(agreeing) > sum(best[0])):
            best = agreeing, rival
    if best is None:
        return matches
    return tuple(
        replace(match, conflict=max(match.conflict, _SURENESS), rival=best[1]) if agrees else match
        for match, agrees in zip(matches, best[0], strict=True)
    )
