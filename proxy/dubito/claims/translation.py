"""Check a translated sentence by what stays the same in any language: its figures and its names."""

import re

from msgspec.structs import replace

from dubito.claims.findings import Finding
from dubito.claims.verifier import Verification
from dubito.text.language import is_english_word
from dubito.text.terms import terms

_FULL_NAME = re.compile(r"(?=\b([A-ZÀ-Þ][a-zß-ÿ]+) ([A-ZÀ-Þ][a-zß-ÿ]+)\b)")
_UNOBJECTIONABLE, _CHANGED = 0.25, 0.6


def translated(answer: str, claim: str, found: Verification, finding: Finding) -> Verification:
    """Pass a sentence of a translation, unless a figure or a name is not the original's."""
    if found.score is not None:
        return found
    if changed := _changed_name(claim, finding):
        span = next((span for span in finding.unknown if span.of(answer) == changed[0]), None)
        return Verification(
            _CHANGED, "contradicted", span, found.quote, 0.0, f'the original has "{changed[1]}"'
        )
    return replace(found, score=_UNOBJECTIONABLE, support="supported", entailment=0.5, reason=None)


def _changed_name(claim: str, finding: Finding) -> tuple[str, str] | None:
    """Find the new half of a full name, and the original name. A lone name may be a translated place."""
    source = finding.source
    originals = [name for passage in source.passages for name in _FULL_NAME.findall(passage)]
    for ours in _FULL_NAME.findall(claim):
        for theirs in originals if ours not in originals else ():
            for kept, other in ((0, 1), (1, 0)):
                if (
                    ours[kept] != theirs[kept]
                    or is_english_word(ours[other])
                    or is_english_word(theirs[other])
                ):
                    continue
                if not all(map(source.text.has, terms(ours[other]))) and theirs[other] not in claim:
                    return ours[other], " ".join(theirs)
    return None
