"""The white-box estimators against worked values."""

import math

import pytest

from dubito import UnpromptedLogprobs
from dubito.calibration.fitted import Feature, FeatureGaps
from dubito.core.evidence import Tokens
from dubito.core.generation import Alternative, Token
from dubito.text.labels import answers_with_each, from_forced
from dubito.wire.tokens import LogprobEntry, forced_tokens
from dubito_plugins.estimators import c_lora, pmi
from dubito_plugins.estimators.hidden import SampleStates, eigenscore
from dubito_plugins.estimators.p_true import SelfVerdict, p_true

TOKENS = Tokens(tuple(Token(at, at + 1, logprob) for at, logprob in enumerate((-0.1, -0.7, -0.4))))
ALONE = UnpromptedLogprobs((-2, -1, -3))


def test_pmi():
    assert pmi.pmi(TOKENS, ALONE) == pytest.approx(-1.6)
    # Entropies of 0.2, 1.5 and 0.9 against a bar of 1, with a weight of 0.5.
    assert pmi.discounted_nll(TOKENS, ALONE, [0, 0.5, 0]) == pytest.approx(0.233333, abs=1e-6)


def test_conditional_pmi_discounts_only_where_the_model_was_unsure():
    sure = Token(0, 1, math.log(0.999), (Alternative("a", math.log(0.999)),))
    unsure = Token(1, 2, math.log(0.5), (Alternative("a", math.log(0.5)), Alternative("b", math.log(0.5))))
    expected = -(math.log(0.999) + math.log(0.5) + 3.599) / 2
    assert pmi.conditional_pmi(Tokens((sure, unsure)), UnpromptedLogprobs((-9, -1))) == pytest.approx(
        expected
    )


def test_p_true_is_one_minus_the_normalised_probability():
    assert p_true(SelfVerdict(-0.4, -1.6)) == pytest.approx(1 - 0.768525, abs=1e-6)
    assert p_true(SelfVerdict(-math.inf, -1.6)) == 1


@pytest.mark.parametrize(("axes", "expected"), [((0, 0, 0), -4.334712), ((0, 1, 2), -0.460101)])
def test_eigenscore(axes, expected):
    states = SampleStates(tuple(tuple(float(at == axis) for at in range(4)) for axis in axes))
    assert eigenscore(states) == pytest.approx(expected, abs=1e-6)


def test_feature_gaps():
    first = Feature("a", 0, 0.8, (0.5, 0.5), (3, 4))
    assert first.of((2, 1)) == pytest.approx(1.3)
    others = (Feature("b", 0, weight, (0,), (1,)) for weight in (0.5, 0.2))
    fitted = FeatureGaps(model="m", fingerprint="", bias=-0.3, features=(first, *others))
    assert fitted.chance_of_right([(2, 1), (-0.4,), (1,)]) == pytest.approx(0.676996, abs=1e-6)


def test_the_parts_of_an_adapters_entropy():
    draws = c_lora.LabelDraws(((0.9, 0.1, 0), (0.2, 0.6, 0.2)))
    found = [
        f(draws) for f in (c_lora.c_lora_entropy, c_lora.c_lora_within_entropy, c_lora.c_lora_between_entropy)
    ]
    assert [nats / math.log(2) for nats in found] == pytest.approx([1.336666, 0.919973, 0.416693], abs=1e-6)


def test_labels_are_forced_as_the_answer_wrote_its_own():
    assert answers_with_each("It is **Joy**.", ["fear", "joy"]) == ["It is **Fear", "It is **Joy"]
    assert answers_with_each('{"label": "joy"}', ["fear", "joy"]) == ['{"label": "fear', '{"label": "joy']
    assert answers_with_each("Hard to say", ["fear", "joy"]) == ["fear", "joy"]


def test_a_label_gives_up_the_share_of_one_that_goes_on_from_it():
    no, answer = Token(0, 2, math.log(0.6)), Token(2, 9, math.log(0.25))
    forced = [[no], [no, answer], [Token(0, 3, math.log(0.4))]]
    assert from_forced(["no", "no answer", "not"], forced) == pytest.approx([0.45, 0.15, 0.4])


@pytest.mark.parametrize(
    ("pieces", "text", "count"),
    [
        (["Paris", "?", "<a>", "\n", "Paris"], "Paris", 1),
        (["in", "Paris", "<a>", "It", "is", "in", "Paris"], "It is in Paris", 4),
        (["東京", "<｜A｜>", "", "東", "京"], "東京", 3),
        (["é", "<a>", "caf", "\ufffd", "\ufffd", " au"], "café au", 4),
    ],
)
def test_the_text_is_found_at_the_end_of_the_prompt_however_it_is_spelled(pieces, text, count):
    entries = [LogprobEntry(piece, -float(at)) for at, piece in enumerate(pieces)]
    assert [t.logprob for t in forced_tokens(entries, text)] == [e.logprob for e in entries[-count:]]
