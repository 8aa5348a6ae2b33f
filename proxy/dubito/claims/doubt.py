"""What the model's own tokens and samples say of each claim, before any context is read."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec import Struct

from dubito.calibration.fusion import Fusion
from dubito.claims.matching import ClaimMatch, disputed
from dubito.claims.reasons import Reason, from_samples, from_tokens
from dubito.claims.samples import ClaimSupport
from dubito.claims.signals import KEY_DOUBT
from dubito.claims.triage import FactualSteps
from dubito.core.checkpoints import checkpoint
from dubito.core.evidence import Agreement, ClaimKeyWords, Claims, ComparedTexts, Evidence, KeyWords
from dubito.core.judging import Relation
from dubito.core.signals import Signals, SignalTable


class Doubt(Struct, frozen=True):
    """The evidence of tokens and samples against one claim."""

    score: float | None
    dispute: float = 0.0
    """The part of it that still counts if the context supports the claim."""
    reasons: Callable[[], list[Reason | None]] = list
    is_whole_answer: bool = False
    """It is the only claim, or a conclusion, and has the score of the answer as a whole."""
    is_step: bool = False


DoubtReader = Callable[[str, Evidence, SignalTable, Fusion, str, float | None], Iterator[Doubt]]


def doubts(
    text: str,
    evidence: Evidence,
    table: SignalTable,
    fusion: Fusion,
    judge: str,
    whole: float | None,
    dispute: Callable[[Sequence[ClaimMatch]], float] = disputed,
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
            yield Doubt(whole, dispute(found), partial(why, agreement.on_answer if agreement else ()), True)
        elif holder is not None and not (facts and span in facts.spans):
            yield Doubt(None, is_step=True)
        else:
            relations = [match.relation for match in found]
            yield Doubt(_own_score(row, found, fusion, judge), dispute(found), partial(why, relations))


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
    return [from_samples(text, matches, relations), from_tokens(text, words, is_only_evidence=not relations)]
