"""An answer's claims: finding them, checking each against samples and the context, and scoring them."""

from dubito.claims import (
    dissent,
    fused,
    key_words,
    samples,
    second_opinion,
    signals,
    splitting,
    triage,
    verifier,
)
from dubito.claims.triage.classified import claim_kinds
from dubito.core.signals import Stages

_SHARED = Stages(
    providers=(
        *(triage.factual_steps, splitting.atomic_claims, splitting.claims),
        *(key_words.content_words, key_words.claim_key_words),
        *(samples.claim_support, samples.claim_relations),
        second_opinion.reviewed_grounding,
    ),
    signals=(verifier.ungrounded,),
)
_FIRST = (triage.sentences, samples.sample_matches, verifier.rule_verifier)
_SECOND = (triage.classified_sentences, claim_kinds, key_words.claim_tokens, samples.slot_matches)

STAGES = {
    1: _SHARED | Stages(_FIRST, (), signals.ESTIMATORS),
    2: _SHARED | Stages((*_SECOND, *fused.PROVIDERS), (), dissent.ESTIMATORS),
}
