"""Samples that agree on another date or number dispute a claim, however they word the rest of it."""

from collections.abc import Callable, Sequence, Set

from msgspec.structs import replace

from dubito.core.finding import ClaimMatch, ConflictingValue
from dubito.text.terms import terms
from dubito_plugins.evidence.findings.source import Source

# Names are left out. Samples that list other films or colleagues do not deny the claim's.
_EXCLUSIVE = ("year", "month", "number")
# One sample must put the rival in a sentence that shares this much with the claim.
_RELATED = 0.4
_SURENESS = 0.85
_LEAST_SAMPLES = 2


def with_consensus(
    findings: tuple[ClaimMatch, ...], sources: Sequence[Source], said: Callable[[], Set[str]]
) -> tuple[ClaimMatch, ...]:
    """`said` gives the keys of the whole answer. A value that it has elsewhere is about something else."""
    best: tuple[list[bool], ConflictingValue] | None = None
    rivals = (f.rival for f in findings if f.rival and f.rival.sort in _EXCLUSIVE and f.conflict >= _RELATED)
    for rival in dict.fromkeys(rivals):
        keys = {term.key for term in terms(rival.text)}
        agreeing = [
            keys <= source.index.keys
            and any(rival.of.start <= m.start < rival.of.end for m in finding.missing)
            for finding, source in zip(findings, sources, strict=True)
        ]
        is_shared = sum(agreeing) >= max(_LEAST_SAMPLES, len(findings) / 2)
        if is_shared and not keys <= said() and (best is None or sum(agreeing) > sum(best[0])):
            best = agreeing, rival
    if best is None:
        return findings
    return tuple(
        replace(finding, conflict=max(finding.conflict, _SURENESS), rival=best[1]) if agrees else finding
        for finding, agrees in zip(findings, best[0], strict=True)
    )
