"""A plugin that uses every name and attribute that release 1's docs/plugins.md promised."""

from dataclasses import dataclass

from dubito import (
    Backend,
    Context,
    Generation,
    Judge,
    Meanings,
    Pair,
    Prompt,
    Relation,
    Samples,
    Tokens,
    Unavailable,
)

ENTRY_POINTS = f"""
[dubito.evidence]
reading = {__name__}:reading
[dubito.estimators]
reader = {__name__}:reader
abstainer = {__name__}:abstainer
[dubito.backends]
mine = {__name__}:MINE
"""
MINE = Backend(
    name="mine",
    hosts=("llm.example.com",),
    signature=rb"mine-\d",
    refuses=frozenset({"n"}),
    reasoning_models="^think",
    refuses_logprobs_in_tool_streams=False,
    logprobs_as_count=False,
    processes_logprobs=False,
    filters_logprobs=False,
    null_logprobs=True,
    length_field="max_tokens",
    sample_fields={"top_k": -1},
    key_header="authorization",
    white_box=None,
)
READ = {}


@dataclass(frozen=True)
class Reading:
    relation: Relation


async def reading(prompt: Prompt, answer: Generation, judge: Judge) -> Reading:
    (relation,) = await judge.compare([Pair(prompt.question, answer.text, "Paris")])
    return Reading(relation)


def reader(
    reading: Reading,
    prompt: Prompt,
    answer: Generation,
    samples: Samples,
    tokens: Tokens,
    meanings: Meanings,
    context: Context,
) -> float:
    relation = reading.relation
    READ.update(
        prompt=[prompt.model, [[turn.role, turn.text] for turn in prompt.turns], prompt.question],
        answer=[answer.text, list(answer.tool_calls), answer.refused, answer.truncated],
        samples=[sample.text for sample in samples.items],
        tokens=[[one.start, one.end, one.logprob, len(one.alternatives)] for one in tokens.items],
        meanings=list(meanings.of_samples),
        context=list(context.passages),
        relation=[relation.entailment, relation.neutral, relation.contradiction],
    )
    return 0.25


def abstainer(samples: Samples | None) -> float:
    raise Unavailable("my_reason", "it never has a value")
