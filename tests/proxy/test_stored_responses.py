"""The Responses API keeps state upstream, where Dubito cannot see it."""

import pytest
from tests.support.guardrail import enforcing

SEEN, UNSEEN = "The hotel opened in 1914.", "Breakfast is served on the roof by Chef Marvolio."
GROUNDED = {"profile": "fast", "context": True}
ASKED = [{"role": "user", "content": "Tell me about it."}]
STORED = [
    {"previous_response_id": "resp_0"},
    {"conversation": {"id": "conv_0"}},
    {"prompt": {"id": "pmpt_0"}},
    {"input": [{"type": "item_reference", "id": "msg_0"}, *ASKED]},
    {"input": [{"id": "msg_0"}, *ASKED]},
    {"input": [{"type": None, "id": "msg_0"}, *ASKED]},
    {"input": [{"type": "compaction", "encrypted_content": "gAAA"}, *ASKED]},
]


def ask(proxy, **fields):
    return proxy.post("/v1/responses", {"model": "m", "instructions": SEEN, "input": ASKED, **fields})


async def test_a_claim_that_the_visible_context_lacks_is_neither_flagged_nor_passed(start_proxy, upstream):
    proxy, upstream.answer = await start_proxy(policy=GROUNDED), f"{SEEN} {UNSEEN}"
    for stored in STORED:
        report = (await ask(proxy, **stored)).report
        assert (report["verdict"], report["skipped"]["score"]["code"]) == ("unscored", "partial_context")
        seen, unseen = report["claims"]
        assert (seen["support"], unseen["score"], unseen["flagged"]) == ("supported", None, False)
        assert "cannot see" in unseen["reason"]
    assert (await ask(proxy, previous_response_id=None)).report["verdict"] == "flag"


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (SEEN, "pass"),
        (f"The hotel opened in 1912. {UNSEEN}", "flag"),
        ('{"opened": 1914}', "pass"),
        ('{"opened": 1914, "chef": "Marvolio"}', "unscored"),
    ],
)
async def test_the_visible_context_still_counts(start_proxy, upstream, answer, verdict):
    proxy, upstream.answer = await start_proxy(policy=GROUNDED), answer
    assert (await ask(proxy, **STORED[0])).report["verdict"] == verdict


async def test_a_list_of_passages_is_always_the_whole_context(proxy, upstream):
    upstream.answer = UNSEEN
    reply = await ask(proxy, **STORED[0], uncertainty=GROUNDED | {"context": [SEEN]})
    assert reply.report["verdict"] == "flag"


async def test_on_unscored_decides_even_if_the_samples_agree(start_proxy, upstream):
    upstream.answer, upstream.samples = UNSEEN, [UNSEEN]
    for on_unscored, status in (("block", 422), ("allow", 200)):
        proxy = await start_proxy(policy=enforcing(context=True, on_unscored=on_unscored))
        assert (await ask(proxy, **STORED[0])).status == status
