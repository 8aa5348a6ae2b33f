"""C-LoRA's arithmetic, against values worked by hand and against torch.distributions."""

import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from dubito.offline.fit.c_lora import figures
from dubito.workers.embedded.c_lora.classifier import Adapter, kl_from_prior, seeded_noise

X = torch.tensor([1.0, 2.0, 3.0])


def worked_adapter():
    """E's mean is [[.5, .1], [0, .2]] for any input, and each deviation is sigmoid(0)^2 = 0.25."""
    adapter = Adapter(3, 3, rank=2).requires_grad_(False)
    adapter.a.weight.copy_(torch.tensor([[1, 0, 1], [0, 1, 0]]))
    adapter.b.weight.copy_(torch.tensor([[1, 0], [0, 1], [1, 1]]))
    adapter.context[-1].weight.zero_()
    adapter.context[-1].bias.copy_(torch.tensor([0.5, 0.1, 0, 0.2, 0, 0, 0, 0]))
    return adapter


def test_the_update_is_the_worked_one():
    # A x = (4, 2), E A x = (2.2, 0.4), B E A x = (2.2, 0.4, 2.6), and the scale is 2.
    assert worked_adapter()(X, torch.zeros_like).tolist() == pytest.approx([4.4, 0.8, 5.2])


def test_each_token_draws_its_own_e():
    updates = worked_adapter()(X.expand(40_000, 3), seeded_noise(0))

    # Each entry of E A x has the variance 0.25^2 (4^2 + 2^2) = 1.25, which the scale makes 5.
    assert updates.mean(0).tolist() == pytest.approx([4.4, 0.8, 5.2], abs=0.06)
    assert updates.var(0).tolist() == pytest.approx([5, 5, 10], rel=0.03)


def test_the_kl_of_one_entry_is_the_worked_one():
    # ln(0.2 / 0.25) + (0.25^2 + 0.1^2) / (2 * 0.2^2) - 1/2
    assert float(kl_from_prior(torch.tensor(0.1), torch.tensor(0.25))) == pytest.approx(0.183106, abs=1e-6)


def test_the_kl_depends_on_the_input_and_trains_only_the_contextual_network():
    torch.manual_seed(0)
    adapter, x = Adapter(5, 4), torch.randn(3, 5)
    mean, raw = adapter.context(adapter.a(x)).chunk(2, -1)
    expected = kl_divergence(Normal(mean, raw.sigmoid() ** 2), Normal(0, 0.2)).sum(-1)

    kl = adapter.kl(x)
    kl.sum().backward()

    assert kl.tolist() == pytest.approx(expected.tolist(), rel=1e-5)
    assert len(set(kl.tolist())) == 3
    trained = {name.split(".")[0] for name, weight in adapter.named_parameters() if weight.grad is not None}
    assert trained == {"context"}


def test_the_figures_are_the_worked_ones():
    chances = torch.tensor([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.65, 0.35]])

    found = figures(chances.log(), torch.tensor([0, 1, 1, 0]))

    assert found.accuracy == 0.75
    assert found.nll == pytest.approx(-math.log(0.95 * 0.05 * 0.65 * 0.65) / 4)
    assert found.ece == pytest.approx((abs(0.5 - 0.95) + abs(1 - 0.65)) / 2)
