"""The files of `dubito fit` serve as they did. `stored/tiny` is the random model that two were fitted on."""

import contextlib

from tests.release1.golden import BASE_POLICY, STORED, assert_unchanged, expected
from tests.release1.test_journals import START
from tests.support.proxy import running_proxy
from tests.support.upstream import ScriptedUpstream

PATIENT = BASE_POLICY | {"deadline_ms": 120_000}


async def prompts_of_samples():
    messages = [{"role": "system", "content": f"Be brief. {START}"}, {"role": "user", "content": "we won"}]
    policy = PATIENT | {"prompts": STORED / "prompts.json", "samples": 5}
    async with ScriptedUpstream() as upstream, running_proxy(upstream.url, policy) as proxy:
        await proxy.chat(messages=messages)
        sent = [seen.body for seen in upstream.sample_calls]
    return sorted(body["messages"][0]["content"] for body in sent for _ in range(body.get("n", 1)))


async def feature_gaps():
    policy = PATIENT | {
        "profile": "fast",
        "signals": ["feature_gaps"],
        "feature_gaps": STORED / "feature-gaps.json",
    }
    messages = [{"role": "system", "content": "Ada built it."}, {"role": "user", "content": "Who?"}]
    async with running_proxy(f"local:{STORED / 'tiny'}", policy) as proxy:
        bodies = [{"model": "tiny", "messages": messages, "answer": answer} for answer in ("Ada 3", "Bob 8")]
        return [
            (await proxy.post("/v1/uncertainty", body)).report["signals"]["feature_gaps"] for body in bodies
        ]


async def c_lora():
    with contextlib.chdir(STORED):  # The adapter names its base model `tiny`.
        async with running_proxy("local:c-lora", PATIENT) as proxy:
            replies = [await proxy.chat(text, temperature=0) for text in ("7?", "12!")]
    return [
        {
            "label": reply.json["choices"][0]["message"]["content"],
            **{name: value for name, value in reply.report["signals"].items() if name.startswith("c_lora")},
        }
        for reply in replies
    ]


async def test_a_prompt_chain_gives_samples_the_same_prompts():
    assert await prompts_of_samples() == expected("prompts")


async def test_feature_gaps_gives_the_same_signal():
    assert_unchanged(expected("feature-gaps"), await feature_gaps())


async def test_a_c_lora_adapter_gives_the_same_labels_and_signals():
    assert_unchanged(expected("c-lora"), await c_lora())
