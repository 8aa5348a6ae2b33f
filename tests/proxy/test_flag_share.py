"""`flag_share` flags the most doubtful share of a model's recent answers."""

import pytest
from tests.support.redis import running_redis
from tests.support.upstream import Say

from dubito.core.errors import SetupError
from dubito.scoring import flag_share
from dubito.scoring.flag_share import threshold_for

POLICY = {"flag_share": 0.1, "profile": "fast"}
NEEDED = 50


async def answered(proxy, upstream, doubt, **fields):
    """The report on an answer of a model that always sounds sure."""
    upstream.answer = Say("Paris", {"Paris": 1 - doubt})
    return (await proxy.chat(**fields)).report


async def traffic(proxy, upstream, steps):
    return [await answered(proxy, upstream, step / 10_000) for step in steps]


@pytest.mark.parametrize(
    ("scores", "share", "expected"),
    [
        ([step / 100 for step in range(100)], 0.05, 0.95),
        ([0.1] * 97 + [0.2, 0.3, 0.4], 0.1, 0.2),
        ([0.1] * 100, 0.1, 0.5),
        ([0.9] * 100, 0.1, 0.9),
    ],
)
def test_no_more_than_the_share_is_flagged_unless_doubtful_scores_tie(scores, share, expected):
    assert threshold_for(scores, share) == expected


async def test_it_waits_for_traffic_and_then_flags_the_most_doubtful(start_proxy, upstream):
    proxy = await start_proxy(policy=POLICY)
    first, *_, last = early = await traffic(proxy, upstream, range(1, NEEDED + 1))
    assert {(report["threshold"], report["verdict"]) for report in early} == {(0.5, "pass")}
    assert first["skipped"]["flag_share"]["code"] == "too_little_traffic"
    assert "49 of the 50" in last["skipped"]["flag_share"]["message"]
    usual, doubtful = await traffic(proxy, upstream, (40, 48))
    assert (usual["verdict"], doubtful["verdict"], doubtful["claims"][0]["flagged"]) == ("pass", "flag", True)
    assert doubtful["threshold"] == early[-5]["score"]
    assert "flag_share" not in doubtful["skipped"]


async def test_each_model_has_its_own_traffic(start_proxy, upstream):
    proxy = await start_proxy(policy=POLICY)
    await traffic(proxy, upstream, range(1, NEEDED + 1))
    other = await answered(proxy, upstream, 0.01, model="other")
    assert (other["verdict"], other["skipped"]["flag_share"]["code"]) == ("pass", "too_little_traffic")


async def test_replicas_share_their_traffic(start_proxy, upstream, monkeypatch):
    monkeypatch.setattr(flag_share, "_SHARE_EVERY_SECONDS", 0)
    async with running_redis() as redis:
        one, other = [await start_proxy(store=redis.url, policy=POLICY) for _ in range(2)]
        await traffic(one, upstream, range(1, NEEDED + 10))

        async def is_flagged_on_the_other():
            return (await answered(other, upstream, 0.01))["verdict"] == "flag"

        assert [await is_flagged_on_the_other() for _ in range(5)][-1]


async def test_it_is_refused_beside_a_threshold(start_proxy):
    with pytest.raises((SetupError, ValueError), match="both say what is flagged"):
        await start_proxy(policy=POLICY | {"threshold": 0.3})
