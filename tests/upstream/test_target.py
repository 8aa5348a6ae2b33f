from dubito.upstream.budget import Budget
from dubito.upstream.exchange import Exchange
from dubito.upstream.sampler import UpstreamSampler
from dubito.upstream.target import Caller
from dubito.upstream.transport import header
from dubito.upstream.upstream import Upstream
from dubito.wire.chat import CHAT
from dubito.wire.objects import raw
from dubito.wire.responses import RESPONSES


def test_another_model_is_reached_with_its_own_upstreams_credential():
    small = Upstream("small", None, models=["small"], credential=(b"api-key", b"of-small"))
    large = Upstream("large", None, models=["large*"], credential=(b"authorization", b"Bearer of-large"))
    caller = Caller([small, large], [(b"api-key", b"callers"), (b"idempotency-key", b"1")])
    first = caller.target("small", CHAT, "/openai/deployments/small/chat/completions?api-version=1")
    second = first.for_model("large/2")
    assert second.upstream is large
    assert second.route == "/openai/deployments/large%2F2/chat/completions?api-version=1"
    names = (b"api-key", b"authorization", b"idempotency-key")
    assert [header(first.headers, name) for name in names] == [b"of-small", b"", b"1"]
    assert [header(second.headers, name) for name in names] == [b"", b"Bearer of-large", b""]


def test_another_api_keeps_the_prefix_and_the_query():
    target = Caller([Upstream("any", None)]).target("m", RESPONSES, "/openai/responses?api-version=1")
    assert target.for_api(CHAT).route == "/openai/chat/completions?api-version=1"


async def test_samples_name_the_model_that_they_were_drawn_from(proxy, upstream):
    request = CHAT.read_request({"model": raw("m"), "messages": raw([{"role": "user", "content": "?"}])}, "m")
    exchange = Exchange.of(Caller(proxy.dubito.upstreams), request, Budget(10_000))
    sampler = UpstreamSampler(exchange.for_model("other"), temperature=1)
    await sampler.draw(2)
    assert [sample.model for sample in sampler.samples] == ["other", "other"]
    assert exchange.budget.usage.calls == len(upstream.sample_calls) == 1
