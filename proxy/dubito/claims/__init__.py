"""An answer's claims: finding them, checking each against samples and the context, and scoring them."""

from functools import partial

from dubito.claims import fused, key_words, samples, second_opinion, signals, splitting, triage, verifier
from dubito.claims.doubt import doubts
from dubito.claims.matching import contested
from dubito.claims.scores import ClaimScorer, score_claims
from dubito.core.signals import Stages

_SHARED = Stages(
    providers=(
        *(triage.factual_steps, splitting.atomic_claims, splitting.claims),
        *(key_words.content_words, key_words.claim_key_words),
        *(samples.sample_matches, samples.claim_support, samples.claim_relations),
        second_opinion.reviewed_grounding,
    ),
    signals=(verifier.ungrounded,),
)

STAGES = {
    1: _SHARED | Stages((triage.sentences, verifier.rule_verifier), (), signals.ESTIMATORS),
    2: _SHARED | Stages((triage.classified_sentences, *fused.PROVIDERS), (), signals.ESTIMATORS),
}
SCORERS: dict[int, ClaimScorer] = {
    1: partial(score_claims, doubts),
    2: partial(score_claims, partial(doubts, dispute=contested)),
}
