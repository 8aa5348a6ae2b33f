"""The signals for long answers, against values worked by hand."""

import math

import pytest

from dubito import ClaimRelations
from dubito.claims.matching import ClaimMatch
from dubito.claims.samples import ClaimSupport, claim_relations
from dubito.claims.verifier import Grounding, Verification, ungrounded
from dubito.core.errors import Unavailable
from dubito.core.judging import Relation
from dubito_plugins.estimators.claims import luq, selfcheck_nli


def found(by_model=None, by_words=0.0):
    return ClaimMatch("", None, Relation(by_words, 0.0), 0.0, None, (), 0.0, 0.0, by_model)


def from_logits(entailment, contradiction, neutral=1.5):
    total = math.exp(entailment) + math.exp(contradiction) + math.exp(neutral)
    return found(Relation(math.exp(entailment) / total, math.exp(contradiction) / total))


def one_claim(*entailments):
    return (tuple(found(Relation(share, 1 - share)) for share in entailments),)


def test_selfcheck_leaves_neutral_out():
    findings = (from_logits(3, -2), from_logits(0, 1), from_logits(-1, 3))
    assert selfcheck_nli(claim_relations(ClaimSupport((findings,)))) == pytest.approx(0.573255, abs=1e-6)


def test_selfcheck_weighs_claims_equally_and_skips_those_that_no_sample_reached():
    claims = (*one_claim(1.0, 0.8, 0.6), *one_claim(0.4), ())
    assert selfcheck_nli(claim_relations(ClaimSupport(claims))) == pytest.approx((0.2 + 0.6) / 2)


def test_selfcheck_by_words_counts_what_is_not_entailed():
    assert selfcheck_nli(
        claim_relations(ClaimSupport(((found(by_words=1.0), found(by_words=0.5)),)))
    ) == pytest.approx(0.25)


def test_luq_is_one_minus_the_mean_support_between_responses():
    support = ClaimSupport(one_claim(0.9, 0.2), (one_claim(0.8, 0.3), one_claim(0.1, 0.4)))
    assert luq(claim_relations(support)) == pytest.approx(0.55)


def test_ungrounded_goes_by_the_weakest_claim():
    found = [Verification(0.1, "supported", None, "", entailment) for entailment in (0.9, 0.3)]
    assert ungrounded(Grounding(found)) == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("estimator", "evidence"),
    [(selfcheck_nli, ClaimRelations(((),))), (luq, ClaimRelations(())), (ungrounded, Grounding(()))],
)
def test_no_claims_give_no_value(estimator, evidence):
    with pytest.raises(Unavailable):
        estimator(evidence)
