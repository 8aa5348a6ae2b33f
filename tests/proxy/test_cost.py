"""What scoring costs in money. The scripted upstream bills 11 prompt and 3 completion tokens a call."""

import pytest
from aiohttp import web
from tests.proxy.test_telemetry import families
from tests.support.guardrail import bearer, enforcing, invent

from dubito.core.backend import Backend
from dubito.upstream.prices import Prices
from dubito.upstream.upstream import Upstream
from dubito.wire.api import TokenCount, read_token_count
from dubito.wire.objects import raw

PRICES = {
    "M": {"input": 1000, "output": 10_000, "cached_input": 100},
    "w*": {"input": 0, "output": 1_000_000},
}
ONE_CALL = (11 * 1000 + 3 * 10_000) / 1e6


async def test_each_model_is_billed_at_its_own_price(start_proxy):
    proxy = await start_proxy(prices=PRICES, policy={"witnesses": ["w1"]})
    costs = [
        (await proxy.chat(uncertainty=asked)).report["usage"]["cost"]
        for asked in ({"profile": "fast"}, {"witnesses": []}, {})
    ]
    assert costs == pytest.approx([0, ONE_CALL, ONE_CALL + 3])


@pytest.mark.parametrize(
    ("model", "policy"), [("other", {}), ("other", {"profile": "fast"}), ("m", {"witnesses": ["other"]})]
)
async def test_an_unknown_price_is_null(start_proxy, model, policy):
    assert (await (await start_proxy(prices=PRICES, policy=policy)).chat(model=model)).report["usage"][
        "cost"
    ] is None


async def test_cached_and_reasoning_tokens_are_priced_as_billed(start_proxy, upstream):
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 500,
        "total_tokens": 1500,
        "prompt_tokens_details": {"cached_tokens": 900},
        "completion_tokens_details": {"reasoning_tokens": 490},
    }
    upstream.hook = lambda seen: web.json_response(upstream.payload_for(seen) | {"usage": usage})
    report = (await (await start_proxy(prices=PRICES)).chat()).report
    assert report["usage"]["cost"] == pytest.approx((100 * 1000 + 900 * 100 + 500 * 10_000) / 1e6)


# The providers' list prices for a million tokens: input, cached input, a cache write, output.
@pytest.mark.parametrize(
    ("url", "model", "listed"),
    [
        ("https://api.openai.com/v1", "gpt-4o-2024-08-06", (2.5, 1.25, 2.5, 10)),
        ("http://gateway.invalid/v1", "gpt-4o-mini", (0.15, 0.075, 0.15, 0.6)),
        ("litellm:", "anthropic/claude-3-5-haiku-20241022", (0.8, 0.08, 1, 4)),
    ],
)
def test_without_prices_the_librarys_apply(url, model, listed):
    usage = {
        "input_tokens": 100,
        "cache_read_input_tokens": 200,
        "cache_creation_input_tokens": 400,
        "output_tokens": 800,
    }
    cost = Prices().cost(model, read_token_count(raw(usage)), Upstream("main", None, url=url))
    assert cost == pytest.approx(
        sum(n * price for n, price in zip(usage.values(), listed, strict=True)) / 1e6
    )


def test_a_server_of_ones_own_has_no_list_price_whatever_it_calls_its_model():
    own = Upstream("own", None, url="http://vllm.invalid/v1", backend=Backend(name="vllm"))
    assert Prices().cost("gpt-4o", TokenCount(10, 10), own) is None


async def test_a_keys_daily_cost_is_never_passed(start_proxy, upstream):
    keys = {"team": {"key": "k", "extra_cost_per_day": 0.5}}
    proxy = await start_proxy(prices=PRICES, keys=keys)
    reports = [(await proxy.chat(headers=bearer("k"), max_tokens=5)).report for _ in range(12)]
    # The last sample reserves at most 0.07, for its 5 tokens of output and its prompt.
    assert 0.5 - 0.07 < sum(report["usage"]["cost"] for report in reports) <= 0.5
    assert "extra_cost_per_day (0.5)" in reports[-1]["skipped"]["samples"]["message"]
    unpriced = (await proxy.chat(headers=bearer("k"), model="other")).report
    assert (unpriced["usage"]["calls"], unpriced["skipped"]["samples"]["code"]) == (0, "budget")


async def test_samples_are_shortened_to_fit_a_keys_money(start_proxy, upstream):
    proxy = await start_proxy(prices=PRICES, keys={"team": {"key": "k", "extra_cost_per_day": 10}})
    report = (await proxy.chat(headers=bearer("k"))).report
    (asked,) = (seen.body for seen in upstream.seen if seen.body.get("n") == 3)
    # $10 buys 1,000 tokens of output, less two or so for the prompt.
    assert (report["status"], asked.get("max_tokens") or asked["max_completion_tokens"]) == ("complete", 332)


async def test_metrics_leave_out_both_costs_where_one_is_unknown(start_proxy):
    proxy = await start_proxy(prices=PRICES, policy={"witnesses": ["other"]})
    await proxy.chat()
    found = {family.name: family.samples for family in await families(proxy)}
    assert (found["dubito_extra_cost"], found["dubito_answer_cost"]) == ([], [])


async def test_metrics_show_the_overhead_beside_the_clients_own_bill(start_proxy, upstream):
    invent(upstream)
    proxy = await start_proxy(prices=PRICES, policy=enforcing("revise"))
    report = (await proxy.chat()).report
    found = {family.name: family for family in await families(proxy)}

    def total(name):
        return sum(
            sample.value for sample in found[f"dubito_{name}"].samples if sample.name.endswith("_total")
        )

    answer_tokens = 11 + len(upstream.answer.pieces())  # The logprobs show more than the scripted usage says.
    assert (total("answer_tokens"), total("extra_cost")) == (
        answer_tokens,
        pytest.approx(report["usage"]["cost"]),
    )
    assert total("answer_cost") == pytest.approx((11 * 1000 + (answer_tokens - 11) * 10_000) / 1e6)
