"""Scorer 1's doubt on each claim, from how far the samples share its wording, and its reasons."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from dubito.calibration.fusion import Fusion
from dubito.claims.doubt import Doubt
from dubito.claims.matching import ClaimMatch, disputed
from dubito.claims.reasons import QUOTED_VALUE, Reason, of_samples, samples_give
from dubito.claims.samples import ClaimSupport
from dubito.claims.signals import KEY_DOUBT
from dubito.claims.triage import FactualSteps
from dubito.core.checkpoints import checkpoint
from dubito.core.evidence import Agreement, ClaimKeyWords, Claims, ComparedTexts, Evidence, KeyWords
from dubito.core.judging import Relation
from dubito.core.signals import Signals, SignalTable
from dubito.text.excerpts import shortened

# A rival in a sentence that shares less than this with the claim is about something else.
_RELATED = 0.45


def by_wording(
    text: str, evidence: Evidence, table: SignalTable, fusion: Fusion, judge: str, whole: float | None
) -> Iterator[Doubt]:
    """Yield the doubt on each claim."""
    claims, facts = evidence.find(Claims), evidence.find(FactualSteps)
    tokens, support = evidence.find(ClaimKeyWords), evidence.find(ClaimSupport)
    texts, agreement = evidence.find(ComparedTexts), evidence.find(Agreement)
    spans = claims.spans if claims else ()
    key_words = tokens.items if tokens else (None,) * len(spans)
    matches = support.items if support else ((),) * len(spans)
    holder = None
    if claims and claims.kind == "factual" and (len(spans) == 1 or (texts and texts.conclusion)):
        end = texts.conclusion.end if texts and texts.conclusion else len(text)
        holder = max((at for at, span in enumerate(spans) if span.start < end), default=0)
    for at, (span, row, words, found) in enumerate(zip(spans, table.claims, key_words, matches, strict=True)):
        checkpoint()
        why = partial(_reasons, text, words, found)
        if at == holder:
            yield Doubt(whole, disputed(found), partial(why, agreement.on_answer if agreement else ()), True)
        elif holder is not None and not (facts and span in facts.spans):
            yield Doubt(None, is_step=True)
        else:
            relations = [match.relation for match in found]
            yield Doubt(_own_score(row, found, fusion, judge), disputed(found), partial(why, relations))


def _own_score(row: Signals, matches: Sequence[ClaimMatch], fusion: Fusion, judge: str) -> float | None:
    """Tokens can only add doubt. Deep in a passage they are sure of whatever its start committed them to."""
    if not matches:
        return fusion.score("claim", row, judge, 0)
    by_samples = {name: value for name, value in row.items() if name != KEY_DOUBT}
    scores = (fusion.score("claim", signals, judge, len(matches)) for signals in (by_samples, row))
    known = [score for score in scores if score is not None]
    return max(*known, disputed(matches)) if known else None


def _reasons(
    text: str, words: KeyWords | None, matches: Sequence[ClaimMatch], relations: Sequence[Relation]
) -> list[Reason | None]:
    return [
        _from_samples(text, matches, relations),
        _from_tokens(text, words, is_only_evidence=not relations),
    ]


def _from_samples(text: str, matches: Sequence[ClaimMatch], relations: Sequence[Relation]) -> Reason | None:
    """Say what the samples have against a claim. `relations` says how each bears on it."""
    if not relations:
        return None
    count = len(matches)
    rivals = [f.rival for f in matches if f.rival and f.conflict >= _RELATED]
    missing = Counter(span for match in matches for span in match.missing)
    lacking = max(missing.values(), default=0)
    if rivals:
        ((focus, giving),) = Counter(rival.of for rival in rivals).most_common(1)
        ((rival, _),) = Counter(rival for rival in rivals if rival.of == focus).most_common(1)
        if 3 * giving >= count:
            example = shortened(rival.text, QUOTED_VALUE)
            return Reason(f"{samples_give(giving, count)} another {rival.sort}, such as {example}", focus)
    if 2 * lacking > count:
        focus = missing.most_common(1)[0][0]
        return Reason(
            f'"{shortened(focus.of(text), QUOTED_VALUE)}" is missing from {of_samples(lacking, count)}', focus
        )
    against = max(sum(r.contradicts for r in relations), sum(match.conflicts for match in matches))
    if 2 * against >= len(relations):
        return Reason(f"contradicted by {of_samples(against, len(relations))}")
    return Reason(
        f"supported by {of_samples(sum(relation.entails for relation in relations), len(relations))}"
    )


def _from_tokens(text: str, key_words: KeyWords | None, is_only_evidence: bool) -> Reason | None:
    """Name the word that the model was least sure of, if that tells anything."""
    if key_words is None or not (is_only_evidence or key_words.nll > math.log(2)):
        return None
    weakest = key_words.weakest
    return Reason(f'the model was least sure of "{shortened(weakest.of(text), QUOTED_VALUE)}"', weakest)
