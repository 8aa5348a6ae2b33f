"""An answer's claims: finding them, checking each against samples and the context, and scoring them."""

from dubito.claims import key_words, samples, second_opinion, signals, splitting, triage, verifier

PROVIDERS = (
    *(triage.sentences, triage.factual_steps, splitting.atomic_claims, splitting.claims),
    *(key_words.content_words, key_words.claim_key_words),
    *(samples.sample_matches, samples.claim_support, samples.claim_relations),
    *(verifier.rule_verifier, second_opinion.reviewed_grounding),
)
SIGNALS = (verifier.ungrounded,)
PART_SIGNALS = signals.ESTIMATORS
