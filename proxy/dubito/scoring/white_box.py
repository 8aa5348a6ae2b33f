"""Evidence from asking the served model. It comes last, so that it takes no budget or time from the rest."""

import asyncio

from msgspec import UNSET
from msgspec.structs import replace

from dubito.core.errors import LATE, Skipped, Unavailable
from dubito.core.generation import Generation, Prompt
from dubito.core.report import Claim
from dubito.core.sources import ClaimContrasts, ClaimVerdicts, Probe
from dubito.policy.plan import Plan
from dubito.scoring.gather import Evidence, gather
from dubito.scoring.registry import Registry

_BUSY = Skipped("overloaded", "max_forced_calls are under way, so signals that nobody named were shed")


async def rescored(answer: Generation, prompt: Prompt, probe: Probe, deadline: float) -> Generation:
    """With logprobs by teacher forcing, if it came with none to trust."""
    if not isinstance(lack := answer.tokens, Skipped) or answer.tool_calls or not answer.text.strip():
        return answer
    try:
        async with asyncio.timeout_at(deadline):
            return replace(answer, tokens=await probe.force(prompt.messages, answer.text))
    except TimeoutError:
        why = LATE
    except Unavailable as error:
        why = error.skipped
    return replace(answer, tokens=Skipped(lack.code, f"{lack.message}, and rescoring failed: {why.message}"))


async def probed(
    plan: Plan, evidence: Evidence, registry: Registry, deadline: float, characters: int
) -> Evidence:
    """The signals' calls run side by side. The probe makes those that they share only once."""
    probe = evidence.find(Probe)  # type: ignore[type-abstract]
    # No reply should stand in a queue for signals that nobody asked for.
    sheds = probe is not None and probe.is_busy and plan.profile != "thorough"
    for_unnamed = Evidence({**evidence, Probe: _BUSY}) if sheds else evidence
    chains = {
        registry.providers_for((name,), ()): evidence if name in plan.signals else for_unnamed
        for name in (*plan.white_box, *plan.signals)
        if name in registry.probing
    }
    merged = Evidence(evidence)
    for found in await asyncio.gather(*(gather(*chain, deadline, characters) for chain in chains.items())):
        merged |= found
    return merged


def with_signals(claims: tuple[Claim, ...], evidence: Evidence) -> tuple[Claim, ...]:
    contrasts, verdicts = evidence.find(ClaimContrasts), evidence.find(ClaimVerdicts)
    columns = {
        "context_contrast": contrasts.of_claims if contrasts else (),
        "p_true": verdicts.items if verdicts else (),
    }
    if not any(columns.values()):
        return claims

    def signals_of(at: int) -> dict[str, float]:
        values = {name: column[at] for name, column in columns.items() if column}
        return {name: round(value, 6) for name, value in values.items() if value is not None}

    return tuple(replace(claim, signals=signals_of(at) or UNSET) for at, claim in enumerate(claims))
