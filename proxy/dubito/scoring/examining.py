"""One pass over one answer: gather what its plan needs from what has been drawn, and assess that."""

import asyncio

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import Skipped
from dubito.core.evidence import Claims, Context, Samples
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge
from dubito.core.report import Report
from dubito.core.sources import Probe
from dubito.policy.plan import Plan
from dubito.scoring.assessment import ASSERT_NOTHING, assess, report_needs
from dubito.scoring.gather import Evidence, gather
from dubito.scoring.parts import Engine
from dubito.scoring.white_box import probed
from dubito.workers.offload import offload

NO_CONTEXT = Skipped("not_requested", "no context was given")
_NOTHING_TO_PROBE = Skipped("asserts_nothing", "the answer has no text that asserts anything")

# Samples may use up the deadline. What has come by then is still worth this much pure work.
_GRACE_SECONDS = 1.0
_GRACE_SECONDS_PER_CHARACTER = 1e-5


class Given(Struct, frozen=True):
    prompt: Prompt
    answer: Generation
    samples: Samples | Skipped
    atoms: Claims | None
    judge: Judge
    probe: Probe | Skipped
    plan: Plan
    shortfalls: dict[str, Skipped]


class Examined(Struct, frozen=True):
    report: Report
    evidence: Evidence
    judge: str


async def examine(report_id: str, given: Given, engine: Engine, deadline: float) -> Examined:
    answer, judge, plan, registry = given.answer, given.judge, given.plan, engine.registry
    if plan.white_box and (isinstance(given.probe, Skipped) or not given.probe.is_white_box):
        plan = replace(plan, white_box=())
    samples = given.samples.items if isinstance(given.samples, Samples) else ()
    passages = given.prompt.sources if plan.context is True else plan.context or ()
    evidence = Evidence(
        {Prompt: given.prompt, Generation: answer, Samples: given.samples, Judge: judge, Plan: plan}
    )
    evidence[Context] = NO_CONTEXT if plan.context is False else Context(passages)
    if given.atoms:
        evidence[Claims] = given.atoms
    characters = sum(generation.size for generation in (answer, *samples)) + sum(map(len, passages))
    grace = _GRACE_SECONDS + characters * _GRACE_SECONDS_PER_CHARACTER
    until = (
        max(deadline, asyncio.get_running_loop().time() + grace)
        if judge is engine.judges.lexical
        else deadline
    )

    quiet = tuple(name for name in plan.all_signals if name not in registry.probing)
    providers = registry.providers_for(quiet, report_needs(plan, bool(samples)))
    evidence = await gather(providers, evidence, until, characters)
    if len(quiet) < len(plan.all_signals):
        claims = evidence.find(Claims)
        asserts = answer.text.strip() and claims and (plan.labels or claims.kind not in ASSERT_NOTHING)
        evidence[Probe] = given.probe if asserts else _NOTHING_TO_PROBE
        evidence = await probed(plan, evidence, registry, deadline, characters)
    report = await offload(
        characters,
        lambda: assess(
            report_id, answer, evidence, plan, judge.name, given.shortfalls, registry, engine.fusion
        ),
    )
    return Examined(report, evidence, judge.name)
