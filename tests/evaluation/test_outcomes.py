import pytest
from tests.support.proxy import chat_body

from dubito.calibration.fitted import PromptChain, encode
from dubito.core.errors import Skipped
from dubito.core.generation import Generation
from dubito.offline.outcomes import Outcome, RecordScorer, score
from dubito.offline.records import Record
from dubito.policy.options import Options
from dubito.upstream.target import Caller
from dubito.wire.objects import raw


@pytest.mark.parametrize(
    ("code", "is_kept"),
    [("unsupported", True), ("deadline", False), ("rate_limited", False), ("overloaded", False)],
)
def test_a_signal_lost_to_a_passing_fault_is_tried_again_by_the_next_run(code, is_kept):
    outcome = Outcome("key", 0.1, {}, {"p_true": Skipped(code, "")}, (), None, 0, 0.0)
    assert outcome.is_repeatable is is_kept


async def test_a_long_prompt_sampled_across_prompts_is_drawn_as_in_the_proxy(start_proxy, tmp_path):
    path = tmp_path / "prompts.json"
    path.write_bytes(encode(PromptChain(model="m", start="Answer.", prompts=("Answer.", "Reply."))))
    proxy, question = await start_proxy(policy={"prompts": path}), "It is far. " * 200 + "Which city is it?"
    live = await proxy.dubito.store.get((await proxy.chat(question)).report["id"], None)
    body, paris = {"messages": raw(chat_body(question)["messages"])}, Generation("Paris")
    record = Record(id="1", place="", model="m", body=body, answer=paris, samples=(paris,) * 5)
    offline = await score(
        record, RecordScorer(proxy.dubito.engine, Caller([])), proxy.dubito.planner.plan(Options())
    )
    assert offline.seen.case.in_one_round == live.seen.case.in_one_round
